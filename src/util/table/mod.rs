//! Tables as people save them: CSV with any usual separator, or a workbook; with titles and blank rows.

mod delimited;
mod workbook;

use std::borrow::Cow;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use csv::StringRecord;

use crate::util::error::{Error, InFile, Result};
use crate::util::files;

/// The most bytes in a table's file.
pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// The most rows in a table.
pub const ROW_LIMIT: usize = 5_000_000;
const COLUMN_LIMIT: usize = 1000;
/// The header must be among this many first rows that are not blank.
const HEADER_SEARCH: usize = 20;

/// A table of text, read from a file.
pub struct Table {
    /// The file, which errors name.
    pub path: PathBuf,
    /// The columns' names, trimmed and in lower case. A column with no name has an empty string.
    pub columns: Vec<String>,
    /// The rows under the header that are not blank.
    pub rows: Vec<Row>,
}

/// One row of a table.
pub struct Row {
    /// Counted from 1, as an editor or a spreadsheet shows it.
    pub line: usize,
    cells: StringRecord,
}

impl Row {
    /// The trimmed cell, which is empty if the row stops short.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }

    /// The cells, as the names of columns.
    fn names(&self) -> Vec<String> {
        self.cells
            .iter()
            .map(|cell| cell.trim().to_lowercase())
            .collect()
    }
}

impl Table {
    /// Reads a table whose header names all of `required`, in any letter case.
    pub fn read(path: &Path, required: &[&str]) -> Result<Self> {
        let quoted: Vec<_> = required.iter().map(|name| format!("`{name}`")).collect();
        let wanted = format!("the columns {}", quoted.join(", "));
        let is_header = |names: &[String]| {
            required
                .iter()
                .all(|name| names.contains(&name.trim().to_lowercase()))
        };
        Self::read_by(path, &wanted, is_header)
    }

    /// Reads a table whose header is the first row that `is_header` accepts. `wanted` describes that row.
    pub fn read_by(
        path: &Path,
        wanted: &str,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Result<Self> {
        let is_workbook = path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"));
        let found = if is_workbook {
            workbook::read(path, wanted, is_header)?
        } else {
            delimited::read(path, is_header)?
        };
        let Some(table) = found else {
            let cause = format!("no header row with {wanted} near the top");
            return Err(Error::in_file(path, cause));
        };
        table.check_shape()?;
        Ok(table)
    }

    /// The table whose header is `rows[header]`. Titles above it are dropped, and so are repeats of it below.
    fn under_header(path: &Path, mut rows: Vec<Row>, header: usize) -> Self {
        let columns = rows[header].names();
        rows.drain(..=header);
        // The first cell is tried alone, because that is quick.
        let repeats_header =
            |row: &Row| row.cell(0).eq_ignore_ascii_case(&columns[0]) && row.names() == columns;
        rows.retain(|row| !repeats_header(row));
        Self {
            path: path.to_owned(),
            columns,
            rows,
        }
    }

    /// Reads a comma-separated file that has these columns, whether or not its first row names them.
    pub fn read_known(path: &Path, columns: &[&str]) -> Result<Self> {
        if let Ok(table) = Self::read(path, &columns[..1]) {
            return Ok(table);
        }
        let text = files::read_text(path, MAX_FILE_BYTES)?;
        Ok(Self {
            path: path.to_owned(),
            columns: columns.iter().map(|name| name.to_lowercase()).collect(),
            rows: delimited::rows(&text, b',', ROW_LIMIT).in_file(path)?,
        })
    }

    /// Comma-separated text whose first row is its header.
    pub fn plain(path: &Path, text: &str) -> Result<Self> {
        let mut rows = delimited::rows(text, b',', ROW_LIMIT)
            .in_file(path)?
            .into_iter();
        let columns = rows.next().map(|head| head.names()).unwrap_or_default();
        Ok(Self {
            path: path.to_owned(),
            columns,
            rows: rows.collect(),
        })
    }

    fn check_shape(&self) -> Result<()> {
        if self.rows.len() > ROW_LIMIT || self.columns.len() > COLUMN_LIMIT {
            return Err(Error::in_file(
                &self.path,
                format!("past the limit of {ROW_LIMIT} rows and {COLUMN_LIMIT} columns"),
            ));
        }
        for (index, name) in self.columns.iter().enumerate() {
            if !name.is_empty() && self.columns[..index].contains(name) {
                return Err(Error::in_file(
                    &self.path,
                    format!("two columns are named `{name}`; rename one"),
                ));
            }
        }
        for row in &self.rows {
            let mut past_header = self.columns.len()..row.cells.len();
            if past_header.any(|column| !row.cell(column).is_empty()) {
                let advice = "put quotes around a value that holds the separator";
                return Err(self.fault(row, format!("more cells than the header has; {advice}")));
            }
        }
        Ok(())
    }

    /// The index of the column with this name, in any letter case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| *column == name.trim().to_lowercase())
    }

    /// As [`Self::column`], for a column that must be there.
    pub fn need(&self, name: &str) -> Result<usize> {
        self.column(name).ok_or_else(|| {
            Error::in_file(
                &self.path,
                format!("no column `{name}`; it has {}", self.columns.join(", ")),
            )
        })
    }

    /// An error that names the file and the row.
    pub fn fault(&self, row: &Row, cause: impl Display) -> Error {
        Error::in_file(&self.path, format!("row {}: {cause}", row.line))
    }

    /// A finite number, written with a decimal point or a decimal comma.
    pub fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = row.cell(column);
        match cell.replace(',', ".").parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number),
            _ => {
                let name = &self.columns[column];
                Err(self.fault(row, format!("`{cell}` in column `{name}` is not a number")))
            }
        }
    }
}

/// The index of the header, if it is near the top of these rows.
fn find_header(rows: &[Row], is_header: impl Fn(&[String]) -> bool) -> Option<usize> {
    rows.iter()
        .take(HEADER_SEARCH)
        .position(|row| is_header(&row.names()))
}

/// Marks text that a spreadsheet would run as a formula. A leading `'` is marked too, so the mark can always be undone.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
