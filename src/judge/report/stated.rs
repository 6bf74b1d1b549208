//! What a signed report states of its sealed corpora.
//!
//! A published audit withholds a sealed corpus's images and answers, so a verifier cannot recompute its figures.
//! They are taken as signed, once they are found to be complete and to agree with themselves.

use serde::Deserialize;

use super::CorpusSummary;
use crate::judge::analysis::Scores;
use crate::judge::policy::Finding;
use crate::record::evidence::{CorpusRecord, Evidence, Header};
use crate::record::protocol::Cell;

/// The parts of a `report.json` that may have to be taken at its word.
#[derive(Default, Deserialize)]
pub struct Stated {
    corpora: Vec<CorpusSummary>,
    cells: Vec<Scores>,
    criteria: Vec<Finding>,
}

/// A report's word on the named corpus cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("what it states of the sealed corpus `{0}` is incomplete or contradicts itself")]
pub struct BadStatement(String);

impl Stated {
    /// The summary of a withheld corpus.
    pub(super) fn corpus(&self, record: &CorpusRecord) -> Result<CorpusSummary, BadStatement> {
        match self
            .corpora
            .iter()
            .find(|summary| summary.agrees_with(record))
        {
            Some(summary) => Ok(summary.clone()),
            None => Err(BadStatement(record.member.name.clone())),
        }
    }

    /// The scores of a cell whose target is withheld. A deciding cell must also have sound findings.
    pub(super) fn scores(&self, cell: &Cell, header: &Header) -> Result<Scores, BadStatement> {
        if cell.condition.decides() && !self.has_sound_findings(cell, header) {
            return Err(BadStatement(cell.target.clone()));
        }
        match self.cells.iter().find(|scores| scores.cell() == *cell) {
            Some(scores) => Ok(scores.clone()),
            None => Err(BadStatement(cell.target.clone())),
        }
    }

    fn has_sound_findings(&self, cell: &Cell, header: &Header) -> bool {
        let findings: Vec<_> = self
            .criteria
            .iter()
            .filter(|finding| finding.corpus == cell.target)
            .collect();
        let exposure = header.exposure(cell);
        !findings.is_empty()
            && findings
                .iter()
                .all(|finding| finding.is_coherent() && finding.exposure == exposure)
    }

    /// The findings on the corpora that the evidence withholds. All others must be recomputed.
    pub(super) fn into_findings(self, evidence: &Evidence) -> Vec<Finding> {
        let corpora = &evidence.header.corpora;
        let mut findings = self.criteria;
        findings.retain(|finding| {
            let is_in_suite = corpora
                .iter()
                .any(|corpus| corpus.member.name == finding.corpus);
            is_in_suite && evidence.withholds(&finding.corpus)
        });
        findings
    }
}
