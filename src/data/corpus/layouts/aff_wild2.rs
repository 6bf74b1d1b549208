//! Aff-Wild2's expression track: one frame in thirty. Its validation set is the test.

use std::collections::HashMap;

use super::Numbering;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, file_name, folder_name};
use crate::record::manifest::Split;
use crate::util::error::Result;

pub const MARKER: &str =
    r"^(?<track>(?:.*/)?EXPR[^/]*)/(?<split>Train|Training|Validation)_Set/(?<stem>[^/]+)\.txt$";
const NUMBERING: Numbering = Numbering(&[
    "neutral",
    "anger",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
    "other",
]);
const EVERY: usize = 30;

pub fn list(tree: &Tree) -> Result<Listing> {
    let files: Vec<_> = tree.matching(MARKER).collect();
    // Of several releases, the paper's has seven classes and lies in `EXPR_Set`.
    let is_papers = |track: &str| track.to_lowercase().ends_with("expr_set");
    let track = files
        .iter()
        .map(|(_, name)| &name["track"])
        .min_by_key(|track| !is_papers(track));
    let track = track.ok_or_else(|| {
        tree.fault("", "no expression annotations (EXPR_Set or EXPR_..._Challenge); unpack them beside the images")
    })?;
    let mut listing = if is_papers(track) {
        Listing::new("Aff-Wild2, seven classes", Some(26_553))
    } else {
        Listing::new("Aff-Wild2, eight classes", None)
    };

    let mut images = HashMap::new();
    for path in tree
        .named(r"(?:^|/)\d{5,9}\.(?:jpe?g|png)$")
        .filter(|path| path.to_lowercase().contains("cropped_aligned"))
    {
        let number: usize = file_name(path)
            .split('.')
            .next()
            .and_then(|number| number.parse().ok())
            .unwrap_or_default();
        if number % EVERY == 1 {
            images.entry((folder_name(path), number)).or_insert(path);
        }
    }
    for (file, name) in files.iter().filter(|(_, name)| &name["track"] == track) {
        let (stem, split) = (
            &name["stem"],
            if name["split"].eq_ignore_ascii_case("validation") {
                Split::Test
            } else {
                Split::Train
            },
        );
        let video = stem.trim_end_matches("_left").trim_end_matches("_right");
        // The header is line 0, so a line's number is its frame's.
        for (number, line) in tree
            .text(file)?
            .trim_end()
            .lines()
            .enumerate()
            .skip(1)
            .step_by(EVERY)
        {
            let class = if line.trim() == "-1" {
                Ok(None)
            } else {
                NUMBERING.class(line)
            };
            let class =
                class.map_err(|cause| tree.fault(file, format!("row {}: {cause}", number + 1)))?;
            match images.get(&(stem, number)) {
                None if class.is_some() => listing.ledger.missing += 1,
                path => listing.add(class, |label| {
                    let mut item =
                        Item::new(path.copied().unwrap_or_default(), label).within(split);
                    item.facts.video = Some(video.to_owned());
                    item
                }),
            }
        }
    }
    Ok(listing)
}
