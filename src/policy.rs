//! The policy: thresholds on the deciding cells, and the verdict that follows from them.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::analysis::interval::{Estimate, Interval};
use crate::analysis::{ALPHA, Estimates, Target};
use crate::error::{Error, Result};
use crate::files;
use crate::protocol::Exposure;

/// With fewer test people than this, where people are known, a corpus can fail but not pass.
const LEAST_PEOPLE: usize = 10;
const LEAST_CORPORA: usize = 2;

/// Thresholds, as fractions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The most that accuracy may lie under the baseline's.
    pub gap: f64,
    /// The least share of the way from chance to perfect that balanced accuracy must reach.
    pub floor: f64,
    /// The least share of images that must be answered.
    pub coverage: f64,
}

impl Default for Policy {
    fn default() -> Self {
        Self { gap: 0.1, floor: 0.4, coverage: 0.9 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Inconclusive => 3,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["pass", "fail", "inconclusive"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Gap,
    Floor,
    Coverage,
}

/// Why a criterion neither passed nor failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// The interval holds the threshold.
    WideInterval,
    /// It misses at 95%, but not once the number of criteria is allowed for.
    ManyTests,
    FewPeople,
    /// The predictor does not say what it was trained on.
    Undeclared,
    NoBaseline,
    /// The baseline's interval does not clear the majority class.
    WeakBaseline,
    /// With one class, chance is already perfect.
    OneClass,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub corpus: String,
    pub exposure: Exposure,
    pub criterion: Criterion,
    pub threshold: f64,
    pub interval: Option<Interval>,
    pub result: Verdict,
    pub doubts: Vec<Doubt>,
}

#[derive(Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The corpora that have a deciding cell, and that the candidate is not known to have seen. A pass needs two.
    pub deciding_corpora: usize,
    pub criteria: Vec<Finding>,
}

/// One criterion on one corpus, before it is weighed.
struct Test<'a> {
    target: &'a Target,
    exposure: Exposure,
    criterion: Criterion,
    threshold: f64,
    estimate: Option<&'a dyn Estimate>,
    /// What keeps it from passing, whatever its interval.
    doubt: Option<Doubt>,
}

impl Policy {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let policy: Self = files::read_toml(path)?;
        match [("gap", policy.gap), ("floor", policy.floor), ("coverage", policy.coverage)]
            .into_iter()
            .find(|(_, value)| !(0.0..1.0).contains(value))
        {
            Some((key, value)) => Err(Error::in_file(
                path,
                format!("`{key}` is {value}; write a fraction from 0 up to 1, such as 0.1 for 10 points"),
            )),
            None => Ok(policy),
        }
    }

    /// Each deciding cell comes with its target, and whether that corpus can have a baseline.
    pub fn judge(&self, cells: &[(&Target, Estimates, bool)]) -> Judgement {
        let tests: Vec<_> =
            cells.iter().flat_map(|(target, estimates, has_gap)| self.tests(target, estimates, *has_gap)).collect();
        // Bonferroni's allowance: a sound candidate fails by chance no more often for being tested more.
        let strict = ALPHA / tests.iter().filter(|test| test.estimate.is_some()).count().max(1) as f64;
        let criteria: Vec<_> = tests.iter().map(|test| test.weigh(strict)).collect();
        // A corpus that the candidate was trained on can fail it, and is otherwise no evidence.
        let deciding_corpora = cells.iter().filter(|(_, estimates, _)| estimates.exposure != Exposure::Seen).count();
        let is_settled =
            |(test, finding): (&Test, &Finding)| test.exposure == Exposure::Seen || finding.result == Verdict::Pass;
        let verdict = if criteria.iter().any(|finding| finding.result == Verdict::Fail) {
            Verdict::Fail
        } else if deciding_corpora >= LEAST_CORPORA && tests.iter().zip(&criteria).all(is_settled) {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        };
        Judgement { verdict, deciding_corpora, criteria }
    }

    fn tests<'a>(&self, target: &'a Target, estimates: &'a Estimates, has_gap: bool) -> Vec<Test<'a>> {
        let test = |criterion, threshold, estimate, doubt| Test {
            target,
            exposure: estimates.exposure,
            criterion,
            threshold,
            estimate,
            doubt,
        };
        let classes = target.classes().count();
        let floor = (classes as f64).recip() + self.floor * (1.0 - (classes as f64).recip());
        let gap_doubt = target.baseline_accuracy().map_or(Some(Doubt::NoBaseline), |accuracy| {
            (accuracy.low <= target.majority()).then_some(Doubt::WeakBaseline)
        });
        let mut tests = vec![
            test(Criterion::Gap, self.gap, estimates.gap.as_ref().map(|gap| gap as _), gap_doubt),
            test(
                Criterion::Floor,
                floor,
                (classes > 1).then_some(&estimates.balanced_accuracy),
                (classes == 1).then_some(Doubt::OneClass),
            ),
            test(Criterion::Coverage, self.coverage, Some(&estimates.coverage), None),
        ];
        tests.retain(|test| has_gap || test.criterion != Criterion::Gap);
        tests
    }
}

impl Test<'_> {
    /// Whether the whole interval is on the good side, and whether it is all on the bad side. Nothing is rounded.
    fn clears(&self, Interval { low, high, .. }: Interval) -> (bool, bool) {
        match self.criterion {
            Criterion::Gap => (high <= self.threshold, low > self.threshold),
            Criterion::Floor | Criterion::Coverage => (low >= self.threshold, high < self.threshold),
        }
    }

    fn weigh(&self, strict: f64) -> Finding {
        let interval = self.estimate.map(|estimate| estimate.interval(ALPHA));
        let fails = self.estimate.is_some_and(|estimate| self.clears(estimate.interval(strict)).1);
        let unsettled = interval.and_then(|interval| match self.clears(interval) {
            (true, _) => None,
            (_, true) => Some(Doubt::ManyTests),
            _ => Some(Doubt::WideInterval),
        });
        let few = self.target.people.is_some_and(|people| people < LEAST_PEOPLE).then_some(Doubt::FewPeople);
        let undeclared = (self.exposure == Exposure::Undeclared).then_some(Doubt::Undeclared);
        let doubts: Vec<_> =
            [self.doubt, undeclared, few, unsettled].into_iter().flatten().filter(|_| !fails).collect();
        let result = match (fails, doubts.is_empty()) {
            (true, _) => Verdict::Fail,
            (false, true) => Verdict::Pass,
            (false, false) => Verdict::Inconclusive,
        };
        Finding {
            corpus: self.target.name.clone(),
            exposure: self.exposure,
            criterion: self.criterion,
            threshold: self.threshold,
            interval,
            result,
            doubts,
        }
    }
}
