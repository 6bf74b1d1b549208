//! Audits of the same data, held against each other image by image.

mod diff;
mod formats;
mod ranking;

use std::collections::BTreeSet;

pub use self::diff::Diff;
pub use self::ranking::Ranking;
use crate::judge::analysis::interval::{Estimate, Interval};
use crate::judge::analysis::{Results, Scores, Target};
use crate::judge::policy::Verdict;
use crate::record::evidence::Evidence;
use crate::record::protocol::Cell;
use crate::record::terms::Terms;
use crate::util::error::{Error, Result};

/// A finished audit whose figures follow from its evidence.
pub struct Audit {
    /// Its folder, as messages name it.
    pub folder: String,
    /// What the candidate answered.
    pub evidence: Evidence,
    /// All that bore on its verdict, apart from those answers.
    pub terms: Terms,
    /// What the policy made of that.
    pub verdict: Verdict,
    /// The scores of each cell of its plan.
    pub cells: Vec<Scores>,
}

impl Audit {
    /// Its own cell that can be compared with another audit's. A learner's leave-one-out cell stands for a
    /// predictor's fixed one.
    fn counterpart(&self, cell: &Cell) -> Option<&Scores> {
        self.cells.iter().find(|own| {
            let both_decide = own.condition.decides() && cell.condition.decides();
            own.target == cell.target && (both_decide || own.cell() == *cell)
        })
    }

    fn check_same_data(&self, other: &Self) -> Result<()> {
        let ours = BTreeSet::from_iter(self.evidence.header.manifests());
        let theirs = BTreeSet::from_iter(other.evidence.header.manifests());
        match ours.symmetric_difference(&theirs).next() {
            Some((name, _)) => Err(Error::Input(format!(
                "{} and {} are audits of different data: only one has this corpus `{name}`; audit both on one suite",
                self.folder, other.folder
            ))),
            None => Ok(()),
        }
    }

    /// A corpus's test images, unless they are withheld.
    fn target(&self, name: &str) -> Option<Target> {
        if self.evidence.withholds(name) {
            return None;
        }
        Some(Target::new(name, &self.evidence))
    }
}

/// One cell of one audit, ready to be compared with another on the same images.
struct ComparedCell<'a> {
    scores: &'a Scores,
    /// `None` if the images are withheld.
    results: Option<Results<'a>>,
}

impl<'a> ComparedCell<'a> {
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
        if let (Some(ours), Some(theirs)) = (&self.results, &other.results) {
            return theirs.behind(&ours.right).interval(alpha);
        }
        let ours = self.scores.accuracy_interval;
        let theirs = other.scores.accuracy_interval;
        Interval {
            value: ours.value - theirs.value,
            low: ours.low - theirs.high,
            high: ours.high - theirs.low,
        }
    }
}
