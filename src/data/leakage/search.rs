//! Finds each signature's nearest others without comparing all pairs, by a forest of random trees.
//!
//! A tree halves the signatures again and again, each time along the line between two of them, and compares those
//! that end in one leaf. Since the lines come from the signatures at hand, a crowd of like frames is divided by what
//! little differs between them. All arithmetic is in integers, so the result does not depend on the threads.

use std::array;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rand::RngExt;
use rayon::prelude::*;

use super::signature::{NORM, Signature, Vector, dot};
use crate::util::random::{self, Stream};

/// The most signatures in a leaf.
const LEAF: usize = 64;
/// Lines are drawn for this many levels at once, since fetching a signature takes longer than placing it on a line.
const LEVELS_AT_ONCE: usize = 4;

/// How widely to search.
pub struct Search {
    /// The trees in the forest, for each level that one has. A deeper tree parts more pairs.
    pub trees_per_level: u32,
    /// The most neighbours that a picture gets.
    pub neighbours: usize,
    /// The least cosine between the signatures of neighbours.
    pub min_cosine: f32,
}

/// A picture that resembles another. Sorting puts the nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour {
    /// The square of the distance between their signatures.
    distance: i32,
    /// Its index among the signatures.
    pub picture: u32,
    /// Whether it is its mirror image that does.
    pub mirrored: bool,
}

impl Neighbour {
    /// The cosine between the two signatures.
    pub fn cosine(&self) -> f32 {
        1.0 - self.distance as f32 / (2.0 * NORM * NORM)
    }
}

/// A picture in one tree, which holds either it or its mirror image.
#[derive(Clone, Copy)]
struct Item {
    /// How far it lies along each of the lines that were last drawn.
    positions: [i32; LEVELS_AT_ONCE],
    picture: u32,
    mirrored: bool,
}

impl Search {
    /// The neighbours of each signature, nearest first. Those of its own family, by `families`, are passed over.
    ///
    /// Only the signatures in `seekers` get neighbours, and only those in `sought` can be one.
    pub fn run(
        &self,
        signatures: &[Signature],
        families: &[u32],
        [seekers, sought]: [Range<u32>; 2],
    ) -> Vec<Vec<Neighbour>> {
        let forest = Forest {
            signatures,
            families,
            seekers,
            sought,
            max_neighbours: self.neighbours,
            max_distance: (2.0 * (1.0 - self.min_cosine) * NORM * NORM) as i32,
            nearest: signatures.iter().map(|_| Mutex::default()).collect(),
        };
        let pictures: Vec<_> = (0..signatures.len() as u32)
            .filter(|&picture| !signatures[picture as usize].is_blank())
            .collect();
        if !pictures.is_empty() {
            let levels = pictures.len().div_ceil(LEAF).next_power_of_two().ilog2();
            // Choosing between a picture and its mirror image is a level too.
            (0..self.trees_per_level * (levels + 2))
                .into_par_iter()
                .for_each(|tree| forest.grow(&pictures, &mut random::stream("trees", &[tree])));
        }
        let lists = forest.nearest.into_iter().map(Mutex::into_inner);
        lists
            .map(|list| list.unwrap_or_else(PoisonError::into_inner))
            .collect()
    }
}

/// What the trees of one search share.
struct Forest<'a> {
    signatures: &'a [Signature],
    families: &'a [u32],
    seekers: Range<u32>,
    sought: Range<u32>,
    max_neighbours: usize,
    max_distance: i32,
    /// The nearest neighbours of each picture so far.
    nearest: Vec<Mutex<Vec<Neighbour>>>,
}

impl Forest<'_> {
    /// Grows one tree. Each picture is first turned to face as a random one does, so mirror images come together.
    fn grow(&self, pictures: &[u32], random: &mut Stream) {
        let guide = self.signatures[pictures[random.random_range(0..pictures.len())] as usize];
        let line = difference(&guide.vector(true), &guide.vector(false));
        let item = |&picture: &u32| Item {
            positions: [0; _],
            picture,
            mirrored: dot(&line, &self.signatures[picture as usize].vector(false)) > 0,
        };
        let mut items: Vec<_> = pictures.iter().map(item).collect();
        self.halve(&mut items, 0, random);
    }

    fn halve(&self, items: &mut [Item], level: usize, random: &mut Stream) {
        if !items
            .iter()
            .any(|item| self.seekers.contains(&item.picture))
        {
            return;
        }
        if items.len() <= LEAF {
            return self.compare_all(items);
        }
        let line = level % LEVELS_AT_ONCE;
        if line == 0 {
            self.place_on_new_lines(items, random);
        }
        let middle = items.len() / 2;
        items.select_nth_unstable_by_key(middle, |item| (item.positions[line], item.picture));
        let (lower, upper) = items.split_at_mut(middle);
        self.halve(lower, level + 1, random);
        self.halve(upper, level + 1, random);
    }

    fn place_on_new_lines(&self, items: &mut [Item], random: &mut Stream) {
        let mut any = || self.vector(items[random.random_range(0..items.len())]);
        let lines: [Vector; LEVELS_AT_ONCE] = array::from_fn(|_| difference(&any(), &any()));
        let mut fetched = Vec::with_capacity(LEAF);
        for some in items.chunks_mut(LEAF) {
            // In a loop of its own, many fetches are under way at once.
            fetched.clear();
            fetched.extend(
                some.iter()
                    .map(|item| self.signatures[item.picture as usize]),
            );
            for (item, signature) in some.iter_mut().zip(&fetched) {
                let vector = signature.vector(item.mirrored);
                item.positions = lines.each_ref().map(|line| dot(line, &vector));
            }
        }
    }

    fn compare_all(&self, leaf: &[Item]) {
        let vectors: Vec<_> = leaf.iter().map(|&item| self.vector(item)).collect();
        let squares: Vec<_> = vectors.iter().map(|vector| dot(vector, vector)).collect();
        let mut distances = [[i32::MAX; LEAF]; LEAF];
        let is_sought: Vec<_> = leaf
            .iter()
            .map(|item| self.sought.contains(&item.picture))
            .collect();
        for one in 0..leaf.len() {
            for other in (0..one).filter(|&other| is_sought[one] || is_sought[other]) {
                let product = dot(&vectors[one], &vectors[other]);
                let distance = squares[one] + squares[other] - 2 * product;
                distances[one][other] = distance;
                distances[other][one] = distance;
            }
        }
        for (&item, distances) in leaf.iter().zip(&distances) {
            if self.seekers.contains(&item.picture) {
                self.keep_nearest(item, leaf, distances);
            }
        }
    }

    /// Adds to an item's neighbours those of its leaf that are nearer.
    fn keep_nearest(&self, item: Item, leaf: &[Item], distances: &[i32]) {
        let family = |item: &Item| self.families[item.picture as usize];
        let nearest = self.nearest[item.picture as usize].lock();
        let mut nearest = nearest.unwrap_or_else(PoisonError::into_inner);
        let farthest = nearest.get(self.max_neighbours - 1);
        let limit = farthest.map_or(self.max_distance, |farthest| farthest.distance);
        for (other, &distance) in leaf.iter().zip(distances) {
            if distance > limit
                || !self.sought.contains(&other.picture)
                || family(other) == family(&item)
            {
                continue;
            }
            let neighbour = Neighbour {
                distance,
                picture: other.picture,
                mirrored: item.mirrored != other.mirrored,
            };
            if let Err(place) = nearest.binary_search(&neighbour)
                && place < self.max_neighbours
            {
                nearest.truncate(self.max_neighbours - 1);
                nearest.insert(place, neighbour);
            }
        }
    }

    fn vector(&self, item: Item) -> Vector {
        self.signatures[item.picture as usize].vector(item.mirrored)
    }
}

fn difference(one: &Vector, other: &Vector) -> Vector {
    array::from_fn(|index| one[index] - other[index])
}
