//! A table of recorded replies: a row for each image, with one label or a column of scores for each label.

use std::path::Path;

use super::rows::{RecordedRow, RowError};
use crate::produce::outside::{Outside, replies};
use crate::record::evidence::Reply;
use crate::util::error::{Error, Result};
use crate::util::table::{Row, Table};

/// The columns that are not scores.
const OTHER_COLUMNS: [&str; 6] = ["id", "corpus", "path", "sha256", "status", ""];
/// The ways in which a cell says that it has no number.
const NO_NUMBER: [&str; 5] = ["", "na", "n/a", "null", "none"];

/// Reads every row of the table at `path`.
pub fn read(path: &Path, candidate: &Outside) -> Result<Vec<RecordedRow>> {
    let table = Table::read_by(path, "the column `path` or `id`", names_images)?;
    let columns = Columns::find(&table, path, candidate)?;
    Ok(table.rows.iter().map(|row| columns.read(row)).collect())
}

/// Whether a row of names is the table's header.
fn names_images(names: &[String]) -> bool {
    names.len() > 1 && names.iter().any(|name| name == "id" || name == "path")
}

/// The place of each column that the table has.
struct Columns<'a> {
    id: Option<usize>,
    corpus: Option<usize>,
    path: Option<usize>,
    sha256: Option<usize>,
    status: Option<usize>,
    predicted: Option<usize>,
    /// Empty if there is a column `predicted`.
    scores: Vec<ScoreColumn<'a>>,
}

struct ScoreColumn<'a> {
    index: usize,
    label: &'a str,
    /// Whether the rules skip the label. Then a bad cell does no harm, and is left out.
    is_skipped: bool,
}

impl<'a> Columns<'a> {
    fn find(table: &'a Table, path: &Path, candidate: &Outside) -> Result<Self> {
        let predicted = table.column("predicted");
        let scores = match predicted {
            Some(_) => Vec::new(),
            None => score_columns(table, path, candidate)?,
        };
        Ok(Self {
            id: table.column("id"),
            corpus: table.column("corpus"),
            path: table.column("path"),
            sha256: table.column("sha256"),
            status: table.column("status"),
            predicted,
            scores,
        })
    }

    fn read(&self, row: &Row) -> RecordedRow {
        RecordedRow {
            line: row.line,
            id: filled_cell(row, self.id).map(str::to_owned),
            corpus: filled_cell(row, self.corpus).map(str::to_owned),
            path: filled_cell(row, self.path).map(str::to_owned),
            sha256: filled_cell(row, self.sha256).map(str::to_owned),
            reply: self.reply(row),
        }
    }

    fn reply(&self, row: &Row) -> std::result::Result<Reply, RowError> {
        let status = filled_cell(row, self.status).unwrap_or_default();
        let label = filled_cell(row, self.predicted);
        let is_empty = |column: &ScoreColumn| row.cell(column.index).is_empty();
        let is_blank = label.is_none() && self.scores.iter().all(is_empty);
        match status.to_lowercase().replace([' ', '-'], "_").as_str() {
            "" if is_blank => Err(RowError::Blank),
            "" | "ok" => match label {
                Some(label) => Ok(Reply::Label(label.to_lowercase())),
                None => self.scores(row),
            },
            "no_face" => Ok(Reply::NoFace),
            "refused" => Ok(replies::declined()),
            "invalid" => Ok(Reply::Invalid("marked as invalid".into())),
            _ => Err(RowError::UnknownStatus(status.to_owned())),
        }
    }

    fn scores(&self, row: &Row) -> std::result::Result<Reply, RowError> {
        let mut scores = Vec::new();
        for column in &self.scores {
            let cell = row.cell(column.index);
            let score = parse_score(cell);
            if column.is_skipped && !score.is_some_and(|score| score >= 0.0 && score.is_finite()) {
                continue;
            }
            if score.is_none() && !NO_NUMBER.contains(&cell.to_lowercase().as_str()) {
                return Err(RowError::NotANumber {
                    cell: cell.to_owned(),
                    column: column.label.to_owned(),
                });
            }
            scores.push((column.label.to_owned(), score));
        }
        Ok(Reply::scores(scores))
    }
}

/// Every column of scores. Each must be named by a known label, and at least one must count.
fn score_columns<'a>(
    table: &'a Table,
    path: &Path,
    candidate: &Outside,
) -> Result<Vec<ScoreColumn<'a>>> {
    let mut columns = Vec::new();
    for (index, label) in table.columns.iter().enumerate() {
        if OTHER_COLUMNS.contains(&label.as_str()) {
            continue;
        }
        let class = candidate.rules.labels.class(label).map_err(|cause| {
            let file = candidate.path.display();
            let hint = format!("in {file}; a column of single labels is named `predicted`");
            Error::in_file(path, format!("a column of scores has the {cause} {hint}"))
        })?;
        columns.push(ScoreColumn {
            index,
            label,
            is_skipped: class.is_none(),
        });
    }
    if columns.iter().all(|column| column.is_skipped) {
        let cause = "it has neither a column `predicted` nor columns of scores";
        return Err(Error::in_file(path, cause));
    }
    Ok(columns)
}

/// A cell, unless it is empty or the table lacks its column.
fn filled_cell(row: &Row, column: Option<usize>) -> Option<&str> {
    Some(row.cell(column?)).filter(|cell| !cell.is_empty())
}

/// A number, which may have a decimal comma or a percent sign.
fn parse_score(cell: &str) -> Option<f64> {
    cell.trim_end_matches('%').replace(',', ".").parse().ok()
}
