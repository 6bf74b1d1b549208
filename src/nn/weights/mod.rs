//! Pretrained weights: where they come from, and how their files are read.

mod arrays;
mod error;
mod format;
mod hub;
mod hub_client;
mod pickle;
mod published;
mod torch;

use std::path::{Path, PathBuf};

pub use self::error::ParseError;
pub use self::format::{Tensors, parse};
pub use self::hub::Hub;
pub use self::published::{Preprocessor, Published};
pub use self::torch::unzip;
use crate::record::evidence::HubSource;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::files;

/// The most bytes in a weights file.
pub const LIMIT: u64 = 4 << 30;
/// What the hub calls a model's weights.
const SAFETENSORS: &str = "model.safetensors";

/// A weights file, read into memory but not yet parsed.
pub struct WeightsFile {
    /// Where it was read from.
    pub path: PathBuf,
    /// The digest of its bytes.
    pub digest: Digest,
    /// Where on the hub it is from, if it is.
    pub source: Option<HubSource>,
    bytes: Vec<u8>,
}

impl WeightsFile {
    /// Opens `hf:OWNER/NAME`, as it is now, or a path that starts at `folder`.
    pub fn open(source: &str, folder: &Path, hub: &Hub) -> Result<Self> {
        let Some(model) = source.strip_prefix("hf:") else {
            return Self::read(folder.join(source));
        };
        let snapshot = hub.open(model, SAFETENSORS)?;
        let mut file = Self::read(snapshot.fetch(SAFETENSORS)?)?;
        file.source = Some(snapshot.finish()?);
        Ok(file)
    }

    /// Reads a local file.
    pub fn read(path: PathBuf) -> Result<Self> {
        let bytes = files::read(&path, LIMIT).in_file(&path)?;
        Ok(Self {
            digest: Digest::of(&bytes),
            path,
            source: None,
            bytes,
        })
    }

    /// One value of a safetensors file's metadata.
    pub fn metadata(&self, key: &str) -> Option<String> {
        let (_, header) = safetensors::SafeTensors::read_metadata(&self.bytes).ok()?;
        header.metadata().as_ref()?.get(key).cloned()
    }

    /// Parses the file.
    pub fn tensors(&self) -> std::result::Result<Tensors, ParseError> {
        parse(&self.bytes)
    }
}
