//! The keys of a command's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::util::error::{Error, Result};

/// In seconds: about three years.
const MAX_TIMEOUT: f64 = 1e8;

/// How a program is started, what it may read, and how long it is waited for.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// More files and folders of its own, besides those that lie with it. It may read them, and they are hashed.
    pub files: Vec<PathBuf>,
    /// The same as `files`.
    pub read: Vec<PathBuf>,
    /// Variables that are set for it.
    pub env: BTreeMap<String, String>,
    /// Variables that it gets from the tool's own environment.
    pub pass_env: Vec<String>,
    /// Whether it is kept from labels, manifests and keys.
    pub confine: bool,
    /// Whether it may open sockets. Every corpus must then allow an upload.
    pub network: bool,
    /// Seconds that it may be silent, while starting or answering.
    pub timeout: f64,
    /// Seconds that a learner may train.
    pub training_timeout: f64,
    /// How often it is started again after a failure, in one fit.
    pub restarts: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            files: Vec::new(),
            read: Vec::new(),
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            confine: true,
            network: false,
            timeout: 300.0,
            training_timeout: 86_400.0,
            restarts: 3,
        }
    }
}

impl Settings {
    /// Refuses values that cannot work, and blames the candidate's file at `path`.
    pub fn check(&self, path: &Path) -> Result<()> {
        if self.command.is_empty() {
            let cause = "`command` is missing; give its words, as [\"python3\", \"serve.py\"]";
            return Err(Error::in_file(path, cause));
        }
        let is_valid = |seconds: f64| seconds > 0.0 && seconds <= MAX_TIMEOUT;
        if !is_valid(self.timeout) || !is_valid(self.training_timeout) {
            let cause = "`timeout` and `training_timeout` are seconds, above 0";
            return Err(Error::in_file(path, cause));
        }
        Ok(())
    }

    /// Whether the command line, `files` or `read` names a file, or a folder that holds it.
    pub fn names(&self, file: &str) -> bool {
        let words = self.command.iter().map(Path::new);
        let declared = self.files.iter().chain(&self.read).map(PathBuf::as_path);
        words
            .chain(declared)
            .map(|named| named.strip_prefix(".").unwrap_or(named))
            .any(|named| !named.as_os_str().is_empty() && Path::new(file).starts_with(named))
    }

    /// The values of `pass_env` that are set. Any of them may be a secret.
    pub fn secrets(&self) -> Vec<String> {
        let values = self.pass_env.iter().filter_map(std::env::var_os);
        values
            .map(|value| value.to_string_lossy().into_owned())
            .collect()
    }

    /// The words of the command line that are files, such as a script. Relative ones start at `folder`.
    pub fn named_files(&self, folder: &Path) -> Vec<PathBuf> {
        let words = self.command.iter().map(PathBuf::from);
        words.filter(|word| folder.join(word).is_file()).collect()
    }
}
