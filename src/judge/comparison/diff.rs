//! Whether a new audit has fallen behind an old one.

use rayon::prelude::*;
use serde::Serialize;

use super::{Audit, Side};
use crate::judge::analysis::ALPHA;
use crate::judge::analysis::interval::Interval;
use crate::judge::policy::Verdict;
use crate::record::emotion::Emotion;
use crate::record::protocol::Cell;

/// A drop of exactly the tolerance is allowed, whatever rounding makes of it.
const ROUNDING: f64 = 1e-12;

#[derive(Serialize)]
pub struct Diff {
    pub regressed: bool,
    pub tolerance: Option<f64>,
    /// The old and the new.
    pub verdicts: [Verdict; 2],
    pub cells: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub cell: Cell,
    pub old: f64,
    pub new: f64,
    /// The new accuracy less the old.
    pub change: Interval,
    /// Whether the drop is more than chance, allowing for the number of cells.
    pub is_real: bool,
    pub is_past_tolerance: bool,
    /// `None` for a sealed corpus.
    pub flips: Option<Vec<Flip>>,
}

/// An image that more seeds get right than before, or fewer.
#[derive(Serialize)]
pub struct Flip {
    pub path: String,
    pub label: Emotion,
    pub is_worse: bool,
    /// What each seed said.
    pub old: Vec<&'static str>,
    pub new: Vec<&'static str>,
}

impl Change {
    pub fn regressed(&self) -> bool {
        self.is_real || self.is_past_tolerance
    }
}

impl Diff {
    /// Every cell of the old audit must be in the new one, or a regression could be left out.
    pub fn new(old: &Audit, new: &Audit, tolerance: Option<f64>) -> Result<Self, String> {
        old.check_same_data(new)?;
        let (header, strict) = (&old.evidence.header, ALPHA / old.cells.len() as f64);
        let targets: Vec<_> = header
            .corpora
            .iter()
            .map(|corpus| old.target(&corpus.member.name))
            .collect();
        let compare = |scores: &crate::judge::analysis::Scores| {
            let cell = scores.cell();
            let counterpart = new.counterpart(&cell).ok_or_else(|| {
                let (condition, target) = (cell.condition, &cell.target);
                format!(
                    "{} has no {condition} cell on `{target}`, as {} has; run the same conditions",
                    new.folder, old.folder
                )
            })?;
            let (target, new_cell) = (
                targets[header.place(&cell.target)].as_ref(),
                counterpart.cell(),
            );
            let (before, after) = (
                Side::new(old, scores, &cell, target),
                Side::new(new, counterpart, &new_cell, target),
            );
            let flips =
                before
                    .results
                    .as_ref()
                    .zip(after.results.as_ref())
                    .map(|(before, after)| {
                        let images = old.evidence.manifest(&cell.target).tests().enumerate();
                        let flipped = images.filter(|&(image, _)| {
                            (before.right[image] - after.right[image]).abs() > ROUNDING
                        });
                        let flip =
                            |(image, entry): (usize, &crate::record::manifest::Entry)| Flip {
                                path: entry.path.clone(),
                                label: entry.label,
                                is_worse: after.right[image] < before.right[image],
                                old: before.answer_names(image),
                                new: after.answer_names(image),
                            };
                        flipped.map(flip).collect()
                    });
            let change = after.lead(&before, ALPHA);
            Ok(Change {
                old: scores.metrics.accuracy,
                new: counterpart.metrics.accuracy,
                is_real: change.high < 0.0 && after.lead(&before, strict).high < 0.0,
                is_past_tolerance: tolerance
                    .is_some_and(|tolerance| -change.value > tolerance + ROUNDING),
                change,
                flips,
                cell: cell.clone(),
            })
        };
        let cells: Vec<Change> = old
            .cells
            .par_iter()
            .map(compare)
            .collect::<Vec<Result<_, String>>>()
            .into_iter()
            .collect::<Result<_, _>>()?;
        Ok(Self {
            regressed: cells.iter().any(Change::regressed),
            tolerance,
            verdicts: [old.verdict, new.verdict],
            cells,
        })
    }
}
