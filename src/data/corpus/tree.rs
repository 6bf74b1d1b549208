//! Every file under a corpus's root, for importers to search.

use std::fmt::Display;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use regex::{Captures, Regex, RegexBuilder};
use walkdir::{DirEntry, WalkDir};

use crate::util::error::{Error, Result};
use crate::util::{files, walk};

const MAX_FILES: usize = 10_000_000;
const MAX_TEXT_BYTES: u64 = 64 << 20;
/// The endings of image files, as the end of a regex. They only pick files out: formats are told by content.
pub const IMAGE_ENDING: &str = r"\.(?:jpe?g|jfif|png|bmp|tiff?|webp|gif|p[bgpn]m)$";

/// The paths of the files under a folder. Every search of them ignores letter case.
pub struct Tree {
    /// The folder.
    pub root: PathBuf,
    /// Relative to the root, with `/` between folders, and sorted.
    files: Vec<String>,
}

impl Tree {
    /// Lists the files under `root`, but for dot-files and `__MACOSX`, which systems and archivers scatter.
    pub fn walk(root: &Path) -> Result<Self> {
        let mut files = Vec::new();
        let entries = WalkDir::new(root).min_depth(1).into_iter();
        for entry in entries.filter_entry(|entry| !is_hidden(entry)) {
            let entry = entry.map_err(|error| walk::fault(root, &error))?;
            if entry.file_type().is_dir() {
                continue;
            }
            if entry.file_type().is_symlink() && entry.path().is_dir() {
                return Err(Error::in_file(
                    entry.path(),
                    "a link to a folder inside a corpus is not followed; move the folder here, or make it the root",
                ));
            }
            let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else {
                return Err(Error::in_file(
                    entry.path(),
                    "its name is not UTF-8; rename it",
                ));
            };
            files.push(path.replace(MAIN_SEPARATOR, "/"));
            if files.len() > MAX_FILES {
                return Err(Error::in_file(
                    root,
                    format!("past the limit of {MAX_FILES} files"),
                ));
            }
        }
        files.sort_unstable();
        Ok(Self {
            root: root.to_owned(),
            files,
        })
    }

    /// The paths that a built-in regex matches.
    pub fn matching<'a>(&'a self, regex: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let regex = built_in_regex(regex);
        self.files
            .iter()
            .map(String::as_str)
            .filter(move |path| regex.is_match(path))
    }

    /// As [`Self::matching`], with the regex's groups. It is several times slower.
    pub fn captures<'a>(
        &'a self,
        regex: &str,
    ) -> impl Iterator<Item = (&'a str, Captures<'a>)> + use<'a> {
        let regex = built_in_regex(regex);
        self.files
            .iter()
            .filter_map(move |path| Some((path.as_str(), regex.captures(path)?)))
    }

    /// The first path that a built-in regex matches.
    pub fn find(&self, regex: &str) -> Option<&str> {
        self.matching(regex).next()
    }

    /// Whether a built-in regex matches any path.
    pub fn has(&self, regex: &str) -> bool {
        self.find(regex).is_some()
    }

    /// The paths that end as an image's does.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.matching(IMAGE_ENDING)
    }

    /// The text of one of the files.
    pub fn read_text(&self, path: &str) -> Result<String> {
        files::read_text(&self.root.join(path), MAX_TEXT_BYTES)
    }

    /// An error that names one of the files.
    pub fn error_in(&self, path: &str, cause: impl Display) -> Error {
        Error::in_file(&self.root.join(path), cause)
    }

    /// An error that names the root.
    pub fn error(&self, cause: impl Display) -> Error {
        self.error_in("", cause)
    }
}

fn is_hidden(entry: &DirEntry) -> bool {
    let name = entry.file_name().as_encoded_bytes();
    name.starts_with(b".") || name == b"__MACOSX"
}

/// Compiles a regex from this crate's source, never a user's. It ignores letter case.
pub fn built_in_regex(text: &str) -> Regex {
    RegexBuilder::new(text)
        .case_insensitive(true)
        .build()
        .expect("built-in regexes are valid")
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The name of the folder that holds a file, which is empty at the root.
pub fn folder_name(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

/// The names of the folders above a file, from the root down.
pub fn folder_names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').take(path.matches('/').count())
}
