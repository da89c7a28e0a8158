//! CSV tables as people save them.

use std::borrow::Cow;

use csv::StringRecord;

use crate::base::error::{bail, check_limit, ensure};
use crate::{Error, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, under a title and notes.
const HEADER_WITHIN_ROWS: usize = 50;
const MAX_COLUMNS: usize = 4096;
const MAX_ROWS: usize = 10_000_000;
/// Rows times the header's width: short rows are filled out when a table is written again.
const MAX_CELLS: usize = 120_000_000;

/// A header and the rows under it, with cells trimmed and empty rows dropped.
pub(crate) struct Table {
    /// The header as it was written.
    pub(crate) header: Vec<String>,
    pub(crate) rows: Vec<Row>,
    keys: Vec<String>,
}

pub(crate) struct Row {
    /// Counted from 1, in the file.
    pub(crate) line: u64,
    cells: StringRecord,
}

impl Table {
    /// The header is the row, and the separator the one, that gives most of the `known` column
    /// names. Those are in lower case with underscores; the file's may have capitals and spaces.
    pub(crate) fn parse(text: &str, known: &[&str]) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut best = (0, b',', 0);
        for separator in SEPARATORS {
            let top = records(text, separator).take(HEADER_WITHIN_ROWS).map_while(Result::ok);
            for (index, row) in top.enumerate() {
                let found = row.cells.iter().filter(|cell| known.contains(&&*key(cell))).count();
                if found > best.0 {
                    best = (found, separator, index);
                }
            }
        }
        let (found, separator, header_index) = best;
        let mut rows = records(text, separator).skip(header_index);
        let Some(header) = rows.next().filter(|_| found > 0).transpose()? else {
            bail!("no header: no row names any of the columns {}", known.join(", "));
        };
        check_limit("columns", header.cells.len(), MAX_COLUMNS)?;
        let width = header.filled_width();
        let keys: Vec<String> = header.cells.iter().take(width).map(key).collect();
        for (index, name) in keys.iter().enumerate() {
            let repeated = known.contains(&&**name) && keys[..index].contains(name);
            ensure!(!repeated, "line {}: there are two columns named {name}", header.line);
        }
        let most_rows = MAX_ROWS.min(MAX_CELLS / width);
        let rows = rows.take(most_rows + 1).collect::<Result<Vec<Row>>>()?;
        if rows.len() > most_rows {
            let cause = format!("a table of {width} columns is past the limit of {most_rows} rows");
            return Err(Error::limit(cause));
        }
        if let Some(row) = rows.iter().find(|row| row.filled_width() > width) {
            let (line, cells) = (row.line, row.filled_width());
            bail!("line {line}: {cells} cells under a header of {width}; is a separator unquoted?");
        }
        let header = header.cells.iter().take(width).map(String::from).collect();
        Ok(Self { header, rows, keys })
    }

    /// The index of the column with this known name.
    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key == name)
    }

    /// Reads a cell; empty or absent is `None`, and an error names the line and the column.
    pub(crate) fn read<T>(
        &self,
        row: &Row,
        column: Option<usize>,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(column) = column.filter(|&column| !row.cell(column).is_empty()) else {
            return Ok(None);
        };
        let place = || format!("line {}, column {}", row.line, self.header[column]);
        parse(row.cell(column)).map(Some).map_err(|error| error.at(place()))
    }
}

impl Row {
    /// Empty past the end of a short row.
    pub(crate) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    fn filled_width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = Result<Row>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map(move |record| {
        let cells = record.map_err(|cause| Error::invalid(cause.to_string()))?;
        // The reader's position is that of the line breaks before the row.
        let (line, byte) = cells.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let breaks = text.bytes().skip(byte).take_while(|byte| b"\r\n".contains(byte));
        Ok(Row { line: line + breaks.filter(|&byte| byte == b'\n').count() as u64, cells })
    });
    rows.filter(|row| !matches!(row, Ok(row) if row.filled_width() == 0))
}

fn key(name: &str) -> String {
    name.to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// Keeps a user's text from becoming a formula when a spreadsheet opens our CSV.
pub(crate) fn as_text(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err() {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

/// The inverse of [`as_text`].
pub(crate) fn from_text(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| as_text(rest) == cell).unwrap_or(cell)
}

/// Comma-separated text of rows of cells, the header first.
pub(crate) fn to_csv(
    rows: impl IntoIterator<Item = impl IntoIterator<Item: AsRef<str>>>,
) -> String {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        let cells = row.into_iter().map(|cell| as_text(cell.as_ref()).into_owned());
        writer.write_record(cells).expect("writing to memory cannot fail");
    }
    let bytes = writer.into_inner().expect("writing to memory cannot fail");
    String::from_utf8(bytes).expect("the cells were text")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::quantity::count;

    #[test]
    fn finds_the_header_under_a_title_with_any_separator() {
        let text = "\u{feff}My runs, 2026\r\n\r\nSeq Len;DP;;\r\n;;;\r\n\r\n 2048 ;x;;\r\n";
        let table = Table::parse(text, &["seq_len", "dp"]).unwrap();
        let [row] = &table.rows[..] else { panic!("one row expected") };
        assert_eq!(table.read(row, table.column("seq_len"), count).unwrap(), Some(2048u32));
        let error = table.read(row, table.column("dp"), count::<u32>).unwrap_err();
        assert!(error.to_string().starts_with("line 6, column DP:"), "{error}");
    }

    #[test]
    fn refuses_what_is_ambiguous() {
        assert!(Table::parse("a,b\n1,024,2\n", &["a"]).is_err());
        assert!(Table::parse("a,A\n1,2\n", &["a"]).is_err());
    }

    #[test]
    fn formulas_stay_text() {
        assert_eq!(to_csv([["=1+1", "-3"]]), "'=1+1,-3\n");
    }
}
