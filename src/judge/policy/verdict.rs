//! Draws the audit's verdict from all of its findings.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Check, Finding};
use crate::judge::analysis::ALPHA;

/// A pass needs results on at least this many corpora that the candidate has not seen.
pub const MIN_CORPORA: usize = 2;

/// The result of an audit, or of one criterion in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The evidence shows that the candidate meets the policy.
    Pass,
    /// The evidence shows that it misses the policy.
    Fail,
    /// The evidence shows neither.
    Inconclusive,
}

impl Verdict {
    /// The status with which the command line exits on this verdict.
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
        formatter.write_str(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// An audit's verdict, with the findings that it follows from.
#[derive(Serialize)]
pub struct Judgement {
    /// The result of the whole audit.
    pub verdict: Verdict,
    /// The corpora that have a deciding cell, and that the candidate is not known to have seen. A pass needs two.
    pub deciding_corpora: usize,
    /// Each criterion on each corpus, in the suite's order of corpora.
    pub criteria: Vec<Finding>,
}

impl Judgement {
    /// Decides every check, and then the audit.
    ///
    /// `stated` are the findings on sealed corpora, which cannot be decided again without their evidence.
    /// `corpus_index` gives a corpus's position in the suite.
    pub fn new(
        checks: &[Check],
        stated: Vec<Finding>,
        corpus_index: impl Fn(&str) -> usize,
    ) -> Self {
        let strict_alpha = strict_alpha(checks, &stated);
        let mut findings: Vec<_> = checks
            .iter()
            .map(|check| check.decide(strict_alpha))
            .collect();
        findings.extend(stated);
        findings.sort_by_key(|finding| corpus_index(&finding.corpus));

        // A corpus that the candidate was trained on can fail it, and is otherwise no evidence.
        let any_fails = findings
            .iter()
            .any(|finding| finding.result == Verdict::Fail);
        let all_unseen_pass = unseen(&findings).all(|finding| finding.result == Verdict::Pass);
        let unseen_corpora: BTreeSet<_> =
            unseen(&findings).map(|finding| &finding.corpus).collect();
        let deciding_corpora = unseen_corpora.len();

        let verdict = if any_fails {
            Verdict::Fail
        } else if all_unseen_pass && deciding_corpora >= MIN_CORPORA {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        };
        Self {
            verdict,
            deciding_corpora,
            criteria: findings,
        }
    }

    /// The findings that count towards a pass: those on corpora that the candidate is not known to have seen.
    pub fn unseen(&self) -> impl Iterator<Item = &Finding> {
        unseen(&self.criteria)
    }
}

fn unseen(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings
        .iter()
        .filter(|finding| !finding.exposure.is_seen())
}

/// The level at which a miss counts as a failure.
///
/// This is Bonferroni's correction. Any one failure fails the audit, so the 5% is shared among all that was
/// measured, and a sound candidate fails by chance no more often for being tested more. A pass needs no correction,
/// since it needs every criterion to pass.
fn strict_alpha(checks: &[Check], stated: &[Finding]) -> f64 {
    let measured_here = checks.iter().filter(|check| check.estimate.is_some());
    let measured_before = stated.iter().filter(|finding| finding.interval.is_some());
    let measured = measured_here.count() + measured_before.count();
    ALPHA / measured.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Fail, Inconclusive, Pass};
    use super::*;
    use crate::judge::policy::finding::tests::check;
    use crate::record::protocol::Exposure::{self, HeldOut, Overlapping, Seen};

    /// Values that pass, fail and leave open the check that `on` makes.
    const GOOD: f64 = 0.9;
    const BAD: f64 = 0.1;
    const OPEN: f64 = 0.5;

    fn on(corpus: &str, exposure: Exposure, value: f64) -> Check {
        Check {
            corpus: corpus.into(),
            exposure,
            ..check(value)
        }
    }

    #[test]
    fn a_pass_needs_two_unseen_corpora_and_any_corpus_can_fail() {
        let a = |value| on("a", HeldOut, value);
        let b = |value| on("b", HeldOut, value);
        let cases = [
            ("nothing", vec![], Inconclusive, 0),
            ("one corpus", vec![a(GOOD), a(GOOD)], Inconclusive, 1),
            ("two corpora", vec![a(GOOD), b(GOOD)], Pass, 2),
            (
                "one is open",
                vec![a(GOOD), b(GOOD), b(OPEN)],
                Inconclusive,
                2,
            ),
            ("one fails", vec![a(OPEN), b(GOOD), b(BAD)], Fail, 2),
            ("the only one fails", vec![a(BAD)], Fail, 1),
            (
                "one is seen",
                vec![a(GOOD), on("c", Seen, GOOD)],
                Inconclusive,
                1,
            ),
            (
                "one overlaps",
                vec![a(GOOD), on("c", Overlapping, GOOD)],
                Inconclusive,
                1,
            ),
            (
                "a seen one is open",
                vec![a(GOOD), b(GOOD), on("c", Seen, OPEN)],
                Pass,
                2,
            ),
            (
                "a seen one fails",
                vec![a(GOOD), b(GOOD), on("c", Seen, BAD)],
                Fail,
                2,
            ),
        ];
        for (case, checks, verdict, deciding_corpora) in cases {
            let judgement = Judgement::new(&checks, Vec::new(), |_| 0);
            assert_eq!(judgement.verdict, verdict, "{case}");
            assert_eq!(judgement.deciding_corpora, deciding_corpora, "{case}");
        }
    }

    #[test]
    fn stated_findings_count_like_the_others_and_keep_the_suites_order() {
        for (value, verdict) in [(GOOD, Pass), (OPEN, Inconclusive), (BAD, Fail)] {
            let stated = vec![on("a", HeldOut, value).decide(ALPHA)];
            let checks = [on("b", HeldOut, GOOD)];
            let judgement = Judgement::new(&checks, stated, |name| usize::from(name == "b"));
            assert_eq!(judgement.verdict, verdict);
            assert_eq!(judgement.criteria[0].corpus, "a");
        }
    }

    #[test]
    fn the_level_for_failing_is_shared_among_all_that_was_measured() {
        let unmeasured = || Check {
            estimate: None,
            ..check(GOOD)
        };
        let stated = [check(GOOD).decide(ALPHA), unmeasured().decide(ALPHA)];
        assert_eq!(strict_alpha(&[], &[]), ALPHA);
        assert_eq!(strict_alpha(&[check(GOOD), unmeasured()], &[]), ALPHA);
        assert_eq!(
            strict_alpha(&[check(GOOD), check(BAD)], &stated),
            ALPHA / 3.0
        );
    }
}
