//! The revisions of the rules by which a corpus is read, and what becomes of a manifest that earlier rules made.
//!
//! The lock file records which revision made each manifest. Only `lock` reads a corpus anew. Until then, a manifest
//! that a later revision bears on is kept as it is, and the files are held to its bytes and labels.
//!
//! With any change to the rules that can alter a manifest, add a [`Revision`] to [`REVISIONS`].

use std::collections::HashMap;

use super::listing::Listing;
use super::{InlineImages, hashing, layouts, videos};
use crate::data::suite::{CorpusSpec, Role};
use crate::record::clusters::clusters;
use crate::record::manifest::{Entry, Facts, Manifest, Split};
use crate::record::suite::Splits;
use crate::util::error::Result;

/// The rules of release 0.2.0, whose lock files name none.
pub const FIRST: u32 = 1;
/// The rules that corpora are read by now.
pub const CURRENT: u32 = FIRST + REVISIONS.len() as u32;

/// Each revision after the first, in order.
const REVISIONS: &[Revision] = &[Revision {
    change: "take its frames' videos from the column that names them",
    bears_on: |spec, stored| facts_with_videos(spec, stored).is_some(),
    make_safe: keep_frames_together,
}];

/// One change to the rules.
struct Revision {
    /// Completes "`lock` would ...".
    change: &'static str,
    /// Whether it may alter a manifest that was made before it. If none may, any difference is one of the data.
    bears_on: fn(&CorpusSpec, &Manifest) -> bool,
    /// Mends, in memory alone, whatever in such a manifest would mislead an audit. Images, labels and splits stay.
    make_safe: fn(&mut CorpusSpec, &mut Manifest),
}

/// The revisions that bear on a stored manifest, and came after it.
pub struct Later(Vec<&'static Revision>);

/// How the files on disk compare with a manifest that is kept.
pub struct Comparison {
    /// A line for each change that must be refused.
    pub changes: Vec<String>,
    /// The bytes of the images that are not files.
    pub inline: InlineImages,
}

impl Later {
    /// It is `None` if today's rules read the corpus as those numbered `rules` did.
    pub fn than(rules: u32, spec: &CorpusSpec, stored: &Manifest) -> Option<Self> {
        let later = REVISIONS.iter().skip(rules.saturating_sub(FIRST) as usize);
        let bearing: Vec<_> = later
            .filter(|revision| (revision.bears_on)(spec, stored))
            .collect();
        (!bearing.is_empty()).then_some(Self(bearing))
    }

    /// Tells the user that the manifest is kept, and what `lock` would do.
    pub fn notice(&self, spec: &CorpusSpec) -> String {
        let changes: Vec<_> = self.0.iter().map(|revision| revision.change).collect();
        format!(
            "corpus `{}` keeps the manifest that an earlier release made; `fer-audit lock` would read it anew, and {}",
            spec.name,
            changes.join(", and ")
        )
    }

    /// Applies each revision's mending.
    pub fn make_safe(&self, spec: &mut CorpusSpec, stored: &mut Manifest) {
        for revision in &self.0 {
            (revision.make_safe)(spec, stored);
        }
    }
}

/// Holds the files to a kept manifest's bytes and labels, and the suite to its splits.
pub fn compare(spec: &CorpusSpec, splits: Splits, stored: &Manifest) -> Result<Comparison> {
    hashing::check_root(spec)?;
    let mut listing = layouts::list(spec)?;
    listing.sort_and_deduplicate(&spec.root)?;

    let mut changes = Vec::new();
    if !fits_the_suite(spec, splits, stored, &listing) {
        changes.push("it was locked under another `splits` or `split`".to_owned());
    }
    let mut inline = InlineImages::new();
    for item in listing.items {
        let Some(old) = stored.find(&item.path) else {
            continue;
        };
        if old.label != item.label {
            let path = &old.path;
            changes.push(format!("{path} was {} and is {}", old.label, item.label));
        }
        if let Some(bytes) = item.inline {
            inline.insert(item.path, bytes);
        }
    }
    changes.extend(hashing::changed_files(spec, stored, &inline)?);
    Ok(Comparison { changes, inline })
}

/// Whether the stored splits are of the kind that the suite now asks for.
fn fits_the_suite(spec: &CorpusSpec, splits: Splits, stored: &Manifest, listing: &Listing) -> bool {
    let is_all_test = stored.tests().count() == stored.entries.len();
    if spec.split != Role::Auto || is_all_test {
        return spec.split != Role::Auto && is_all_test;
    }
    let is_held_out = |split| matches!(split, Some(Split::Validation | Split::Test));
    let is_official = listing.items.iter().any(|item| is_held_out(item.split));
    splits == Splits::Paper || is_official || !straddles(&stored.entries, all_facts(stored))
}

/// Reads the videos now if no video lies both in the test split and outside it. If one does, a baseline has learned
/// from its frames, and the videos must not make that split look honest: they stay unknown, and not independent.
fn keep_frames_together(spec: &mut CorpusSpec, stored: &mut Manifest) {
    let Some(with_videos) = facts_with_videos(spec, stored) else {
        return;
    };
    if straddles(&stored.entries, with_videos.iter()) {
        spec.independent = false;
        return;
    }
    for (entry, facts) in stored.entries.iter_mut().zip(with_videos) {
        entry.facts = facts;
    }
}

/// The facts as they are read now, if an attribute of the stored manifest names videos.
fn facts_with_videos(spec: &CorpusSpec, stored: &Manifest) -> Option<Vec<Facts>> {
    let name = videos::attribute(spec, all_facts(stored))?;
    videos::read(&name, all_facts(stored))
}

/// Whether, by these facts, some person or video has both test images and others.
fn straddles<'a>(entries: &[Entry], facts: impl Iterator<Item = &'a Facts>) -> bool {
    let mut sides = HashMap::new();
    entries.iter().zip(clusters(facts)).any(|(entry, cluster)| {
        let is_test = entry.split == Split::Test;
        *sides.entry(cluster).or_insert(is_test) != is_test
    })
}

fn all_facts(manifest: &Manifest) -> impl Iterator<Item = &Facts> + Clone {
    manifest.entries.iter().map(|entry| &entry.facts)
}
