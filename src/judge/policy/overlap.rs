//! Counts corpora that share their test images or people once: towards a pass, and in the allowance for failing.

use std::collections::BTreeMap;

use super::Criterion;
use crate::judge::analysis::ALPHA;
use crate::record::evidence::Evidence;

/// The number of tests of each criterion on one corpus.
pub(super) type Tests = BTreeMap<Criterion, usize>;

/// Which corpora count as one. A corpus is known by its place in the suite.
pub(super) struct Overlaps {
    /// For each corpus, the others that it counts as one with.
    pub partners: Vec<Vec<usize>>,
    /// The sets of corpora that are joined so, even through others. Each corpus is in one.
    pub families: Vec<Vec<usize>>,
}

impl Overlaps {
    pub fn new(evidence: &Evidence) -> Self {
        let corpora = &evidence.header.corpora;
        let name = |place: usize| corpora[place].member.name.as_str();
        let partners_of = |one: usize| {
            let others = (0..corpora.len()).filter(|&other| other != one);
            others
                .filter(|&other| evidence.count_as_one(name(one), name(other)))
                .collect()
        };
        let partners: Vec<Vec<_>> = (0..corpora.len()).map(partners_of).collect();

        let mut families = Vec::<Vec<_>>::new();
        for (place, partners) in partners.iter().enumerate() {
            let is_joined = |family: &mut Vec<usize>| family.iter().any(|it| partners.contains(it));
            let mut family: Vec<_> = families.extract_if(.., is_joined).flatten().collect();
            family.push(place);
            families.push(family);
        }
        Self { partners, families }
    }

    /// How many of the chosen corpora can be taken, first come first served, so that no two count as one.
    ///
    /// Each is tried as the first, so two are found wherever there are two.
    pub fn count_distinct(&self, is_chosen: impl Fn(usize) -> bool) -> usize {
        let chosen: Vec<_> = (0..self.partners.len())
            .filter(|&it| is_chosen(it))
            .collect();
        let count_from = |&first: &usize| {
            let mut taken = vec![first];
            for &next in &chosen {
                let is_new = |&it: &usize| it != next && !self.partners[next].contains(&it);
                if taken.iter().all(is_new) {
                    taken.push(next);
                }
            }
            taken.len()
        };
        chosen.iter().map(count_from).max().unwrap_or(0)
    }

    /// The level at which a miss of this criterion counts as a failure, given each corpus's tests.
    ///
    /// This is Bonferroni's correction. Any one failure fails the audit, so the 5% is shared among the tests, and a
    /// sound candidate fails by chance no more often for being tested on more corpora. A pass needs no correction,
    /// since it needs every criterion to pass.
    pub fn strict_alpha(&self, criterion: Criterion, tests: &[Tests]) -> f64 {
        let mut count = 0_usize;
        for other in Criterion::ALL {
            if criterion.shares_allowance_with(other) {
                for family in &self.families {
                    let each = family.iter().filter_map(|&place| tests[place].get(&other));
                    count = count.saturating_add(*each.max().unwrap_or(&0));
                }
            }
        }
        ALPHA / count.max(1) as f64
    }
}
