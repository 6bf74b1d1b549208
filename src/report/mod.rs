//! The report: everything that follows from evidence and a policy, as data.

mod published;
mod render;

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::render::Template;
use crate::analysis::interval::Interval;
use crate::analysis::{Scores, Target};
use crate::corpus::{Ledger, Manifest, Split};
use crate::digest::Digest;
use crate::emotion::Emotion;
use crate::evidence::{CorpusRecord, Evidence, FitRecord, Identity, Leak};
use crate::policy::{Judgement, Policy};
use crate::protocol::{Condition, Member};
use crate::suite::{Framing, Splits};

pub const FORMAT: u32 = 1;
/// The version of the way that evidence is judged. `verify` must go on knowing every released one.
pub const METHOD: u32 = 1;

/// The facts of a report that do not follow from its evidence.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stamp {
    pub format: u32,
    pub method: u32,
    pub tool: String,
    pub issued: String,
    /// The signing key's fingerprint.
    pub signer: String,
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
    policy: Policy,
    /// Covers the cells, the seeds and the policy, all fixed before anything ran.
    plan: Digest,
    corpora: Vec<CorpusSummary<'a>>,
    pub conditions: Vec<ConditionSummary>,
    cells: Vec<Scores>,
    leakage: &'a [Leak],
    fits: &'a [FitRecord],
}

#[derive(Serialize)]
struct CorpusSummary<'a> {
    #[serde(flatten)]
    member: &'a Member,
    framing: Framing,
    manifest: Digest,
    ledger: FullLedger<'a>,
    train: usize,
    validation: usize,
    test: usize,
    test_people: Option<usize>,
    test_classes: BTreeMap<Emotion, usize>,
    majority_class_accuracy: f64,
    baseline_accuracy: Option<Interval>,
    /// Images in which no face was found, by class. They are used whole.
    misses: &'a BTreeMap<Emotion, usize>,
}

/// `found` is `used` plus every other count but `expected`.
#[derive(Serialize)]
struct FullLedger<'a> {
    #[serde(flatten)]
    locked: &'a Ledger,
    copies_of_test_images: usize,
    used: usize,
}

/// The means over one condition's cells.
#[derive(Serialize)]
pub struct ConditionSummary {
    pub condition: Condition,
    pub cells: usize,
    pub accuracy: f64,
    gap: Option<f64>,
}

impl<'a> Report<'a> {
    pub fn new(evidence: &'a Evidence, policy: Policy, stamp: Stamp) -> Self {
        let (header, plan) = (&evidence.header, evidence.header.plan());
        let corpora = || header.corpora.iter().zip(&evidence.manifests);
        let targets: Vec<_> = corpora()
            .map(|(corpus, manifest)| Target::new(&corpus.member.name, manifest, &evidence.baselines))
            .collect();
        let place = |name: &str| {
            targets.iter().position(|target| target.name == name).expect("plans name only the suite's corpora")
        };
        let cells: Vec<_> =
            plan.cells.par_iter().map(|cell| targets[place(&cell.target)].scores(cell, evidence)).collect();
        let deciding = plan
            .cells
            .iter()
            .filter(|cell| matches!(cell.condition, Condition::LeaveOneOut | Condition::Fixed))
            .map(|cell| {
                let index = place(&cell.target);
                (&targets[index], targets[index].estimates(cell, evidence), !header.corpora[index].member.target_only)
            });
        Self {
            stamp,
            judgement: policy.judge(&deciding.collect::<Vec<_>>()),
            suite: &header.suite,
            splits: header.splits,
            candidate: &header.candidate,
            baseline: header.baseline.as_ref(),
            policy,
            plan: Digest::of_value(&(&plan, policy)),
            corpora: corpora()
                .zip(&targets)
                .map(|((corpus, manifest), target)| CorpusSummary::new(corpus, manifest, target))
                .collect(),
            conditions: cells
                .chunk_by(|one, other| one.condition == other.condition)
                .map(ConditionSummary::new)
                .collect(),
            cells,
            leakage: &header.leakage,
            fits: &header.fits,
        }
    }
}

impl<'a> CorpusSummary<'a> {
    fn new(record: &'a CorpusRecord, manifest: &'a Manifest, target: &Target) -> Self {
        let in_split = |split| manifest.entries.iter().filter(|entry| entry.split == split).count();
        let copies = |split| {
            record
                .copies_left_out
                .iter()
                .filter(|path| manifest.find(path).is_some_and(|entry| entry.split == split))
                .count()
        };
        let [train, validation, test] =
            [Split::Train, Split::Validation, Split::Test].map(|split| in_split(split).saturating_sub(copies(split)));
        Self {
            member: &record.member,
            framing: record.framing,
            manifest: record.manifest,
            ledger: FullLedger {
                locked: &manifest.ledger,
                copies_of_test_images: record.copies_left_out.len(),
                used: train + validation + test,
            },
            train,
            validation,
            test,
            test_people: target.people,
            test_classes: target.classes().collect(),
            majority_class_accuracy: target.majority(),
            baseline_accuracy: target.baseline_accuracy(),
            misses: &record.misses,
        }
    }
}

impl ConditionSummary {
    fn new(cells: &[Scores]) -> Self {
        let mean = |values: Vec<f64>| (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
        Self {
            condition: cells[0].condition,
            cells: cells.len(),
            accuracy: mean(cells.iter().map(|cell| cell.metrics.accuracy).collect()).unwrap_or_default(),
            gap: mean(cells.iter().filter_map(|cell| Some(cell.gap?.value)).collect()),
        }
    }
}
