//! Finds like signatures without comparing all pairs, by hashing on random hyperplanes (Charikar, STOC 2002).

use rand::RngExt;
use rayon::prelude::*;

use super::signature::Signature;
use crate::util::random;

/// Copies nearly always come closer than this, and few other pairs do.
const MIN_COSINE: f32 = 0.95;
const TABLES: u32 = 24;
/// A key has this many bits more than it takes to number the pictures, so buckets stay small as a suite grows.
const SPARE_BITS: u32 = 3;
/// A picture is compared with this many of its bucket, so a crowd of near-blank pictures is not quadratic.
const NEIGHBOURS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    /// The lower number first.
    pub pictures: [u32; 2],
    pub mirrored: bool,
}

pub fn candidates(signatures: &[Signature]) -> Vec<Candidate> {
    let bits = (signatures.len().max(256).ilog2() + SPARE_BITS).min(u32::BITS);
    let mut found = Vec::new();
    for table in 0..TABLES {
        let mut random = random::stream("hyperplanes", &[table]);
        let mut plane = || {
            Signature(std::array::from_fn(|_| {
                std::array::from_fn(|_| random.random_range(-8..=8))
            }))
        };
        let planes: Vec<_> = (0..bits).map(|_| plane()).collect();
        let turned: Vec<_> = planes.iter().map(Signature::mirrored).collect();
        let key = |planes: &[Signature], signature: &Signature| {
            planes.iter().fold(0, |key, plane| {
                key << 1 | u32::from(plane.dot(signature) > 0)
            })
        };
        let mut keys: Vec<_> = (signatures.par_iter().zip(0..signatures.len() as u32))
            .filter(|(signature, _)| !signature.is_blank())
            .flat_map_iter(|(signature, picture)| {
                [
                    (key(&planes, signature), picture, false),
                    (key(&turned, signature), picture, true),
                ]
            })
            .collect();
        keys.par_sort_unstable();
        found.par_extend(
            (0..keys.len())
                .into_par_iter()
                .filter(|&index| !keys[index].2)
                .flat_map_iter(|index| {
                    let (key, first, _) = keys[index];
                    let bucket = keys[index + 1..]
                        .iter()
                        .take(NEIGHBOURS)
                        .take_while(move |other| other.0 == key);
                    bucket.filter_map(move |&(_, second, mirrored)| {
                        let (one, other) =
                            (&signatures[first as usize], &signatures[second as usize]);
                        let cosine = if mirrored {
                            one.mirrored().cosine(other)
                        } else {
                            one.cosine(other)
                        };
                        (first != second && cosine >= MIN_COSINE).then_some(Candidate {
                            pictures: [first, second],
                            mirrored,
                        })
                    })
                }),
        );
        found.par_sort_unstable();
        found.dedup();
    }
    found
}
