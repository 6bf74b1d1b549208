//! Audits of the same data, held against each other image by image.

mod diff;
mod formats;
mod ranking;

use std::collections::BTreeSet;

pub use self::diff::{Change, Diff};
pub use self::ranking::Ranking;
use crate::judge::analysis::interval::{Estimate, Interval};
use crate::judge::analysis::{Results, Scores, Target};
use crate::judge::policy::Verdict;
use crate::record::evidence::Evidence;
use crate::record::protocol::Cell;

/// A finished audit whose figures follow from its evidence.
pub struct Audit {
    pub folder: String,
    pub evidence: Evidence,
    pub verdict: Verdict,
    pub cells: Vec<Scores>,
}

impl Audit {
    /// A learner's leave-one-out cell stands for a predictor's fixed one.
    fn counterpart(&self, cell: &Cell) -> Option<&Scores> {
        self.cells.iter().find(|own| {
            own.target == cell.target
                && (own.cell() == *cell || (own.condition.decides() && cell.condition.decides()))
        })
    }

    fn check_same_data(&self, other: &Self) -> Result<(), String> {
        let [ours, theirs] =
            [self, other].map(|audit| BTreeSet::from_iter(audit.evidence.header.manifests()));
        match ours.symmetric_difference(&theirs).next() {
            Some((name, _)) => Err(format!(
                "{} and {} are audits of different data: only one has this corpus `{name}`; audit both on one suite",
                self.folder, other.folder
            )),
            None => Ok(()),
        }
    }

    fn target(&self, name: &str) -> Option<Target> {
        (!self.evidence.withholds(name)).then(|| Target::new(name, &self.evidence))
    }
}

/// One cell of one audit. Its results by image are withheld if its corpus is sealed.
struct Side<'a> {
    scores: &'a Scores,
    results: Option<Results<'a>>,
}

impl<'a> Side<'a> {
    fn new(
        audit: &'a Audit,
        scores: &'a Scores,
        cell: &'a Cell,
        target: Option<&'a Target>,
    ) -> Self {
        let target = target.filter(|_| !audit.evidence.withholds(&cell.target));
        Self {
            scores,
            results: target.map(|target| Results::new(target, cell, &audit.evidence)),
        }
    }

    /// How far this accuracy lies over the other. Without the images it is not paired, and only at 95%.
    fn lead(&self, other: &Self, alpha: f64) -> Interval {
        if let Some((ours, theirs)) = self.results.as_ref().zip(other.results.as_ref()) {
            return theirs.behind(&ours.right).interval(alpha);
        }
        let (ours, theirs) = (
            self.scores.accuracy_interval,
            other.scores.accuracy_interval,
        );
        Interval {
            value: ours.value - theirs.value,
            low: ours.low - theirs.high,
            high: ours.high - theirs.low,
        }
    }
}
