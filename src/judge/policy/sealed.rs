//! Keeps the findings on a sealed corpus from giving away what its scores hide. No result changes here.

use super::check::DecidingCell;
use super::{Check, Criterion, Finding};
use crate::judge::analysis::interval::Interval;

/// An interval is rounded to whole points, or failing that to one of these finer steps in a unit.
const STEPS: [f64; 4] = [1e2, 1e3, 1e4, 1e5];

/// Hides each accuracy of the criteria, if they leave images out or weigh copies as one. Less the cell's own score,
/// it would give the count for just those images, which may be a hidden class or group.
pub(super) fn hide_trimmed(checks: &mut [Check], cell: &DecidingCell) {
    if cell.footing.sample.pictures == cell.results.target.labels.len() {
        return;
    }
    for check in checks {
        let is_accuracy = !matches!(check.criterion, Criterion::Gap | Criterion::Coverage);
        if is_accuracy && check.estimate.is_some() {
            check.is_hidden = true;
            check.part = None;
        }
    }
}

/// Rounds a finding's interval outwards, as far as its result still follows from it.
pub(super) fn coarsen(finding: &mut Finding) {
    let Some(exact) = finding.interval else {
        return;
    };
    let direction = finding.criterion.definition().direction;
    let sides = |interval: Interval| {
        [
            direction.meets(finding.threshold, interval),
            direction.misses(finding.threshold, interval),
        ]
    };
    let mut rounded = STEPS.map(|steps| exact.rounded_outwards(steps)).into_iter();
    let coarsest = rounded.find(|&rounded| sides(rounded) == sides(exact));
    finding.interval = coarsest.or(Some(exact));
}
