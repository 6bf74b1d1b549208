//! Finds similar signatures without comparing all pairs, by hashing on random hyperplanes (Charikar, STOC 2002).
//!
//! Each bit of a hash says on which side of one plane a signature lies, so similar signatures often share a hash.
//! The search is repeated with new planes, and a pair that shares a hash in any table is compared.

use std::array;

use rand::RngExt;
use rayon::prelude::*;

use super::signature::Signature;
use crate::util::random;

/// Copies nearly always come closer than this, and few other pairs do.
const MIN_COSINE: f32 = 0.95;
const TABLES: u32 = 24;
/// A hash has this many bits more than it takes to number the pictures, so buckets stay small as a suite grows.
const SPARE_BITS: u32 = 3;
/// A smaller suite gets hashes as long as one of this many pictures does.
const MIN_PICTURES: usize = 256;
/// A picture is compared with this many of its bucket, so a crowd of near-blank pictures is not quadratic.
const NEIGHBOURS: usize = 64;
/// A plane's coefficients are whole numbers of at most this magnitude.
const MAX_COEFFICIENT: i8 = 8;

/// Two pictures that may be copies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SimilarPair {
    /// Their indices among the signatures.
    pub pictures: [u32; 2],
    /// Whether one resembles the mirror image of the other.
    pub mirrored: bool,
}

/// The hash of a picture, or of its mirror image. Sorting brings each bucket together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hashed {
    hash: u32,
    picture: u32,
    mirrored: bool,
}

/// The pairs whose signatures are close, in order and without repeats.
pub fn similar_pairs(signatures: &[Signature]) -> Vec<SimilarPair> {
    let bits = (signatures.len().max(MIN_PICTURES).ilog2() + SPARE_BITS).min(u32::BITS);
    let mut pairs = Vec::new();
    for table_number in 0..TABLES {
        let table = hash_table(signatures, &random_planes(table_number, bits));
        let found = (0..table.len())
            .into_par_iter()
            .filter(|&index| !table[index].mirrored)
            .flat_map_iter(|index| pairs_in_bucket(signatures, table[index], &table[index + 1..]));
        pairs.par_extend(found);
        pairs.par_sort_unstable();
        pairs.dedup();
    }
    pairs
}

fn random_planes(table_number: u32, count: u32) -> Vec<Signature> {
    let mut random = random::stream("hyperplanes", &[table_number]);
    let mut coefficient = || random.random_range(-MAX_COEFFICIENT..=MAX_COEFFICIENT);
    (0..count)
        .map(|_| Signature(array::from_fn(|_| array::from_fn(|_| coefficient()))))
        .collect()
}

/// The sorted hashes of every picture that is not blank, and of its mirror image.
fn hash_table(signatures: &[Signature], planes: &[Signature]) -> Vec<Hashed> {
    // Mirroring the few planes does the same as mirroring every signature.
    let mirrored_planes: Vec<_> = planes.iter().map(Signature::mirrored).collect();
    let mut table: Vec<_> = signatures
        .par_iter()
        .zip(0..signatures.len() as u32)
        .filter(|(signature, _)| !signature.is_blank())
        .flat_map_iter(|(signature, picture)| {
            let plain = Hashed {
                hash: hash(planes, signature),
                picture,
                mirrored: false,
            };
            let mirrored = Hashed {
                hash: hash(&mirrored_planes, signature),
                picture,
                mirrored: true,
            };
            [plain, mirrored]
        })
        .collect();
    table.par_sort_unstable();
    table
}

fn hash(planes: &[Signature], signature: &Signature) -> u32 {
    let mut hash = 0;
    for plane in planes {
        hash = hash << 1 | u32::from(plane.dot(signature) > 0);
    }
    hash
}

/// Compares `first` with the pictures that follow it in its bucket.
fn pairs_in_bucket(
    signatures: &[Signature],
    first: Hashed,
    following: &[Hashed],
) -> impl Iterator<Item = SimilarPair> {
    let bucket = following
        .iter()
        .take(NEIGHBOURS)
        .take_while(move |second| second.hash == first.hash);
    bucket.filter_map(move |second| {
        let one = &signatures[first.picture as usize];
        let other = &signatures[second.picture as usize];
        let cosine = if second.mirrored {
            one.mirrored().cosine(other)
        } else {
            one.cosine(other)
        };
        let is_similar = first.picture != second.picture && cosine >= MIN_COSINE;
        is_similar.then_some(SimilarPair {
            pictures: [first.picture, second.picture],
            mirrored: second.mirrored,
        })
    })
}
