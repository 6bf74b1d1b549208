//! Checks that an audit is authentic.
//!
//! 1. `contents`: enough trusted keys signed its statement, and its folder holds exactly the files that were signed.
//! 2. Those files are read as a policy and as evidence. A sealed audit's private part, if given, completes that.
//! 3. `recompute`: the evidence is judged again, and must give the same verdict and figures as `report.json`.
//!
//! `report.md` and `report.html` are covered by the signature, and are not made again.

mod compare;
mod contents;
mod fault;
mod recompute;

use std::path::Path;

use self::fault::Fault;
use super::{POLICY, Summary};
use crate::judge::attest::{Envelope, Trust};
use crate::judge::comparison::Audit;
use crate::judge::policy::Policy;
use crate::judge::report::Report;
use crate::judge::study::Study;
use crate::record::evidence::{self, Evidence};
use crate::record::terms::Terms;
use crate::util::error::{Error, Result};

/// An audit whose signature, files and figures were all found to be in order.
pub struct Verified {
    /// Its evidence, its verdict and its scores.
    pub audit: Audit,
    /// What its signed statement says.
    pub summary: Summary,
    /// The policy that it was judged by.
    pub policy: Policy,
    /// The paper's analyses, of its cells.
    pub study: Study,
    pub(super) envelope: Envelope,
}

/// Verifies the audit in `folder`. Any fault gives [`Error::NotAuthentic`].
///
/// A sealed corpus's figures are taken as signed, unless `private` names the audit's private part.
pub fn verify(folder: &Path, trust: &Trust, private: Option<&Path>) -> Result<Verified> {
    check(folder, trust, private)
        .map_err(|fault| Error::NotAuthentic(format!("{}: {fault}", folder.display())))
}

fn check(
    folder: &Path,
    trust: &Trust,
    private: Option<&Path>,
) -> std::result::Result<Verified, Fault> {
    let signed = contents::read_signed(folder, trust)?;

    let policy_json = evidence::file(&signed.files, POLICY)?;
    let policy: Policy =
        serde_json::from_slice(policy_json).map_err(|cause| Fault::in_file(POLICY, cause))?;
    let mut evidence = Evidence::from_files(&signed.files)?;
    if let Some(private) = private {
        evidence =
            contents::read_private(private, &evidence).map_err(|fault| Fault::InPrivatePart {
                folder: private.to_owned(),
                fault: Box::new(fault),
            })?;
    }

    let Report {
        stamp,
        judgement,
        cells,
        study,
        ..
    } = recompute::report(&signed, &evidence, &policy)?;
    let audit = Audit {
        folder: folder.display().to_string(),
        terms: Terms::new(&evidence.header, stamp.method.into(), &policy),
        evidence,
        verdict: judgement.verdict,
        cells,
    };
    Ok(Verified {
        audit,
        summary: signed.summary,
        policy,
        study,
        envelope: signed.envelope,
    })
}
