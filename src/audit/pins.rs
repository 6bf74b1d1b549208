//! What a verifier expects an audit to be of. A genuine audit of something else is refused.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Verified;
use crate::judge::policy::Policy;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

const SECONDS_PER_DAY: f64 = 86_400.0;
/// Clocks differ a little, but an audit that is dated further ahead than this would never grow old.
const MAX_DAYS_AHEAD: f64 = 1.0;

/// What a verifier requires of an audit. `None` requires nothing.
#[derive(Default)]
pub struct Pins {
    /// The digest of the candidate's settings.
    pub candidate: Option<Digest>,
    /// The digest of the baseline's settings.
    pub baseline: Option<Digest>,
    /// The policy that it must have been judged by.
    pub policy: Option<Policy>,
    /// Exactly the corpora that it must be of: each one's manifest, by name.
    pub manifests: Option<BTreeMap<String, Digest>>,
    /// Its greatest age, in days.
    pub max_days: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("it is of the candidate {found}, and not of {wanted}")]
    Candidate { found: Digest, wanted: Digest },
    #[error("its baseline is not {wanted}")]
    Baseline { wanted: Digest },
    #[error("it was judged by another policy, {found}")]
    Policy { found: serde_json::Value },
    #[error("it is of other data: the corpus `{name}` is missing, added or changed")]
    Corpus { name: String },
    #[error("it was issued {issued}, which is not within the last {max_days} days")]
    Age { issued: String, max_days: f64 },
}

impl Pins {
    /// Refuses a verified audit that is not what is required, as not authentic.
    pub fn check(&self, verified: &Verified) -> Result<()> {
        self.compare(verified).map_err(|mismatch| {
            Error::NotAuthentic(format!("{}: {mismatch}", verified.audit.folder))
        })
    }

    fn compare(&self, verified: &Verified) -> std::result::Result<(), Mismatch> {
        let header = &verified.audit.evidence.header;
        if let Some(wanted) = self.candidate
            && wanted != header.candidate.digest
        {
            let found = header.candidate.digest;
            return Err(Mismatch::Candidate { found, wanted });
        }
        let baseline = header.baseline.as_ref().map(|baseline| baseline.digest);
        if let Some(wanted) = self.baseline
            && Some(wanted) != baseline
        {
            return Err(Mismatch::Baseline { wanted });
        }
        if let Some(wanted) = &self.policy
            && *wanted != verified.policy
        {
            let found = serde_json::json!(verified.policy);
            return Err(Mismatch::Policy { found });
        }
        if let Some(wanted) = &self.manifests
            && let Some(name) = first_differing_corpus(wanted, &header.manifests())
        {
            return Err(Mismatch::Corpus { name });
        }
        if let Some(max_days) = self.max_days
            && !is_recent(&verified.summary.issued, max_days)
        {
            let issued = verified.summary.issued.clone();
            return Err(Mismatch::Age { issued, max_days });
        }
        Ok(())
    }
}

fn first_differing_corpus(
    wanted: &BTreeMap<String, Digest>,
    found: &BTreeMap<String, Digest>,
) -> Option<String> {
    let mut names = wanted.keys().chain(found.keys());
    names
        .find(|&name| wanted.get(name) != found.get(name))
        .cloned()
}

/// A date that cannot be read is taken as the start of 1970.
fn is_recent(issued: &str, max_days: f64) -> bool {
    let issued: Timestamp = issued.parse().unwrap_or_default();
    let days = Timestamp::now().duration_since(issued).as_secs_f64() / SECONDS_PER_DAY;
    (-MAX_DAYS_AHEAD..=max_days).contains(&days)
}
