//! Weighs each criterion, and draws the verdict from them all.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::judge::analysis::interval::{Estimate, Interval};
use crate::judge::analysis::{ALPHA, MIN_PEOPLE};
use crate::record::protocol::Exposure;

const MIN_CORPORA: usize = 2;
/// The search for enough people goes up by tenths, to about a thousand times as many.
const GROWTH: (f64, i32) = (1.1, 72);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Gap,
    Floor,
    Coverage,
    Class,
    Group,
}

/// Why a criterion neither passed nor failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// The interval holds the threshold.
    WideInterval,
    /// It misses at 95%, but not once the number of criteria is allowed for.
    ManyTests,
    FewPeople,
    /// A class or a group has too few people.
    SmallGroup,
    /// The policy asks for groups, and the corpus has no such attribute.
    NoGroups,
    /// The predictor does not say what it was trained on.
    Undeclared,
    /// Whoever recorded the answers could read the labels from the paths.
    ByPath,
    NoBaseline,
    /// The baseline's interval does not clear the majority class.
    WeakBaseline,
    /// With one class, chance is already perfect.
    OneClass,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub corpus: String,
    /// The class or the group.
    pub part: Option<String>,
    pub exposure: Exposure,
    pub criterion: Criterion,
    pub threshold: f64,
    pub interval: Option<Interval>,
    pub result: Verdict,
    pub doubts: Vec<Doubt>,
    /// About how many more test people the corpus would need, if they were like those it has.
    pub more_people: Option<usize>,
}

#[derive(Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The corpora that have a deciding cell, and that the candidate is not known to have seen. A pass needs two.
    pub deciding_corpora: usize,
    pub criteria: Vec<Finding>,
}

/// One criterion on one corpus, before it is weighed.
pub struct Test {
    pub(super) corpus: String,
    pub(super) part: Option<String>,
    pub(super) exposure: Exposure,
    pub(super) criterion: Criterion,
    pub(super) threshold: f64,
    pub(super) estimate: Option<Box<dyn Estimate>>,
    /// What keeps it from passing, whatever its interval.
    pub(super) doubts: Vec<Doubt>,
    /// The people of the corpus, and those of them that the test is about.
    pub(super) units: usize,
    pub(super) people: usize,
}

impl Judgement {
    /// `stated` are findings that cannot be weighed again. All are put in the order of `corpora`.
    pub fn new(tests: &[Test], stated: Vec<Finding>, corpora: impl Fn(&str) -> usize) -> Self {
        let measured = tests.iter().filter(|test| test.estimate.is_some()).count()
            + stated
                .iter()
                .filter(|finding| finding.interval.is_some())
                .count();
        // Bonferroni's allowance: a sound candidate fails by chance no more often for being tested more.
        let strict = ALPHA / measured.max(1) as f64;
        let mut criteria: Vec<_> = tests
            .iter()
            .map(|test| test.weigh(strict))
            .chain(stated)
            .collect();
        criteria.sort_by_key(|finding| corpora(&finding.corpus));
        // A corpus that the candidate was trained on can fail it, and is otherwise no evidence.
        let unseen = criteria
            .iter()
            .filter(|finding| !finding.exposure.is_seen());
        let deciding_corpora = unseen
            .clone()
            .map(|finding| &finding.corpus)
            .collect::<BTreeSet<_>>()
            .len();
        let verdict = if criteria
            .iter()
            .any(|finding| finding.result == Verdict::Fail)
        {
            Verdict::Fail
        } else if deciding_corpora >= MIN_CORPORA
            && unseen
                .clone()
                .all(|finding| finding.result == Verdict::Pass)
        {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        };
        Self {
            verdict,
            deciding_corpora,
            criteria,
        }
    }
}

impl Criterion {
    /// Whether the whole interval is on the good side, and whether it is all on the bad side. Nothing is rounded.
    fn clears(self, threshold: f64, Interval { low, high, .. }: Interval) -> (bool, bool) {
        if self == Self::Gap {
            (high <= threshold, low > threshold)
        } else {
            (low >= threshold, high < threshold)
        }
    }
}

impl Finding {
    /// Whether its result could follow from its own figures.
    pub fn is_coherent(&self) -> bool {
        let (meets, misses) = self
            .interval
            .map(|found| self.criterion.clears(self.threshold, found))
            .unwrap_or_default();
        match self.result {
            Verdict::Pass => meets && self.doubts.is_empty(),
            Verdict::Fail => misses,
            Verdict::Inconclusive => !self.doubts.is_empty(),
        }
    }
}

impl Test {
    fn weigh(&self, strict: f64) -> Finding {
        let (clears, estimate) = (
            |interval| self.criterion.clears(self.threshold, interval),
            self.estimate.as_deref(),
        );
        let interval = estimate.map(|estimate| estimate.interval(ALPHA));
        let fails = estimate.is_some_and(|estimate| clears(estimate.interval(strict)).1);
        let unsettled = interval.and_then(|interval| match clears(interval) {
            (true, _) => None,
            (_, true) => Some(Doubt::ManyTests),
            _ => Some(Doubt::WideInterval),
        });
        let doubts: Vec<_> = self
            .doubts
            .iter()
            .copied()
            .chain(unsettled)
            .filter(|_| !fails)
            .collect();
        let result = match (fails, doubts.is_empty()) {
            (true, _) => Verdict::Fail,
            (false, true) => Verdict::Pass,
            (false, false) => Verdict::Inconclusive,
        };
        let is_few = doubts
            .iter()
            .any(|doubt| matches!(doubt, Doubt::FewPeople | Doubt::SmallGroup));
        let more_people = estimate
            .filter(|_| !fails && (is_few || unsettled.is_some()))
            .and_then(|estimate| {
                let growth = |step: i32| GROWTH.0.powi(step);
                let is_open = |&step: &i32| {
                    let is_enough =
                        !is_few || self.people as f64 * growth(step) >= MIN_PEOPLE as f64;
                    !(is_enough && clears(estimate.grown(ALPHA, growth(step))).0
                        || clears(estimate.grown(strict, growth(step))).1)
                };
                let step = 1 + Vec::from_iter(1..=GROWTH.1).partition_point(is_open) as i32;
                (step <= GROWTH.1).then(|| roughly(self.units as f64 * (growth(step) - 1.0)))
            });
        let Self {
            exposure,
            criterion,
            threshold,
            ..
        } = *self;
        let (corpus, part) = (self.corpus.clone(), self.part.clone());
        Finding {
            corpus,
            part,
            exposure,
            criterion,
            threshold,
            interval,
            result,
            doubts,
            more_people,
        }
    }
}

/// Rounded up to two figures.
fn roughly(count: f64) -> usize {
    let count = (count.ceil() as usize).max(1);
    count.next_multiple_of(10_usize.pow(count.ilog10().saturating_sub(1)))
}
