//! Corpora: from a folder on disk to a locked manifest.

mod hashing;
pub mod init;
mod layouts;
mod listing;
pub mod lock;
mod split;
mod tree;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use self::split::folds;
use crate::data::picture::{self, Picture};
use crate::data::suite::CorpusSpec;
use crate::record::manifest::{Entry, Manifest};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::{files, lanes};

/// Images in one record of the cache.
pub const SHARD: usize = 1024;

/// A corpus whose files were found to match its manifest.
pub struct Corpus {
    pub spec: CorpusSpec,
    pub manifest: Arc<Manifest>,
    pub digest: Digest,
    /// For a sealed corpus, the salt of `digest`.
    pub salt: Option<Digest>,
    /// The images that are not files of their own: rows of a CSV, frames of a video.
    inline: OnceLock<std::result::Result<HashMap<String, Vec<u8>>, String>>,
}

impl Corpus {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn entries(&self) -> &[Entry] {
        &self.manifest.entries
    }

    /// A corpus that was opened on trust is only listed if it comes to that.
    fn inline(&self) -> Result<&HashMap<String, Vec<u8>>> {
        let list = || {
            // In a lane of its own, since the other jobs of this thread's pool may be waiting here.
            let listed = lanes::map(&[()], 1, |_, ()| layouts::list(&self.spec))
                .map_err(|cause| cause.to_string())?;
            let items = listed.into_iter().flat_map(|listing| listing.items);
            Ok(items
                .filter_map(|item| Some((item.path, item.inline?)))
                .collect())
        };
        self.inline
            .get_or_init(list)
            .as_ref()
            .map_err(|cause| Error::Input(cause.clone()))
    }

    /// Decodes exactly the bytes that were hashed.
    pub fn picture(&self, entry: &Entry) -> Result<Picture> {
        let (path, read);
        path = self.spec.root.join(&entry.path);
        let inline = entry
            .path
            .contains('#')
            .then(|| self.inline())
            .transpose()?;
        let bytes = if let Some(bytes) = inline.and_then(|inline| inline.get(&entry.path)) {
            bytes
        } else {
            read = files::read(&path, picture::BYTE_LIMIT).in_file(&path)?;
            &read
        };
        if Digest::of(bytes) != entry.sha256 {
            return Err(Error::in_file(
                &path,
                "changed since it was locked; restore it, or run `fer-audit lock`",
            ));
        }
        Picture::decode(bytes).in_file(&path)
    }
}
