//! One corpus's test images: who is in them, how they divide, and how its baseline did.

use std::collections::{BTreeMap, HashMap};

use super::interval::{Estimate, Interval, Share};
use super::{ALPHA, MIN_PEOPLE};
use crate::record::clusters::clusters;
use crate::record::emotion::Emotion;
use crate::record::evidence::{Answer, Answers, Evidence, Run};
use crate::record::protocol::Sources;

/// An attribute with more values than this is a measurement or a name, and makes no groups.
pub const MAX_GROUPS: usize = 50;
const NOT_GIVEN: &str = "(not given)";

pub struct Target {
    pub name: String,
    pub labels: Vec<Emotion>,
    pub(super) clusters: Vec<usize>,
    /// `None` where the corpus names neither people nor videos.
    pub people: Option<usize>,
    pub is_sealed: bool,
    /// Those that it has.
    pub classes: Vec<(Emotion, Subset)>,
    /// Each attribute's groups, which are none if it has too many values.
    pub attributes: BTreeMap<String, Vec<(String, Subset)>>,
    pub(super) baseline: Option<(Vec<f64>, Interval)>,
    /// For each image, whether the tool's own detector missed its face.
    pub(super) undetected: Option<Vec<f64>>,
}

/// Some of a target's images.
pub struct Subset {
    pub images: Vec<usize>,
    clusters: Vec<usize>,
    /// Or images, where people are unknown.
    pub people: usize,
    /// Whether a figure for it would give away a sealed corpus's answers.
    pub is_hidden: bool,
}

impl Subset {
    /// The mean here of a value that every image of the target has.
    pub fn share(&self, values: &[f64]) -> Share {
        Share::plain(
            &self
                .images
                .iter()
                .map(|&image| values[image])
                .collect::<Vec<_>>(),
            &self.clusters,
        )
    }

    pub fn is_too_few(&self) -> bool {
        self.people < MIN_PEOPLE
    }
}

pub(super) fn seeds_of<'a>(
    answers: &'a Answers,
    sources: &Sources,
    target: &str,
) -> Vec<&'a [Answer]> {
    (0..)
        .map_while(|seed| {
            answers.get(&Run {
                sources: sources.clone(),
                seed,
                target: target.to_owned(),
            })
        })
        .map(Vec::as_slice)
        .collect()
}

impl Target {
    pub fn new(name: &str, evidence: &Evidence) -> Self {
        let (record, manifest) = (
            &evidence.header.corpora[evidence.header.place(name)],
            evidence.manifest(name),
        );
        let facts: Vec<_> = manifest.tests().map(|entry| &entry.facts).collect();
        let clusters = clusters(facts.iter().copied());
        let is_known = facts
            .iter()
            .any(|facts| facts.person.is_some() || facts.video.is_some());
        let undetected = record.missed_tests.as_ref().map(|missed| {
            (0..facts.len())
                .map(|image| f64::from(missed.binary_search(&image).is_ok()))
                .collect()
        });
        let mut target = Self {
            name: name.to_owned(),
            labels: manifest.tests().map(|entry| entry.label).collect(),
            people: clusters
                .iter()
                .max()
                .filter(|_| is_known)
                .map(|last| last + 1),
            clusters,
            is_sealed: record.is_sealed(),
            classes: Vec::new(),
            attributes: BTreeMap::new(),
            baseline: None,
            undetected,
        };
        target.classes = target.divide(target.labels.iter().copied());
        for (attribute, _) in facts.iter().flat_map(|facts| &facts.attributes) {
            if !target.attributes.contains_key(attribute) {
                let values = facts
                    .iter()
                    .map(|facts| facts.attributes.iter().find(|(name, _)| name == attribute));
                let groups = target.divide(values.map(|found| {
                    found.map_or(NOT_GIVEN.into(), |(_, value)| value.to_lowercase())
                }));
                target.attributes.insert(attribute.clone(), groups);
            }
        }
        let seeds = seeds_of(&evidence.baselines, &vec![name.to_owned()], name);
        if !seeds.is_empty() {
            let right = target.rightness(&seeds);
            let accuracy = Share::plain(&right, &target.clusters).interval(ALPHA);
            target.baseline = Some((right, accuracy));
        }
        target
    }

    fn divide<Value: Ord>(&self, values: impl Iterator<Item = Value>) -> Vec<(Value, Subset)> {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (image, value) in values.enumerate() {
            members.entry(value).or_default().push(image);
            if members.len() > MAX_GROUPS {
                return Vec::new();
            }
        }
        let subset = |(value, images): (Value, Vec<usize>)| {
            let mut numbers = HashMap::new();
            let number = |&image: &usize| {
                let next = numbers.len();
                *numbers.entry(self.clusters[image]).or_insert(next)
            };
            let clusters = images.iter().map(number).collect();
            let people = numbers.len();
            (
                value,
                Subset {
                    images,
                    clusters,
                    people,
                    is_hidden: self.is_sealed && people < MIN_PEOPLE,
                },
            )
        };
        let mut subsets: Vec<_> = members.into_iter().map(subset).collect();
        // The whole less the groups that are shown must not give away a small remainder.
        let hidden = subsets
            .iter()
            .filter(|(_, subset)| subset.is_hidden)
            .flat_map(|(_, subset)| &subset.images);
        let hidden: std::collections::HashSet<_> =
            hidden.map(|&image| self.clusters[image]).collect();
        let shown = subsets
            .iter_mut()
            .map(|(_, subset)| subset)
            .filter(|subset| !subset.is_hidden);
        if let Some(smallest) = shown.min_by_key(|subset| subset.people) {
            smallest.is_hidden = (1..MIN_PEOPLE).contains(&hidden.len());
        }
        subsets
    }

    /// People, or images where people are unknown.
    pub fn units(&self) -> usize {
        self.people.unwrap_or(self.labels.len())
    }

    pub fn baseline_accuracy(&self) -> Option<Interval> {
        self.baseline.as_ref().map(|(_, accuracy)| *accuracy)
    }

    /// The accuracy of always naming the commonest class.
    pub fn majority(&self) -> f64 {
        let largest = self
            .classes
            .iter()
            .map(|(_, class)| class.images.len())
            .max();
        largest.unwrap_or_default() as f64 / self.labels.len() as f64
    }

    /// For each image, the share of seeds whose answer passes `test`.
    pub(super) fn shares(
        &self,
        seeds: &[&[Answer]],
        test: impl Fn(Answer, Emotion) -> bool,
    ) -> Vec<f64> {
        let share = |(image, &label)| {
            seeds
                .iter()
                .filter(|answers: &&&[Answer]| test(answers[image], label))
                .count() as f64
                / seeds.len() as f64
        };
        (0_usize..).zip(&self.labels).map(share).collect()
    }

    pub(super) fn rightness(&self, seeds: &[&[Answer]]) -> Vec<f64> {
        self.shares(seeds, |answer, label| answer.predicted() == Some(label))
    }
}
