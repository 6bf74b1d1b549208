//! Joins the two halves: producing evidence, and judging and signing it.

mod baselines;
mod certify;
pub mod cluster;
pub mod demo;
mod export;
mod folder;
mod pins;
mod setup;
mod signing;
mod verify;

use serde::{Deserialize, Serialize};

pub use self::baselines::build as build_baselines;
pub use self::certify::{Request, certify, dry_run};
pub use self::export::export;
pub use self::pins::Pins;
pub use self::setup::{Scope, Session, Setup};
pub use self::signing::{Certified, Signer, co_sign};
pub use self::verify::{Verified, verify};
use crate::judge::policy::Verdict;
use crate::judge::report::Report;
use crate::record::evidence::Evidence;
use crate::util::digest::Digest;

const REPORT: &str = "report.json";
const POLICY: &str = "policy.json";

/// What the signed statement says of an audit, beside the digests of its files.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    pub verdict: Verdict,
    pub candidate: String,
    pub candidate_digest: Digest,
    pub tool: String,
    pub issued: String,
}

impl Summary {
    fn of(evidence: &Evidence, report: &Report) -> Self {
        Self {
            verdict: report.judgement.verdict,
            candidate: evidence.header.candidate.name.clone(),
            candidate_digest: evidence.header.candidate.digest,
            tool: report.stamp.tool.clone(),
            issued: report.stamp.issued.clone(),
        }
    }
}
