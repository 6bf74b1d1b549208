//! `fer-audit init`: works out what folders hold, and drafts a suite for them.

mod guess;
mod render;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::layouts::{self, Layout};
use super::listing::Listing;
use super::tree::Tree;
use crate::data::suite::{Columns, CorpusSpec, Role};
use crate::record::labels::Labels;
use crate::record::suite::{Framing, Setting};
use crate::util::error::{Error, InFile, Result};
use crate::util::{events, text};

/// What one folder seems to hold.
struct Proposal {
    spec: CorpusSpec,
    /// What `spec` finds.
    listing: Listing,
    /// Whether it is no published corpus, so that the user should check its keys.
    is_guess: bool,
}

/// The text of a suite to be saved in `workspace`. The user is told what was found in each folder.
pub fn draft(folders: &[PathBuf], workspace: &Path) -> Result<String> {
    let workspace = workspace.canonicalize().in_file(workspace)?;
    let mut suite = render::preamble(&name_of(&workspace));
    let mut names = BTreeSet::new();
    for folder in folders {
        let mut proposal = propose(folder)?;
        proposal.spec.name = unique_name(&proposal.spec.name, &mut names);
        let summary = summarise(&proposal.listing);
        events::note(format_args!("{}: {summary}", folder.display()));
        suite += &render::corpus(&proposal, &summary, &workspace);
    }
    Ok(suite)
}

fn propose(folder: &Path) -> Result<Proposal> {
    let tree = Tree::walk(&std::path::absolute(folder).in_file(folder)?)?;
    if let Some(proposal) = propose_published(&tree)? {
        return Ok(proposal);
    }
    let Some(mut spec) = guess::from_table(&tree).or_else(|| guess::from_names(&tree)) else {
        let cause = "no known corpus, and no labels in its tables, folders or file names; \
                     list its images in a table with `path` and `label`";
        return Err(Error::in_file(folder, cause));
    };
    let listing = layouts::list_in(&spec, &tree)?;
    spec.framing = guess::framing(&spec, &listing);
    Ok(Proposal {
        spec,
        listing,
        is_guess: true,
    })
}

fn propose_published(tree: &Tree) -> Result<Option<Proposal>> {
    let Some((layout, setting)) = layouts::recognise(tree) else {
        return Ok(None);
    };
    let mut spec = CorpusSpec {
        name: render::keyword(&layout),
        setting,
        ..default_spec(tree, layout)
    };
    let listing = layouts::list_in(&spec, tree)?;
    // Files that were taken out of a release keep its names, but not its layout.
    if listing.items.is_empty() {
        return Ok(None);
    }
    if matches!(layout, Layout::Fer2013 | Layout::Ferplus) {
        spec.framing = guess::framing(&spec, &listing);
    }
    Ok(Some(Proposal {
        spec,
        listing,
        is_guess: false,
    }))
}

fn default_spec(tree: &Tree, layout: Layout) -> CorpusSpec {
    CorpusSpec {
        name: name_of(&tree.root),
        root: tree.root.clone(),
        layout,
        setting: Setting::Wild,
        framing: Framing::Scene,
        table: None,
        pattern: None,
        columns: Columns::default(),
        labels: Labels::default(),
        split: Role::Auto,
        upload: false,
        independent: false,
        sealed: false,
        licence: None,
    }
}

fn name_of(folder: &Path) -> String {
    text::slug(&folder.file_name().unwrap_or_default().to_string_lossy())
}

/// The first of `stem`, `stem-2`, `stem-3` and so on that is free in any letter case. It is then taken.
fn unique_name(stem: &str, taken: &mut BTreeSet<String>) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

/// The release, and its numbers of images and people.
fn summarise(listing: &Listing) -> String {
    let images = text::count(listing.items.len(), "image");
    let people: BTreeSet<_> = listing
        .items
        .iter()
        .filter_map(|item| item.facts.person.as_ref())
        .collect();
    match people.len() {
        0 => format!("{}: {images}, people unknown", listing.release),
        count => format!("{}: {images}, {count} people", listing.release),
    }
}
