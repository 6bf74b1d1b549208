//! Tells a weights file's format by its content, and reads the tensors in it.

use std::collections::BTreeMap;

use candle_core::{Device, Tensor};

use super::error::{ParseError, Result};
use super::torch;

/// Tensors by name.
pub type Tensors = BTreeMap<String, Tensor>;

/// PyTorch's `DataParallel` puts this before every name.
const PARALLEL_PREFIX: &str = "module.";

/// Reads the named tensors of a safetensors file, a PyTorch file or a pickled dictionary of NumPy arrays.
pub fn parse(bytes: &[u8]) -> Result<Tensors> {
    let tensors = match bytes {
        _ if bytes.starts_with(torch::LEGACY_MAGIC) => torch::read_legacy(bytes)?,
        [b'P', b'K', 3, 4, ..] => torch::read_zip(bytes)?,
        // A header's length in eight bytes, then its JSON.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => read_safetensors(bytes)?,
        // The instructions with which a pickled dictionary can begin.
        [0x80 | b'(' | b'}' | b'c', ..] => torch::read_numpy(bytes)?,
        _ if bytes.trim_ascii_start().starts_with(b"<") => return Err(ParseError::Html),
        _ => return Err(ParseError::UnknownFormat),
    };
    let renamed = tensors.into_iter().map(|(name, tensor)| {
        let name = name.strip_prefix(PARALLEL_PREFIX).unwrap_or(&name);
        (name.to_owned(), tensor)
    });
    Ok(renamed.collect())
}

fn read_safetensors(bytes: &[u8]) -> Result<Tensors> {
    match candle_core::safetensors::load_buffer(bytes, &Device::Cpu) {
        Ok(tensors) => Ok(tensors.into_iter().collect()),
        Err(cause) => Err(ParseError::Damaged {
            format: "safetensors",
            cause: cause.to_string(),
        }),
    }
}
