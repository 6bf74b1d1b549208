//! The files that hold pickled tensors: PyTorch's zip and legacy formats, and a bare pickle of NumPy arrays.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{Cursor, Read};

use super::Tensors;
use super::arrays::{MAX_GROWTH, Storages};
use super::error::{ParseError, Result};
use super::pickle::{Pickle, number, take};

/// The first of a legacy file's pickles.
pub const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
/// The pickles before a legacy file's tensors: the magic number, a version and the system.
const LEGACY_HEADERS: usize = 3;

/// Reads PyTorch's present format: a zip file of one pickle, and a member for each storage.
pub fn read_zip(bytes: &[u8]) -> Result<Tensors> {
    let mut archive =
        zip::ZipArchive::new(Cursor::new(bytes)).map_err(|cause| ParseError::Damaged {
            format: "zip",
            cause: cause.to_string(),
        })?;
    let root = archive
        .file_names()
        .find_map(|name| Some(name.ok()?.strip_suffix("/data.pkl")?.to_owned()))
        .ok_or(ParseError::NoWeightsInZip)?;
    let mut bytes_left = (bytes.len() * MAX_GROWTH) as u64;
    let mut read_member = |name: &str| -> Result<Vec<u8>> {
        let member = unzip(&mut archive, &format!("{root}/{name}"), bytes_left)?;
        bytes_left -= member.len() as u64;
        Ok(member)
    };
    if read_member("byteorder").is_ok_and(|order| order != b"little") {
        return Err(ParseError::BigEndian);
    }
    let index = read_member("data.pkl")?;
    let pickle = Pickle::read(&mut &index[..])?;
    let mut storages = Storages::new();
    for key in pickle.storage_types()?.into_keys() {
        let name = format!("data/{}", String::from_utf8_lossy(key));
        storages.insert(key, Cow::Owned(read_member(&name)?));
    }
    pickle.tensors(&storages, bytes.len())
}

/// Reads PyTorch's legacy format: the headers, a pickle of the tensors, one of the storages' keys, and the storages.
pub fn read_legacy(bytes: &[u8]) -> Result<Tensors> {
    let rest = &mut &bytes[..];
    for _ in 0..LEGACY_HEADERS {
        // Nothing in them is needed.
        let _ = Pickle::read(rest);
    }
    let pickle = Pickle::read(rest)?;
    let keys = Pickle::read(rest)?;
    let types = pickle.storage_types()?;
    let mut storages = Storages::new();
    for &key in keys.sequence(keys.root)? {
        let key = keys.bytes(key)?;
        let count = number(rest, 8)?;
        let element = types.get(key).ok_or(ParseError::Malformed)?;
        let len = count.saturating_mul(element.size_in_bytes());
        storages.insert(key, Cow::Borrowed(take(rest, len)?));
    }
    pickle.tensors(&storages, bytes.len())
}

/// Reads a pickled dictionary of NumPy arrays, which hold their own data.
pub fn read_numpy(bytes: &[u8]) -> Result<Tensors> {
    Pickle::read(&mut &bytes[..])?.tensors(&Storages::new(), bytes.len())
}

/// One member of a zip file, of at most `limit` bytes whatever the archive claims.
pub fn unzip(
    archive: &mut zip::ZipArchive<Cursor<&[u8]>>,
    name: &str,
    limit: u64,
) -> Result<Vec<u8>> {
    let unreadable = |cause: &dyn Display| ParseError::UnreadableMember {
        name: name.to_owned(),
        cause: cause.to_string(),
    };
    let member = archive.by_name(name).map_err(|cause| unreadable(&cause))?;
    let mut bytes = Vec::new();
    member
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(&cause))?;
    if bytes.len() as u64 > limit {
        return Err(ParseError::MemberTooLarge(name.to_owned()));
    }
    Ok(bytes)
}
