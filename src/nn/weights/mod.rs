//! Pretrained weights: where they come from, and how their files are read.

mod hub;
mod pickle;
mod published;
mod torch;

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};

pub use self::hub::Hub;
pub use self::published::Published;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::files;

pub type Tensors = BTreeMap<String, Tensor>;

/// The most bytes in a weights file.
pub const LIMIT: u64 = 4 << 30;

pub struct WeightsFile {
    pub path: PathBuf,
    pub digest: Digest,
    bytes: Vec<u8>,
}

impl WeightsFile {
    /// Opens `hf:OWNER/NAME`, downloading it once, or a path that starts at `folder`.
    pub fn open(source: &str, folder: &Path, hub: &Hub) -> Result<Self> {
        Self::read(match source.strip_prefix("hf:") {
            Some(model) => hub.fetch(model, "model.safetensors")?,
            None => folder.join(source),
        })
    }

    pub fn read(path: PathBuf) -> Result<Self> {
        let bytes = files::read(&path, LIMIT).in_file(&path)?;
        Ok(Self {
            digest: Digest::of(&bytes),
            path,
            bytes,
        })
    }

    /// One value of a safetensors file's metadata.
    pub fn metadata(&self, key: &str) -> Option<String> {
        safetensors::SafeTensors::read_metadata(&self.bytes)
            .ok()?
            .1
            .metadata()
            .as_ref()?
            .get(key)
            .cloned()
    }

    pub fn tensors(&self) -> std::result::Result<Tensors, String> {
        parse(&self.bytes)
    }
}

/// Reads named tensors, telling the format by content.
pub fn parse(bytes: &[u8]) -> std::result::Result<Tensors, String> {
    let tensors =
        match bytes {
            _ if bytes.starts_with(torch::LEGACY_MAGIC) => torch::legacy(bytes)?,
            [b'P', b'K', 3, 4, ..] => torch::zipped(bytes)?,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
                let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu);
                tensors
                    .map_err(|cause| {
                        format!("a damaged safetensors file ({cause}); download it again")
                    })?
                    .into_iter()
                    .collect()
            }
            [0x80 | b'(' | b'}' | b'c', ..] => torch::numpy(bytes)?,
            _ if bytes.trim_ascii_start().starts_with(b"<") => {
                return Err(
                    "an HTML page and not weights, as a failed download leaves; download it again"
                        .into(),
                );
            }
            _ => return Err(
                "not a safetensors file, a PyTorch file or a pickled dictionary of NumPy arrays"
                    .into(),
            ),
        };
    // PyTorch's `DataParallel` puts this before every name.
    let plain = |(name, tensor): (String, Tensor)| {
        (
            name.strip_prefix("module.").unwrap_or(&name).to_owned(),
            tensor,
        )
    };
    Ok(tensors.into_iter().map(plain).collect())
}

/// One member of a zip file, of at most `limit` bytes whatever the archive claims.
pub fn unzip(
    archive: &mut zip::ZipArchive<Cursor<&[u8]>>,
    name: &str,
    limit: u64,
) -> std::result::Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let member = archive
        .by_name(name)
        .map_err(|cause| format!("{name}: {cause}"))?;
    member
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| format!("{name}: {cause}"))?;
    if bytes.len() as u64 > limit {
        Err(format!("{name} is larger than the file can account for"))
    } else {
        Ok(bytes)
    }
}
