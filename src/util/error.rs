//! The failures that a user can meet, and the exit code of each.

use std::fmt::Display;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

/// Only a bug panics; everything else is one of these. Messages name the file, the place and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user must change something before another run can succeed.
    #[error("{0}")]
    Input(String),
    /// The work stopped for a reason outside the input, such as a full disk. Finished work is kept.
    #[error("{0}; finished work is kept, so run the same command again")]
    Incomplete(String),
    #[error("not authentic: {0}")]
    NotAuthentic(String),
}

impl Error {
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::Input(format!("{}: {cause}", path.display()))
    }

    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::Incomplete(format!("cannot write {}: {cause}", path.display()))
    }

    /// The same error, said of `place`.
    pub fn within(self, place: impl Display) -> Self {
        match self {
            Self::Input(cause) => Self::Input(format!("{place}: {cause}")),
            Self::Incomplete(cause) => Self::Incomplete(format!("{place}: {cause}")),
            Self::NotAuthentic(cause) => Self::NotAuthentic(format!("{place}: {cause}")),
        }
    }

    /// What went wrong, without the words that every error of its kind has.
    pub fn cause(&self) -> &str {
        match self {
            Self::Input(cause) | Self::Incomplete(cause) | Self::NotAuthentic(cause) => cause,
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Incomplete(_) => 4,
            Self::NotAuthentic(_) => 5,
        }
    }
}

/// Blames a failure on the file that was being read.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for std::result::Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::in_file(path, cause))
    }
}
