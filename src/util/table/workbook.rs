//! Tables in Excel workbooks.

use std::io::Cursor;
use std::path::Path;

use calamine::{Data, Reader, Xlsx, XlsxError};
use csv::StringRecord;

use super::{COLUMN_LIMIT, HEADER_SEARCH, MAX_FILE_BYTES, ROW_LIMIT, Row, Table, find_header};
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// Reads the one sheet that has a header, which `wanted` describes. `None` if no sheet has.
pub fn read(
    path: &Path,
    wanted: &str,
    is_header: impl Fn(&[String]) -> bool,
) -> Result<Option<Table>> {
    let unreadable = |cause: XlsxError| {
        let advice = "if it has a password, export it as CSV";
        Error::in_file(
            path,
            format!("cannot be read as a workbook ({cause}); {advice}"),
        )
    };
    let bytes = files::read(path, MAX_FILE_BYTES).in_file(path)?;
    let mut workbook = Workbook::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut tables = Vec::new();
    for sheet in workbook.sheet_names() {
        let rows = rows(&mut workbook, &sheet).map_err(unreadable)?;
        if let Some(header) = find_header(&rows, &is_header) {
            tables.push(Table::under_header(path, rows, header));
        }
    }
    if tables.len() > 1 {
        let cause = format!("{} sheets have {wanted}; keep one", tables.len());
        return Err(Error::in_file(path, cause));
    }
    Ok(tables.pop())
}

/// A sheet's rows that are not blank. Cells are streamed, so one stray cell far away costs nothing.
fn rows(workbook: &mut Workbook, sheet: &str) -> std::result::Result<Vec<Row>, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut rows = Vec::<Row>::new();
    while let Some(cell) = cells.next_cell()? {
        if rows.len() > ROW_LIMIT + HEADER_SEARCH {
            break;
        }
        let (row_index, column_index) = cell.get_position();
        let line = row_index as usize + 1;
        let column = column_index as usize;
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
        let row = rows.last_mut().expect("pushed above");
        while row.cells.len() < column {
            row.cells.push_field("");
        }
        row.cells.push_field(&value);
    }
    Ok(rows)
}
