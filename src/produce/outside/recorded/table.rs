//! A table of recorded replies: a row for each image, with one label or a column of scores for each label.

use std::path::Path;

use super::rows::{RecordedRow, RowError};
use crate::produce::outside::Outside;
use crate::produce::outside::replies::{self, Received};
use crate::record::evidence::Reply;
use crate::record::labels::Labels;
use crate::util::error::{Error, Result};
use crate::util::table::{Row, Table};
use crate::util::text;

/// The columns that are not scores.
const OTHER_COLUMNS: [&str; 8] = [
    "id",
    "corpus",
    "path",
    "sha256",
    "status",
    "error",
    "predicted",
    "",
];
/// The ways in which a cell says that it has nothing.
const BLANK: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
/// How many unknown columns a message names.
const MAX_NAMED: usize = 20;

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
    error: Option<usize>,
    predicted: Option<usize>,
    scores: Vec<ScoreColumn<'a>>,
    labels: &'a Labels,
}

struct ScoreColumn<'a> {
    index: usize,
    label: &'a str,
    /// Whether the rules skip the label. Then a bad cell does no harm, and is left out.
    is_skipped: bool,
}

impl<'a> Columns<'a> {
    fn find(table: &'a Table, path: &Path, candidate: &'a Outside) -> Result<Self> {
        let predicted = table.column("predicted");
        let has_labels = predicted.is_some_and(|column| is_filled(table, column));
        let scores = score_columns(table, path, candidate, has_labels)?;
        if predicted.is_none() && scores.iter().all(|column| column.is_skipped) {
            let cause = "it has neither a column `predicted` nor columns of scores";
            return Err(Error::in_file(path, cause));
        }
        Ok(Self {
            id: table.column("id"),
            corpus: table.column("corpus"),
            path: table.column("path"),
            sha256: table.column("sha256"),
            status: table.column("status"),
            error: table.column("error"),
            predicted,
            scores,
            labels: &candidate.rules.labels,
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

    fn reply(&self, row: &Row) -> std::result::Result<Received, RowError> {
        let status = filled_cell(row, self.status).filter(|cell| !is_blank(cell));
        let status = status.unwrap_or_default();
        let status_name = replies::status_name(status);
        if let Some(error) = filled_cell(row, self.error).filter(|cell| !is_blank(cell))
            && replies::is_error(error)
            && !replies::explains_status(error, &status_name)
        {
            return Err(RowError::ServiceError(error.to_owned()));
        }
        match status_name.as_str() {
            "" | "ok" => self.answer(row),
            "enlarged" => Ok(self.answer(row)?.wrapped(Reply::AskedAgain)),
            "no_face" => Ok(Reply::NoFace.into()),
            "refused" => Ok(replies::declined().into()),
            "invalid" => Ok(replies::marked_invalid().into()),
            _ => Err(RowError::UnknownStatus(status.to_owned())),
        }
    }

    /// The row's label, or else its scores.
    fn answer(&self, row: &Row) -> std::result::Result<Received, RowError> {
        let is_label = |cell: &&str| !is_blank(cell) || self.labels.class(cell).is_ok();
        let received = match filled_cell(row, self.predicted).filter(is_label) {
            Some(label) => Received::label(&label.to_lowercase(), self.labels),
            None => self.scores(row)?.into(),
        };
        if received.reply == Reply::empty() {
            return Err(RowError::Blank);
        }
        Ok(received)
    }

    fn scores(&self, row: &Row) -> std::result::Result<Reply, RowError> {
        let mut scores = Vec::new();
        for column in &self.scores {
            let cell = row.cell(column.index);
            let score = parse_score(cell);
            if score.is_none() && !is_blank(cell) && !column.is_skipped {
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

/// Every column of scores. A column of any other name is an error, unless it is blank or the table `has_labels`.
fn score_columns<'a>(
    table: &'a Table,
    path: &Path,
    candidate: &Outside,
    has_labels: bool,
) -> Result<Vec<ScoreColumn<'a>>> {
    let mut columns = Vec::new();
    let mut unknown = Vec::new();
    for (index, label) in table.columns.iter().enumerate() {
        if OTHER_COLUMNS.contains(&label.as_str()) {
            continue;
        }
        match candidate.rules.labels.class(label) {
            Ok(class) => columns.push(ScoreColumn {
                index,
                label,
                is_skipped: class.is_none(),
            }),
            Err(_) if has_labels || !is_filled(table, index) => {}
            Err(cause) => unknown.push((label, cause)),
        }
    }
    let Some(((_, cause), others)) = unknown.split_first() else {
        return Ok(columns);
    };
    let file = candidate.path.display();
    let mut message = format!("a column of scores has the {cause} in {file}");
    if !others.is_empty() {
        let names: Vec<_> = others
            .iter()
            .map(|(label, _)| format!("`{label}`"))
            .collect();
        message += &format!(", and so with {}", text::list_some(&names, MAX_NAMED));
    }
    message += "; a column of single labels is named `predicted`";
    Err(Error::in_file(path, message))
}

fn is_blank(cell: &str) -> bool {
    BLANK.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

fn is_filled(table: &Table, column: usize) -> bool {
    table.rows.iter().any(|row| !is_blank(row.cell(column)))
}

/// A cell, unless it is empty or the table lacks its column.
fn filled_cell(row: &Row, column: Option<usize>) -> Option<&str> {
    Some(row.cell(column?)).filter(|cell| !cell.is_empty())
}

/// A number, which may have a decimal comma, a percent sign or a typographic minus. It may be the logarithm of 0.
fn parse_score(cell: &str) -> Option<f64> {
    let plain = cell
        .trim_end_matches(['%', ' '])
        .replace(',', ".")
        .replace('−', "-");
    let score: f64 = plain.parse().ok()?;
    (score < f64::INFINITY).then_some(score)
}
