//! The report: everything that follows from evidence and a policy, as data.

mod charts;
mod corpus;
mod html;
mod render;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::corpus::CorpusSummary;
pub use self::render::Template;
use crate::judge::analysis::{Results, Scores, Target, mean};
use crate::judge::policy::{Finding, Judgement, Policy};
use crate::judge::study::{CorpusFacts, Study};
use crate::record::evidence::{Evidence, FitRecord, Identity, Leak, Provenance, Rules};
use crate::record::protocol::{Cell, Condition};
use crate::record::suite::Splits;
use crate::util::digest::Digest;

pub const FORMAT: u32 = 1;
/// The version of the way that evidence is judged. `verify` must go on knowing every released one.
/// Method 2 added keys to method 1, and the rule on overlap, which holds only for evidence of format 2.
pub const METHOD: u32 = 2;

/// The facts of a report that do not follow from its evidence.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub method: u32,
    pub tool: String,
    pub issued: String,
    /// The signing key's fingerprint.
    pub signer: String,
    /// Who answers for the audit.
    pub signed_by: Option<String>,
}

/// A report's own word on the corpora that its evidence withholds.
#[derive(Default, Deserialize)]
pub struct Stated {
    corpora: Vec<CorpusSummary>,
    cells: Vec<Scores>,
    criteria: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(flatten)]
    pub stamp: Stamp,
    #[serde(flatten)]
    pub judgement: Judgement,
    suite: &'a str,
    splits: Splits,
    candidate: &'a Identity,
    baseline: Option<&'a Identity>,
    provenance: Option<&'a Provenance>,
    rules: Option<&'a Rules>,
    pub policy: Policy,
    /// Covers the cells, the seeds and the policy, all fixed before anything ran.
    plan: Digest,
    pub corpora: Vec<CorpusSummary>,
    pub conditions: Vec<ConditionSummary>,
    pub cells: Vec<Scores>,
    pub study: Study,
    leakage: &'a [Leak],
    fits: &'a [FitRecord],
}

/// The means over one condition's cells.
#[derive(Serialize)]
pub struct ConditionSummary {
    pub condition: Condition,
    pub cells: usize,
    pub accuracy: f64,
    gap: Option<f64>,
}

impl Scores {
    pub fn cell(&self) -> Cell {
        Cell {
            condition: self.condition,
            sources: self.sources.clone(),
            target: self.target.clone(),
        }
    }
}

impl<'a> Report<'a> {
    /// The error names a withheld corpus of which too little is stated.
    pub fn new(
        evidence: &'a Evidence,
        policy: Policy,
        stamp: Stamp,
        mut stated: Stated,
    ) -> Result<Self, String> {
        let (header, plan) = (&evidence.header, evidence.header.plan());
        let names = header
            .corpora
            .par_iter()
            .map(|corpus| corpus.member.name.as_str());
        let targets: Vec<_> = names
            .map(|name| (!evidence.withholds(name)).then(|| Target::new(name, evidence)))
            .collect();
        let lacking = |name: &str| {
            format!(
                "what it states of the sealed corpus `{name}` is incomplete or contradicts itself"
            )
        };

        stated.criteria.retain(|finding| {
            header
                .corpora
                .iter()
                .any(|corpus| corpus.member.name == finding.corpus)
        });
        stated
            .criteria
            .retain(|finding| evidence.withholds(&finding.corpus));
        let judge = |cell: &Cell| match &targets[header.place(&cell.target)] {
            Some(target) => {
                let results = Results::new(target, cell, evidence);
                Ok((
                    results.scores(),
                    if cell.condition.decides() {
                        policy.tests(&results, header)
                    } else {
                        Vec::new()
                    },
                ))
            }
            None => {
                let findings: Vec<_> = stated
                    .criteria
                    .iter()
                    .filter(|finding| finding.corpus == cell.target)
                    .collect();
                let is_sound = |finding: &&Finding| {
                    finding.is_coherent() && finding.exposure == header.exposure(cell)
                };
                let is_judged = !cell.condition.decides()
                    || (!findings.is_empty() && findings.iter().all(is_sound));
                let scores = stated
                    .cells
                    .iter()
                    .find(|scores| scores.cell() == *cell && is_judged);
                scores
                    .map(|scores| (scores.clone(), Vec::new()))
                    .ok_or_else(|| lacking(&cell.target))
            }
        };
        let (cells, tests): (Vec<Scores>, Vec<_>) = plan
            .cells
            .par_iter()
            .map(judge)
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .unzip();
        let tests: Vec<_> = tests.into_iter().flatten().collect();

        let mut corpora = Vec::new();
        for ((record, manifest), target) in
            header.corpora.iter().zip(&evidence.manifests).zip(&targets)
        {
            let told = stated
                .corpora
                .iter()
                .find(|told| told.agrees_with(record))
                .cloned();
            let summary = target
                .as_ref()
                .map(|target| CorpusSummary::new(record, manifest, target))
                .or(told);
            corpora.push(summary.ok_or_else(|| lacking(&record.member.name))?);
        }
        let facts = |corpus: &CorpusSummary| CorpusFacts {
            name: corpus.member.name.clone(),
            setting: corpus.member.setting,
            train: corpus.train,
        };
        let accuracies: Vec<_> = cells
            .iter()
            .map(|scores| (scores.cell(), scores.metrics.accuracy))
            .collect();
        Ok(Self {
            stamp,
            judgement: Judgement::new(&tests, stated.criteria, |name| header.place(name)),
            suite: &header.suite,
            splits: header.splits,
            candidate: &header.candidate,
            baseline: header.baseline.as_ref(),
            provenance: header.provenance.as_ref(),
            rules: header.rules.as_ref(),
            plan: Digest::of_value(&(&plan, &policy)),
            policy,
            conditions: cells
                .chunk_by(|one, other| one.condition == other.condition)
                .map(ConditionSummary::new)
                .collect(),
            study: Study::new(&accuracies, &corpora.iter().map(facts).collect::<Vec<_>>()),
            corpora,
            cells,
            leakage: &header.leakage,
            fits: &header.fits,
        })
    }
}

impl ConditionSummary {
    fn new(cells: &[Scores]) -> Self {
        Self {
            condition: cells[0].condition,
            cells: cells.len(),
            accuracy: mean(cells.iter().map(|cell| cell.metrics.accuracy)).unwrap_or_default(),
            gap: mean(cells.iter().filter_map(|cell| Some(cell.gap?.value))),
        }
    }
}
