//! What the command prints, and the units that people read.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use comfy_table::{CellAlignment, Table, presets};

use crate::Result;
use crate::formats::files;
use crate::formats::plot::printable;

pub(super) use crate::formats::outputs::reserve;

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints the one of the two reports that was asked for.
    pub(super) fn print(
        self,
        json: impl FnOnce() -> String,
        for_people: impl FnOnce() -> String,
    ) -> Result<()> {
        self.stream(|writer| writer.write_all(json().trim_end().as_bytes()), for_people)
    }

    /// Like [`Self::print`], for JSON that is too large to hold as text.
    pub(super) fn stream(
        self,
        json: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        for_people: impl FnOnce() -> String,
    ) -> Result<()> {
        let mut writer = io::BufWriter::new(io::stdout());
        let written = if self.json {
            json(&mut writer)
        } else {
            writer.write_all(for_people().trim_end().as_bytes())
        };
        match written.and_then(|()| writeln!(writer)).and_then(|()| writer.flush()) {
            // A reader such as `head` has seen enough.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            // The terminal has hung up, and there may be files left to write.
            Err(cause) if cause.raw_os_error() == Some(libc::EIO) && super::signals::received() => {
                Ok(())
            }
            written => {
                written.map_err(|cause| files::io_error(Path::new("standard output"), cause))
            }
        }
    }
}

/// A line on standard error, such as `warning: ...`.
pub(super) fn note(label: &str, message: impl Display) {
    let _ = writeln!(io::stderr(), "{label}: {message}");
}

/// Writes a file if its flag was given. [`reserve`] it before any input is read.
pub(super) fn save(path: Option<&Path>, contents: impl FnOnce() -> Result<String>) -> Result<()> {
    path.map_or(Ok(()), |path| files::write(path, contents()?))
}

/// A table whose first `text_columns` columns are set left, and the rest, its figures, right.
pub(super) fn table(
    header: &[&str],
    text_columns: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header.iter().map(|name| printable(name)));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut().skip(text_columns) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// A size such as `1.50 GiB`.
pub(super) fn bytes(count: u64) -> String {
    indicatif::HumanBytes(count).to_string()
}
