//! Reading text files, and writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{binary, outputs};
use crate::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub(crate) fn io_error(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, cause.to_string()).at(path.display())
}

/// A file's text, without its byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    outputs::check_input(path)?;
    let file = File::open(path).map_err(|cause| io_error(path, cause))?;
    decode(path, &read_limited(path, &file)?)
}

/// The rest of an open file.
pub(crate) fn read_limited(path: &Path, file: &File) -> Result<Vec<u8>> {
    let check_size = |size: u64| match size > MAX_FILE_BYTES {
        true => Err(Error::limit("the file is past the limit of 1 GiB").at(path.display())),
        false => Ok(()),
    };
    check_size(file.metadata().map_err(|cause| io_error(path, cause))?.len())?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| io_error(path, cause))?;
    // A pipe has no size until it is read.
    check_size(bytes.len() as u64)?;
    Ok(bytes)
}

/// The text in a file's bytes, without its byte-order mark.
pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    if let Some(kind) = binary::kind(path, bytes) {
        return Err(
            Error::invalid(format!("this is {kind}, where text is expected")).at(path.display())
        );
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        let cause = format!("line {line}: not UTF-8 text; save the file as UTF-8");
        return Err(Error::invalid(cause).at(path.display()));
    }
    Ok(text.into_owned())
}

/// Reads a file and parses it; the parser's errors get the file's name.
pub(crate) fn load<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    parse(&read_text(path)?).map_err(|error| error.at(path.display()))
}

/// Replaces a file in one step, so that a failure leaves the old one as it was.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, contents.as_ref()).map_err(|cause| io_error(path, cause))
}

/// Whether this is a pipe or a device, which must not be renamed over.
pub(super) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// The real path of a file to write, and a new file beside it.
pub(super) fn draft(path: &Path) -> io::Result<(PathBuf, NamedTempFile)> {
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = fs::canonicalize(target.parent().unwrap_or(&target))?;
    let draft = tempfile::Builder::new().make_in(&folder, |name| File::create_new(name))?;
    Ok((folder.join(target.file_name().unwrap_or_default()), draft))
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return fs::write(path, contents);
    }
    let (target, mut draft) = draft(path)?;
    draft.write_all(contents)?;
    if let Ok(found) = fs::metadata(path) {
        draft.as_file().set_permissions(found.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    Ok(())
}
