//! Terms that were signed in advance, and their file.

use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;
use serde::Deserialize;

use super::folder::ENVELOPE_LIMIT;
use crate::judge::attest::{Attested, Envelope, OpenError, Signer, Trust};
use crate::record::evidence::{Files, SignedBy};
use crate::record::terms::Terms;
use crate::util::error::{Error, InFile, Result};
use crate::util::{files, text};

/// The name under which an audit holds the terms that it was held to.
pub const FILE_NAME: &str = "terms.dsse.json";
/// A message names at most this many terms that differ.
const MAX_DIFFERENCES: usize = 10;

/// A file of terms, all of whose signatures are good.
pub struct Registered {
    /// The file.
    pub path: PathBuf,
    /// What was signed.
    pub terms: Terms,
    /// Whoever registered them comes first.
    pub signers: Vec<Signer>,
    envelope: Envelope,
}

/// Why a file holds no registered terms.
#[derive(Debug, thiserror::Error)]
pub enum NotRegistered {
    #[error("it is not a file that `fer-audit register` wrote: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Envelope(#[from] OpenError),
    #[error("it has no signature, or one without its date")]
    Unsigned,
}

impl Registered {
    /// Signs the terms, and writes them to `path`. The same terms, if they are there already, keep their date.
    pub(super) fn create(
        path: &Path,
        terms: &Terms,
        key: &SigningKey,
        name: Option<String>,
    ) -> Result<Self> {
        if path.exists() {
            let earlier = Self::read(path, &Trust::anyone())?;
            if let Some(differences) = list(&earlier.terms.differences(terms)) {
                let cause = format!(
                    "it holds other terms, and is never replaced: {differences}; choose another file with --out"
                );
                return Err(Error::in_file(path, cause));
            }
            return earlier.co_sign(key, name);
        }
        // A statement needs a subject. It is the predicate itself, as canonical JSON.
        let json = serde_json_canonicalizer::to_vec(terms).expect("terms are plain data");
        let subject = Files::from([("terms.json".to_owned(), json)]);
        let envelope = Envelope::sign(Attested::Terms, &subject, terms, key);
        add_signer(path, envelope, key, name)
    }

    /// Reads a file of terms, which enough of the trusted keys must have signed.
    pub fn read(path: &Path, trust: &Trust) -> Result<Self> {
        let bytes = files::read(path, ENVELOPE_LIMIT).in_file(path)?;
        Self::parse(path, &bytes, trust).in_file(path)
    }

    /// As [`Self::read`], for a verifier: terms that were changed after signing are not authentic.
    pub fn verify(path: &Path, trust: &Trust) -> Result<Self> {
        let bytes = files::read(path, ENVELOPE_LIMIT).in_file(path)?;
        Self::parse(path, &bytes, trust).map_err(|cause| match cause {
            NotRegistered::Envelope(OpenError::LaterType(_)) => Error::in_file(
                path,
                format!("{cause}, of a later release; upgrade fer-audit"),
            ),
            _ => Error::NotAuthentic(text::one_line(&format!("{}: {cause}", path.display()))),
        })
    }

    pub(super) fn parse(
        path: &Path,
        bytes: &[u8],
        trust: &Trust,
    ) -> std::result::Result<Self, NotRegistered> {
        let envelope: Envelope = serde_json::from_slice(bytes)?;
        let (_, predicate) = envelope.open(Attested::Terms, trust)?;
        let signers = envelope.signers(trust)?;
        if signers.is_empty() || signers.iter().any(|signer| signer.signed_by.is_none()) {
            return Err(NotRegistered::Unsigned);
        }
        Ok(Self {
            path: path.to_owned(),
            terms: Terms::deserialize(predicate)?,
            signers,
            envelope,
        })
    }

    /// Adds a signature to the very envelope that was read.
    pub fn co_sign(self, key: &SigningKey, name: Option<String>) -> Result<Self> {
        add_signer(&self.path, self.envelope, key, name)
    }

    /// Each signer's key, name and date.
    pub(super) fn signed_by(&self) -> Vec<SignedBy> {
        let signers = self.signers.iter();
        signers
            .flat_map(|signer| signer.signed_by.clone())
            .collect()
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        files::pretty_json(&self.envelope)
    }

    /// Refuses an audit on other terms, as bad input. Baselines that it has yet to make are not compared.
    pub(super) fn hold(&self, terms: &Terms) -> Result<()> {
        let mut registered = self.terms.clone();
        for (name, corpus) in &terms.corpora {
            if corpus.baseline_answers.is_none()
                && let Some(registered) = registered.corpora.get_mut(name)
            {
                registered.baseline_answers = None;
            }
        }
        let Some(differences) = list(&registered.differences(terms)) else {
            return Ok(());
        };
        let cause = format!(
            "this audit is not on these terms: {differences}; restore that, or register new terms"
        );
        Err(Error::in_file(&self.path, cause))
    }
}

fn add_signer(
    path: &Path,
    mut envelope: Envelope,
    key: &SigningKey,
    name: Option<String>,
) -> Result<Registered> {
    envelope.add_signer(key, name).in_file(path)?;
    files::publish(path, &files::pretty_json(&envelope))?;
    Registered::read(path, &Trust::new(vec![key.verifying_key()], None)?)
}

/// The differences between two terms on one line, or `None` if there are none.
pub(super) fn list(differences: &[String]) -> Option<String> {
    if differences.is_empty() {
        return None;
    }
    Some(text::list_some(differences, MAX_DIFFERENCES))
}
