//! The DSSE envelope: a statement's bytes, and signatures over them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::signature::{PAYLOAD_TYPE, Signed, Signer, decode_base64};
use super::{Attested, Trust, statement};
use crate::record::evidence::Files;
use crate::util::digest::Digest;

/// Each signature is tried with each key, so their number is bounded.
const MAX_SIGNATURES: usize = 100;

/// The contents of `attestation.dsse.json`, or of a file of registered terms.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// The statement, in base64.
    payload: String,
    payload_type: String,
    signatures: Vec<Signed>,
}

/// Why an envelope vouches for nothing.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("its payload is not an in-toto statement in base64")]
    OtherPayload,
    #[error("it has over {MAX_SIGNATURES} signatures")]
    TooManySignatures,
    #[error("it has no valid signature by the key {}", .0.join(" or by "))]
    NotSignedBy(Vec<String>),
    #[error("the name, date or signature of its signer {0} was changed after signing")]
    ChangedSigner(String),
    #[error("its statement is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it attests a `{found}`, and not a `{}`", wanted.predicate_type())]
    OtherType { found: String, wanted: Attested },
    /// The signatures are good.
    #[error("it attests a `{0}`")]
    LaterType(String),
    #[error("its statement names a file twice")]
    RepeatedFile,
}

impl Envelope {
    /// Signs a statement of the files' digests and the predicate.
    pub fn sign(
        attested: Attested,
        files: &Files,
        predicate: impl Serialize,
        key: &SigningKey,
    ) -> Self {
        Self::around(&statement::write(attested, files, predicate), key)
    }

    fn around(payload: &[u8], key: &SigningKey) -> Self {
        Self {
            payload: STANDARD.encode(payload),
            payload_type: PAYLOAD_TYPE.into(),
            signatures: vec![Signed::new(payload, key)],
        }
    }

    /// Adds a signature by this key, with a name and today's date. A key that has a dated signature keeps that one.
    pub fn add_signer(&mut self, key: &SigningKey, name: Option<String>) -> Result<(), OpenError> {
        let payload = self.payload()?;
        let new = Signed::dated(&payload, key, name);
        match self.signatures.iter_mut().find(|old| old.is_same(&new)) {
            Some(old) if old.is_dated() => {}
            Some(old) => *old = new,
            None => self.signatures.push(new),
        }
        Ok(())
    }

    /// Whether its one signature claims to be by the key with this fingerprint. Nothing is checked.
    pub fn claims_only(&self, fingerprint: &str) -> bool {
        matches!(&self.signatures[..], [only] if only.keyid == fingerprint)
    }

    /// The digest of each signed file, and the predicate. Only bytes that the trusted keys signed are parsed.
    pub fn open(
        &self,
        attested: Attested,
        trust: &Trust,
    ) -> Result<(BTreeMap<String, Digest>, Value), OpenError> {
        trust.check(&self.signers(trust)?)?;
        statement::read(attested, &self.payload()?)
    }

    /// Who has signed, each once, in the order of signing.
    pub fn signers(&self, trust: &Trust) -> Result<Vec<Signer>, OpenError> {
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(OpenError::TooManySignatures);
        }
        let payload = self.payload()?;
        let mut signers = Vec::new();
        for signed in &self.signatures {
            let signer = signed.signer(&payload, trust)?;
            if !signers.contains(&signer) {
                signers.push(signer);
            }
        }
        Ok(signers)
    }

    fn payload(&self) -> Result<Vec<u8>, OpenError> {
        if self.payload_type != PAYLOAD_TYPE {
            return Err(OpenError::OtherPayload);
        }
        decode_base64(&self.payload).ok_or(OpenError::OtherPayload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A vector that OpenSSL, cosign and securesystemslib all accept.
    #[test]
    fn the_envelope_matches_an_independent_vector() {
        let key = SigningKey::from_bytes(&std::array::from_fn(|index| index as u8));
        let payload = r#"{"_type":"https://in-toto.io/Statement/v1","predicate":{"verdict":"fail"},"predicateType":"https://example.org/fer-audit/v1","subject":[{"digest":{"sha256":"3e1983117b24cca5cd7751f4053ae960c1037bcdd3c976ce7ec166b779053e3c"},"name":"report.json"}]}"#;
        let envelope = Envelope::around(payload.as_bytes(), &key);
        assert_eq!(
            envelope.signatures[0].keyid,
            "SHA256:lbmsoA0yIEcEiVDRnMWuzm+nV+3ZEEpVIURqFoeSspg"
        );
        assert_eq!(
            envelope.signatures[0].sig,
            "oOAYcs+y0EVB2HpZVGVWiMbt6eJMiIfrift1VwZ7eUeopfPEV38e/KQce2GCbCIp9tni6HK2bzsIPdBJhXSMCQ=="
        );
        let refusal = envelope
            .open(
                Attested::Audit,
                &Trust::new(vec![key.verifying_key()], None).unwrap(),
            )
            .unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("https://example.org/fer-audit/v1"),
            "a valid signature over another type is refused: {refusal}"
        );
    }
}
