//! How an audit came about: what its reader must know, though it changes no figure.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;

/// What came before an audit, and whose words its report is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Background {
    /// The signed terms that it was held to, if any.
    pub registration: Option<Registration>,
    /// The attempts that its workspace had recorded, oldest first.
    pub earlier_attempts: Vec<EarlierAttempt>,
    /// The digest of the report's template, unless that is the built-in one.
    pub template: Option<Digest>,
}

/// Who signed an audit's terms, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// Whoever registered them comes first.
    pub signers: Vec<SignedBy>,
    /// When this audit's first attempt on those terms began.
    pub begun: Timestamp,
}

/// What a signer says of a signature. It is the signer's word: no clock or register vouches for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedBy {
    /// The key's fingerprint.
    pub key: String,
    /// Who answers for the signature.
    pub name: Option<String>,
    /// When it was made.
    pub date: Timestamp,
}

/// An earlier run of `certify` in the same workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierAttempt {
    /// When it began. Another candidate's has no date, which would tell its rivals whose verdict it is.
    pub begun: Option<Timestamp>,
    /// How it ended.
    pub ending: Ending,
    /// The parts of the terms that were not those of this audit, such as `policy`, where that is known.
    pub other_terms: Vec<String>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// With this verdict.
    Fail,
    /// With this verdict.
    Inconclusive,
    /// With this verdict.
    Pass,
    /// With no verdict, as too many replies were malformed.
    Stopped,
    /// With no verdict, for any other cause.
    Unfinished,
}

impl EarlierAttempt {
    /// Whether it was with a candidate of the same name, vendor or model.
    pub fn is_same_candidate(&self) -> bool {
        self.begun.is_some()
    }
}
