//! A workspace's `private/` folder: where the files of sealed corpora go, and its secret salt.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::{files, random};

/// The folder's name.
pub const FOLDER: &str = "private";
const SECRET: &str = "salt.json";
const FORMAT: u32 = 1;

/// The content of `salt.json`.
#[derive(Serialize, Deserialize)]
struct Secret {
    format: u32,
    salt: Digest,
}

/// The folder's path. It is made on first use, for its owner alone.
pub fn folder(workspace: &Path) -> Result<PathBuf> {
    files::secret_folder(&workspace.join(FOLDER))
}

/// Whether the workspace has its secret yet. A fresh clone has none.
pub fn has_secret(workspace: &Path) -> bool {
    workspace.join(FOLDER).join(SECRET).exists()
}

/// A salt for one purpose, which tells nothing of those for others. The secret is made on first use.
pub fn salt(workspace: &Path, purpose: &str) -> Result<Digest> {
    let path = folder(workspace)?.join(SECRET);
    if !path.exists() {
        let secret = Secret {
            format: FORMAT,
            salt: random::secret()?,
        };
        files::publish_secret(&path, &files::pretty_json(&secret))?;
    }
    // It is read back even when just made, since another process may have published its own first.
    let bytes = files::read(&path, files::SETTINGS_LIMIT).in_file(&path)?;
    let secret: Secret = files::versioned_json(&bytes, FORMAT).in_file(&path)?;
    Ok(Digest::of_value(&(secret.salt, purpose)))
}
