//! Several audits in one table.

use serde::Serialize;

use super::Audit;
use super::formats::{interval_in_points, row};
use super::matching::{SharedCorpus, has_same_tests, shared_corpora};
use super::pair::{Pair, Side};
use crate::judge::analysis::interval::Interval;
use crate::judge::analysis::{Measure, Scores, mean};
use crate::judge::policy::Verdict;
use crate::util::error::{Error, Result};
use crate::util::text::{self, percent};

/// Audits of the same data, in order of their mean accuracy on unseen corpora.
#[derive(Serialize)]
pub struct Ranking {
    /// The corpora that every audit has a deciding cell on, and that no candidate was trained on.
    corpora: Vec<String>,
    /// The corpora that some candidate saw, or has no deciding cell on.
    left_out: Vec<String>,
    /// The corpora that have the same test images as an earlier one, and so are left out too.
    repeated: Vec<String>,
    /// Best first.
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    candidate: String,
    folder: String,
    verdict: Verdict,
    /// In the order of `corpora`.
    accuracies: Vec<f64>,
    mean: f64,
    /// The first's mean less this one's, paired by image, and allowing for the spread over a learner's seeds.
    behind_first: Option<Interval>,
}

/// An audit, with its deciding cell on each of the ranking's corpora.
struct Ranked<'a> {
    audit: &'a Audit,
    sides: Vec<Side<'a>>,
    accuracies: Vec<f64>,
    mean: f64,
}

impl<'a> Ranked<'a> {
    /// `place` is that of the audit among those that share the corpora.
    fn new(audit: &'a Audit, place: usize, corpora: &[SharedCorpus]) -> Self {
        let mut sides = Vec::new();
        let mut accuracies = Vec::new();
        for corpus in corpora {
            let scores = deciding_cell(audit, &corpus.names[place]);
            let side = Side::new(
                audit,
                scores.expect("every audit has a cell on these corpora"),
            );
            accuracies.push(side.accuracy(corpus));
            sides.push(side);
        }
        Self {
            audit,
            sides,
            mean: mean(accuracies.iter().copied()).unwrap_or_default(),
            accuracies,
        }
    }

    /// How far this audit's mean lies over the other's.
    fn lead(&self, other: &Self, corpora: &[SharedCorpus]) -> Interval {
        let mut leads = Vec::new();
        for (index, corpus) in corpora.iter().enumerate() {
            let pair = Pair::new(corpus, &other.sides[index], &self.sides[index]);
            leads.push(pair.change(Measure::Accuracy));
        }
        let overlap_in = |ranked: &Self, one: usize, another: usize| {
            let [one, another] = [one, another].map(|index| ranked.sides[index].target());
            ranked.audit.evidence.count_as_one(one, another)
        };
        mean_interval(&leads, |one, another| {
            overlap_in(self, one, another) || overlap_in(other, one, another)
        })
    }

    fn row(&self, behind_first: Option<Interval>) -> Row {
        Row {
            candidate: self.audit.evidence.header.candidate.name.clone(),
            folder: self.audit.folder.clone(),
            verdict: self.audit.verdict,
            accuracies: self.accuracies.clone(),
            mean: self.mean,
            behind_first,
        }
    }
}

/// The audit's deciding cell on this corpus, unless its candidate learned from the corpus.
fn deciding_cell<'a>(audit: &'a Audit, corpus: &str) -> Option<&'a Scores> {
    audit
        .cells
        .iter()
        .find(|cell| cell.target == corpus && cell.condition.decides() && !cell.exposure.is_seen())
}

/// The interval of the mean over corpora. The margins of independent ones add in squares, and those of two that
/// `overlap` add in full.
fn mean_interval(intervals: &[Interval], overlap: impl Fn(usize, usize) -> bool) -> Interval {
    let combined = |margin: fn(&Interval) -> f64| {
        let mut square = 0.0;
        for (one, first) in intervals.iter().enumerate() {
            for (another, second) in intervals.iter().enumerate() {
                if one == another || overlap(one, another) {
                    square += margin(first) * margin(second);
                }
            }
        }
        square.sqrt() / intervals.len() as f64
    };
    let value = mean(intervals.iter().map(|one| one.value)).unwrap_or_default();
    Interval {
        value,
        low: value - combined(Interval::margin_below),
        high: value + combined(Interval::margin_above),
    }
}

impl Ranking {
    /// Ranks one or more audits of the same data by their mean accuracy on unseen corpora.
    pub fn new(audits: &[Audit]) -> Result<Self> {
        let header = &audits[0].evidence.header;
        let record = |corpus: &SharedCorpus| header.corpus(&corpus.names[0]);
        let mut corpora = Vec::new();
        let mut left_out = Vec::new();
        let mut repeated = Vec::new();
        for corpus in shared_corpora(&Vec::from_iter(audits))? {
            let name = corpus.names[0].clone();
            let mut named = audits.iter().zip(&corpus.names);
            let is_twin = |earlier: &SharedCorpus| has_same_tests(record(earlier), record(&corpus));
            if named.any(|(audit, name)| deciding_cell(audit, name).is_none()) {
                left_out.push(name);
            } else if corpora.iter().any(is_twin) {
                repeated.push(name);
            } else {
                corpora.push(corpus);
            }
        }
        if corpora.is_empty() {
            return Err(Error::Input("no corpus has a leave-one-out or fixed cell, unseen in training, in all of these audits".into()));
        }
        let mut ranked: Vec<_> = audits
            .iter()
            .enumerate()
            .map(|(place, audit)| Ranked::new(audit, place, &corpora))
            .collect();
        ranked.sort_by(|one, other| other.mean.total_cmp(&one.mean));

        let first = &ranked[0];
        let mut rows = vec![first.row(None)];
        for other in &ranked[1..] {
            rows.push(other.row(Some(first.lead(other, &corpora))));
        }
        Ok(Self {
            corpora: corpora
                .iter()
                .map(|corpus| corpus.names[0].clone())
                .collect(),
            left_out,
            repeated,
            rows,
        })
    }

    /// The table that `compare` prints.
    pub fn markdown(&self) -> String {
        let mut head = row(&[
            "candidate",
            "audit",
            "verdict",
            "mean",
            "behind the first (95% interval)",
        ]);
        head.extend_from_slice(&self.corpora);
        let mut rows = vec![head];
        for audit in &self.rows {
            let mut cells = vec![
                audit.candidate.clone(),
                audit.folder.clone(),
                audit.verdict.to_string(),
                percent(audit.mean),
                audit
                    .behind_first
                    .map(interval_in_points)
                    .unwrap_or_default(),
            ];
            cells.extend(audit.accuracies.iter().copied().map(percent));
            rows.push(cells);
        }
        let mut page = text::table(&rows);
        for (names, reason) in [
            (
                &self.left_out,
                "some candidate saw it or has no deciding cell on it",
            ),
            (&self.repeated, "it repeats another corpus"),
        ] {
            if !names.is_empty() {
                let names = text::as_markdown(&names.join(", "));
                page += &format!("\n\nLeft out, as {reason}: {names}.");
            }
        }
        page
    }
}
