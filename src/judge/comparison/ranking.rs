//! Several audits in one table.

use serde::Serialize;

use super::formats::{interval_in_points, row};
use super::{Audit, ComparedCell};
use crate::judge::analysis::interval::Interval;
use crate::judge::analysis::{ALPHA, Scores, Target, mean};
use crate::judge::policy::Verdict;
use crate::util::error::{Error, Result};
use crate::util::text::{self, percent};

/// Audits of the same data, in order of their mean accuracy on unseen corpora.
#[derive(Serialize)]
pub struct Ranking {
    /// The corpora that every audit has a deciding cell on, and that no candidate was trained on.
    corpora: Vec<String>,
    /// The suite's other corpora.
    left_out: Vec<String>,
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
    /// The first's mean less this one's, paired by image.
    behind_first: Option<Interval>,
}

/// An audit, with its deciding cell on each of the ranking's corpora.
struct Ranked<'a> {
    audit: &'a Audit,
    cells: Vec<&'a Scores>,
    mean: f64,
}

impl<'a> Ranked<'a> {
    fn new(audit: &'a Audit, corpora: &[String]) -> Self {
        let cells: Vec<_> = corpora
            .iter()
            .filter_map(|name| deciding_cell(audit, name))
            .collect();
        let mean = mean(cells.iter().map(|cell| cell.metrics.accuracy)).unwrap_or_default();
        Self { audit, cells, mean }
    }

    /// How far this audit's mean lies over the other's. `targets` are in the order of the cells.
    fn lead(&self, other: &Self, targets: &[Option<Target>]) -> Interval {
        let mut leads = Vec::new();
        for (index, target) in targets.iter().enumerate() {
            let target = target.as_ref();
            let our_cell = self.cells[index].cell();
            let their_cell = other.cells[index].cell();
            let ours = ComparedCell::new(self.audit, self.cells[index], &our_cell, target);
            let theirs = ComparedCell::new(other.audit, other.cells[index], &their_cell, target);
            leads.push(ours.lead(&theirs, ALPHA));
        }
        mean_interval(&leads)
    }

    fn row(&self, behind_first: Option<Interval>) -> Row {
        Row {
            candidate: self.audit.evidence.header.candidate.name.clone(),
            folder: self.audit.folder.clone(),
            verdict: self.audit.verdict,
            accuracies: self
                .cells
                .iter()
                .map(|cell| cell.metrics.accuracy)
                .collect(),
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

/// The interval of the mean over corpora. They are independent, so their margins add in squares.
fn mean_interval(intervals: &[Interval]) -> Interval {
    let combined = |margin: fn(&Interval) -> f64| {
        let squares: f64 = intervals.iter().map(|one| margin(one).powi(2)).sum();
        squares.sqrt() / intervals.len() as f64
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
        for audit in audits {
            audits[0].check_same_data(audit)?;
        }
        let is_common = |name: &String| {
            audits
                .iter()
                .all(|audit| deciding_cell(audit, name).is_some())
        };
        let records = audits[0].evidence.header.corpora.iter();
        let (corpora, left_out): (Vec<_>, Vec<_>) = records
            .map(|corpus| corpus.member.name.clone())
            .partition(is_common);
        if corpora.is_empty() {
            return Err(Error::Input("no corpus has a leave-one-out or fixed cell, unseen in training, in all of these audits".into()));
        }
        let mut ranked: Vec<_> = audits
            .iter()
            .map(|audit| Ranked::new(audit, &corpora))
            .collect();
        ranked.sort_by(|one, other| other.mean.total_cmp(&one.mean));

        let first = &ranked[0];
        let targets: Vec<_> = corpora
            .iter()
            .map(|name| first.audit.target(name))
            .collect();
        let mut rows = vec![first.row(None)];
        for other in &ranked[1..] {
            rows.push(other.row(Some(first.lead(other, &targets))));
        }
        Ok(Self {
            corpora,
            left_out,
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
        let table = text::table(&rows);
        let left_out = text::as_markdown(&self.left_out.join(", "));
        if left_out.is_empty() {
            return table;
        }
        format!(
            "{table}\n\nLeft out, as some candidate saw it or has no deciding cell on it: {left_out}."
        )
    }
}
