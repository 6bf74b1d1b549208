//! Copies of one picture, and people, that appear in more than one split of a suite.
//!
//! Images with equal pixels are one *picture*, and pictures are numbered in the order in which they first appear.
//! Two pictures are *near copies* if one is the other rescaled, recompressed or mirrored. To find those, `signature`
//! summarises each picture, `search` proposes pairs, and `compare` decides. Pictures that a chain of near copies
//! joins are one *family*, which has the number of its first picture.

mod compare;
mod families;
mod leaks;
mod near;
mod search;
mod signature;

use std::collections::HashMap;

use self::families::Families;
use crate::cache::store::Store;
use crate::data::corpus::Corpus;
use crate::record::emotion::Emotion;
use crate::record::manifest::{Entry, Split};
use crate::util::digest::Digest;
use crate::util::error::Result;

/// Where an image is: its corpus's index in the suite, and its own among that corpus's entries.
#[derive(Clone, Copy)]
struct Location {
    corpus: usize,
    entry: usize,
}

/// One split of the corpus with this index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CorpusSplit {
    corpus: usize,
    split: Split,
}

/// How often a picture appears in one split under one label.
struct Appearance {
    split: CorpusSplit,
    label: Emotion,
    count: usize,
}

/// The suite's distinct pictures, and which of them are near copies of each other.
pub struct Copies<'a> {
    corpora: &'a [Corpus],
    /// For each corpus, the picture of each entry.
    pictures: Vec<Vec<usize>>,
    /// For each picture, where it appears.
    appearances: Vec<Vec<Appearance>>,
    /// The near copies of each picture that has any.
    near: HashMap<usize, Vec<usize>>,
    /// The family of each picture.
    families: Vec<usize>,
}

impl<'a> Copies<'a> {
    /// Searches the corpora, or reads an earlier search of the same pictures from the cache.
    pub fn find(corpora: &'a [Corpus], store: &Store) -> Result<Self> {
        let mut numbers = HashMap::new();
        let mut firsts = Vec::new();
        let mut pictures = vec![Vec::new(); corpora.len()];
        let mut appearances = Vec::new();
        for (location, entry) in entries(corpora) {
            let picture = *numbers.entry(entry.pixels).or_insert(firsts.len());
            let is_new = picture == firsts.len();
            if is_new {
                firsts.push(location);
                appearances.push(Vec::with_capacity(1));
            }
            pictures[location.corpus].push(picture);
            let split = CorpusSplit {
                corpus: location.corpus,
                split: entry.split,
            };
            count_appearance(&mut appearances[picture], split, entry.label);
        }
        let near = near::near_copies(corpora, &firsts, store)?;
        let mut families = Families::new(firsts.len());
        for (&one, others) in &near {
            for &other in others {
                families.join([one as u32, other as u32]);
            }
        }
        let families = (0..firsts.len() as u32)
            .map(|picture| families.first(picture) as usize)
            .collect();
        Ok(Self {
            corpora,
            pictures,
            appearances,
            near,
            families,
        })
    }

    /// The family of each entry of the corpus at this index. Two images of the suite are copies if theirs are equal.
    pub fn families(&self, corpus: usize) -> Vec<usize> {
        let pictures = self.pictures[corpus].iter();
        pictures.map(|&picture| self.families[picture]).collect()
    }

    /// The pixel digests of each two pictures that are near copies.
    pub fn near_pairs(&self) -> impl Iterator<Item = [Digest; 2]> {
        let digests: HashMap<_, _> = entries(self.corpora)
            .map(|(location, entry)| (self.picture_at(location), entry.pixels))
            .collect();
        let mut pairs = Vec::new();
        for (one, others) in &self.near {
            for other in others.iter().filter(|&other| one < other) {
                pairs.push([digests[one], digests[other]]);
            }
        }
        pairs.into_iter()
    }

    fn picture_at(&self, location: Location) -> usize {
        self.pictures[location.corpus][location.entry]
    }

    /// The picture, and then its near copies.
    fn with_near_copies(&self, picture: usize) -> impl Iterator<Item = usize> {
        let near = self.near.get(&picture).into_iter().flatten();
        std::iter::once(picture).chain(near.copied())
    }
}

fn count_appearance(appearances: &mut Vec<Appearance>, split: CorpusSplit, label: Emotion) {
    let known = appearances
        .iter_mut()
        .find(|known| known.split == split && known.label == label);
    match known {
        Some(known) => known.count += 1,
        None => appearances.push(Appearance {
            split,
            label,
            count: 1,
        }),
    }
}

/// Every image of the suite, in order.
fn entries(corpora: &[Corpus]) -> impl Iterator<Item = (Location, &Entry)> {
    corpora
        .iter()
        .enumerate()
        .flat_map(|(corpus_index, corpus)| {
            corpus
                .entries()
                .iter()
                .enumerate()
                .map(move |(index, entry)| {
                    let location = Location {
                        corpus: corpus_index,
                        entry: index,
                    };
                    (location, entry)
                })
        })
}
