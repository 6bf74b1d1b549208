//! Reads tables of results and of corpora, shaped as the paper's are.

use std::collections::{BTreeMap, HashMap};

use serde::de::DeserializeOwned;

use super::{CorpusFacts, Study};
use crate::record::protocol::{Cell, Condition};
use crate::util::error::{Error, Result};
use crate::util::table::{Row, Table};

/// The columns that a table of results must have. It may also have `model`.
pub const RESULT_COLUMNS: [&str; 4] = ["condition", "sources", "target", "accuracy"];
/// The columns that a table of corpora must have.
pub const CORPUS_COLUMNS: [&str; 3] = ["corpus", "setting", "train"];
const MAX_CORPORA: usize = 1000;

/// Each model's study. A table with no column `model` is of one model.
///
/// Letter case does not tell models apart, and each keeps the spelling of its first row.
pub fn studies(results: &Table, corpora: &Table) -> Result<BTreeMap<String, Study>> {
    let facts = read_corpora(corpora)?;
    let columns = ResultColumns::of(results)?;
    let mut models = BTreeMap::<_, Vec<_>>::new();
    let mut spellings = HashMap::new();
    let mut lines_by_cell = HashMap::new();
    for row in &results.rows {
        let cell = columns.read_cell(results, row)?;
        for name in cell.sources.iter().chain([&cell.target]) {
            if !facts.iter().any(|corpus| corpus.name == *name) {
                let cause = format!("{} has no corpus `{name}`", corpora.path.display());
                return Err(results.fault(row, cause));
            }
        }
        let needs_one_source = matches!(
            cell.condition,
            Condition::WithinCorpus | Condition::SingleSource
        );
        if needs_one_source && cell.sources.len() != 1 {
            return Err(results.fault(row, format!("a {} cell has one source", cell.condition)));
        }
        let written = columns.model.map_or("model", |column| row.cell(column));
        let model = *spellings.entry(written.to_lowercase()).or_insert(written);
        if let Some(line) = lines_by_cell.insert((model, format!("{cell:?}")), row.line) {
            let cause =
                format!("row {line} is for the same cell; keep one, with the mean of the runs");
            return Err(results.fault(row, cause));
        }
        let accuracy = columns.read_accuracy(results, row)?;
        models
            .entry(model.to_owned())
            .or_default()
            .push((cell, accuracy));
    }
    if models.is_empty() {
        return Err(Error::in_file(&results.path, "it has no rows"));
    }
    Ok(models
        .into_iter()
        .map(|(model, cells)| (model, Study::new(&cells, &facts)))
        .collect())
}

fn read_corpora(table: &Table) -> Result<Vec<CorpusFacts>> {
    let name_column = table.need("corpus")?;
    let setting_column = table.need("setting")?;
    let train_column = table.need("train")?;
    let mut corpora = Vec::<CorpusFacts>::new();
    for row in &table.rows {
        let name = row.cell(name_column).to_lowercase();
        if corpora.len() == MAX_CORPORA || corpora.iter().any(|corpus| corpus.name == name) {
            let cause =
                format!("`{name}` is listed twice, or is past the limit of {MAX_CORPORA} corpora");
            return Err(table.fault(row, cause));
        }
        let count = row.cell(train_column);
        let Ok(train) = count.parse() else {
            return Err(table.fault(row, format!("`{count}` is not a count, in plain digits")));
        };
        corpora.push(CorpusFacts {
            name,
            setting: read_variant(table, row, setting_column)?,
            train,
        });
    }
    Ok(corpora)
}

/// Where a table of results has each of its columns.
struct ResultColumns {
    condition: usize,
    sources: usize,
    target: usize,
    accuracy: usize,
    model: Option<usize>,
}

impl ResultColumns {
    fn of(table: &Table) -> Result<Self> {
        Ok(Self {
            condition: table.need("condition")?,
            sources: table.need("sources")?,
            target: table.need("target")?,
            accuracy: table.need("accuracy")?,
            model: table.column("model"),
        })
    }

    fn read_cell(&self, table: &Table, row: &Row) -> Result<Cell> {
        let mut sources: Vec<_> = row
            .cell(self.sources)
            .split('+')
            .map(|name| name.trim().to_lowercase())
            .filter(|name| !name.is_empty())
            .collect();
        sources.sort();
        Ok(Cell {
            condition: read_variant(table, row, self.condition)?,
            sources,
            target: row.cell(self.target).to_lowercase(),
        })
    }

    fn read_accuracy(&self, table: &Table, row: &Row) -> Result<f64> {
        let accuracy = table.number(row, self.accuracy)?;
        if !(0.0..=100.0).contains(&accuracy) {
            let cause = format!("the accuracy {accuracy} is neither a percentage nor a fraction");
            return Err(table.fault(row, cause));
        }
        Ok(accuracy)
    }
}

/// Reads an enum's variant by its name, in any letter case, and with spaces or underscores for hyphens.
fn read_variant<T: DeserializeOwned>(table: &Table, row: &Row, column: usize) -> Result<T> {
    let name = row.cell(column).to_lowercase().replace([' ', '_'], "-");
    serde_json::from_value(name.into()).map_err(|cause| table.fault(row, cause))
}
