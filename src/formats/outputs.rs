//! The files that the command is going to write.
//!
//! Which files are inputs is known only as they are read, since templates include others and jobs
//! name configs. So the command reserves its outputs first, and reading one of them is refused.
//! Nothing is ever reserved in a host that uses the library.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use crate::Result;
use crate::base::error::ensure;

static RESERVED: RwLock<Vec<PathBuf>> = RwLock::new(Vec::new());

/// Checks that each file can be written, and that no two are the same.
#[cfg(feature = "cli")]
pub(crate) fn reserve<'a>(paths: impl IntoIterator<Item = &'a Option<PathBuf>>) -> Result<()> {
    let mut reserved = RESERVED.write().unwrap_or_else(PoisonError::into_inner);
    for path in paths.into_iter().flatten() {
        let is_folder = path.is_dir() || path.to_string_lossy().ends_with('/');
        ensure!(!is_folder, "{}: this is a folder; name the file to write", path.display());
        if super::files::is_stream(path) {
            continue;
        }
        let (target, _) = super::files::draft(path).map_err(|cause| {
            crate::Error::new(crate::ErrorKind::Io, format!("cannot be written: {cause}"))
                .at(path.display())
        })?;
        ensure!(!reserved.contains(&target), "{}: named for two outputs", path.display());
        reserved.push(target);
    }
    Ok(())
}

#[cfg(feature = "cli")]
pub(crate) fn release() {
    RESERVED.write().unwrap_or_else(PoisonError::into_inner).clear();
}

/// Refuses an input that the command would go on to overwrite.
pub(crate) fn check_input(path: &Path) -> Result<()> {
    let reserved = RESERVED.read().unwrap_or_else(PoisonError::into_inner);
    ensure!(
        reserved.is_empty() || !fs::canonicalize(path).is_ok_and(|real| reserved.contains(&real)),
        "{}: this input is also named as an output, and would be overwritten",
        path.display()
    );
    Ok(())
}
