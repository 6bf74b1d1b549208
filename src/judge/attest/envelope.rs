//! The DSSE envelope: a statement's bytes, and signatures over them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::{Signature, Signer, SigningKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::statement::{self, PREDICATE_TYPE};
use super::{Trust, keys};
use crate::record::evidence::Files;
use crate::util::digest::Digest;

/// Each signature is tried with each key, so their number is bounded.
const MAX_SIGNATURES: usize = 100;
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// The contents of `attestation.dsse.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// The statement, in base64.
    payload: String,
    payload_type: String,
    signatures: Vec<Signed>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    /// An unsigned hint, which verifying ignores.
    #[serde(default)]
    keyid: String,
    /// The signature, in base64.
    sig: String,
}

/// Why an envelope does not vouch for an audit.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("its payload is not an in-toto statement in base64")]
    OtherPayload,
    #[error("it has over {MAX_SIGNATURES} signatures")]
    TooManySignatures,
    #[error("it has no valid signature by the key {}", .0.join(" or by "))]
    NotSignedBy(Vec<String>),
    #[error("its statement is not an audit's: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it attests a `{0}`, and this release knows only `{PREDICATE_TYPE}`")]
    OtherType(String),
    #[error("its statement names a file twice")]
    RepeatedFile,
}

impl Envelope {
    /// Signs a statement of the files' digests and the predicate.
    pub fn sign(files: &Files, predicate: impl Serialize, key: &SigningKey) -> Self {
        Self::around(&statement::write(files, predicate), key)
    }

    fn around(payload: &[u8], key: &SigningKey) -> Self {
        let mut envelope = Self {
            payload: STANDARD.encode(payload),
            payload_type: PAYLOAD_TYPE.into(),
            signatures: Vec::new(),
        };
        envelope.add_signature(key);
        envelope
    }

    /// Adds a signature by this key. Ed25519 is deterministic, so signing twice adds nothing.
    pub fn add_signature(&mut self, key: &SigningKey) {
        let payload = decode_base64(&self.payload).unwrap_or_default();
        let signature = key.sign(&signed_message(&payload));
        let sig = STANDARD.encode(signature.to_bytes());
        if self.signatures.iter().all(|signed| signed.sig != sig) {
            self.signatures.push(Signed {
                keyid: keys::fingerprint(&key.verifying_key()),
                sig,
            });
        }
    }

    /// The number of signatures, valid or not.
    pub fn signatures(&self) -> usize {
        self.signatures.len()
    }

    /// The digest of each signed file, and the predicate. Only bytes that the trusted keys signed are parsed.
    pub fn open<Predicate: DeserializeOwned>(
        &self,
        trust: &Trust,
    ) -> Result<(BTreeMap<String, Digest>, Predicate), OpenError> {
        statement::read(&self.trusted_payload(trust)?)
    }

    fn trusted_payload(&self, trust: &Trust) -> Result<Vec<u8>, OpenError> {
        if self.payload_type != PAYLOAD_TYPE {
            return Err(OpenError::OtherPayload);
        }
        let payload = decode_base64(&self.payload).ok_or(OpenError::OtherPayload)?;
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(OpenError::TooManySignatures);
        }
        let signatures: Vec<_> = self
            .signatures
            .iter()
            .filter_map(|signed| Signature::from_slice(&decode_base64(&signed.sig)?).ok())
            .collect();
        trust.check(&signed_message(&payload), &signatures)?;
        Ok(payload)
    }
}

/// The bytes that are signed, which DSSE calls the pre-authentication encoding.
fn signed_message(payload: &[u8]) -> Vec<u8> {
    let type_len = PAYLOAD_TYPE.len();
    let prefix = format!("DSSEv1 {type_len} {PAYLOAD_TYPE} {} ", payload.len());
    [prefix.as_bytes(), payload].concat()
}

/// DSSE allows either alphabet of base64, padded or not.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let unpadded = text.trim_end_matches('=');
    let standard = unpadded.replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard).ok()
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
            .open::<serde_json::Value>(&Trust::new(vec![key.verifying_key()], None).unwrap())
            .unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("https://example.org/fer-audit/v1"),
            "a valid signature over another type is refused: {refusal}"
        );
    }
}
