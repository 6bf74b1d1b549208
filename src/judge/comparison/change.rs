//! How one cell changed between two audits, and what that means for the gate.

use serde::Serialize;

use super::pair::{Pair, Support};
use crate::judge::analysis::interval::Interval;
use crate::judge::analysis::{Measure, Results};
use crate::judge::policy::Verdict;
use crate::record::emotion::Emotion;
use crate::record::protocol::Cell;
use crate::record::test_set::TestSet;

/// A drop of this much is never let through, though chance may explain it. It is the default policy's gap.
pub(super) const LARGE_DROP: f64 = 0.1;
/// A drop that equals a limit is taken to, whatever rounding makes of it.
const ROUNDING: f64 = 1e-12;

/// What is made of a change, from the most harmless to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// No drop, or one under the least effect.
    Ok,
    /// A moderate drop, which chance may explain.
    WithinChance,
    /// A large drop, which chance may explain.
    Unconfirmed,
    /// A drop that could be training noise, with too few seeds to know.
    FewSeeds,
    /// A drop that would be confirmed if the corpus's images were independent.
    UnknownPeople,
    /// A drop in accuracy that is larger than the tolerance.
    PastTolerance,
    /// A drop that chance does not explain.
    Confirmed,
}

impl Outcome {
    /// Fail for a regression, inconclusive for a drop that is unsettled, and otherwise pass.
    pub fn result(self) -> Verdict {
        match self {
            Self::Ok | Self::WithinChance => Verdict::Pass,
            Self::Unconfirmed | Self::FewSeeds | Self::UnknownPeople => Verdict::Inconclusive,
            Self::PastTolerance | Self::Confirmed => Verdict::Fail,
        }
    }
}

/// What gives a drop its outcome.
pub(super) struct Limits {
    /// The chance that the interval of one test may miss.
    pub alpha: f64,
    pub least_effect: f64,
    pub tolerance: Option<f64>,
    /// A confirmed drop then counts however small it is, since it has had an effect.
    pub is_verdict_worse: bool,
}

/// How one cell changed.
#[derive(Serialize)]
pub struct Change {
    /// The old audit's cell.
    #[serde(flatten)]
    pub cell: Cell,
    /// The change in accuracy.
    #[serde(flatten)]
    accuracy: Figures,
    /// Whether any measure has a confirmed drop.
    is_real: bool,
    /// Whether the drop in accuracy is larger than the tolerance.
    is_past_tolerance: bool,
    /// The worst of its measures' outcomes.
    pub outcome: Outcome,
    /// Each measure that was tested. Accuracy is the first.
    pub measures: Vec<MeasureChange>,
    /// The images whose result changed, or `None` for a sealed corpus.
    pub flips: Option<Vec<Flip>>,
}

/// How one measure of a cell changed.
#[derive(Serialize)]
pub struct MeasureChange {
    /// What is measured.
    pub measure: Measure,
    /// Its values.
    #[serde(flatten)]
    pub figures: Figures,
    /// What is made of them.
    pub outcome: Outcome,
}

/// A measure before and after.
#[derive(Clone, Copy, Serialize)]
pub struct Figures {
    /// Its old value.
    pub old: f64,
    /// Its new value.
    pub new: f64,
    /// The new less the old, with its 95% interval.
    pub change: Interval,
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

impl Change {
    /// Tests each of the `measures`, of which accuracy must be the first.
    pub(super) fn new(
        cell: Cell,
        pair: &Pair,
        measures: &[Measure],
        limits: &Limits,
        test_set: &TestSet,
    ) -> Self {
        let measures: Vec<_> = measures
            .iter()
            .map(|&measure| MeasureChange::new(pair, measure, limits))
            .collect();
        let outcomes = measures.iter().map(|measure| measure.outcome);
        let outcome = outcomes.fold(Outcome::Ok, Outcome::max);
        let accuracy = measures[0].figures;
        Self {
            cell,
            accuracy,
            is_real: outcome == Outcome::Confirmed,
            is_past_tolerance: limits.is_past_tolerance(-accuracy.change.value),
            outcome,
            measures,
            flips: pair
                .results
                .as_ref()
                .map(|results| flips(results, test_set)),
        }
    }
}

impl MeasureChange {
    fn new(pair: &Pair, measure: Measure, limits: &Limits) -> Self {
        let [old, new] = pair.values(measure);
        let change = pair.change(measure);
        Self {
            measure,
            figures: Figures { old, new, change },
            outcome: limits.outcome(pair, measure, -change.value),
        }
    }
}

impl Limits {
    fn outcome(&self, pair: &Pair, measure: Measure, drop: f64) -> Outcome {
        if drop < ROUNDING {
            return Outcome::Ok;
        }
        let matters = drop > self.least_effect - ROUNDING;
        match pair.support(measure, self.alpha) {
            Support::Confirmed if matters || self.is_verdict_worse => Outcome::Confirmed,
            _ if measure == Measure::Accuracy && self.is_past_tolerance(drop) => {
                Outcome::PastTolerance
            }
            _ if !matters => Outcome::Ok,
            Support::IfIndependent => Outcome::UnknownPeople,
            Support::ForTheseSeeds => Outcome::FewSeeds,
            _ if drop > LARGE_DROP - ROUNDING => Outcome::Unconfirmed,
            _ => Outcome::WithinChance,
        }
    }

    fn is_past_tolerance(&self, drop: f64) -> bool {
        self.tolerance
            .is_some_and(|tolerance| drop > tolerance + ROUNDING)
    }
}

/// The images whose result changed.
fn flips([old, new]: &[Results; 2], test_set: &TestSet) -> Vec<Flip> {
    let mut flips = Vec::new();
    for (image, entry) in test_set.images.iter().enumerate() {
        if (old.right[image] - new.right[image]).abs() > ROUNDING {
            flips.push(Flip {
                path: entry.path.clone(),
                label: entry.label,
                is_worse: new.right[image] < old.right[image],
                old: old.answer_names(image),
                new: new.answer_names(image),
            });
        }
    }
    flips
}
