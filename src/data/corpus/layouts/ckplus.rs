//! CK+: the last frame of each labelled sequence, and each person's very first frame as neutral.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Numbering, fer2013};
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree, folder_name};
use crate::record::emotion::Emotion;
use crate::util::error::Result;

pub const MARKER: &str = r"(?:^|/)(?:S\d{3}_\d{3}_\d{8}\.[a-z]+|ckextended\.csv)$";
const NUMBERING: Numbering = Numbering(&[
    "neutral",
    "anger",
    "contempt",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
]);
/// The CSV repack uses FER-2013's numbers, with contempt added.
const CSV_NUMBERING: Numbering = Numbering(&[
    "anger",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
    "neutral",
    "contempt",
]);

pub fn list(tree: &Tree) -> Result<Listing> {
    let mut labels = HashMap::new();
    for (path, name) in tree.matching(r"(?:^|/)(S\d{3}_\d{3})_\d{8}_emotion\.txt$") {
        labels.insert(
            name[1].to_uppercase(),
            NUMBERING
                .class(&tree.text(path)?)
                .map_err(|cause| tree.fault(path, cause))?,
        );
    }
    let is_class_folder = |path: &str| {
        Emotion::parse(folder_name(path)).is_some()
            || folder_name(path).eq_ignore_ascii_case("contempt")
    };
    // Frame numbers have a fixed width, so they sort as text.
    let mut sequences = BTreeMap::<String, BTreeMap<String, &str>>::new();
    for (path, name) in tree.matching(&format!(r"(?:^|/)(S\d{{3}}_\d{{3}})_(\d{{8}}){IMAGE}")) {
        if is_class_folder(path) == labels.is_empty() {
            sequences
                .entry(name[1].to_uppercase())
                .or_default()
                .entry(name[2].to_owned())
                .or_insert(path);
        }
    }
    if sequences.is_empty() {
        return match tree.named(r"(?:^|/)ckextended\.csv$").next() {
            Some(path) => fer2013::list_csv(
                tree,
                path,
                &CSV_NUMBERING,
                Listing::new("CK+ as ckextended.csv, which names no people", None),
            ),
            None => Err(tree.fault(
                "",
                "CK+ needs both its images and its `Emotion` labels, which come in separate archives; unpack both here",
            )),
        };
    }

    let repack = labels.is_empty();
    let mut listing = if repack {
        Listing::new("the CK+48 repack, which has no neutral", Some(309))
    } else {
        Listing::new("CK+", Some(432))
    };
    let mut people = HashSet::new();
    for (sequence, frames) in &sequences {
        let (person, mut frames) = (&sequence[..4], frames.values().copied());
        if !repack && people.insert(person) {
            listing.items.extend(
                frames
                    .next()
                    .map(|first| Item::new(first, Emotion::Neutral).of(person)),
            );
        }
        // A sequence with no label file is unlabelled, not neutral.
        let Some(last) = frames.next_back() else {
            continue;
        };
        if let Some(class) = if repack {
            Some(Emotion::parse(folder_name(last)))
        } else {
            labels.remove(sequence)
        } {
            listing.add(class, |label| Item::new(last, label).of(person));
        }
    }
    listing.ledger.missing = labels.len();
    Ok(listing)
}
