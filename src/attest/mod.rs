//! Signing: one DSSE envelope around an in-toto statement whose subjects are an audit's files.

pub mod keys;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::evidence::Files;

pub const FILE_NAME: &str = "attestation.dsse.json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:fer-audit:audit:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload: String,
    payload_type: String,
    signatures: Vec<Signed>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    /// An unsigned hint, which verifying ignores.
    #[serde(default)]
    keyid: String,
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<Predicate> {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: Predicate,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: Digests,
}

#[derive(Serialize, Deserialize)]
struct Digests {
    sha256: Digest,
}

/// DSSE's pre-authentication encoding: the bytes that are signed.
fn encoding(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows either alphabet, padded or not.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

impl Envelope {
    pub fn sign(files: &Files, predicate: impl Serialize, key: &SigningKey) -> Self {
        let subject = files
            .iter()
            .map(|(name, bytes)| Subject { name: name.clone(), digest: Digests { sha256: Digest::of(bytes) } })
            .collect();
        let statement =
            Statement { kind: STATEMENT_TYPE.into(), subject, predicate_type: PREDICATE_TYPE.into(), predicate };
        Self::around(&serde_json_canonicalizer::to_vec(&statement).expect("a statement is plain data"), key)
    }

    fn around(payload: &[u8], key: &SigningKey) -> Self {
        let signed = Signed {
            keyid: keys::fingerprint(&key.verifying_key()),
            sig: STANDARD.encode(key.sign(&encoding(payload)).to_bytes()),
        };
        Self { payload: STANDARD.encode(payload), payload_type: PAYLOAD_TYPE.into(), signatures: vec![signed] }
    }

    /// The digest of each signed file, and the predicate. Only bytes that `key` signed are parsed.
    pub fn open<Predicate: serde::de::DeserializeOwned>(
        &self,
        key: &VerifyingKey,
    ) -> Result<(BTreeMap<String, Digest>, Predicate), String> {
        let payload = decode(&self.payload)
            .filter(|_| self.payload_type == PAYLOAD_TYPE)
            .ok_or("its payload is not an in-toto statement in base64")?;
        let mut signatures =
            self.signatures.iter().filter_map(|signed| Signature::from_slice(&decode(&signed.sig)?).ok());
        if !signatures.any(|signature| key.verify_strict(&encoding(&payload), &signature).is_ok()) {
            return Err(format!("it has no valid signature by the key {}", keys::fingerprint(key)));
        }
        let statement: Statement<Predicate> =
            serde_json::from_slice(&payload).map_err(|cause| format!("its statement is not an audit's: {cause}"))?;
        if statement.kind != STATEMENT_TYPE || statement.predicate_type != PREDICATE_TYPE {
            return Err(format!(
                "it attests a `{}`, and this release knows only `{PREDICATE_TYPE}`",
                statement.predicate_type
            ));
        }
        let subjects: BTreeMap<_, _> =
            statement.subject.iter().map(|subject| (subject.name.clone(), subject.digest.sha256)).collect();
        if subjects.len() < statement.subject.len() {
            return Err("its statement names a file twice".into());
        }
        Ok((subjects, statement.predicate))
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
        assert_eq!(envelope.signatures[0].keyid, "SHA256:lbmsoA0yIEcEiVDRnMWuzm+nV+3ZEEpVIURqFoeSspg");
        assert_eq!(
            envelope.signatures[0].sig,
            "oOAYcs+y0EVB2HpZVGVWiMbt6eJMiIfrift1VwZ7eUeopfPEV38e/KQce2GCbCIp9tni6HK2bzsIPdBJhXSMCQ=="
        );
        let refusal = envelope.open::<serde_json::Value>(&key.verifying_key()).unwrap_err();
        assert!(
            refusal.contains("https://example.org/fer-audit/v1"),
            "a valid signature over another type is refused: {refusal}"
        );
    }
}
