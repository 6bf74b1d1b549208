//! One signature of an envelope, and who made it.
//!
//! A DSSE signature covers only the statement, which is fixed before a co-signer sees it. So a co-signer's name and
//! date go in a further field, `signer`, under a second signature by the same key. Other verifiers ignore that field.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::envelope::OpenError;
use super::{Trust, keys};
use crate::record::evidence::SignedBy;
use crate::util::digest::Digest;

pub(super) const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// The type under which a name and a date are signed, so that neither signature can stand in for the other.
const SIGNER_TYPE: &str = "application/vnd.fer-audit.signer.v1+json";

/// One entry of an envelope's `signatures`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Signed {
    /// An unsigned hint, which verifying ignores.
    #[serde(default)]
    pub keyid: String,
    /// The signature, in base64.
    pub sig: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signer: Option<Dated>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Dated {
    name: Option<String>,
    date: Timestamp,
    /// The key's 32 bytes, in base64.
    public_key: String,
    /// Over the statement's digest, the name and the date.
    sig: String,
}

/// Who made a signature, as far as that can be told.
#[derive(Clone, Debug, PartialEq)]
pub struct Signer {
    /// The key's fingerprint. With neither trust nor a date, it is only what the envelope claims.
    pub key: String,
    /// Whether the signature is by a key that the verifier supplied.
    pub is_trusted: bool,
    /// The name and date that the key's holder signed.
    pub signed_by: Option<SignedBy>,
}

impl Signed {
    pub fn new(payload: &[u8], key: &SigningKey) -> Self {
        Self {
            keyid: keys::fingerprint(&key.verifying_key()),
            sig: sign(key, PAYLOAD_TYPE, payload),
            signer: None,
        }
    }

    pub fn dated(payload: &[u8], key: &SigningKey, name: Option<String>) -> Self {
        let date = Timestamp::now();
        let signer = Dated {
            sig: sign(key, SIGNER_TYPE, &dated_body(payload, &name, date)),
            public_key: STANDARD.encode(key.verifying_key()),
            name,
            date,
        };
        Self {
            signer: Some(signer),
            ..Self::new(payload, key)
        }
    }

    pub fn is_dated(&self) -> bool {
        self.signer.is_some()
    }

    /// Ed25519 is deterministic, so one key gives one signature.
    pub fn is_same(&self, other: &Self) -> bool {
        self.sig == other.sig
    }

    /// Checks the signature with the trusted keys, and with the key that it carries if it is dated.
    pub fn signer(&self, payload: &[u8], trust: &Trust) -> Result<Signer, OpenError> {
        let is_by = |key: &VerifyingKey| is_valid(key, PAYLOAD_TYPE, payload, &self.sig);
        let trusted = trust.keys().iter().find(|key| is_by(key));
        let Some(dated) = &self.signer else {
            return Ok(Signer {
                key: trusted.map_or_else(|| self.keyid.clone(), keys::fingerprint),
                is_trusted: trusted.is_some(),
                signed_by: None,
            });
        };
        let body = dated_body(payload, &dated.name, dated.date);
        let key = decode_base64(&dated.public_key)
            .and_then(|bytes| VerifyingKey::try_from(&bytes[..]).ok())
            .filter(|key| is_by(key) && is_valid(key, SIGNER_TYPE, &body, &dated.sig))
            .ok_or_else(|| OpenError::ChangedSigner(self.keyid.clone()))?;
        Ok(Signer {
            key: keys::fingerprint(&key),
            is_trusted: trusted == Some(&key),
            signed_by: Some(SignedBy {
                key: keys::fingerprint(&key),
                name: dated.name.clone(),
                date: dated.date,
            }),
        })
    }
}

fn dated_body(payload: &[u8], name: &Option<String>, date: Timestamp) -> Vec<u8> {
    let body = serde_json::json!({"statement": Digest::of(payload), "name": name, "date": date});
    serde_json_canonicalizer::to_vec(&body).expect("it holds only text")
}

fn sign(key: &SigningKey, body_type: &str, body: &[u8]) -> String {
    STANDARD.encode(key.sign(&signed_message(body_type, body)).to_bytes())
}

fn is_valid(key: &VerifyingKey, body_type: &str, body: &[u8], signature: &str) -> bool {
    let message = signed_message(body_type, body);
    decode_base64(signature)
        .and_then(|bytes| Signature::from_slice(&bytes).ok())
        .is_some_and(|signature| key.verify_strict(&message, &signature).is_ok())
}

/// The bytes that are signed, which DSSE calls the pre-authentication encoding.
fn signed_message(body_type: &str, body: &[u8]) -> Vec<u8> {
    let prefix = format!("DSSEv1 {} {body_type} {} ", body_type.len(), body.len());
    [prefix.as_bytes(), body].concat()
}

/// DSSE allows either alphabet of base64, padded or not.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let unpadded = text.trim_end_matches('=');
    let standard = unpadded.replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard).ok()
}
