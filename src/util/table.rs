//! Tables as people save them: CSV with any usual separator, or a workbook; with titles and blank rows.

use std::fmt::Display;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use calamine::{Data, Reader, Xlsx};
use csv::StringRecord;

use crate::util::error::{Error, InFile, Result};
use crate::util::files;

pub const BYTE_LIMIT: u64 = 1 << 30;
pub const ROW_LIMIT: usize = 5_000_000;
const COLUMN_LIMIT: usize = 1000;
/// The header must be among this many first rows that are not blank.
const HEADER_SEARCH: usize = 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Table {
    pub path: PathBuf,
    /// Trimmed, in lower case. A column with no name is an empty string.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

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
        let wanted = format!(
            "the columns {}",
            required
                .iter()
                .map(|name| format!("`{name}`"))
                .collect::<Vec<_>>()
                .join(", ")
        );
        Self::read_by(path, &wanted, |names| {
            required
                .iter()
                .all(|name| names.contains(&name.trim().to_lowercase()))
        })
    }

    /// Reads a table whose header is the first row that `is_header` accepts. `wanted` describes that row.
    pub fn read_by(
        path: &Path,
        wanted: &str,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Result<Self> {
        let find = |rows: &[Row]| {
            rows.iter()
                .take(HEADER_SEARCH)
                .position(|row| is_header(&row.names()))
        };
        let (mut found, mut text) = (Vec::new(), String::new());
        if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"))
        {
            found.extend(
                sheets(path)?
                    .into_iter()
                    .filter_map(|rows| Some((find(&rows)?, rows))),
            );
        } else {
            text = files::read_text(path, BYTE_LIMIT)?;
            if !text.contains('\n') {
                text = text.replace('\r', "\n");
            }
            let header_with = |separator| {
                Some((
                    separator,
                    find(&records(&text, separator, HEADER_SEARCH).ok()?)?,
                ))
            };
            if let Some((separator, header)) = SEPARATORS.into_iter().find_map(header_with) {
                found.push((
                    header,
                    records(&text, separator, ROW_LIMIT + HEADER_SEARCH).in_file(path)?,
                ));
            }
        }
        if found.len() > 1 {
            return Err(Error::in_file(
                path,
                format!("{} sheets have {wanted}; keep one", found.len()),
            ));
        }
        let (header, mut rows) = found.pop().ok_or_else(|| {
            Error::in_file(path, format!("no header row with {wanted} near the top"))
        })?;
        let columns = rows[header].names();
        rows.drain(..=header);
        rows.retain(|row| {
            !(row.cell(0).eq_ignore_ascii_case(&columns[0]) && row.names() == columns)
        });
        let table = Self {
            path: path.to_owned(),
            columns,
            rows,
        };
        table.check_quotes(&text)?;
        table.check()?;
        Ok(table)
    }

    /// Reads a comma-separated file that has these columns, whether or not its first row names them.
    pub fn read_known(path: &Path, columns: &[&str]) -> Result<Self> {
        Self::read(path, &columns[..1]).or_else(|_| {
            let rows =
                records(&files::read_text(path, BYTE_LIMIT)?, b',', ROW_LIMIT).in_file(path)?;
            Ok(Self {
                path: path.to_owned(),
                columns: columns.iter().map(|name| name.to_lowercase()).collect(),
                rows,
            })
        })
    }

    /// Comma-separated text whose first row is its header.
    pub fn plain(path: &Path, text: &str) -> Result<Self> {
        let mut rows = records(text, b',', ROW_LIMIT).in_file(path)?.into_iter();
        let columns = rows.next().map(|head| head.names()).unwrap_or_default();
        Ok(Self {
            path: path.to_owned(),
            columns,
            rows: rows.collect(),
        })
    }

    fn check(&self) -> Result<()> {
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
        match self
            .rows
            .iter()
            .find(|row| (self.columns.len()..row.cells.len()).any(|column| !row.cell(column).is_empty()))
        {
            Some(row) => {
                Err(self
                    .fault(row, "more cells than the header has; put quotes around a value that holds the separator"))
            }
            None => Ok(()),
        }
    }

    /// An unclosed quote swallows the rows after it, and nothing else would show that.
    fn check_quotes(&self, text: &str) -> Result<()> {
        let runs_on = |row: &&Row| row.cells.iter().any(|cell| cell.trim().contains('\n'));
        match self
            .rows
            .iter()
            .find(runs_on)
            .filter(|_| text.matches('"').count() % 2 == 1)
        {
            Some(row) => Err(self.fault(row, "a cell runs over several lines; close its quote")),
            None => Ok(()),
        }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| *column == name.trim().to_lowercase())
    }

    pub fn need(&self, name: &str) -> Result<usize> {
        self.column(name).ok_or_else(|| {
            Error::in_file(
                &self.path,
                format!("no column `{name}`; it has {}", self.columns.join(", ")),
            )
        })
    }

    pub fn fault(&self, row: &Row, cause: impl Display) -> Error {
        Error::in_file(&self.path, format!("row {}: {cause}", row.line))
    }

    /// A finite number, written with a decimal point or a decimal comma.
    pub fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = row.cell(column);
        let number = cell
            .replace(',', ".")
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| {
            self.fault(
                row,
                format!(
                    "`{cell}` in column `{}` is not a number",
                    self.columns[column]
                ),
            )
        })
    }
}

/// The first rows that are not blank: one more than `most`, if there are that many.
fn records(text: &str, separator: u8, most: usize) -> csv::Result<Vec<Row>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map(|record| {
        let cells = record?;
        // A record's position is that of the empty lines before it.
        let (line, byte) = cells.position().map_or((0, 0), |position| {
            (position.line() as usize, position.byte() as usize)
        });
        let skipped = text.as_bytes()[byte..]
            .iter()
            .take_while(|byte| b"\r\n".contains(byte))
            .filter(|&&byte| byte == b'\n')
            .count();
        Ok(Row {
            line: line + skipped,
            cells,
        })
    });
    rows.filter(|row| !row.as_ref().is_ok_and(Row::is_blank))
        .take(most + 1)
        .collect()
}

/// The rows of each sheet. Cells are streamed, so one stray cell far away costs nothing.
fn sheets(path: &Path) -> Result<Vec<Vec<Row>>> {
    let unreadable = |cause| {
        Error::in_file(
            path,
            format!(
                "cannot be read as a workbook ({cause}); if it has a password, export it as CSV"
            ),
        )
    };
    let mut workbook =
        Xlsx::new(Cursor::new(files::read(path, BYTE_LIMIT).in_file(path)?)).map_err(unreadable)?;
    let mut sheets = Vec::new();
    for name in workbook.sheet_names() {
        let (mut cells, mut rows) = (
            workbook.worksheet_cells_reader(&name).map_err(unreadable)?,
            Vec::<Row>::new(),
        );
        while let Some(cell) = cells
            .next_cell()
            .map_err(unreadable)?
            .filter(|_| rows.len() <= ROW_LIMIT + HEADER_SEARCH)
        {
            let (line, column) = (
                cell.get_position().0 as usize + 1,
                cell.get_position().1 as usize,
            );
            let value = Data::from(cell.get_value().clone()).to_string();
            if value.trim().is_empty() || column > COLUMN_LIMIT {
                continue;
            }
            if rows.last().is_none_or(|row| row.line != line) {
                rows.push(Row {
                    line,
                    cells: StringRecord::new(),
                });
            }
            let row = &mut rows.last_mut().expect("pushed above").cells;
            (row.len()..column).for_each(|_| row.push_field(""));
            row.push_field(&value);
        }
        sheets.push(rows);
    }
    Ok(sheets)
}

/// Marks text that a spreadsheet would run as a formula. A leading `'` is marked too, so the mark can always be undone.
pub fn guard(text: &str) -> std::borrow::Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
