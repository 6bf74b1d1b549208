//! A check: one criterion measured on one corpus, with the doubts about its evidence.

use super::footing::Footing;
use super::{Criterion, Doubt};
use crate::judge::analysis::interval::Estimate;
use crate::judge::analysis::{MIN_PEOPLE, Measure, Results, Subset};
use crate::record::protocol::Exposure;

/// One criterion on one corpus, measured but not yet decided. It can be decided only once all checks are counted.
pub struct Check {
    pub(super) corpus: String,
    /// The class or the group, if it is not about the whole corpus.
    pub(super) part: Option<String>,
    pub(super) exposure: Exposure,
    pub(super) criterion: Criterion,
    pub(super) threshold: f64,
    /// `None` if nothing could be measured. Then a doubt must say why.
    pub(super) estimate: Option<Box<dyn Estimate>>,
    /// What keeps it from passing, whatever its interval. The most particular comes first.
    pub(super) doubts: Vec<Doubt>,
    /// Whether it can pass or fail. If not, its figure is only shown.
    pub(super) is_judged: bool,
    /// Whether its figure would give away part of a sealed corpus.
    pub(super) is_hidden: bool,
    /// The test people of the whole corpus, or its test images where people are unknown.
    pub(super) corpus_people: usize,
    /// Those of them that this check is about.
    pub(super) people: usize,
}

impl Check {
    /// The same check, with the estimate that is compared with the threshold.
    pub(super) fn measuring(mut self, estimate: impl Estimate + 'static) -> Self {
        self.estimate = Some(Box::new(estimate));
        self
    }

    /// The same check, with a doubt of its own ahead of those about the whole cell.
    pub(super) fn doubting(mut self, doubt: Doubt) -> Self {
        self.doubts.insert(0, doubt);
        self
    }
}

/// A cell that decides the verdict. Every check starts here, so none can miss the doubts about the whole cell.
pub(super) struct DecidingCell<'a> {
    pub results: &'a Results<'a>,
    pub footing: &'a Footing,
}

impl DecidingCell<'_> {
    /// A check of the whole corpus, with no estimate yet.
    pub fn check(&self, criterion: Criterion, threshold: f64) -> Check {
        Check {
            corpus: self.results.target.name.clone(),
            part: None,
            exposure: self.footing.exposure,
            criterion,
            threshold,
            estimate: None,
            doubts: self.footing.doubts.clone(),
            is_judged: true,
            is_hidden: false,
            corpus_people: self.footing.sample.people,
            people: self.footing.sample.people,
        }
    }

    /// A check of the accuracy on one class or group. If none of its images counts, it is too small to judge.
    pub fn subset_check(
        &self,
        criterion: Criterion,
        threshold: f64,
        name: String,
        subset: &Subset,
    ) -> Check {
        let sample = subset.of(&self.footing.sample);
        let mut check = self.check(criterion, threshold);
        check.is_hidden = subset.is_hidden;
        check.part = (!subset.is_hidden).then_some(name);
        check.people = sample.people;
        if sample.people < MIN_PEOPLE {
            check = check.doubting(Doubt::SmallGroup);
        }
        if sample.pictures == 0 {
            return check;
        }
        check.measuring(self.results.estimate(Measure::Accuracy, &sample))
    }

    /// The names of the corpus's attributes that divide it into groups.
    pub fn attributes_with_groups(&self) -> Vec<String> {
        let attributes = self.results.target.attributes.iter();
        attributes
            .filter(|(_, groups)| !groups.is_empty())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Each value of an attribute, with its images. The attribute's name may be in any letter case.
    pub fn groups(&self, attribute: &str) -> &[(String, Subset)] {
        for (name, groups) in &self.results.target.attributes {
            if name.to_lowercase() == attribute.to_lowercase() {
                return groups;
            }
        }
        &[]
    }
}
