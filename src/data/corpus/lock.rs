//! The lock file, which binds a suite to its manifests, and the refusal of changed data.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Corpus, hashing};
use crate::data::private;
use crate::data::suite::Suite;
use crate::record::manifest::Manifest;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::files;

pub const FILE_NAME: &str = "fer-audit.lock";
const FORMAT: u32 = 1;
pub const MANIFEST_LIMIT: u64 = 4 << 30;
const CHANGES_SHOWN: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Accept what is on disk.
    Update,
    /// Lock what is new, and refuse what has changed.
    Use,
    /// Write nothing, and refuse anything that is not locked as it stands.
    Check,
    /// Read the manifests alone. An image is still checked when it is decoded.
    Trust,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    format: u32,
    /// The SHA-256 of each corpus's manifest.
    manifests: BTreeMap<String, Digest>,
}

impl LockFile {
    fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self {
                format: FORMAT,
                manifests: BTreeMap::new(),
            });
        }
        let format = files::read_toml::<toml::Table>(path)?
            .get("format")
            .and_then(toml::Value::as_integer)
            .unwrap_or(FORMAT.into());
        files::check_format(format.try_into().unwrap_or_default(), FORMAT).in_file(path)?;
        files::read_toml(path)
    }

    fn write(&self, path: &Path) -> Result<()> {
        let body = toml::to_string(self).expect("a lock file is plain data");
        files::publish(
            path,
            format!("# Written by `fer-audit lock`. Commit it with the manifests.\n{body}")
                .as_bytes(),
        )
    }
}

/// The digest of each manifest that a lock file names.
pub fn manifests(path: &Path) -> Result<BTreeMap<String, Digest>> {
    files::open(path, files::SETTINGS_LIMIT).in_file(path)?;
    Ok(LockFile::read(path)?.manifests)
}

/// Hashes every corpus of the suite, and holds it against its manifest.
pub fn open(suite: &Suite, mode: Mode) -> Result<Vec<Corpus>> {
    let (mut corpora, mut refusals) = (Vec::new(), Vec::new());
    let lock_path = suite.folder().join(FILE_NAME);
    let mut lock = LockFile::read(&lock_path)?;
    for spec in &suite.corpora {
        let name = format!("manifests/{}.jsonl", spec.name);
        let (mut path, mut salt) = (suite.folder().join(&name), None);
        if spec.sealed {
            if path.exists() {
                return Err(Error::in_file(
                    &path,
                    "its corpus is sealed, so delete it, and then run `fer-audit lock`",
                ));
            }
            path = private::folder(&suite.folder())?.join(&name);
            salt = Some(private::salt(&suite.folder(), &name)?);
        }
        let locked = read_manifest(&path, lock.manifests.get(&spec.name), salt.as_ref(), mode)?;
        if mode == Mode::Trust {
            let (manifest, &digest) =
                locked.zip(lock.manifests.get(&spec.name)).ok_or_else(|| {
                    Error::in_file(&path, "it is missing or not locked; make the plan again")
                })?;
            corpora.push(Corpus {
                spec: spec.clone(),
                manifest: manifest.into(),
                digest,
                salt,
                inline: OnceLock::new(),
            });
            continue;
        }
        let (manifest, inline) = hashing::build(spec, suite.splits, locked.as_ref())?;
        let mut changes = locked
            .as_ref()
            .map(|locked| manifest.changes_from(locked))
            .unwrap_or_default();
        let is_stored = locked.is_some() && changes.is_empty();
        drop(locked);
        let bytes = manifest.to_bytes();
        let digest = Manifest::digest(&bytes, salt.as_ref());
        match lock.manifests.insert(spec.name.clone(), digest) {
            Some(old) if old == digest && is_stored => {}
            old => {
                if changes.is_empty() && old.is_some_and(|old| old != digest) {
                    changes.push(format!(
                        "its digest is not the locked one, and {} is not there to say why",
                        path.display()
                    ));
                } else if changes.is_empty() && mode == Mode::Check {
                    changes.push("it has no manifest or no entry in the lock file".into());
                }
                let more = changes.len().saturating_sub(CHANGES_SHOWN);
                changes.truncate(CHANGES_SHOWN);
                changes.extend((more > 0).then(|| format!("and {more} more")));
                let summary = format!(
                    "corpus `{}` differs from {}:\n  {}",
                    spec.name,
                    path.display(),
                    changes.join("\n  ")
                );
                if !changes.is_empty() && mode != Mode::Update {
                    refusals.push(summary);
                    continue;
                }
                if !changes.is_empty() {
                    events::note(summary);
                }
                files::publish(&path, &bytes)?;
                lock.write(&lock_path)?;
            }
        }
        corpora.push(Corpus {
            spec: spec.clone(),
            manifest: manifest.into(),
            digest,
            salt,
            inline: Ok(inline).into(),
        });
    }
    if refusals.is_empty() {
        return Ok(corpora);
    }
    Err(Error::Input(format!(
        "{}\nrestore the data, or accept it as it is with `fer-audit lock`",
        refusals.join("\n")
    )))
}

/// The stored manifest, unless there is none or it is not the one that was locked.
fn read_manifest(
    path: &Path,
    locked: Option<&Digest>,
    salt: Option<&Digest>,
    mode: Mode,
) -> Result<Option<Manifest>> {
    if !path.exists() {
        return Ok(None);
    }
    let mut bytes = files::read(path, MANIFEST_LIMIT).in_file(path)?;
    // Git may have changed the line ends. JSON has no other bare carriage returns.
    bytes.retain(|&byte| byte != b'\r');
    if locked.is_some_and(|&locked| locked != Manifest::digest(&bytes, salt)) {
        return match mode {
            Mode::Update => Ok(None),
            _ => Err(Error::in_file(
                path,
                "not the manifest that the lock file names; restore it, or run `fer-audit lock`",
            )),
        };
    }
    Manifest::parse(&bytes).map(Some).in_file(path)
}
