//! Reads and hashes a corpus's images into a manifest.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;

use rayon::prelude::*;

use super::listing::{Item, Listing};
use super::{layouts, split};
use crate::data::picture::{self, DecodeError, Picture};
use crate::data::suite::CorpusSpec;
use crate::record::manifest::{Entry, Manifest};
use crate::record::suite::Splits;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::files;

/// More unreadable images than this share, in a corpus of at least this size, mean a broken download.
const UNREADABLE_LIMIT: (f64, usize) = (0.05, 100);

/// The digests of an image's bytes and pixels, or why it is unreadable.
type Reading = std::result::Result<[Digest; 2], String>;

/// The manifest of what is on disk now, and the images that are not files. Every file is hashed afresh;
/// only those whose bytes the `locked` manifest does not know are decoded.
pub fn build(
    spec: &CorpusSpec,
    splits: Splits,
    locked: Option<&Manifest>,
) -> Result<(Manifest, HashMap<String, Vec<u8>>)> {
    let about =
        |cause: String| Error::in_file(&spec.root, format!("corpus `{}`: {cause}", spec.name));
    if !spec.root.is_dir() {
        return Err(about(
            "no such folder; correct its `root` in the suite".into(),
        ));
    }
    let mut listing = layouts::list(spec)?;
    listing.settle(&spec.root)?;
    let readings = read_all(&spec.root, &listing, locked)?;
    let Listing {
        items,
        mut ledger,
        mut warnings,
        ..
    } = listing;

    let (listed, mut unreadable) = (items.len(), Vec::new());
    let readable = items
        .into_iter()
        .zip(readings)
        .filter_map(|(item, reading)| match reading {
            Ok(digests) => Some((item, digests)),
            Err(cause) => {
                warnings.push(format!(
                    "{} is unreadable, and left out: {cause}",
                    item.path
                ));
                unreadable.push(item.path);
                None
            }
        });
    let (items, digests): (Vec<_>, Vec<_>) = readable.unzip();
    ledger.unreadable = unreadable.len();
    if let Some(expected) = ledger.expected.filter(|&expected| expected != items.len()) {
        warnings.push(format!(
            "{} images are usable, where this release should have {expected}",
            items.len()
        ));
    }
    warnings.iter().for_each(|warning| {
        events::note(format_args!("warning: corpus `{}`: {warning}", spec.name))
    });
    if listed >= UNREADABLE_LIMIT.1 && unreadable.len() as f64 > UNREADABLE_LIMIT.0 * listed as f64
    {
        return Err(about(format!(
            "{} of its {listed} images are unreadable, which is over 5%; download it again",
            unreadable.len()
        )));
    }
    if items.is_empty() {
        return Err(about(
            "it is empty: no readable image of the seven classes was found; check its `root` and `layout`".into(),
        ));
    }

    let sides = split::assign(&items, spec.split, splits).map_err(about)?;
    let mut inline = HashMap::new();
    let entries =
        items
            .into_iter()
            .zip(digests)
            .zip(sides)
            .map(|((item, [sha256, pixels]), split)| {
                inline.extend(item.inline.map(|bytes| (item.path.clone(), bytes)));
                Entry {
                    path: item.path,
                    sha256,
                    pixels,
                    label: item.label,
                    split,
                    facts: item.facts,
                }
            });
    Ok((
        Manifest {
            ledger,
            unreadable,
            entries: entries.collect(),
        },
        inline,
    ))
}

fn read_all(root: &Path, listing: &Listing, locked: Option<&Manifest>) -> Result<Vec<Reading>> {
    let real_root = root.canonicalize().in_file(root)?;
    let leaves_root = |path: &Path| {
        path.canonicalize()
            .is_ok_and(|real| !real.starts_with(&real_root))
    };
    let outside = |item: &Item| {
        listing.fault(
            root,
            item,
            "it lies outside the corpus's root; give a path below the root, with no link out of it",
        )
    };
    let mut folders = HashSet::new();
    for item in &listing.items {
        let folder = item.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if item.path.contains(char::is_control) {
            return Err(listing.fault(root, item, "its name holds a control character; rename it"));
        }
        let climbs = item
            .path
            .split('/')
            .any(|part| part == ".." || part.is_empty())
            || Path::new(&item.path).is_absolute();
        if climbs || (folders.insert(folder) && leaves_root(&root.join(folder))) {
            return Err(outside(item));
        }
    }

    let read = |item: &Item| -> Result<Reading> {
        let Item { path, inline, .. } = item;
        let (file, read): (_, Vec<u8>);
        let bytes = if let Some(bytes) = inline {
            bytes
        } else {
            file = root.join(path);
            if file.is_symlink() && leaves_root(&file) {
                return Err(outside(item));
            }
            read = match files::read(&file, picture::BYTE_LIMIT) {
                Ok(bytes) => bytes,
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    return Err(listing.fault(
                        root,
                        item,
                        format!(
                            "no such file under {}; restore it, or remove it from the corpus",
                            root.display()
                        ),
                    ));
                }
                Err(cause) => return Err(listing.fault(root, item, cause)),
            };
            &read
        };
        let sha256 = Digest::of(bytes);
        if let Some(known) = locked
            .and_then(|locked| locked.find(path))
            .filter(|known| known.sha256 == sha256)
        {
            return Ok(Ok([sha256, known.pixels]));
        }
        match Picture::decode(bytes) {
            Ok(picture) => Ok(Ok([sha256, picture.digest()])),
            Err(DecodeError::Unreadable(cause)) => Ok(Err(cause)),
            Err(too_large) => Err(listing.fault(root, item, too_large)),
        }
    };
    // A run at a time, so that the first fault in order is the one reported, and soon.
    let mut readings = Vec::with_capacity(listing.items.len());
    for run in listing.items.chunks(4096) {
        for reading in run.par_iter().map(read).collect::<Vec<_>>() {
            readings.push(reading?);
        }
    }
    Ok(readings)
}
