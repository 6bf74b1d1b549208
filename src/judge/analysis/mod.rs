//! Scores and intervals, as pure functions of the evidence.

mod detail;
pub mod interval;
mod metrics;
mod target;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::detail::Detail;
use self::interval::{Difference, Estimate, Interval, Share};
pub use self::metrics::Metrics;
pub use self::target::{Subset, Target};
use crate::record::evidence::{Answer, Evidence, Replies, Run};
use crate::record::protocol::{Cell, Condition, Exposure, Sources};

/// Intervals are at 95% unless they say otherwise.
pub const ALPHA: f64 = 0.05;
/// With fewer people than this, a corpus or a group can fail but not pass.
pub const MIN_PEOPLE: usize = 10;

/// One cell's scores, averaged over seeds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scores {
    pub condition: Condition,
    pub sources: Sources,
    pub target: String,
    pub exposure: Exposure,
    pub images: usize,
    pub no_face: usize,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub accuracy_interval: Interval,
    /// The sample deviation over seeds, which the intervals do not include.
    pub accuracy_sd: Option<f64>,
    pub baseline_accuracy: Option<f64>,
    /// The baseline's accuracy less this cell's, on the same images.
    pub gap: Option<Interval>,
    /// The share of images that got a class.
    pub coverage: f64,
    pub answered_accuracy: Option<f64>,
    /// With `CALM` skipped, where the verdict counts it.
    pub accuracy_by_papers_rule: Option<f64>,
    /// The answers that name no class, by cause, over all seeds.
    pub unanswered: BTreeMap<String, usize>,
    /// For a cell that decides the verdict.
    pub detail: Option<Detail>,
}

/// One cell, image by image. An image's value is a share of the seeds.
pub struct Results<'a> {
    pub target: &'a Target,
    pub exposure: Exposure,
    pub right: Vec<f64>,
    answered: Vec<f64>,
    cell: &'a Cell,
    evidence: &'a Evidence,
    seeds: Vec<&'a [Answer]>,
    replies: Vec<&'a Replies>,
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl<'a> Results<'a> {
    pub fn new(target: &'a Target, cell: &'a Cell, evidence: &'a Evidence) -> Self {
        let seeds = target::seeds_of(&evidence.answers, &cell.sources, &target.name);
        let run = |seed| Run {
            sources: cell.sources.clone(),
            seed,
            target: target.name.clone(),
        };
        Self {
            target,
            exposure: evidence.header.exposure(cell),
            right: target.rightness(&seeds),
            answered: target.shares(&seeds, |answer, _| answer.predicted().is_some()),
            replies: (0..)
                .map_while(|seed| evidence.replies.get(&run(seed)))
                .collect(),
            cell,
            evidence,
            seeds,
        }
    }

    /// How far this cell's accuracy lies under that of other answers for the same images.
    pub fn behind(&self, other: &[f64]) -> Difference {
        Difference::new(other, &self.right, &self.target.clusters)
    }

    pub fn gap(&self) -> Option<Difference> {
        self.target
            .baseline
            .as_ref()
            .map(|(baseline, _)| self.behind(baseline))
    }

    pub fn balanced_accuracy(&self) -> Share {
        Share::new(&self.right, &self.target.clusters, |image| {
            self.target.labels[image].index()
        })
    }

    pub fn coverage(&self) -> Share {
        Share::plain(&self.answered, &self.target.clusters)
    }

    /// What each seed said of one image.
    pub fn said(&self, image: usize) -> Vec<&'static str> {
        let word = |answer: Answer| {
            answer
                .predicted()
                .map_or(answer.status(), |class| class.name())
        };
        self.seeds
            .iter()
            .map(|answers| word(answers[image]))
            .collect()
    }

    pub fn scores(&self) -> Scores {
        let (target, mut unanswered) = (self.target, BTreeMap::new());
        let each: Vec<_> = self
            .seeds
            .iter()
            .map(|answers| Metrics::of(&target.labels, answers))
            .collect();
        let (metrics, coverage) = (
            Metrics::mean(&each),
            mean(self.answered.iter().copied()).unwrap_or_default(),
        );
        let squares: f64 = each
            .iter()
            .map(|one| (one.accuracy - metrics.accuracy).powi(2))
            .sum();
        for (cause, count) in self.replies.iter().flat_map(|replies| &replies.causes) {
            *unanswered.entry(cause.clone()).or_default() += count;
        }
        let by_paper = self
            .replies
            .iter()
            .filter_map(|replies| replies.by_papers_rule.as_ref());
        let has_no_face = |&image: &usize| {
            self.seeds
                .iter()
                .any(|answers| answers[image] == Answer::NoFace)
        };
        Scores {
            condition: self.cell.condition,
            sources: self.cell.sources.clone(),
            target: target.name.clone(),
            exposure: self.exposure,
            images: target.labels.len(),
            no_face: (0..target.labels.len()).filter(has_no_face).count(),
            metrics,
            accuracy_interval: Share::plain(&self.right, &target.clusters).interval(ALPHA),
            accuracy_sd: (each.len() > 1).then(|| (squares / (each.len() - 1) as f64).sqrt()),
            baseline_accuracy: target.baseline_accuracy().map(|accuracy| accuracy.value),
            gap: self.gap().map(|gap| gap.interval(ALPHA)),
            coverage,
            answered_accuracy: (coverage > 0.0).then(|| metrics.accuracy / coverage),
            accuracy_by_papers_rule: mean(
                by_paper.map(|answers| Metrics::of(&target.labels, answers).accuracy),
            ),
            unanswered,
            detail: self.cell.condition.decides().then(|| Detail::of(self)),
        }
    }
}
