//! Tables as text, with commas or another separator between the cells.

use std::path::Path;

use csv::StringRecord;

use super::{HEADER_SEARCH, MAX_FILE_BYTES, ROW_LIMIT, Row, Table, find_header};
use crate::util::error::{InFile, Result};
use crate::util::files;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Reads the file with the first separator by which it has a header. `None` if there is no such separator.
pub fn read(path: &Path, is_header: impl Fn(&[String]) -> bool) -> Result<Option<Table>> {
    let mut text = files::read_text(path, MAX_FILE_BYTES)?;
    // Old Macs end a line with a carriage return alone.
    if !text.contains('\n') {
        text = text.replace('\r', "\n");
    }
    for separator in SEPARATORS {
        let top = rows(&text, separator, HEADER_SEARCH).unwrap_or_default();
        if let Some(header) = find_header(&top, &is_header) {
            let all = rows(&text, separator, ROW_LIMIT + HEADER_SEARCH).in_file(path)?;
            let table = Table::under_header(path, all, header);
            check_quotes(&table, &text)?;
            return Ok(Some(table));
        }
    }
    Ok(None)
}

/// An unclosed quote swallows the rows after it, and nothing else would show that.
fn check_quotes(table: &Table, text: &str) -> Result<()> {
    let runs_on = |row: &&Row| row.cells.iter().any(|cell| cell.trim().contains('\n'));
    if let Some(row) = table.rows.iter().find(runs_on)
        && text.matches('"').count() % 2 == 1
    {
        return Err(table.fault(row, "a cell runs over several lines; close its quote"));
    }
    Ok(())
}

/// The first rows that are not blank. It stops at one more than `limit`, by which a caller sees that there are too many.
pub fn rows(text: &str, separator: u8, limit: usize) -> csv::Result<Vec<Row>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for record in reader.into_records() {
        let cells = record?;
        let line = line_of(&cells, text);
        let row = Row { line, cells };
        if !row.is_blank() {
            rows.push(row);
        }
        if rows.len() > limit {
            break;
        }
    }
    Ok(rows)
}

/// The line on which a record starts. The parser gives that of the empty lines before it.
fn line_of(record: &StringRecord, text: &str) -> usize {
    let Some(position) = record.position() else {
        return 0;
    };
    let empty_lines = text.as_bytes()[position.byte() as usize..]
        .iter()
        .take_while(|byte| b"\r\n".contains(byte))
        .filter(|&&byte| byte == b'\n')
        .count();
    position.line() as usize + empty_lines
}
