//! Divides a corpus into the images that may be trained, validated and tested on.
//!
//! Under honest splits, training gives up the copies of the corpus's own test images. It also gives up the pictures
//! and the people of other corpora's test images, as long as enough is left to train on. What it keeps of those is
//! on record, as [`sharing`](super::sharing), and counts as seen.
//!
//! A baseline or a fold is scored on its own corpus alone, so it gives up nothing for the others. Otherwise adding a
//! corpus to a suite could weaken a baseline, and so narrow a candidate's gap.

use std::collections::HashSet;
use std::marker::PhantomData;

use crate::data::corpus::{Corpus, Folds};
use crate::data::links::{Links, Reach, Sets};
use crate::record::manifest::Split;
use crate::util::digest::Digest;

/// Other corpora's tests leave a source at least one in this many of its images. A model that failed for want of
/// data would be the suite's fault.
const KEPT_ONE_IN: usize = 4;

/// Marks a [`Part`] as training images.
pub struct Train;
/// Marks a [`Part`] as validation images.
pub struct Validation;
/// Marks a [`Part`] as test images.
pub struct Test;

/// The usable images of one split of a corpus. `S` is [`Train`], [`Validation`] or [`Test`].
///
/// Only this module makes parts, and training takes no `Part<Test>`, so training cannot reach a test image.
pub struct Part<S> {
    /// The corpus's index in the suite.
    pub corpus: usize,
    indices: Vec<usize>,
    /// Covers the images' bytes, labels and boxes, in order.
    pub digest: Digest,
    split: PhantomData<S>,
}

impl<S> Part<S> {
    /// The images' indices among the corpus's entries.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

/// One corpus's images, by what they may be used for.
pub struct Parts {
    /// What a model learns from.
    pub train: Part<Train>,
    /// What chooses its checkpoint.
    pub validation: Part<Validation>,
    /// What it is scored on.
    pub test: Part<Test>,
    /// The paths of the images that are in no part, because they copy a test image or show its person.
    pub copies: Vec<String>,
    /// The parts that spare no other corpus's tests, if these spare any.
    unspared: Option<Box<Parts>>,
    /// The folds of a cross-validated corpus. Its parts above overlap, since every image is a test image, so a fit
    /// is scored on its own corpus only through these.
    pub folds: Vec<Parts>,
}

impl Parts {
    /// Whether it, and each of its folds, has both training and validation images.
    pub(super) fn can_be_trained_on(&self) -> bool {
        !self.train.indices.is_empty()
            && !self.validation.indices.is_empty()
            && self.folds.iter().all(Self::can_be_trained_on)
    }

    /// The parts of the corpus's baseline, which keep what other corpora test on. Score it on no other corpus.
    pub fn for_baseline(&self) -> &Self {
        self.unspared.as_deref().unwrap_or(self)
    }

    /// The indices of the images that a fit is given.
    pub fn given(&self) -> impl Iterator<Item = usize> + Clone {
        let indices = self.train.indices.iter().chain(&self.validation.indices);
        indices.copied()
    }
}

/// The indices of a corpus's entries, by their use.
#[derive(Default)]
struct Division {
    train: Vec<usize>,
    validation: Vec<usize>,
    test: Vec<usize>,
    left_out: Vec<usize>,
}

impl Division {
    fn can_be_trained_on(&self) -> bool {
        !self.train.is_empty() && !self.validation.is_empty()
    }

    fn given(&self) -> usize {
        self.train.len() + self.validation.len()
    }
}

/// Divides one corpus into its parts.
pub(super) struct PartsBuilder<'a> {
    /// All of the suite's.
    pub corpora: &'a [Corpus],
    /// The index of the one to divide.
    pub index: usize,
    pub links: &'a Links,
    /// Where each corpus's test images reach. `None` if nothing is left out.
    pub tests: Option<&'a Reach<'a>>,
}

impl PartsBuilder<'_> {
    /// The parts of the corpus, which is cross-validated if it has `folds`.
    pub fn build(&self, folds: Option<&Folds>) -> Parts {
        let (division, spared) = self.spare_others(folds);
        let mut parts = self.with_folds(division, folds);
        if spared != 0 {
            let unspared = self.with_folds(self.divide_as_source(folds, 0), folds);
            parts.unspared = Some(Box::new(unspared));
        }
        parts
    }

    fn with_folds(&self, as_source: Division, folds: Option<&Folds>) -> Parts {
        let mut parts = self.parts(as_source);
        if let Some(folds) = folds {
            parts.test = self.part((0..folds.of_entry.len()).collect());
            let of_fold = |fold| self.parts(self.divide_for_fold(folds, fold));
            parts.folds = (0..folds.count).map(of_fold).collect();
        }
        parts
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.corpora.len()).filter(|&other| other != self.index)
    }

    /// The division as a source, and the corpora whose tests it spares. Those that cost it least come first.
    fn spare_others(&self, folds: Option<&Folds>) -> (Division, Sets) {
        let mut division = self.divide_as_source(folds, 0);
        let least_given = division.given().div_ceil(KEPT_ONE_IN);
        let given = division.train.iter().chain(&division.validation);
        let claims: Vec<_> = given
            .map(|&entry| self.tested_in(entry) & !(1 << self.index))
            .filter(|&corpora| corpora != 0)
            .collect();
        let cost = |other: usize| {
            claims
                .iter()
                .filter(|&sets| sets & (1 << other) != 0)
                .count()
        };
        let mut costs: Vec<_> = self
            .others()
            .map(|other| (cost(other), self.corpora[other].name(), other))
            .filter(|&(cost, ..)| cost > 0)
            .collect();
        costs.sort_unstable();

        let mut spared = 0;
        for (.., other) in costs {
            let smaller = self.divide_as_source(folds, spared | (1 << other));
            if smaller.can_be_trained_on() && smaller.given() >= least_given {
                division = smaller;
                spared |= 1 << other;
            }
        }
        (division, spared)
    }

    /// The corpora whose test images have this entry's picture or person.
    fn tested_in(&self, entry: usize) -> Sets {
        self.tests
            .map_or(0, |tests| tests.by_picture_or_person(self.index, entry))
    }

    /// As a source for other corpora, a cross-validated one validates on its first fold that has anything left.
    fn divide_as_source(&self, folds: Option<&Folds>, spared: Sets) -> Division {
        let is_tested_elsewhere = |entry| self.tested_in(entry) & spared != 0;
        let Some(folds) = folds else {
            let entries = self.corpora[self.index].entries();
            return self.divide(|entry| entries[entry].split, is_tested_elsewhere);
        };
        let validation = (0..folds.of_entry.len())
            .filter(|&entry| !is_tested_elsewhere(entry))
            .map(|entry| folds.of_entry[entry])
            .min();
        let split_of = |entry: usize| {
            if Some(folds.of_entry[entry]) == validation {
                Split::Validation
            } else {
                Split::Train
            }
        };
        self.divide(split_of, is_tested_elsewhere)
    }

    /// Tests one fold, and validates on the next.
    fn divide_for_fold(&self, folds: &Folds, fold: usize) -> Division {
        let split_of = |entry: usize| match folds.of_entry[entry] {
            own if own == fold => Split::Test,
            own if own == (fold + 1) % folds.count => Split::Validation,
            _ => Split::Train,
        };
        self.divide(split_of, |_| false)
    }

    fn divide(
        &self,
        split_of: impl Fn(usize) -> Split,
        is_tested_elsewhere: impl Fn(usize) -> bool,
    ) -> Division {
        let families = &self.links.families[self.index];
        let own_tests: HashSet<_> = (0..families.len())
            .filter(|&entry| self.tests.is_some() && split_of(entry) == Split::Test)
            .map(|entry| families[entry])
            .collect();
        let mut division = Division::default();
        for (entry, family) in families.iter().enumerate() {
            let list = match split_of(entry) {
                Split::Test => &mut division.test,
                _ if own_tests.contains(family) || is_tested_elsewhere(entry) => {
                    &mut division.left_out
                }
                Split::Train => &mut division.train,
                Split::Validation => &mut division.validation,
            };
            list.push(entry);
        }
        division
    }

    fn parts(&self, division: Division) -> Parts {
        let entries = self.corpora[self.index].entries();
        let left_out = division.left_out.iter();
        Parts {
            train: self.part(division.train),
            validation: self.part(division.validation),
            test: self.part(division.test),
            copies: left_out.map(|&entry| entries[entry].path.clone()).collect(),
            unspared: None,
            folds: Vec::new(),
        }
    }

    fn part<S>(&self, indices: Vec<usize>) -> Part<S> {
        let labelled_contents = indices.iter().map(|&index| {
            let entry = &self.corpora[self.index].entries()[index];
            [&entry.content()[..], &[entry.label as u8]].concat()
        });
        let digest = Digest::of_parts(labelled_contents);
        Part {
            corpus: self.index,
            indices,
            digest,
            split: PhantomData,
        }
    }
}
