//! RAF-DB's basic set, as released or as repacked in numbered folders.

use std::collections::HashMap;

use super::Numbering;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree, file_name};
use crate::record::manifest::Split;
use crate::util::error::Result;

pub const MARKER: &str =
    r"(?:^|/)(?:list_patition_label\.txt|[1-7]/(?:train|test)_\d+_aligned\.jpg)$";
const NUMBERING: Numbering = Numbering(&[
    "",
    "surprise",
    "fear",
    "disgust",
    "happiness",
    "sadness",
    "anger",
    "neutral",
]);
const EXPECTED: Option<usize> = Some(15_339);

fn split_of(name: &str) -> Split {
    if name.to_lowercase().starts_with("test") {
        Split::Test
    } else {
        Split::Train
    }
}

pub fn list(tree: &Tree) -> Result<Listing> {
    // The compound set reuses the names of the list and of the images.
    let is_basic = |path: &&str| !path.to_lowercase().contains("compound");
    let Some(list) = tree
        .named(r"(?:^|/)list_patition_label\.txt$")
        .find(is_basic)
    else {
        return repack(tree);
    };
    let by_name = |names: &str| -> HashMap<_, _> {
        tree.named(names)
            .filter(is_basic)
            .map(|path| (file_name(path).to_lowercase(), path))
            .collect()
    };
    let (images, boxes) = (by_name(IMAGE), by_name(r"_boundingbox\.txt$"));
    let aligned = images
        .keys()
        .all(|name| name.contains("_aligned") || !name.starts_with("train_"));
    let release = if aligned {
        "RAF-DB basic, aligned faces"
    } else {
        "RAF-DB basic, original images"
    };
    let mut listing = Listing {
        table: Some(tree.root.join(list)),
        ..Listing::new(release, EXPECTED)
    };
    for (row, line) in (1..)
        .zip(tree.text(list)?.lines())
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let mut fields = line.split_whitespace();
        let stem = fields
            .next()
            .and_then(|name| name.split('.').next())
            .unwrap_or_default()
            .to_lowercase();
        let class = NUMBERING.class(fields.next().unwrap_or_default()).map_err(|cause| {
            tree.fault(list, format!("row {row}: {cause}, which run from 1 to 7; this is the compound set's list or a renumbered one, so use the basic set's own"))
        })?;
        let Some(&path) = images.get(&format!(
            "{stem}{}.jpg",
            if aligned { "_aligned" } else { "" }
        )) else {
            listing.ledger.missing += 1;
            continue;
        };
        let face = boxes
            .get(&format!("{stem}_boundingbox.txt"))
            .filter(|_| !aligned)
            .map(|path| tree.text(path))
            .transpose()?;
        listing.add(class, |label| {
            let mut item = Item {
                row: Some(row),
                ..Item::new(path, label).within(split_of(&stem))
            };
            item.facts.face =
                face.and_then(|text| super::face_box(text.split_whitespace(), |corners| corners));
            item
        });
    }
    Ok(listing)
}

fn repack(tree: &Tree) -> Result<Listing> {
    let mut listing = Listing::new("RAF-DB basic, repacked in numbered folders", EXPECTED);
    for (path, name) in
        tree.matching(r"(?:^|/)(?<number>\d+)/(?<name>(?:train|test)_\d+)(?:_aligned)?\.jpg$")
    {
        let class = NUMBERING.class(&name["number"]).map_err(|cause| {
            tree.fault(path, format!("its folder {cause}, which run from 1 to 7"))
        })?;
        listing.add(class, |label| {
            Item::new(path, label).within(split_of(&name["name"]))
        });
    }
    Ok(listing)
}
