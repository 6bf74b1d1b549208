//! What a verifier expects an audit to be of. A genuine audit of something else is refused.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Verified;
use crate::judge::policy::Policy;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

const DAY: f64 = 86_400.0;

#[derive(Default)]
pub struct Pins {
    pub candidate: Option<Digest>,
    pub baseline: Option<Digest>,
    pub policy: Option<Policy>,
    pub manifests: Option<BTreeMap<String, Digest>>,
    pub most_days: Option<f64>,
}

impl Pins {
    pub fn check(&self, verified: &Verified) -> Result<()> {
        let header = &verified.audit.evidence.header;
        let manifests = header.manifests();
        let differing = self.manifests.iter().flat_map(|wanted| {
            wanted
                .keys()
                .chain(manifests.keys())
                .find(|&name| wanted.get(name) != manifests.get(name))
        });
        let issued = verified
            .summary
            .issued
            .parse::<Timestamp>()
            .unwrap_or_default();
        let days = Timestamp::now().duration_since(issued).as_secs_f64() / DAY;
        let faults = [
            (self
                .candidate
                .filter(|&wanted| wanted != header.candidate.digest))
            .map(|wanted| {
                format!(
                    "it is of the candidate {}, and not of {wanted}",
                    header.candidate.digest
                )
            }),
            (self.baseline.filter(|&wanted| {
                header
                    .baseline
                    .as_ref()
                    .is_none_or(|baseline| baseline.digest != wanted)
            }))
            .map(|wanted| format!("its baseline is not {wanted}")),
            (self
                .policy
                .as_ref()
                .filter(|&wanted| *wanted != verified.policy))
            .map(|_| {
                format!(
                    "it was judged by another policy, {}",
                    serde_json::json!(verified.policy)
                )
            }),
            differing
                .map(|name| {
                    format!("it is of other data: the corpus `{name}` is missing, added or changed")
                })
                .next(),
            // Clocks differ a little, but a date further ahead would never grow old.
            (self
                .most_days
                .filter(|&most| !(-1.0..=most).contains(&days)))
            .map(|most| {
                format!(
                    "it was issued {}, which is not within the last {most} days",
                    verified.summary.issued
                )
            }),
        ];
        let fault = faults.into_iter().flatten().next();
        fault.map_or(Ok(()), |fault| {
            Err(Error::NotAuthentic(format!(
                "{}: {fault}",
                verified.audit.folder
            )))
        })
    }
}
