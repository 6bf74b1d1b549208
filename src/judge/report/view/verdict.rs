//! The section "Verdict": why the audit ended as it did, warnings, and the table of findings.

use std::collections::BTreeSet;

use serde::Serialize;

use super::figures::{by_class_name, list, with_exposure, with_interval};
use super::{DecidingCell, Report};
use crate::judge::policy::{Doubt, Finding, Judgement, MIN_CORPORA, Verdict};
use crate::record::suite::Splits;
use crate::util::text::percent;

/// The values that the section prints.
#[derive(Serialize)]
pub struct Section {
    is_pass: bool,
    is_fail: bool,
    is_inconclusive: bool,
    failures: Vec<Failure>,
    has_too_few_corpora: bool,
    obstacles: Vec<Obstacle>,
    shortages: Vec<Shortage>,
    /// The findings whose interval is too wide, and for which no number of people can be named.
    too_near: Vec<FindingRow>,
    wrong_orders: Vec<WrongOrder>,
    low_coverages: Vec<LowCoverage>,
    ran_unconfined: bool,
    has_paper_splits: bool,
    findings: Vec<FindingRow>,
}

impl Section {
    pub(super) fn new(report: &Report, deciding: &[DecidingCell]) -> Self {
        let judgement = &report.judgement;
        let failed = judgement
            .criteria
            .iter()
            .filter(|finding| finding.result == Verdict::Fail);
        let too_near = judgement.unseen().filter(|finding| {
            finding.doubts.contains(&Doubt::WideInterval) && finding.more_people.is_none()
        });
        let under_coverage = deciding
            .iter()
            .filter(|cell| cell.scores.coverage < report.policy.coverage);
        Self {
            is_pass: judgement.verdict == Verdict::Pass,
            is_fail: judgement.verdict == Verdict::Fail,
            is_inconclusive: judgement.verdict == Verdict::Inconclusive,
            failures: failed.filter_map(Failure::new).collect(),
            has_too_few_corpora: judgement.deciding_corpora < MIN_CORPORA,
            obstacles: obstacles(judgement),
            shortages: shortages(report),
            too_near: too_near.map(FindingRow::new).collect(),
            wrong_orders: deciding.iter().filter_map(WrongOrder::new).collect(),
            low_coverages: under_coverage.filter_map(LowCoverage::new).collect(),
            ran_unconfined: report
                .provenance
                .is_some_and(|provenance| provenance.confined == Some(false)),
            has_paper_splits: report.splits == Splits::Paper,
            findings: judgement.criteria.iter().map(FindingRow::new).collect(),
        }
    }
}

/// A criterion that failed.
#[derive(Serialize)]
struct Failure {
    /// With the class or the group, if there is one.
    corpus: String,
    /// What was found and what was required, in the criterion's own words.
    description: String,
}

impl Failure {
    fn new(finding: &Finding) -> Option<Self> {
        let describe = finding.criterion.definition().failure;
        Some(Self {
            corpus: with_part(&finding.corpus, finding),
            description: describe(
                &percent(finding.interval?.value),
                &percent(finding.threshold),
            ),
        })
    }
}

/// A doubt that stands in the way of a pass, and the corpora that it is about.
#[derive(Serialize)]
struct Obstacle {
    corpora: String,
    explanation: &'static str,
}

fn obstacles(judgement: &Judgement) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for doubt in Doubt::ALL {
        let mut listed = BTreeSet::new();
        let mut corpora = Vec::new();
        for finding in judgement.unseen() {
            if finding.doubts.contains(&doubt) && listed.insert(finding.corpus.to_lowercase()) {
                corpora.push(&finding.corpus);
            }
        }
        if !corpora.is_empty() {
            obstacles.push(Obstacle {
                corpora: list(corpora),
                explanation: doubt.explanation(),
            });
        }
    }
    obstacles
}

/// How much more test data would settle every open finding on a corpus.
#[derive(Serialize)]
struct Shortage {
    corpus: String,
    more: usize,
    present: usize,
    /// `people`, or `images` where people are unknown.
    unit: &'static str,
}

fn shortages(report: &Report) -> Vec<Shortage> {
    let mut shortages = Vec::new();
    for corpus in &report.corpora {
        let findings = report
            .judgement
            .unseen()
            .filter(|finding| finding.corpus == corpus.member.name);
        let Some(more) = findings.filter_map(|finding| finding.more_people).max() else {
            continue;
        };
        shortages.push(Shortage {
            corpus: corpus.member.name.clone(),
            more,
            present: corpus.test_people.unwrap_or(corpus.test),
            unit: if corpus.test_people.is_some() {
                "people"
            } else {
                "images"
            },
        });
    }
    shortages
}

/// A corpus on which another order of the candidate's classes would score far better.
#[derive(Serialize)]
struct WrongOrder {
    corpus: String,
    /// Such as `fear as sadness, sadness as fear`.
    changes: String,
    before: String,
    after: String,
}

impl WrongOrder {
    fn new(cell: &DecidingCell) -> Option<Self> {
        let order = cell.detail.better_order.as_ref()?;
        let changes = by_class_name(&order.read_as)
            .into_iter()
            .map(|(answer, class)| format!("{answer} as {class}"));
        Some(Self {
            corpus: cell.corpus_name(),
            changes: list(changes),
            before: percent(cell.scores.metrics.balanced_accuracy),
            after: percent(order.balanced_accuracy),
        })
    }
}

/// A corpus on which fewer images were answered than the policy asks.
#[derive(Serialize)]
struct LowCoverage {
    corpus: String,
    accuracy: String,
    answered_accuracy: String,
    coverage: String,
}

impl LowCoverage {
    fn new(cell: &DecidingCell) -> Option<Self> {
        Some(Self {
            corpus: cell.corpus_name(),
            accuracy: percent(cell.scores.metrics.accuracy),
            answered_accuracy: percent(cell.scores.answered_accuracy?),
            coverage: percent(cell.scores.coverage),
        })
    }
}

#[derive(Serialize)]
struct FindingRow {
    corpus: String,
    measure: String,
    /// With its direction, such as `at least 90.0`.
    threshold: String,
    result: String,
    is_fail: bool,
    /// With the first doubt, if there is one.
    outcome: String,
}

impl FindingRow {
    fn new(finding: &Finding) -> Self {
        let definition = finding.criterion.definition();
        let outcome = match finding.doubts.first() {
            Some(doubt) => format!("{}: {}", finding.result, doubt.label()),
            None => finding.result.to_string(),
        };
        Self {
            corpus: with_exposure(&finding.corpus, finding.exposure),
            measure: with_part(definition.measure, finding),
            threshold: format!("{} {}", definition.direction, percent(finding.threshold)),
            result: with_interval(finding.interval),
            is_fail: finding.result == Verdict::Fail,
            outcome,
        }
    }
}

/// The words, followed by the finding's class or group in brackets.
fn with_part(words: &str, finding: &Finding) -> String {
    match &finding.part {
        Some(part) if !part.is_empty() => format!("{words} ({part})"),
        _ => words.to_owned(),
    }
}
