//! Copies of one picture, and people, that appear in more than one split of a suite.
//!
//! Images with equal pixels are one *picture*, and pictures are numbered in the order in which they first appear.
//! Two pictures are *near copies* if one is the other rescaled, recompressed, mirrored, changed in tone, or a little
//! tilted or cropped. Pictures that a chain of near copies joins are one *family*, which has its first one's number.
//!
//! `signature` summarises each picture. `search` finds its neighbours, and `pairs` proposes those that can be laid
//! over it (`align`). `compare` decides each pair from the pictures themselves, and `sifting` joins the families.

mod align;
mod compare;
mod difference;
mod families;
mod leaks;
mod near;
mod pairs;
mod search;
mod sifting;
mod signature;
mod tones;
mod warp;

use std::collections::HashMap;

use crate::cache::store::Store;
use crate::data::corpus::Corpus;
use crate::record::emotion::Emotion;
use crate::record::manifest::{Entry, Split};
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
#[derive(Clone, Copy)]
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
    /// For each family of several pictures, where any of them appears.
    family_appearances: HashMap<usize, Vec<Appearance>>,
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
            let appearance = Appearance {
                split,
                label: entry.label,
                count: 1,
            };
            add_appearance(&mut appearances[picture], appearance);
        }
        let families = near::families(corpora, &firsts, store)?;
        let mut family_appearances = HashMap::new();
        for (picture, &family) in families.iter().enumerate() {
            if picture != family {
                let first = || appearances[family].clone();
                let known = family_appearances.entry(family).or_insert_with(first);
                for &appearance in &appearances[picture] {
                    add_appearance(known, appearance);
                }
            }
        }
        Ok(Self {
            corpora,
            pictures,
            appearances,
            family_appearances,
            families,
        })
    }

    /// The family of each entry of the corpus at this index. Two images of the suite are copies if theirs are equal.
    pub fn families(&self, corpus: usize) -> Vec<usize> {
        let pictures = self.pictures[corpus].iter();
        pictures.map(|&picture| self.families[picture]).collect()
    }

    fn picture_at(&self, location: Location) -> usize {
        self.pictures[location.corpus][location.entry]
    }
}

fn add_appearance(appearances: &mut Vec<Appearance>, new: Appearance) {
    let known = appearances
        .iter_mut()
        .find(|known| known.split == new.split && known.label == new.label);
    match known {
        Some(known) => known.count += new.count,
        None => appearances.push(new),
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
