//! Every file under a corpus's root, for layouts to search.

use std::path::{Path, PathBuf};

use regex::{Captures, Regex, RegexBuilder};
use walkdir::WalkDir;

use crate::util::error::{Error, InFile, Result};

const FILE_LIMIT: usize = 10_000_000;
/// The endings of image files, as part of an expression. They only pick files out: formats are told by content.
pub const IMAGE: &str = r"\.(?:jpe?g|jfif|png|bmp|tiff?|webp|gif|p[bgpn]m)$";

pub struct Tree {
    pub root: PathBuf,
    /// From the root, with `/`, in order.
    pub files: Vec<String>,
}

/// An expression of our own, which ignores letter case.
pub fn expression(text: &str) -> Regex {
    RegexBuilder::new(text)
        .case_insensitive(true)
        .build()
        .expect("built-in expressions are valid")
}

impl Tree {
    /// Leaves out what systems and archivers scatter: dot-files and `__MACOSX`.
    pub fn walk(root: &Path) -> Result<Self> {
        let is_litter = |name: &[u8]| name.starts_with(b".") || name == b"__MACOSX";
        let mut files = Vec::new();
        for entry in WalkDir::new(root)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| !is_litter(entry.file_name().as_encoded_bytes()))
        {
            let entry = entry.in_file(root)?;
            if entry.file_type().is_dir() {
                continue;
            }
            if entry.file_type().is_symlink() && entry.path().is_dir() {
                return Err(Error::in_file(
                    entry.path(),
                    "a link to a folder inside a corpus is not followed; move the folder here, or make it the root",
                ));
            }
            let path = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
            let path = path
                .ok_or_else(|| Error::in_file(entry.path(), "its name is not UTF-8; rename it"))?;
            files.push(path.replace(std::path::MAIN_SEPARATOR, "/"));
            if files.len() > FILE_LIMIT {
                return Err(Error::in_file(
                    root,
                    format!("past the limit of {FILE_LIMIT} files"),
                ));
            }
        }
        files.sort_unstable();
        Ok(Self {
            root: root.to_owned(),
            files,
        })
    }

    /// The files that an expression of our own matches, with its groups.
    pub fn matching<'a>(
        &'a self,
        text: &str,
    ) -> impl Iterator<Item = (&'a str, Captures<'a>)> + use<'a> {
        let expression = expression(text);
        self.files
            .iter()
            .filter_map(move |path| Some((path.as_str(), expression.captures(path)?)))
    }

    /// As [`Self::matching`], and several times faster for needing no groups.
    pub fn named<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let expression = expression(text);
        self.files
            .iter()
            .map(String::as_str)
            .filter(move |path| expression.is_match(path))
    }

    pub fn has(&self, text: &str) -> bool {
        self.named(text).next().is_some()
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.named(IMAGE)
    }

    pub fn text(&self, path: &str) -> Result<String> {
        crate::util::files::read_text(&self.root.join(path), 64 << 20)
    }

    pub fn fault(&self, path: &str, cause: impl std::fmt::Display) -> Error {
        Error::in_file(&self.root.join(path), cause)
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The name of the folder that holds a file, which is empty at the root.
pub fn folder_name(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}
