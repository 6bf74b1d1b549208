//! EmotioNet: a sheet of addresses, whose images users save under the address's last part.

use std::collections::HashMap;

use crate::data::corpus::listing::{Item, Listing};
use crate::data::corpus::tree::{Tree, file_name};
use crate::record::emotion::Emotion;
use crate::util::error::Result;
use crate::util::table::Table;

pub const MARKER: &str = r"(?:^|/)URLsWithEmotionCat[^/]*\.(?:csv|xlsx)$";
const BASIC: [&str; 6] = ["angry", "disgusted", "fearful", "happy", "sad", "surprised"];

pub fn list(tree: &Tree) -> Result<Listing> {
    // A CSV export comes first: it is there because the workbook has a password.
    let sheet = tree
        .named(MARKER)
        .min_by_key(|path| path.to_lowercase().ends_with(".xlsx"));
    let sheet = sheet.ok_or_else(|| {
        tree.fault(
            "",
            "no URLsWithEmotionCat.xlsx or .csv; put it beside the images",
        )
    })?;
    let table = Table::read(&tree.root.join(sheet), &BASIC)?;
    let images: HashMap<_, _> = tree
        .images()
        .map(|path| (file_name(path).to_lowercase(), path))
        .collect();
    let mut listing = Listing {
        table: Some(table.path.clone()),
        ..Listing::new("EmotioNet, basic emotions", Some(1140))
    };
    for row in &table.rows {
        let marked: Vec<_> = (1..table.columns.len())
            .filter(|&column| row.cell(column).parse() == Ok(1.0))
            .collect();
        let class = if let [column] = marked[..] {
            Emotion::parse(&table.columns[column])
        } else {
            None
        };
        match images.get(&file_name(row.cell(0).trim_matches('\'')).to_lowercase()) {
            None if class.is_some() => listing.ledger.missing += 1,
            path => listing.add(class, |label| Item {
                row: Some(row.line),
                ..Item::new(path.copied().unwrap_or_default(), label)
            }),
        }
    }
    Ok(listing)
}
