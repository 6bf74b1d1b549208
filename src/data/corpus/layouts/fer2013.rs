//! FER-2013, as a CSV of pixels or as folders of JPEGs, and its relabelling FER+.

use super::Numbering;
use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{IMAGE, Tree, file_name};
use crate::record::emotion::Emotion;
use crate::record::manifest::Split;
use crate::util::error::Result;
use crate::util::table::{Row, Table};

pub const MARKER: &str =
    r"(?:^|/)(?:fer2013\.csv|icml_face_data\.csv|(?:Training|P[a-z]+Test)_\d+\.[a-z]+)$";
pub const PLUS_MARKER: &str = r"(?:^|/)fer2013new\.csv$";
const NUMBERING: Numbering = Numbering(&[
    "anger",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
    "neutral",
]);
const VOTES: [&str; 10] = [
    "neutral",
    "happiness",
    "surprise",
    "sadness",
    "anger",
    "disgust",
    "fear",
    "contempt",
    "unknown",
    "nf",
];
const EXPECTED: Option<usize> = Some(35_887);
const SIDE: usize = 48;

fn pixel_table(tree: &Tree) -> Option<&str> {
    [r"(?:^|/)fer2013\.csv$", r"(?:^|/)icml_face_data\.csv$"]
        .into_iter()
        .find_map(|name| tree.named(name).next())
}

pub fn list(tree: &Tree) -> Result<Listing> {
    if let Some(path) = pixel_table(tree) {
        return list_csv(
            tree,
            path,
            &NUMBERING,
            Listing::new("FER-2013, the CSV of pixels", EXPECTED),
        );
    }
    let mut listing = Listing::new("FER-2013, repacked as folders of images", EXPECTED);
    for (path, name) in tree.matching(&format!(
        r"(?:^|/)(?<split>train|training|val|valid|validation|test|P[a-z]+Test)/(?<class>[^/]+)/[^/]+{IMAGE}"
    )) {
        let label = Emotion::parse(&name["class"])
            .ok_or_else(|| tree.fault(path, "its folder is not named after one of the seven classes"))?;
        // `test` merges the public and the private test, which the names still tell apart.
        let by_name = file_name(path)
            .split('_')
            .next()
            .and_then(Split::parse)
            .filter(|_| name["split"].eq_ignore_ascii_case("test"));
        listing.items.push(Item { split: by_name.or(Split::parse(&name["split"])), ..Item::new(path, label) });
    }
    match tree
        .named(r"(?:^|/)train\.csv$")
        .next()
        .filter(|_| listing.items.is_empty())
    {
        Some(path) => list_csv(
            tree,
            path,
            &NUMBERING,
            Listing::new("FER-2013, the challenge's train.csv alone", Some(28_709)),
        ),
        None => Ok(listing),
    }
}

pub(super) fn list_csv(
    tree: &Tree,
    path: &str,
    numbering: &Numbering,
    listing: Listing,
) -> Result<Listing> {
    let table = Table::read(&tree.root.join(path), &["emotion", "pixels"])?;
    let emotion = table.need("emotion")?;
    let class = |row: &Row| {
        numbering.class(row.cell(emotion)).map_err(|cause| {
            table.fault(
                row,
                format!("{cause}; a file with the label 7 is CK+'s ckextended.csv"),
            )
        })
    };
    with_classes(&table, path, table.rows.iter().map(class), listing)
}

/// FER+ by its makers' majority rule: single votes are dropped, and the winner needs over half of the rest.
pub fn list_plus(tree: &Tree) -> Result<Listing> {
    let files = pixel_table(tree).zip(tree.named(PLUS_MARKER).next());
    let (path, votes) = files.ok_or_else(|| {
        tree.fault("", "FER+ needs fer2013new.csv and FER-2013's fer2013.csv; folders of images cannot be joined to it")
    })?;
    let (table, votes) = (
        Table::read(&tree.root.join(path), &["pixels"])?,
        Table::read(&tree.root.join(votes), &VOTES)?,
    );
    if table.rows.len() != votes.rows.len() {
        return Err(tree.fault(
            path,
            format!(
                "it has {} rows and fer2013new.csv has {}; they are joined by position",
                table.rows.len(),
                votes.rows.len()
            ),
        ));
    }
    let columns = VOTES
        .iter()
        .map(|name| votes.need(name))
        .collect::<Result<Vec<_>>>()?;
    let class = |row| {
        let counts = columns.iter().map(|&column| {
            votes
                .number(row, column)
                .map(|count| if count > 1.0 { count } else { 0.0 })
        });
        let counts = counts.collect::<Result<Vec<_>>>()?;
        Ok(counts
            .iter()
            .position(|count| 2.0 * count > counts.iter().sum())
            .and_then(|winner| Emotion::parse(VOTES[winner])))
    };
    with_classes(
        &table,
        path,
        votes.rows.iter().map(class),
        Listing::new(
            "FER+, by the votes in fer2013new.csv",
            Some(24_941 + 3_186 + 3_137),
        ),
    )
}

fn with_classes(
    table: &Table,
    path: &str,
    classes: impl Iterator<Item = Result<Option<Emotion>>>,
    mut listing: Listing,
) -> Result<Listing> {
    let (pixels, usage) = (table.need("pixels")?, table.column("usage"));
    listing.table = Some(table.path.clone());
    for (index, (row, class)) in table.rows.iter().zip(classes).enumerate() {
        let split = usage.map(|usage| {
            Split::parse(row.cell(usage))
                .ok_or_else(|| table.fault(row, super::table::unknown_split(row.cell(usage))))
        });
        let values = row
            .cell(pixels)
            .split_ascii_whitespace()
            .map(str::parse)
            .collect::<std::result::Result<Vec<u8>, _>>();
        let values = values.ok().filter(|values| values.len() == SIDE * SIDE);
        let values =
            values.ok_or_else(|| table.fault(row, "`pixels` is not 2304 numbers from 0 to 255"))?;
        let (split, inline) = (
            split.transpose()?,
            Some([format!("P5\n{SIDE} {SIDE}\n255\n").into_bytes(), values].concat()),
        );
        listing.add(class?, |label| Item {
            split,
            inline,
            row: Some(row.line),
            ..Item::new(format!("{path}#{index:05}"), label)
        });
    }
    Ok(listing)
}
