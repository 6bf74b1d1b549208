//! The paper's suite, recipes and results, which ship inside the tool.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Study, tables};
use crate::util::table::Table;
use crate::util::text;

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../benchmarks/paper/", $name)))),*] };
}

pub const FILES: [(&str, &str); 7] = shipped!(
    "results.csv",
    "corpora.csv",
    "vendors.csv",
    "fer-audit.toml",
    "resnet50.toml",
    "resnet50-entropy-reg.toml",
    "inception-resnet.toml"
);

/// The slope that the paper prints, with its 95% interval, in points. Its own tables give 10.1.
pub const PRINTED_SLOPE: [f64; 3] = [10.2, 8.72, 11.7];

fn table(index: usize) -> Table {
    let (name, text) = FILES[index];
    Table::plain(Path::new(name), text).expect("the table ships with the tool")
}

pub fn corpora() -> Table {
    table(1)
}

pub fn describe_vendors() -> String {
    let table = table(2);
    let rows = table.rows.iter().map(|row| {
        (0..table.columns.len())
            .map(|column| row.cell(column).to_owned())
            .collect()
    });
    text::table(
        &[table.columns.clone()]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}

/// Of each of the paper's models, in points.
pub fn studies() -> BTreeMap<String, Study> {
    tables::studies(&table(0), &corpora()).expect("the tables ship with the tool")
}

/// For each of the paper's corpora, the percentages of images in which each service found no face, and of neutral ones.
pub fn vendors() -> BTreeMap<String, BTreeMap<String, Option<f64>>> {
    let table = table(2);
    let figures = |row| {
        (1..)
            .zip(&table.columns[1..])
            .map(|(column, name)| (name.clone(), table.number(row, column).ok()))
            .collect()
    };
    table
        .rows
        .iter()
        .map(|row| (row.cell(0).to_owned(), figures(row)))
        .collect()
}
