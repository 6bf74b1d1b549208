//! How many chances of a false alarm the cells of a comparison give.

use std::collections::{BTreeMap, BTreeSet};

use super::Audit;
use super::matching::SharedCorpus;
use crate::judge::analysis::interval::{Difference, Estimate, Share};
use crate::judge::analysis::{ALPHA, MIN_PEOPLE, Scores};

/// Every cell tests accuracy and balanced accuracy.
const LEAST_TESTS: usize = 2;

/// The number of tests among which the chance of a false alarm is divided. `cells` gives each cell of the old audit
/// with its number of measures.
///
/// Neither a corpus that repeats another nor one too small to confirm anything may hide a drop elsewhere.
pub(super) fn count_tests<'a>(
    audits: [&Audit; 2],
    corpora: &[SharedCorpus],
    cells: impl Iterator<Item = (&'a Scores, usize)>,
) -> usize {
    let groups = groups(audits, corpora);
    let place = |name: &String| audits[0].evidence.header.place(name);
    let mut tests = BTreeMap::<_, usize>::new();
    for (cell, measures) in cells {
        let target = place(&cell.target);
        if !can_confirm(&corpora[target], cell.images) {
            continue;
        }
        let sources = cell.sources.iter().map(|name| groups[place(name)]);
        let others: BTreeSet<_> = sources.filter(|&group| group != groups[target]).collect();
        // To train on a corpus's double is to repeat its within-corpus cell.
        let condition = (!others.is_empty()).then_some(cell.condition);
        let most = tests
            .entry((condition, others, groups[target]))
            .or_default();
        *most = measures.max(*most);
    }
    tests.values().sum::<usize>().max(LEAST_TESTS)
}

/// A number for each corpus. Those that count as one in either audit, even through others, have the same.
fn groups(audits: [&Audit; 2], corpora: &[SharedCorpus]) -> Vec<usize> {
    let count_as_one = |one: &SharedCorpus, other: &SharedCorpus| {
        let mut named = audits.iter().zip(one.names.iter().zip(&other.names));
        named.any(|(audit, (one, other))| audit.evidence.count_as_one(one, other))
    };
    let mut groups = Vec::from_iter(0..corpora.len());
    for (later, corpus) in corpora.iter().enumerate() {
        for earlier in (0..later).filter(|&earlier| count_as_one(corpus, &corpora[earlier])) {
            let (from, to) = (groups[later], groups[earlier]);
            for group in groups.iter_mut().filter(|group| **group == from) {
                *group = to;
            }
        }
    }
    groups
}

/// Whether a fall from all right to all wrong would be confirmed, at best: with equal people, and no other cell.
fn can_confirm(corpus: &SharedCorpus, images: usize) -> bool {
    let people = corpus.people.unwrap_or(images).max(1);
    if people >= MIN_PEOPLE {
        return true;
    }
    let clusters = Vec::from_iter((0..images).map(|image| image % people));
    let [wrong, right] = [0.0, 1.0].map(|mark| vec![mark; images]);
    if corpus.target.is_none() {
        let stated = |marks: &[f64]| Share::plain(marks, &clusters).interval(ALPHA);
        return stated(&wrong).high < stated(&right).low;
    }
    let fall = Difference::new(&wrong, &right, &clusters);
    fall.interval(ALPHA / LEAST_TESTS as f64).high < 0.0
}
