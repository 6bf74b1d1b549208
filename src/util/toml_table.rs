//! A TOML file whose keys are taken out part by part.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use crate::util::error::{Error, Result};
use crate::util::files;

pub struct TomlTable<'a> {
    pub path: &'a Path,
    text: &'a str,
    table: Spanned<DeTable<'a>>,
}

impl TomlTable<'_> {
    pub fn read<T>(path: &Path, take: impl FnOnce(TomlTable) -> Result<T>) -> Result<T> {
        let text = &files::read_text(path, files::SETTINGS_LIMIT)?;
        take(TomlTable {
            path,
            text,
            table: DeTable::parse(text).map_err(|cause| fault(path, text, &cause))?,
        })
    }

    /// Where its relative paths start.
    pub fn folder(&self) -> PathBuf {
        files::folder_of(self.path)
    }

    pub fn part<T: DeserializeOwned>(&mut self, names: &[&str]) -> Result<T> {
        let mut part = DeTable::new();
        for (key, value) in names
            .iter()
            .filter_map(|&name| self.table.get_mut().remove_entry(name))
        {
            part.insert(key, value);
        }
        TomlTable {
            table: Spanned::new(0..0, part),
            ..*self
        }
        .rest()
    }

    pub fn rest<T: DeserializeOwned>(self) -> Result<T> {
        T::deserialize(Deserializer::from(self.table))
            .map_err(|cause| fault(self.path, self.text, &cause))
    }
}

/// Names the line and its key, and does not show the value: someone may have put a secret there.
fn fault(path: &Path, text: &str, cause: &toml::de::Error) -> Error {
    let line = cause
        .span()
        .filter(|span| span.end > 0)
        .map(|span| text[..span.start].matches('\n').count());
    let place =
        line.map(
            |line| match text.lines().nth(line).and_then(|line| line.split_once('=')) {
                Some((key, _)) => format!("line {}, `{}`: ", line + 1, key.trim()),
                None => format!("line {}: ", line + 1),
            },
        );
    Error::in_file(
        path,
        format!(
            "{}{}",
            place.unwrap_or_default(),
            cause.message().trim_end()
        ),
    )
}
