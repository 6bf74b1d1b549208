//! Whose signatures a verifier requires.

use ed25519_dalek::{Signature, VerifyingKey};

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

    /// Checks that enough of the keys have signed the message.
    pub(super) fn check(&self, message: &[u8], signatures: &[Signature]) -> Result<(), OpenError> {
        let mut absent = Vec::new();
        for key in &self.keys {
            let has_signed = signatures
                .iter()
                .any(|signature| key.verify_strict(message, signature).is_ok());
            if !has_signed {
                absent.push(fingerprint(key));
            }
        }
        let signers = self.keys.len() - absent.len();
        if signers < self.min_signers {
            return Err(OpenError::NotSignedBy(absent));
        }
        Ok(())
    }
}
