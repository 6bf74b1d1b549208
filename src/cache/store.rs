//! The cache: results named by the content that they were made from.
//!
//! A record is published by rename and carries its own checksum. So a kill leaves no half record, two
//! workers can only write the same bytes twice, and damage is named and made good, never used.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cache::claims::{self, Claim};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::files;

pub const FOLDER: &str = ".fer-audit";
const MAGIC: &[u8; 20] = b"fer-audit record\0\0\0\0";
const FORMAT: u32 = 1;
/// Magic, format, the data's length and the checksum. The data and then a JSON description follow.
const HEADER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signatures,
    Copies,
    Detections,
    Faces,
    Features,
    Checkpoints,
    Fits,
    Answers,
    /// Which kind of device made some answers, under a key that does not depend on it.
    Receipts,
}

impl Kind {
    pub fn folder(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct Store {
    pub root: PathBuf,
    pub claim: Option<Claim>,
    /// Shared with other runs, and keeps `clean` away.
    _in_use: File,
}

pub struct Record<About> {
    pub about: About,
    map: Mmap,
    len: usize,
}

impl<About> Record<About> {
    pub fn data<T: bytemuck::Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[HEADER..][..self.len])
    }
}

impl Store {
    /// The cache holds faces, so git ignores it and other users cannot read it.
    pub fn open(workspace: &Path) -> Result<Self> {
        let root = files::secret_folder(&workspace.join(FOLDER))?;
        let in_use = files::lock_file(&root.join(claims::LOCK))?;
        // Some clusters' file systems have no locks.
        let _ = in_use.lock_shared();
        Ok(Self {
            root,
            claim: None,
            _in_use: in_use,
        })
    }

    /// Keeps every record that is used from now on until [`Self::release`], or until `work` is abandoned.
    pub fn claimed_for(self, work: Digest) -> Result<Self> {
        Ok(Self {
            claim: Some(Claim::open(&self.root, work)?),
            ..self
        })
    }

    pub fn release(&self) {
        self.claim.iter().for_each(Claim::release);
    }

    pub fn path(&self, kind: Kind, key: Digest) -> PathBuf {
        self.root.join(kind.folder()).join(key.to_string())
    }

    /// Whether a record is there, without checking it. Good for estimates only.
    pub fn seems_to_have(&self, kind: Kind, key: Digest) -> bool {
        self.path(kind, key).exists()
    }

    pub fn get<About: DeserializeOwned>(
        &self,
        kind: Kind,
        key: Digest,
    ) -> Result<Option<Record<About>>> {
        let path = self.path(kind, key);
        self.claim.iter().try_for_each(|claim| claim.add(key))?;
        let file = match File::open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.in_file(&path)?,
        };
        #[expect(unsafe_code, reason = "a memory map")]
        // SAFETY: a record is never changed in place; it is only replaced by rename or removed.
        let map = unsafe { Mmap::map(&file) }.in_file(&path)?;
        if let Some(format) = map.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk()) {
            files::check_format(u32::from_le_bytes(*format), FORMAT)
                .map_err(|cause| Error::in_file(&path, format!("{cause}, or delete the file")))?;
        }
        let Some((about, len)) = parse(&map, key) else {
            events::note(format_args!(
                "warning: {} is damaged, and will be made again",
                path.display()
            ));
            self.discard(kind, key);
            return Ok(None);
        };
        Ok(Some(Record { about, map, len }))
    }

    /// A record that this run has just made.
    pub fn need<About: DeserializeOwned>(&self, kind: Kind, key: Digest) -> Result<Record<About>> {
        self.get(kind, key)?.ok_or_else(|| {
            Error::Incomplete(format!(
                "{} was removed or damaged during the run",
                self.path(kind, key).display()
            ))
        })
    }

    pub fn put(
        &self,
        kind: Kind,
        key: Digest,
        about: &impl Serialize,
        data: &[&[u8]],
    ) -> Result<()> {
        self.claim.iter().try_for_each(|claim| claim.add(key))?;
        let about = serde_json::to_vec(about).expect("stored types have string keys");
        let len = (data.iter().map(|part| part.len()).sum::<usize>() as u64).to_le_bytes();
        let body = || data.iter().copied().chain([&about[..]]);
        let checksum = Digest::of_parts([&key.0[..], &len].into_iter().chain(body()));
        files::publish_with(&self.path(kind, key), |writer| {
            [&MAGIC[..], &FORMAT.to_le_bytes(), &len, &checksum.0]
                .into_iter()
                .chain(body())
                .try_for_each(|part| writer.write_all(part))
        })
    }

    /// The record, after making it if it is not there.
    pub fn get_or_make<About: Serialize + DeserializeOwned, T: bytemuck::Pod>(
        &self,
        kind: Kind,
        key: Digest,
        make: impl FnOnce() -> Result<(About, Vec<T>)>,
    ) -> Result<Record<About>> {
        if let Some(record) = self.get(kind, key)? {
            return Ok(record);
        }
        let (about, data) = make()?;
        self.put(kind, key, &about, &[bytemuck::cast_slice(&data)])?;
        self.need(kind, key)
    }

    /// Frees a record that is no longer needed. If that fails, it only takes up room.
    pub fn discard(&self, kind: Kind, key: Digest) {
        let _ = std::fs::remove_file(self.path(kind, key));
    }
}

/// The description and the data's length, if the record is whole and is this key's.
fn parse<About: DeserializeOwned>(bytes: &[u8], key: Digest) -> Option<(About, usize)> {
    let (len, rest) = bytes
        .strip_prefix(MAGIC)?
        .get(4..)?
        .split_first_chunk::<8>()?;
    let (checksum, body) = rest.split_first_chunk::<32>()?;
    if Digest::of_parts([&key.0[..], len, body]).0 != *checksum {
        return None;
    }
    let len = usize::try_from(u64::from_le_bytes(*len)).ok()?;
    Some((serde_json::from_slice(body.get(len..)?).ok()?, len))
}
