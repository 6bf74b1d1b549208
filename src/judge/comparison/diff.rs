//! Whether a new audit has fallen behind an old one.

use rayon::prelude::*;
use serde::Serialize;

use super::{Audit, ComparedCell};
use crate::judge::analysis::interval::Interval;
use crate::judge::analysis::{ALPHA, Scores, Target};
use crate::judge::policy::Verdict;
use crate::record::emotion::Emotion;
use crate::record::protocol::Cell;
use crate::record::test_set::TestSet;
use crate::util::error::{Error, Result};

/// A drop of exactly the tolerance is allowed, whatever rounding makes of it.
const ROUNDING: f64 = 1e-12;

/// A new audit held against an old one, cell by cell.
#[derive(Serialize)]
pub struct Diff {
    /// Whether any cell regressed.
    pub regressed: bool,
    /// The largest drop in accuracy that is allowed, whether or not it is chance.
    pub tolerance: Option<f64>,
    /// The old verdict and the new.
    pub verdicts: [Verdict; 2],
    /// One for each cell of the old audit.
    pub cells: Vec<Change>,
}

/// How one cell's accuracy changed.
#[derive(Serialize)]
pub struct Change {
    /// The old audit's cell.
    #[serde(flatten)]
    pub cell: Cell,
    /// The old accuracy.
    pub old: f64,
    /// The new accuracy.
    pub new: f64,
    /// The new accuracy less the old.
    pub change: Interval,
    /// Whether the drop is more than chance, allowing for the number of cells.
    pub is_real: bool,
    /// Whether the drop is larger than the tolerance.
    pub is_past_tolerance: bool,
    /// The images whose result changed, or `None` for a sealed corpus.
    pub flips: Option<Vec<Flip>>,
}

/// An image that more seeds get right than before, or fewer.
#[derive(Serialize)]
pub struct Flip {
    /// Its path in the corpus.
    pub path: String,
    /// Its true class.
    pub label: Emotion,
    /// Whether fewer seeds get it right.
    pub is_worse: bool,
    /// What each seed answered before.
    pub old: Vec<&'static str>,
    /// What each seed answers now.
    pub new: Vec<&'static str>,
}

impl Diff {
    /// Compares each cell of the old audit. All must be in the new one, or a regression could be left out.
    pub fn new(old: &Audit, new: &Audit, tolerance: Option<f64>) -> Result<Self> {
        old.check_same_data(new)?;
        let header = &old.evidence.header;
        let targets: Vec<_> = header
            .corpora
            .iter()
            .map(|corpus| old.target(&corpus.member.name))
            .collect();
        let compare = |scores: &Scores| {
            let target = targets[header.place(&scores.target)].as_ref();
            Change::new(old, new, scores, target, tolerance)
        };
        // All are gathered first, so that the error is that of the first cell, whatever the threads do.
        let outcomes: Vec<_> = old.cells.par_iter().map(compare).collect();
        let cells: Vec<Change> = outcomes.into_iter().collect::<Result<_>>()?;
        Ok(Self {
            regressed: cells.iter().any(Change::regressed),
            tolerance,
            verdicts: [old.verdict, new.verdict],
            cells,
        })
    }
}

impl Change {
    fn new(
        old: &Audit,
        new: &Audit,
        old_scores: &Scores,
        target: Option<&Target>,
        tolerance: Option<f64>,
    ) -> Result<Self> {
        let cell = old_scores.cell();
        let Some(new_scores) = new.counterpart(&cell) else {
            return Err(Error::Input(format!(
                "{} has no {} cell on `{}`, as {} has; run the same conditions",
                new.folder, cell.condition, cell.target, old.folder
            )));
        };
        let new_cell = new_scores.cell();
        let before = ComparedCell::new(old, old_scores, &cell, target);
        let after = ComparedCell::new(new, new_scores, &new_cell, target);
        let change = after.lead(&before, ALPHA);
        // Bonferroni's correction: each cell is one more chance of a false alarm.
        let strict_alpha = ALPHA / old.cells.len() as f64;
        Ok(Self {
            old: old_scores.metrics.accuracy,
            new: new_scores.metrics.accuracy,
            change,
            is_real: change.high < 0.0 && after.lead(&before, strict_alpha).high < 0.0,
            is_past_tolerance: tolerance
                .is_some_and(|tolerance| -change.value > tolerance + ROUNDING),
            flips: flips(&before, &after, old.evidence.test_set(&cell.target)),
            cell,
        })
    }

    /// Whether this cell fails the comparison.
    pub fn regressed(&self) -> bool {
        self.is_real || self.is_past_tolerance
    }
}

/// The images whose result changed, or `None` if either audit withholds them.
fn flips(before: &ComparedCell, after: &ComparedCell, test_set: &TestSet) -> Option<Vec<Flip>> {
    let before = before.results.as_ref()?;
    let after = after.results.as_ref()?;
    let mut flips = Vec::new();
    for (image, entry) in test_set.images.iter().enumerate() {
        if (before.right[image] - after.right[image]).abs() > ROUNDING {
            flips.push(Flip {
                path: entry.path.clone(),
                label: entry.label,
                is_worse: after.right[image] < before.right[image],
                old: before.answer_names(image),
                new: after.answer_names(image),
            });
        }
    }
    Some(flips)
}
