//! The one error type.

use std::fmt::Display;

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a file is malformed or contradicts itself.
    Invalid,
    /// A file could not be read or written.
    Io,
    /// The input is past a stated limit.
    Limit,
    /// An allocation failed.
    OutOfMemory,
    /// One of the host's callbacks reported a failure.
    Callback,
    /// The work was cancelled before it had any result.
    Cancelled,
    /// A bug in Plansmith.
    Internal,
}

/// A failure, with a message that names the file, the place and the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// Puts a file or an item in front of the message.
    pub(crate) fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(cause: std::collections::TryReserveError) -> Self {
        Self::new(ErrorKind::OutOfMemory, cause.to_string())
    }
}

/// Returns an [`ErrorKind::Invalid`] error with a formatted message.
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::Error::invalid(format!($($message)+)))
    };
}

/// Returns an [`ErrorKind::Invalid`] error unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $crate::base::error::bail!($($message)+);
        }
    };
}

pub(crate) use {bail, ensure};

/// Refuses a count past its limit; `what` is a plural noun.
pub(crate) fn check_limit<T: PartialOrd + Display>(what: &str, count: T, limit: T) -> Result<()> {
    if count > limit {
        return Err(Error::limit(format!("{count} {what} is past the limit of {limit}")));
    }
    Ok(())
}

/// The value of `key`, if it is from 1 to `limit`.
pub(crate) fn check_count(key: impl Display, count: u32, limit: u32) -> Result<u32> {
    ensure!(count > 0, "{key} must be 1 or more");
    check_limit("as a count", count, limit).map_err(|error| error.at(key))?;
    Ok(count)
}

/// `vec![value; len]` that reports a failed allocation.
pub(crate) fn try_vec<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len)?;
    items.resize(len, value);
    Ok(items)
}
