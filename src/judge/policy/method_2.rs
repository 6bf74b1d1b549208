//! What only method 2 does. Signed audits are recomputed by it, so its results must never change.
//!
//! Every corpus that the candidate has not seen must pass, and all criteria share one allowance.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::check::DecidingCell;
use super::footing::{Footing, bars, deciding_cell};
use super::{Check, Criterion, Doubt, Finding, Judgement, MIN_CORPORA, Policy, Verdict};
use crate::judge::analysis::{ALPHA, MIN_PEOPLE, Results, Target};
use crate::record::evidence::Evidence;

impl Judgement {
    /// Judges by method 2. `stated` are the findings on the corpora whose evidence is withheld, which have no target.
    pub fn by_method_2(
        evidence: &Evidence,
        policy: &Policy,
        targets: &[Option<Target>],
        stated: Vec<Finding>,
    ) -> Self {
        let checks: Vec<_> = targets
            .par_iter()
            .flatten()
            .flat_map_iter(|target| checks(evidence, policy, target))
            .collect();
        let measured_here = checks.iter().filter(|check| check.estimate.is_some());
        let measured_before = stated.iter().filter(|finding| finding.interval.is_some());
        let strict_alpha = ALPHA / (measured_here.count() + measured_before.count()).max(1) as f64;

        let mut criteria: Vec<_> = checks
            .iter()
            .map(|check| check.decide(strict_alpha))
            .collect();
        criteria.extend(stated);
        criteria.sort_by_key(|finding| evidence.header.place(&finding.corpus));

        let mut unseen = criteria
            .iter()
            .filter(|finding| !finding.exposure.is_seen());
        let unseen_corpora: BTreeSet<_> = unseen.clone().map(|finding| &finding.corpus).collect();
        let deciding_corpora = unseen_corpora.len();
        let all_unseen_pass = unseen.all(|finding| finding.result == Verdict::Pass);
        let verdict = if criteria
            .iter()
            .any(|finding| finding.result == Verdict::Fail)
        {
            Verdict::Fail
        } else if all_unseen_pass && deciding_corpora >= MIN_CORPORA {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        };
        Self {
            verdict,
            deciding_corpora,
            standings: Vec::new(),
            pooled_gap: None,
            criteria,
        }
    }
}

fn checks(evidence: &Evidence, policy: &Policy, target: &Target) -> Vec<Check> {
    let header = &evidence.header;
    let Some(cell) = deciding_cell(header, &target.name) else {
        return Vec::new();
    };
    let results = Results::new(target, &cell, evidence);
    let mut doubts = bars(header, results.exposure);
    doubts.retain(|&doubt| doubt != Doubt::OneSeed);
    if target.people.is_some_and(|people| people < MIN_PEOPLE) {
        doubts.push(Doubt::FewPeople);
    }
    let baseline_doubts = match target.baseline_accuracy() {
        None => vec![Doubt::NoBaseline],
        Some(baseline) if baseline.low <= target.majority() => vec![Doubt::WeakBaseline],
        Some(_) => Vec::new(),
    };
    let has_gap = !header.corpus(&target.name).member.target_only;
    let footing = Footing {
        sample: target.images.clone(),
        exposure: results.exposure,
        doubts,
        baseline_doubts: has_gap.then_some(baseline_doubts),
    };
    let mut checks = policy.checks(&DecidingCell {
        results: &results,
        footing: &footing,
    });
    for check in &mut checks {
        // A gap to a weak baseline can fail, and a hidden class or group is not measured.
        check.is_judged = true;
        if check.is_hidden && check.criterion != Criterion::Floor {
            check.estimate = None;
            check.doubts = [&[Doubt::SmallGroup], &footing.doubts[..]].concat();
        }
    }
    checks
}
