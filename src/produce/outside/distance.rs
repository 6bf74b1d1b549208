//! How far apart two replies to one image are.

use std::collections::BTreeMap;

use crate::record::evidence::{Reply, as_shares};

/// The share of the scores that moved, from 0 to 1: their total variation distance. Other replies are equal or not.
pub fn distance(one: &Reply, other: &Reply) -> f64 {
    let (Reply::Scores(one), Reply::Scores(other)) = (one.content(), other.content()) else {
        return f64::from(one != other);
    };
    let one = as_shares(one);
    let other = as_shares(other);
    let mut differences = BTreeMap::<_, f64>::new();
    for (label, share) in shares(&one) {
        *differences.entry(label).or_default() += share;
    }
    for (label, share) in shares(&other) {
        *differences.entry(label).or_default() -= share;
    }
    let moved: f64 = differences
        .values()
        .map(|difference| difference.abs())
        .sum();
    moved / 2.0
}

/// Each label's share of the sum of the scores.
fn shares(scores: &BTreeMap<String, f64>) -> impl Iterator<Item = (&String, f64)> {
    let sum = scores.values().sum::<f64>().max(f64::MIN_POSITIVE);
    scores
        .iter()
        .map(move |(label, score)| (label, score / sum))
}
