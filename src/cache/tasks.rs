//! The pieces of an audit, and how far each has got. Progress is kept in marker files, so any machine that shares the cache sees them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cache::store::{Kind, Store};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::files;

/// The cache's folder of marker files.
pub(super) const FOLDER: &str = "tasks";

/// One fit with its scoring, or all of a predictor's answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// What messages call it.
    pub name: String,
    /// Covers the candidate, the training images and the seed, and no device.
    pub id: Digest,
    /// The key of a receipt for each target.
    pub results: Vec<Digest>,
    /// The images that it trains on, counting each epoch.
    pub passes: u64,
}

/// How far a task has got.
#[derive(Debug, PartialEq, Eq)]
pub enum TaskStatus {
    /// All its results are in the cache.
    Done,
    /// A process is at it.
    Running,
    /// The last attempt failed, with this message.
    Failed(String),
    /// It is still to be done.
    Left,
}

impl TaskStatus {
    /// The word that `status` prints.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Running => "running",
            Self::Failed(_) => "failed",
            Self::Left => "left",
        }
    }
}

/// The key of every result that these tasks give.
pub fn results_of(tasks: &[Task]) -> HashSet<Digest> {
    let results = tasks.iter().flat_map(|task| &task.results);
    results.copied().collect()
}

impl Task {
    /// Whether all its results are among these.
    pub fn is_among(&self, results: &HashSet<Digest>) -> bool {
        self.results.iter().all(|result| results.contains(result))
    }

    /// The file that a process locks while it does this task.
    fn lock_path(&self, store: &Store) -> PathBuf {
        store.root.join(FOLDER).join(format!("{}.lock", self.id))
    }

    /// The file that says why the last attempt failed.
    fn failure_path(&self, store: &Store) -> PathBuf {
        store.root.join(FOLDER).join(format!("{}.failed", self.id))
    }

    /// Does the work, once any other process that is at it has ended.
    pub fn run(&self, store: &Store, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _lock = self.wait_for_lock(store)?;
        let _ = fs::remove_file(self.failure_path(store));
        work().inspect_err(|error| self.note_failure(store, error))
    }

    fn wait_for_lock(&self, store: &Store) -> Result<File> {
        let path = self.lock_path(store);
        if let Some(lock) = files::try_lock(&path)? {
            return Ok(lock);
        }
        events::note(format_args!(
            "waiting for another process, which is at {}",
            self.name
        ));
        let file = files::lock_file(&path)?;
        file.lock().map_err(|cause| Error::writing(&path, cause))?;
        Ok(file)
    }

    /// Records a failure for `status`. A failure to write it is ignored, so that it does not hide the real one.
    pub fn note_failure(&self, store: &Store, error: &Error) {
        let _ = files::publish(&self.failure_path(store), error.to_string().as_bytes());
    }

    /// How far it has got, on any machine.
    pub fn status(&self, store: &Store) -> Result<TaskStatus> {
        let has_receipt = |&key: &Digest| store.seems_to_have(Kind::Receipts, key);
        if self.results.iter().all(has_receipt) {
            return Ok(TaskStatus::Done);
        }
        let lock = self.lock_path(store);
        if lock.exists() && files::try_lock(&lock)?.is_none() {
            return Ok(TaskStatus::Running);
        }
        match fs::read_to_string(self.failure_path(store)) {
            Ok(cause) => Ok(TaskStatus::Failed(cause)),
            Err(_) => Ok(TaskStatus::Left),
        }
    }
}
