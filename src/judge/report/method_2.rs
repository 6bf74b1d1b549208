//! Method 2: from evidence to a report.
//!
//! Every cell of the plan is scored, the deciding cells are checked against the policy, and the checks give the
//! verdict. Signed audits are recomputed by this code and by all that it calls, so its results must never change.

use rayon::prelude::*;

use super::{BadStatement, ConditionSummary, CorpusSummary, Report, Stamp, Stated};
use crate::judge::analysis::{Results, Scores, Target, mean};
use crate::judge::policy::{Check, Judgement, Policy};
use crate::judge::study::{CorpusFacts, Study};
use crate::record::evidence::Evidence;
use crate::record::protocol::Cell;
use crate::util::digest::Digest;

pub(super) fn judge(
    evidence: &Evidence,
    policy: Policy,
    stamp: Stamp,
    stated: Stated,
) -> Result<Report<'_>, BadStatement> {
    let header = &evidence.header;
    let plan = header.plan();
    let scorer = Scorer {
        evidence,
        policy: &policy,
        stated: &stated,
        targets: targets(evidence),
    };

    let scored: Vec<_> = plan
        .cells
        .par_iter()
        .map(|cell| scorer.score(cell))
        .collect::<Result<_, _>>()?;
    let mut cells = Vec::with_capacity(scored.len());
    let mut checks = Vec::new();
    for cell in scored {
        cells.push(cell.scores);
        checks.extend(cell.checks);
    }
    let corpora = scorer.summarise_corpora()?;
    let judgement = Judgement::new(&checks, stated.into_findings(evidence), |name| {
        header.place(name)
    });

    Ok(Report {
        stamp,
        judgement,
        terms: None,
        background: None,
        suite: &header.suite,
        splits: header.splits,
        candidate: &header.candidate,
        baseline: header.baseline.as_ref(),
        provenance: header.provenance.as_ref(),
        rules: header.rules.as_ref(),
        plan: Digest::of_value(&(&plan, &policy)),
        policy,
        conditions: summarise_conditions(&cells),
        study: study(&cells, &corpora),
        corpora,
        cells,
        leakage: &header.leakage,
        fits: &header.fits,
    })
}

/// Each corpus's test images, in the suite's order. `None` for a corpus that the evidence withholds.
fn targets(evidence: &Evidence) -> Vec<Option<Target>> {
    let corpora = evidence.header.corpora.par_iter();
    corpora
        .map(|corpus| {
            let name = corpus.member.name.as_str();
            if evidence.withholds(name) {
                None
            } else if evidence.header.format == 2 {
                Some(Target::by_method_2(name, evidence))
            } else {
                Some(Target::new(name, evidence))
            }
        })
        .collect()
}

/// Computes figures from the evidence, and takes them from the statement only where the evidence is withheld.
struct Scorer<'a> {
    evidence: &'a Evidence,
    policy: &'a Policy,
    stated: &'a Stated,
    targets: Vec<Option<Target>>,
}

struct ScoredCell {
    scores: Scores,
    /// Empty unless the cell decides the verdict and its evidence is at hand.
    checks: Vec<Check>,
}

impl Scorer<'_> {
    fn score(&self, cell: &Cell) -> Result<ScoredCell, BadStatement> {
        let header = &self.evidence.header;
        let Some(target) = &self.targets[header.place(&cell.target)] else {
            return Ok(ScoredCell {
                scores: self.stated.scores(cell, header)?,
                checks: Vec::new(),
            });
        };
        let results = Results::new(target, cell, self.evidence);
        let scores = results.scores();
        let checks = if cell.condition.decides() {
            self.policy.checks(&results, header)
        } else {
            Vec::new()
        };
        Ok(ScoredCell { scores, checks })
    }

    fn summarise_corpora(&self) -> Result<Vec<CorpusSummary>, BadStatement> {
        let mut summaries = Vec::new();
        for (index, record) in self.evidence.header.corpora.iter().enumerate() {
            summaries.push(match &self.targets[index] {
                Some(target) => {
                    CorpusSummary::new(record, &self.evidence.test_sets[index].counts, target)
                }
                None => self.stated.corpus(record)?,
            });
        }
        Ok(summaries)
    }
}

/// A plan lists the cells of each condition together.
fn summarise_conditions(cells: &[Scores]) -> Vec<ConditionSummary> {
    let mut summaries = Vec::new();
    for cells in cells.chunk_by(|one, other| one.condition == other.condition) {
        let accuracies = cells.iter().map(|cell| cell.metrics.accuracy);
        let gaps = cells.iter().filter_map(|cell| cell.gap);
        summaries.push(ConditionSummary {
            condition: cells[0].condition,
            cells: cells.len(),
            accuracy: mean(accuracies).unwrap_or_default(),
            gap: mean(gaps.map(|gap| gap.value)),
        });
    }
    summaries
}

fn study(cells: &[Scores], corpora: &[CorpusSummary]) -> Study {
    let accuracies: Vec<_> = cells
        .iter()
        .map(|scores| (scores.cell(), scores.metrics.accuracy))
        .collect();
    let facts: Vec<_> = corpora
        .iter()
        .map(|corpus| CorpusFacts {
            name: corpus.member.name.clone(),
            setting: corpus.member.setting,
            train: corpus.train,
        })
        .collect();
    Study::new(&accuracies, &facts)
}
