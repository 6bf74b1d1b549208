//! Reads an audit's files, and checks them against the digests that were signed.
//!
//! Each file is read once, so what is judged is what was checked. Only names that the folder really holds are
//! opened, so a statement cannot point outside it.

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;

use super::Fault;
use crate::audit::folder;
use crate::judge::attest::{self, Attested, Envelope, OpenError, Signer, Trust};
use crate::record::evidence::{self, Evidence, Files};
use crate::util::digest::Digest;
use crate::util::files;

/// An audit as its signers signed it. Nothing in it has been recomputed yet.
pub struct Signed {
    pub envelope: Envelope,
    pub signers: Vec<Signer>,
    /// The summary, as a release of any age may have laid it out.
    pub predicate: serde_json::Value,
    /// Every file but the envelope.
    pub files: Files,
}

/// Checks the signatures, and that no file was added, changed or removed since.
pub fn read_signed(folder: &Path, trust: &Trust) -> Result<Signed, Fault> {
    let envelope =
        folder::envelope(folder).map_err(|cause| Fault::in_file(attest::FILE_NAME, cause))?;
    let in_envelope = |cause| match cause {
        OpenError::LaterType(_) => Fault::LaterRelease(cause.to_string()),
        _ => Fault::in_file(attest::FILE_NAME, cause),
    };
    let (digests, predicate) = envelope.open(Attested::Audit, trust).map_err(in_envelope)?;
    let signers = envelope.signers(trust).map_err(in_envelope)?;

    let mut names = folder::list(folder)?;
    names.retain(|name| name != attest::FILE_NAME);
    // All results are gathered first, so that the fault that is named does not depend on the threads' timing.
    let results: Vec<_> = names
        .par_iter()
        .map(|name| read_unchanged(folder, name, &digests))
        .collect();
    let mut files = Files::new();
    for (name, bytes) in names.into_iter().zip(results) {
        files.insert(name, bytes?);
    }
    if let Some(name) = digests.keys().find(|&name| !files.contains_key(name)) {
        return Err(Fault::Missing(name.clone()));
    }
    Ok(Signed {
        envelope,
        signers,
        predicate,
        files,
    })
}

fn read_unchanged(
    folder: &Path,
    name: &str,
    signed: &BTreeMap<String, Digest>,
) -> Result<Vec<u8>, Fault> {
    let Some(&digest) = signed.get(name) else {
        return Err(Fault::Added(name.to_owned()));
    };
    let bytes = read(folder, name)?;
    if Digest::of(&bytes) != digest {
        return Err(Fault::Changed(name.to_owned()));
    }
    Ok(bytes)
}

/// The whole evidence of a sealed audit, if the folder holds what the published evidence was cut from.
pub fn read_private(folder: &Path, published: &Evidence) -> Result<Evidence, Fault> {
    let wanted = published.header.withheld.ok_or(Fault::NotSealed)?;
    let mut files = Files::new();
    for name in folder::list(folder)? {
        let bytes = read(folder, &name)?;
        files.insert(name, bytes);
    }
    if evidence::digest(&files) != wanted {
        return Err(Fault::OtherPrivatePart { wanted });
    }
    // Withholding uses the evidence up, so it is read once to compare and once to return.
    let read_whole = || Evidence::from_files(&files).map_err(Fault::BadEvidence);
    if read_whole()?.withhold(wanted) != *published {
        return Err(Fault::PartsDisagree);
    }
    read_whole()
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>, Fault> {
    files::read(&folder.join(name), folder::FILE_LIMIT).map_err(|cause| Fault::in_file(name, cause))
}
