//! One corpus's test images: who is in them, how they divide, and how its baseline did.

use std::collections::BTreeMap;

use super::ALPHA;
use super::interval::{Estimate, Interval, Share};
use super::subset::{Subset, divide};
use crate::record::clusters::clusters;
use crate::record::emotion::Emotion;
use crate::record::evidence::{Answer, Evidence, Run};
use crate::record::manifest::Facts;

/// The group of the images that lack an attribute.
const NOT_GIVEN: &str = "(not given)";

/// A corpus's test images, as all the cells that are scored on it need them. An image is known by its index.
pub struct Target {
    /// The corpus's name.
    pub name: String,
    /// Each image's true class.
    pub labels: Vec<Emotion>,
    /// Each image's cluster: its person, else its video, else itself.
    pub(super) clusters: Vec<usize>,
    /// The number of clusters, or `None` where the corpus names neither people nor videos.
    pub people: Option<usize>,
    /// Whether its figures must not give away the answer for any one image.
    pub is_sealed: bool,
    /// The images of each class that it has.
    pub classes: Vec<(Emotion, Subset)>,
    /// Each attribute's groups, which are none if it has too many values.
    pub attributes: BTreeMap<String, Vec<(String, Subset)>>,
    pub(super) baseline: Option<BaselineResults>,
    /// For each image, 1 if the tool's own detector missed its face and 0 if not. `None` if no face was looked for.
    pub(super) undetected: Option<Vec<f64>>,
}

/// How the baseline did on a target.
pub(super) struct BaselineResults {
    /// For each image, the share of seeds that got it right.
    pub right: Vec<f64>,
    accuracy: Interval,
}

impl Target {
    /// Describes the corpus with this name, which the evidence must not withhold.
    pub fn new(name: &str, evidence: &Evidence) -> Self {
        let record = evidence.header.corpus(name);
        let is_sealed = record.is_sealed();
        let tests = evidence.test_set(name).images.iter();
        let labels: Vec<_> = tests.clone().map(|entry| entry.label).collect();
        let facts: Vec<_> = tests.map(|entry| &entry.facts).collect();
        let clusters = clusters(facts.iter().copied());
        let missed = record.missed_tests.as_ref();
        let mut target = Self {
            name: name.to_owned(),
            people: count_people(&facts, &clusters),
            is_sealed,
            classes: divide(labels.iter().copied(), &clusters, is_sealed),
            attributes: attribute_groups(&facts, &clusters, is_sealed),
            baseline: None,
            undetected: missed.map(|missed| indicator(missed, labels.len())),
            labels,
            clusters,
        };
        target.baseline = target.score_baseline(evidence);
        target
    }

    /// The baseline's answers are those of its within-corpus cell, whose only source is the target itself.
    fn score_baseline(&self, evidence: &Evidence) -> Option<BaselineResults> {
        let sources = std::slice::from_ref(&self.name);
        let seeds: Vec<_> = by_seed(&evidence.baselines, sources, &self.name)
            .map(Vec::as_slice)
            .collect();
        if seeds.is_empty() {
            return None;
        }
        let right = self.shares_right(&seeds);
        let accuracy = Share::plain(&right, &self.clusters).interval(ALPHA);
        Some(BaselineResults { right, accuracy })
    }

    /// The number of independent units: people, or images where people are unknown.
    pub fn units(&self) -> usize {
        self.people.unwrap_or(self.labels.len())
    }

    /// The baseline's accuracy with its 95% interval, if this corpus has a baseline.
    pub fn baseline_accuracy(&self) -> Option<Interval> {
        self.baseline.as_ref().map(|baseline| baseline.accuracy)
    }

    /// The accuracy of always naming the commonest class.
    pub fn majority(&self) -> f64 {
        let sizes = self.classes.iter().map(|(_, class)| class.images.len());
        sizes.max().unwrap_or_default() as f64 / self.labels.len() as f64
    }

    /// For each image, the share of seeds for which `test(answer, label)` holds.
    pub(super) fn shares(
        &self,
        seeds: &[&[Answer]],
        test: impl Fn(Answer, Emotion) -> bool,
    ) -> Vec<f64> {
        let share = |(image, &label): (usize, &Emotion)| {
            let passing = seeds.iter().filter(|answers| test(answers[image], label));
            passing.count() as f64 / seeds.len() as f64
        };
        self.labels.iter().enumerate().map(share).collect()
    }

    /// For each image, the share of seeds that got it right.
    pub(super) fn shares_right(&self, seeds: &[&[Answer]]) -> Vec<f64> {
        self.shares(seeds, |answer, label| answer.predicted() == Some(label))
    }
}

/// What `runs` holds for each seed of one cell, from seed 0 up.
pub(super) fn by_seed<'a, T>(
    runs: &'a BTreeMap<Run, T>,
    sources: &[String],
    target: &str,
) -> impl Iterator<Item = &'a T> {
    (0..).map_while(move |seed| {
        runs.get(&Run {
            sources: sources.to_vec(),
            seed,
            target: target.to_owned(),
        })
    })
}

fn count_people(facts: &[&Facts], clusters: &[usize]) -> Option<usize> {
    let names_anyone = facts
        .iter()
        .any(|facts| facts.person.is_some() || facts.video.is_some());
    if !names_anyone {
        return None;
    }
    clusters.iter().max().map(|last| last + 1)
}

/// A value for each of `count` images: 1 for those in the sorted list `chosen`, and 0 for the rest.
fn indicator(chosen: &[usize], count: usize) -> Vec<f64> {
    (0..count)
        .map(|image| f64::from(chosen.binary_search(&image).is_ok()))
        .collect()
}

/// Divides the images by each attribute that any of them has.
fn attribute_groups(
    facts: &[&Facts],
    clusters: &[usize],
    is_sealed: bool,
) -> BTreeMap<String, Vec<(String, Subset)>> {
    let mut groups = BTreeMap::new();
    for (attribute, _) in facts.iter().flat_map(|facts| &facts.attributes) {
        if !groups.contains_key(attribute) {
            let names = facts.iter().map(|facts| group_name(facts, attribute));
            groups.insert(attribute.clone(), divide(names, clusters, is_sealed));
        }
    }
    groups
}

fn group_name(facts: &Facts, attribute: &str) -> String {
    match facts.attributes.iter().find(|(name, _)| name == attribute) {
        Some((_, value)) => value.to_lowercase(),
        None => NOT_GIVEN.to_owned(),
    }
}
