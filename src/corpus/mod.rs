//! Corpora: from a folder on disk to a locked manifest.

mod hashing;
pub mod init;
mod layouts;
mod listing;
pub mod lock;
mod manifest;
mod split;
mod tree;

use std::collections::HashMap;

pub use self::manifest::{Entry, Facts, Ledger, Manifest, Split};
pub use self::split::clusters;
use crate::digest::Digest;
use crate::error::{Error, InFile, Result};
use crate::files;
use crate::picture::{self, Picture};
use crate::suite::CorpusSpec;

/// Images in one record of the cache.
pub const SHARD: usize = 1024;

/// A corpus whose files were found to match its manifest.
pub struct Corpus {
    pub spec: CorpusSpec,
    pub manifest: Manifest,
    pub digest: Digest,
    /// The images that are not files of their own: rows of a CSV, frames of a video.
    inline: HashMap<String, Vec<u8>>,
}

impl Corpus {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn entries(&self) -> &[Entry] {
        &self.manifest.entries
    }

    /// Decodes exactly the bytes that were hashed.
    pub fn picture(&self, entry: &Entry) -> Result<Picture> {
        let (path, read);
        path = self.spec.root.join(&entry.path);
        let bytes = if let Some(bytes) = self.inline.get(&entry.path) {
            bytes
        } else {
            read = files::read(&path, picture::BYTE_LIMIT).in_file(&path)?;
            &read
        };
        if Digest::of(bytes) != entry.sha256 {
            return Err(Error::in_file(&path, "changed since it was locked; restore it, or run `fer-audit lock`"));
        }
        Picture::decode(bytes).in_file(&path)
    }
}
