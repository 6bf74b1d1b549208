//! A verified audit as plain, owned data, for programs that use the library.

use std::path::Path;

use serde_json::Value;

use super::{REPORT, Verified, folder};
use crate::judge::analysis::Scores;
use crate::judge::attest::{Attested, Trust, keys};
use crate::judge::policy::Verdict;
use crate::record::protocol::Condition;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::files;

/// What a verified audit says. Its text comes from the auditor's files, so escape it before showing it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Whether the candidate met the audit's policy, which is `json["policy"]`.
    pub verdict: Verdict,
    /// For a pass by an earlier method of judging, why it would not be one today. Require this to be empty too.
    pub reasons_against_today: Vec<String>,
    /// The candidate's name.
    pub candidate: String,
    /// The SHA-256 digest of the candidate's settings, in hexadecimal. Unlike the name, it identifies the candidate.
    pub candidate_digest: String,
    /// When the audit was signed, in the form `2026-01-31T12:00:00Z`.
    pub issued: String,
    /// Every cell, in the report's order.
    pub cells: Vec<Cell>,
    /// The whole of `report.json`, with the intervals, the criteria and all else that has no field here.
    pub json: Value,
}

/// The scores on one target corpus, of the model that learned from one set of sources.
///
/// A score is a fraction from 0 to 1, and a mean over the seeds. An image with no answer counts as wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cell {
    /// How the sources relate to the target.
    pub condition: Condition,
    /// The corpora that the model was trained on. It is empty for a model that the audit did not train.
    pub sources: Vec<String>,
    /// The corpus that the model was scored on.
    pub target: String,
    /// The number of the target's test images.
    pub images: usize,
    /// The share of images that got the right class.
    pub accuracy: f64,
    /// The mean of the classes' recalls.
    pub balanced_accuracy: f64,
    /// The share of images that got any class.
    pub coverage: f64,
    /// The baseline's accuracy on the same images, if the suite has a baseline for the target.
    pub baseline_accuracy: Option<f64>,
}

/// Checks that the audit in `folder` is what the owner of `public_key` signed, and recomputes its report.
///
/// `public_key` is a PEM file, which you must get from the signer. The figures of a sealed corpus cannot be
/// recomputed from the published part, and are taken as signed. A genuine audit may still be of another candidate,
/// other data or a lax policy, so compare the report with what you expect.
///
/// # Errors
///
/// [`Error::NotAuthentic`] if the audit is changed, signed by another key, or does not follow from its
/// evidence. [`Error::File`] if the folder does not exist, a later release signed it, or the key cannot be read. A
/// verdict of fail is not an error.
pub fn verify(folder: impl AsRef<Path>, public_key: impl AsRef<Path>) -> Result<Report> {
    let folder = folder.as_ref();
    let key = keys::read_public(public_key.as_ref())?;
    let trust = Trust::new(vec![key], None)?;
    let verified = super::verify(folder, &trust, None)?;
    let json = signed_json(folder, &verified, &trust).ok_or_else(|| {
        Error::NotAuthentic(format!(
            "{}: {REPORT} was changed after signing",
            folder.display()
        ))
    })?;
    Ok(Report {
        verdict: verified.summary.verdict,
        reasons_against_today: verified.reasons_against_today,
        candidate: verified.summary.candidate,
        candidate_digest: verified.summary.candidate_digest.to_string(),
        issued: verified.summary.issued,
        cells: verified.audit.cells.into_iter().map(Cell::new).collect(),
        json,
    })
}

/// Reads `report.json` again, unless it is no longer the file that was verified.
fn signed_json(folder: &Path, verified: &Verified, trust: &Trust) -> Option<Value> {
    let (digests, _) = verified.envelope.open(Attested::Audit, trust).ok()?;
    let bytes = files::read(&folder.join(REPORT), folder::FILE_LIMIT).ok()?;
    if *digests.get(REPORT)? != Digest::of(&bytes) {
        return None;
    }
    serde_json::from_slice(&bytes).ok()
}

impl Cell {
    fn new(scores: Scores) -> Self {
        Self {
            condition: scores.condition,
            sources: scores.sources,
            target: scores.target,
            images: scores.images,
            accuracy: scores.metrics.accuracy,
            balanced_accuracy: scores.metrics.balanced_accuracy,
            coverage: scores.coverage,
            baseline_accuracy: scores.baseline_accuracy,
        }
    }
}
