//! An audit's folder on disk: it appears whole, and never at the cost of an earlier audit.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use crate::judge::attest;
use crate::judge::attest::Envelope;
use crate::record::evidence::Files;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::files;

pub const FILE_LIMIT: u64 = 4 << 30;
const ENVELOPE_LIMIT: u64 = 16 << 20;

pub fn envelope(folder: &Path) -> std::result::Result<Envelope, String> {
    let bytes = files::read(&folder.join(attest::FILE_NAME), ENVELOPE_LIMIT)
        .map_err(|cause| cause.to_string())?;
    serde_json::from_slice(&bytes).map_err(|cause| cause.to_string())
}

/// Refuses a destination that holds anything but an audit.
pub fn check_free(folder: &Path) -> Result<()> {
    if folder.file_name().is_none() {
        return Err(Error::in_file(
            folder,
            "an audit needs a folder of its own; name a new one with --out",
        ));
    }
    if !folder.exists()
        || folder.join(attest::FILE_NAME).exists()
        || fs::read_dir(folder).in_file(folder)?.next().is_none()
    {
        return Ok(());
    }
    Err(Error::in_file(
        folder,
        "it holds files that are not an audit; choose another folder with --out",
    ))
}

/// Every entry but the folders, by its path from `folder` with `/`.
pub fn list(folder: &Path) -> std::result::Result<Vec<String>, String> {
    let mut names = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry.map_err(|cause| cause.to_string())?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/");
        if entry.file_type().is_file() {
            names.push(name);
        } else if !entry.file_type().is_dir() {
            return Err(format!("{name} is not a regular file"));
        }
    }
    names.sort();
    Ok(names)
}

/// Puts the files in place. An earlier audit is replaced only if it has the same `grounds`, the files that
/// its verdict follows from, and nothing of the user's or of a co-signer's; any other is moved aside.
pub fn publish(folder: &Path, audit: &Files, grounds: &[String]) -> Result<()> {
    check_free(folder)?;
    let (parent, failed) = (files::parent(folder), |cause| Error::writing(folder, cause));
    fs::create_dir_all(parent).map_err(failed)?;
    let drafts = tempfile::Builder::new()
        .prefix(files::DRAFT)
        .tempdir_in(parent)
        .map_err(failed)?;
    let draft = drafts.path().join("new");
    // The attestation goes last, so a draft that a kill leaves behind cannot verify before it is whole.
    let (last, rest): (Vec<_>, Vec<_>) = audit
        .iter()
        .partition(|(name, _)| *name == attest::FILE_NAME);
    rest.into_iter()
        .chain(last)
        .try_for_each(|(name, bytes)| files::publish(&draft.join(name), bytes))?;

    if folder.exists() {
        let names = list(folder).in_file(folder)?;
        let is_same = |name: &String| {
            files::read(&folder.join(name), FILE_LIMIT).is_ok_and(|bytes| bytes == audit[name])
        };
        let is_co_signed = envelope(folder).is_ok_and(|envelope| envelope.signatures() > 1);
        let aside = if names.is_empty()
            || (!is_co_signed && names.iter().eq(audit.keys()) && grounds.iter().all(is_same))
        {
            drafts.path().join("old")
        } else {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let aside = (1..)
                .map(|number| parent.join(format!("{name}.earlier-{number}")))
                .find(|path| !path.exists())
                .expect("numbers do not run out");
            events::note(format_args!(
                "the earlier audit in {} is kept as {}",
                folder.display(),
                aside.display()
            ));
            aside
        };
        fs::rename(folder, aside).map_err(failed)?;
    }
    fs::rename(draft, folder).map_err(failed)
}
