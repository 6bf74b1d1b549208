//! Pretrained weights: where they come from, and how their files are read.

mod hub;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};

use crate::digest::Digest;
use crate::error::{InFile, Result};
use crate::files;

pub type Tensors = BTreeMap<String, Tensor>;

/// The most bytes in a weights file.
const LIMIT: u64 = 4 << 30;

pub struct WeightsFile {
    pub path: PathBuf,
    pub digest: Digest,
    bytes: Vec<u8>,
}

impl WeightsFile {
    /// Opens `hf:OWNER/NAME`, downloading it once, or a path that starts at `folder`.
    pub fn open(source: &str, folder: &Path) -> Result<Self> {
        let path = match source.strip_prefix("hf:") {
            Some(model) => hub::fetch(model, "model.safetensors")?,
            None => folder.join(source),
        };
        let bytes = files::read(&path, LIMIT).in_file(&path)?;
        Ok(Self { digest: Digest::of(&bytes), path, bytes })
    }

    pub fn tensors(&self) -> Result<Tensors> {
        parse(&self.bytes).in_file(&self.path)
    }
}

/// Reads named tensors, telling the format by content.
pub fn parse(bytes: &[u8]) -> std::result::Result<Tensors, String> {
    if bytes.get(8) == Some(&b'{') {
        let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu);
        return Ok(tensors.map_err(|cause| format!("a damaged safetensors file ({cause}); download it again"))?.into_iter().collect());
    }
    if bytes.trim_ascii_start().starts_with(b"<") {
        return Err("an HTML page and not weights, as a failed download leaves; download it again".into());
    }
    Err("not a safetensors file".into())
}
