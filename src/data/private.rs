//! A workspace's `private/` folder: its secret salt, and the count of attempts on each sealed corpus.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::{files, random};

pub const FOLDER: &str = "private";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Secret {
    format: u32,
    salt: Digest,
}

pub fn folder(workspace: &Path) -> Result<PathBuf> {
    files::secret_folder(&workspace.join(FOLDER))
}

/// A salt for one purpose, which tells nothing of those for others. The secret is made on first use.
pub fn salt(workspace: &Path, purpose: &str) -> Result<Digest> {
    let path = folder(workspace)?.join("salt.json");
    if !path.exists() {
        files::publish_secret(
            &path,
            &files::pretty_json(&Secret {
                format: FORMAT,
                salt: random::secret()?,
            }),
        )?;
    }
    let secret: Secret = files::versioned_json(
        &files::read(&path, files::SETTINGS_LIMIT).in_file(&path)?,
        FORMAT,
    )
    .in_file(&path)?;
    Ok(Digest::of_value(&(secret.salt, purpose)))
}

/// Notes that these answers were judged on a sealed corpus, and returns how many different ones have been.
pub fn count_attempt(
    workspace: &Path,
    corpus: &str,
    answers: Digest,
    candidate: &str,
) -> Result<usize> {
    let attempts = folder(workspace)?.join("attempts").join(corpus);
    let note =
        serde_json::json!({"format": FORMAT, "candidate": candidate, "at": jiff::Timestamp::now()});
    files::publish_secret(
        &attempts.join(format!("{answers}.json")),
        &files::pretty_json(&note),
    )?;
    let entries = fs::read_dir(&attempts).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| Error::writing(&attempts, cause))?;
    Ok(entries
        .iter()
        .filter(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|ending| ending == "json")
        })
        .count())
}
