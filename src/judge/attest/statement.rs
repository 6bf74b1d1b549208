//! The in-toto statement: the digest of each of an audit's files, and a predicate that sums the audit up.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::envelope::OpenError;
use crate::record::evidence::Files;
use crate::util::digest::Digest;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// Marks a statement as an audit's.
pub const PREDICATE_TYPE: &str = "urn:fer-audit:audit:v1";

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

/// The statement about these files, as canonical JSON.
pub fn write(files: &Files, predicate: impl Serialize) -> Vec<u8> {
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
    serde_json_canonicalizer::to_vec(&statement).expect("a statement is plain data")
}

/// The digest of each file that a statement names, and its predicate.
pub fn read<Predicate: DeserializeOwned>(
    bytes: &[u8],
) -> Result<(BTreeMap<String, Digest>, Predicate), OpenError> {
    let statement: Statement<Predicate> = serde_json::from_slice(bytes)?;
    if statement.kind != STATEMENT_TYPE || statement.predicate_type != PREDICATE_TYPE {
        return Err(OpenError::OtherType(statement.predicate_type));
    }
    let mut digests = BTreeMap::new();
    for Subject { name, digest } in statement.subject {
        if digests.insert(name, digest.sha256).is_some() {
            return Err(OpenError::RepeatedFile);
        }
    }
    Ok((digests, statement.predicate))
}
