//! Signing: one DSSE envelope around an in-toto statement whose subjects are an audit's files.

pub mod keys;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::record::evidence::Files;
use crate::util::digest::Digest;

pub const FILE_NAME: &str = "attestation.dsse.json";
const MAX_SIGNATURES: usize = 100;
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
    [
        format!(
            "DSSEv1 {} {PAYLOAD_TYPE} {} ",
            PAYLOAD_TYPE.len(),
            payload.len()
        )
        .as_bytes(),
        payload,
    ]
    .concat()
}

/// DSSE allows either alphabet, padded or not.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD
        .decode(
            text.trim_end_matches('=')
                .replace('-', "+")
                .replace('_', "/"),
        )
        .ok()
}

/// The keys that a verifier supplied, and how many of them must have signed.
pub struct Trust {
    keys: Vec<VerifyingKey>,
    least: usize,
}

impl Trust {
    /// By default all must have signed. A key that is given twice counts once.
    pub fn new(mut keys: Vec<VerifyingKey>, least: Option<usize>) -> Result<Self, String> {
        keys.sort_by_key(VerifyingKey::to_bytes);
        keys.dedup();
        match least.unwrap_or(keys.len()) {
            least if (1..=keys.len()).contains(&least) => Ok(Self { keys, least }),
            least => Err(format!(
                "--signers is {least}, and must be from 1 to the number of different keys, {}",
                keys.len()
            )),
        }
    }

    /// Checks no signature, for a command that only reads an audit's figures.
    pub fn anyone() -> Self {
        Self {
            keys: Vec::new(),
            least: 0,
        }
    }
}

impl Envelope {
    pub fn sign(files: &Files, predicate: impl Serialize, key: &SigningKey) -> Self {
        let subject = files
            .par_iter()
            .map(|(name, bytes)| Subject {
                name: name.clone(),
                digest: Digests {
                    sha256: Digest::of(bytes),
                },
            })
            .collect();
        let statement = Statement {
            kind: STATEMENT_TYPE.into(),
            subject,
            predicate_type: PREDICATE_TYPE.into(),
            predicate,
        };
        Self::around(
            &serde_json_canonicalizer::to_vec(&statement).expect("a statement is plain data"),
            key,
        )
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

    /// Ed25519 is deterministic, so signing twice adds nothing.
    pub fn add_signature(&mut self, key: &SigningKey) {
        let sig = STANDARD.encode(
            key.sign(&encoding(&decode(&self.payload).unwrap_or_default()))
                .to_bytes(),
        );
        if self.signatures.iter().all(|signed| signed.sig != sig) {
            self.signatures.push(Signed {
                keyid: keys::fingerprint(&key.verifying_key()),
                sig,
            });
        }
    }

    pub fn signatures(&self) -> usize {
        self.signatures.len()
    }

    /// The digest of each signed file, and the predicate. Only bytes that the trusted keys signed are parsed.
    pub fn open<Predicate: serde::de::DeserializeOwned>(
        &self,
        trust: &Trust,
    ) -> Result<(BTreeMap<String, Digest>, Predicate), String> {
        let payload = decode(&self.payload)
            .filter(|_| self.payload_type == PAYLOAD_TYPE)
            .ok_or("its payload is not an in-toto statement in base64")?;
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(format!("it has over {MAX_SIGNATURES} signatures"));
        }
        let signatures = self
            .signatures
            .iter()
            .filter_map(|signed| Signature::from_slice(&decode(&signed.sig)?).ok());
        let signed = encoding(&payload);
        let absent = trust.keys.iter().filter(|key| {
            !signatures
                .clone()
                .any(|one| key.verify_strict(&signed, &one).is_ok())
        });
        let absent: Vec<_> = absent.map(keys::fingerprint).collect();
        if trust.keys.len() - absent.len() < trust.least {
            return Err(format!(
                "it has no valid signature by the key {}",
                absent.join(" or by ")
            ));
        }
        let statement: Statement<Predicate> = serde_json::from_slice(&payload)
            .map_err(|cause| format!("its statement is not an audit's: {cause}"))?;
        if statement.kind != STATEMENT_TYPE || statement.predicate_type != PREDICATE_TYPE {
            return Err(format!(
                "it attests a `{}`, and this release knows only `{PREDICATE_TYPE}`",
                statement.predicate_type
            ));
        }
        let subjects: BTreeMap<_, _> = statement
            .subject
            .iter()
            .map(|subject| (subject.name.clone(), subject.digest.sha256))
            .collect();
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
            refusal.contains("https://example.org/fer-audit/v1"),
            "a valid signature over another type is refused: {refusal}"
        );
    }
}
