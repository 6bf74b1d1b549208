//! Decides one check: pass, fail or inconclusive.

use serde::{Deserialize, Serialize};

use super::{Check, Criterion, Doubt, Verdict};
use crate::judge::analysis::interval::{Estimate, Interval};
use crate::judge::analysis::{ALPHA, MIN_PEOPLE};
use crate::record::protocol::Exposure;

/// Each step of the search for enough people multiplies them by this.
const GROWTH_PER_STEP: f64 = 1.1;
/// The search ends at about a thousand times as many people.
const MAX_GROWTH_STEPS: i32 = 72;

/// The result of one criterion on one corpus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// The corpus that was tested on.
    pub corpus: String,
    /// The class or the group, if it is not about the whole corpus.
    pub part: Option<String>,
    /// Whether the candidate learned from the corpus.
    pub exposure: Exposure,
    /// What was required.
    pub criterion: Criterion,
    /// The value that the interval was compared with.
    pub threshold: f64,
    /// The estimate and its 95% interval, if anything could be measured.
    pub interval: Option<Interval>,
    /// Whether the criterion was met.
    pub result: Verdict,
    /// Why it is inconclusive. Empty if it passed or failed.
    pub doubts: Vec<Doubt>,
    /// About how many more test people the corpus would need, if they were like those it has.
    pub more_people: Option<usize>,
}

impl Finding {
    /// Whether its result could follow from its own figures. No more can be checked of a sealed corpus's finding.
    pub fn is_coherent(&self) -> bool {
        let direction = self.criterion.definition().direction;
        let meets = |interval| direction.meets(self.threshold, interval);
        let misses = |interval| direction.misses(self.threshold, interval);
        match self.result {
            Verdict::Pass => self.interval.is_some_and(meets) && self.doubts.is_empty(),
            Verdict::Fail => self.interval.is_some_and(misses),
            Verdict::Inconclusive => !self.doubts.is_empty(),
        }
    }
}

impl Check {
    /// Decides the check.
    ///
    /// - It fails if its wider interval, at `strict_alpha`, wholly misses the threshold. No doubt excuses that.
    /// - It passes if its 95% interval wholly meets the threshold, and there is no doubt.
    /// - Otherwise it is inconclusive, and its doubts say why.
    pub(super) fn decide(&self, strict_alpha: f64) -> Finding {
        let mut finding = Finding {
            corpus: self.corpus.clone(),
            part: self.part.clone(),
            exposure: self.exposure,
            criterion: self.criterion,
            threshold: self.threshold,
            interval: None,
            result: Verdict::Inconclusive,
            doubts: self.doubts.clone(),
            more_people: None,
        };
        let Some(estimate) = self.estimate.as_deref() else {
            return finding;
        };
        let interval = estimate.interval(ALPHA);
        finding.interval = Some(interval);

        if self.misses(estimate.interval(strict_alpha)) {
            finding.result = Verdict::Fail;
            finding.doubts.clear();
            return finding;
        }
        let meets = self.meets(interval);
        if meets && self.doubts.is_empty() {
            finding.result = Verdict::Pass;
            return finding;
        }

        if self.misses(interval) {
            finding.doubts.push(Doubt::ManyTests);
        } else if !meets {
            finding.doubts.push(Doubt::WideInterval);
        }
        if !meets || self.has_too_few_people() {
            finding.more_people = self.more_people(estimate, strict_alpha);
        }
        finding
    }

    fn meets(&self, interval: Interval) -> bool {
        let direction = self.criterion.definition().direction;
        direction.meets(self.threshold, interval)
    }

    fn misses(&self, interval: Interval) -> bool {
        let direction = self.criterion.definition().direction;
        direction.misses(self.threshold, interval)
    }

    fn has_too_few_people(&self) -> bool {
        self.doubts.contains(&Doubt::FewPeople) || self.doubts.contains(&Doubt::SmallGroup)
    }

    /// About how many more test people would settle the check either way. `None` if the search finds no such number.
    fn more_people(&self, estimate: &dyn Estimate, strict_alpha: f64) -> Option<usize> {
        let growths: Vec<f64> = (1..=MAX_GROWTH_STEPS)
            .map(|step| GROWTH_PER_STEP.powi(step))
            .collect();
        let first_settled =
            growths.partition_point(|&growth| !self.would_settle(estimate, growth, strict_alpha));
        let growth = growths.get(first_settled)?;
        Some(round_up_to_two_figures(
            self.corpus_people as f64 * (growth - 1.0),
        ))
    }

    /// Whether `growth` times as many people, like the present ones, would meet the threshold or clearly miss it.
    fn would_settle(&self, estimate: &dyn Estimate, growth: f64, strict_alpha: f64) -> bool {
        let has_enough_people =
            !self.has_too_few_people() || self.people as f64 * growth >= MIN_PEOPLE as f64;
        if has_enough_people && self.meets(estimate.projected(ALPHA, growth)) {
            return true;
        }
        self.misses(estimate.projected(strict_alpha, growth))
    }
}

fn round_up_to_two_figures(count: f64) -> usize {
    let count = (count.ceil() as usize).max(1);
    let unit = 10_usize.pow(count.ilog10().saturating_sub(1));
    count.next_multiple_of(unit)
}

#[cfg(test)]
pub(super) mod tests {
    use super::Doubt::{ByPath, FewPeople, ManyTests, NoBaseline, WideInterval};
    use super::Verdict::{Fail, Inconclusive, Pass};
    use super::*;

    const STRICT_ALPHA: f64 = ALPHA / 2.0;

    /// Its interval reaches 0.1 each way at 95%, and 0.2 at any stricter level. More people narrow both.
    struct Around(f64);

    impl Estimate for Around {
        fn projected(&self, alpha: f64, times: f64) -> Interval {
            let reach = if alpha < ALPHA { 0.2 } else { 0.1 };
            Interval {
                value: self.0,
                low: self.0 - reach / times.sqrt(),
                high: self.0 + reach / times.sqrt(),
            }
        }
    }

    /// A check that `value`, measured on 100 people of an unseen corpus, is at least 0.5.
    pub fn check(value: f64) -> Check {
        Check {
            corpus: "a".into(),
            part: None,
            exposure: Exposure::HeldOut,
            criterion: Criterion::Floor,
            threshold: 0.5,
            estimate: Some(Box::new(Around(value))),
            doubts: Vec::new(),
            corpus_people: 100,
            people: 100,
        }
    }

    #[test]
    fn a_check_passes_only_without_doubt_and_fails_despite_any() {
        let gap = |value| Check {
            criterion: Criterion::Gap,
            ..check(value)
        };
        let unmeasured = Check {
            estimate: None,
            ..check(0.9)
        };
        let cases = [
            (check(0.65), Pass, vec![]),
            (check(0.55), Inconclusive, vec![WideInterval]),
            (check(0.45), Inconclusive, vec![WideInterval]),
            (check(0.35), Inconclusive, vec![ManyTests]),
            (check(0.25), Fail, vec![]),
            (gap(0.35), Pass, vec![]),
            (gap(0.65), Inconclusive, vec![ManyTests]),
            (gap(0.75), Fail, vec![]),
            (check(0.65).doubting(ByPath), Inconclusive, vec![ByPath]),
            (
                check(0.55).doubting(ByPath),
                Inconclusive,
                vec![ByPath, WideInterval],
            ),
            (check(0.25).doubting(ByPath), Fail, vec![]),
            (
                unmeasured.doubting(NoBaseline),
                Inconclusive,
                vec![NoBaseline],
            ),
        ];
        for (check, result, doubts) in cases {
            let finding = check.decide(STRICT_ALPHA);
            assert_eq!(finding.result, result, "{finding:?}");
            assert_eq!(finding.doubts, doubts, "{finding:?}");
            assert!(finding.is_coherent(), "{finding:?}");
        }
    }

    #[test]
    fn a_result_that_its_figures_contradict_is_not_coherent() {
        for (value, claimed, doubts) in [
            (0.55, Pass, vec![]),
            (0.65, Pass, vec![ByPath]),
            (0.45, Fail, vec![]),
            (0.25, Inconclusive, vec![]),
        ] {
            let mut finding = check(value).decide(STRICT_ALPHA);
            finding.result = claimed;
            finding.doubts = doubts;
            assert!(!finding.is_coherent(), "{finding:?}");
        }
    }

    #[test]
    fn more_people_are_asked_for_only_where_they_would_help() {
        let five_people = Check {
            corpus_people: 5,
            people: 5,
            ..check(0.9)
        };
        let cases = [
            (check(0.65), None),
            (check(0.25), None),
            (check(0.65).doubting(ByPath), None),
            // No number of people moves an interval off its own centre.
            (check(0.5), None),
            // Four times as many halve the interval, and the first step past that is 1.1^15 = 4.18.
            (check(0.55), Some(320)),
            // It would fail with 1.78 times as many, and the next step is 1.1^7 = 1.95.
            (check(0.35), Some(95)),
            // Twice as many make ten, and the next step is 1.1^8 = 2.14.
            (five_people.doubting(FewPeople), Some(6)),
        ];
        for (check, expected) in cases {
            let finding = check.decide(STRICT_ALPHA);
            assert_eq!(finding.more_people, expected, "{finding:?}");
        }
    }

    #[test]
    fn counts_are_rounded_up_to_two_figures() {
        for (count, rounded) in [(0.0, 1), (8.2, 9), (99.0, 99), (101.0, 110), (1234.0, 1300)] {
            assert_eq!(round_up_to_two_figures(count), rounded);
        }
    }
}
