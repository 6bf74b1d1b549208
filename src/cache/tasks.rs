//! The pieces of an audit, and how far each has got. The marks are files, so any machine that shares the cache sees them.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cache::store::{Kind, Store};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::files;

/// One fit with its scoring, or all of a predictor's answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    /// Covers the candidate, the training images and the seed, and no device.
    pub id: Digest,
    /// The key of a receipt for each target.
    pub results: Vec<Digest>,
    /// The images that it trains on, counting each epoch.
    pub passes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum TaskStatus {
    Done,
    Running,
    Failed(String),
    Left,
}

impl TaskStatus {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Running => "running",
            Self::Failed(_) => "failed",
            Self::Left => "left",
        }
    }
}

impl Task {
    fn mark(&self, store: &Store, ending: &str) -> PathBuf {
        store
            .root
            .join("tasks")
            .join(format!("{}.{ending}", self.id))
    }

    /// Does the work, once any other process that is at it has ended.
    pub fn run(&self, store: &Store, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (path, failure) = (self.mark(store, "lock"), self.mark(store, "failed"));
        let _lock = match files::try_lock(&path)? {
            Some(lock) => lock,
            None => {
                events::note(format_args!(
                    "waiting for another process, which is at {}",
                    self.name
                ));
                let file = files::lock_file(&path)?;
                file.lock().map_err(|cause| Error::writing(&path, cause))?;
                file
            }
        };
        let _ = fs::remove_file(&failure);
        work().inspect_err(|error| self.note_failure(store, error))
    }

    /// The mark is only for `status`, so no failure to write it hides the real one.
    pub fn note_failure(&self, store: &Store, error: &Error) {
        let _ = files::publish(&self.mark(store, "failed"), error.to_string().as_bytes());
    }

    pub fn status(&self, store: &Store) -> Result<TaskStatus> {
        let lock = self.mark(store, "lock");
        Ok(
            if self
                .results
                .iter()
                .all(|&key| store.seems_to_have(Kind::Receipts, key))
            {
                TaskStatus::Done
            } else if lock.exists() && files::try_lock(&lock)?.is_none() {
                TaskStatus::Running
            } else {
                fs::read_to_string(self.mark(store, "failed"))
                    .map_or(TaskStatus::Left, TaskStatus::Failed)
            },
        )
    }
}
