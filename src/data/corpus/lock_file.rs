//! The lock file's contents.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::rules;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

/// Format 1 has no `rules` and no `suite`.
const FIRST_FORMAT: u32 = 1;
const FORMAT: u32 = 2;

/// What is locked of each corpus, by name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    format: u32,
    /// The name of the suite's file. Without one, all the suites of its folder share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// The SHA-256 of each corpus's manifest.
    pub manifests: BTreeMap<String, Digest>,
    /// The revision of the reading rules that made each manifest.
    #[serde(default)]
    rules: BTreeMap<String, u32>,
}

impl LockFile {
    /// A file that does not exist reads as one that locks nothing.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        // The format comes first, so that a later version's file is not refused for an unknown key.
        let keys: toml::Table = files::read_toml(path)?;
        if let Some(format) = keys.get("format").and_then(toml::Value::as_integer) {
            let format = format.try_into().unwrap_or_default();
            files::check_format_among(format, FIRST_FORMAT..=FORMAT).in_file(path)?;
        }
        let lock: Self = files::read_toml(path)?;
        let is_later = |(_, revision): &(&String, &u32)| **revision > rules::CURRENT;
        if let Some((name, _)) = lock.rules.iter().find(is_later) {
            let cause = format!("a later release locked the corpus `{name}`; upgrade fer-audit");
            return Err(Error::in_file(path, cause));
        }
        Ok(lock)
    }

    /// Writes it in the present format.
    pub fn write(&mut self, path: &Path) -> Result<()> {
        self.format = FORMAT;
        let body = toml::to_string(self).expect("a lock file is plain data");
        let text = format!("# Written by `fer-audit lock`. Commit it with the manifests.\n{body}");
        files::publish(path, text.as_bytes())
    }

    /// The revision of the reading rules that made a corpus's manifest, if the corpus is locked.
    pub fn rules_of(&self, name: &str) -> Option<u32> {
        let revision = self.rules.get(name).copied().unwrap_or(rules::FIRST);
        self.manifests.contains_key(name).then_some(revision)
    }

    /// Locks a manifest that today's rules made.
    pub fn insert(&mut self, name: &str, manifest: Digest) {
        self.manifests.insert(name.to_owned(), manifest);
        self.rules.insert(name.to_owned(), rules::CURRENT);
    }

    /// Drops every corpus but these, and returns the names of those that it dropped.
    pub fn keep_only(&mut self, used: &[String]) -> Vec<String> {
        self.rules.retain(|name, _| used.contains(name));
        let unused = self
            .manifests
            .extract_if(.., |name, _| !used.contains(name));
        unused.map(|(name, _)| name).collect()
    }
}
