//! Whose signatures a verifier requires.

use ed25519_dalek::VerifyingKey;

use super::Signer;
use super::envelope::OpenError;
use super::keys::fingerprint;
use crate::util::error::Error;

/// The keys that a verifier supplied, and how many of them must have signed.
pub struct Trust {
    keys: Vec<VerifyingKey>,
    min_signers: usize,
}

impl Trust {
    /// Requires signatures by `min_signers` of the keys, or by default by all. A key that is given twice counts once.
    pub fn new(mut keys: Vec<VerifyingKey>, min_signers: Option<usize>) -> Result<Self, Error> {
        keys.sort_by_key(VerifyingKey::to_bytes);
        keys.dedup();
        let min_signers = min_signers.unwrap_or(keys.len());
        if !(1..=keys.len()).contains(&min_signers) {
            return Err(Error::Input(format!(
                "--signers is {min_signers}, and must be from 1 to the number of different keys, {}",
                keys.len()
            )));
        }
        Ok(Self { keys, min_signers })
    }

    /// Checks no signature, for a command that only reads an audit's figures.
    pub fn anyone() -> Self {
        Self {
            keys: Vec::new(),
            min_signers: 0,
        }
    }

    /// The same keys, of which none need have signed.
    pub fn requiring_none(&self) -> Self {
        Self {
            keys: self.keys.clone(),
            min_signers: 0,
        }
    }

    pub(super) fn keys(&self) -> &[VerifyingKey] {
        &self.keys
    }

    /// Checks that enough of the keys are among an envelope's signers.
    pub(super) fn check(&self, signers: &[Signer]) -> Result<(), OpenError> {
        let mut absent: Vec<_> = self.keys.iter().map(fingerprint).collect();
        for signer in signers.iter().filter(|signer| signer.is_trusted) {
            absent.retain(|key| *key != signer.key);
        }
        if self.keys.len() - absent.len() < self.min_signers {
            return Err(OpenError::NotSignedBy(absent));
        }
        Ok(())
    }
}
