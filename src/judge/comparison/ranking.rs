//! Several audits in one table.

use serde::Serialize;

use super::formats::span;
use super::{Audit, Side};
use crate::judge::analysis::interval::Interval;
use crate::judge::analysis::{ALPHA, Scores, mean};
use crate::judge::policy::Verdict;
use crate::util::text::{self, percent};

#[derive(Serialize)]
pub struct Ranking {
    /// The corpora that every audit has a deciding cell on, and that no candidate was trained on.
    corpora: Vec<String>,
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

impl Ranking {
    pub fn new(audits: &[Audit]) -> Result<Self, String> {
        audits
            .iter()
            .try_for_each(|audit| audits[0].check_same_data(audit))?;
        fn deciding<'a>(audit: &'a Audit, name: &str) -> Option<&'a Scores> {
            audit.cells.iter().find(|cell| {
                cell.target == name && cell.condition.decides() && !cell.exposure.is_seen()
            })
        }
        let names = audits[0]
            .evidence
            .header
            .corpora
            .iter()
            .map(|corpus| corpus.member.name.clone());
        let (corpora, left_out): (Vec<_>, Vec<_>) =
            names.partition(|name| audits.iter().all(|audit| deciding(audit, name).is_some()));
        if corpora.is_empty() {
            return Err(
                "no corpus has a leave-one-out or fixed cell, unseen in training, in all of these audits".into()
            );
        }
        let cells = |audit| corpora.iter().filter_map(move |name| deciding(audit, name));
        let overall =
            |audit| mean(cells(audit).map(|cell| cell.metrics.accuracy)).unwrap_or_default();
        let mut order: Vec<_> = audits.iter().collect();
        order.sort_by(|one, other| overall(other).total_cmp(&overall(one)));

        let (first, targets): (_, Vec<_>) = (
            order[0],
            corpora.iter().map(|name| order[0].target(name)).collect(),
        );
        let row = |(place, &audit): (usize, &&Audit)| {
            let lead = |((best, own), target): ((&Scores, &Scores), &Option<_>)| {
                let (best_cell, own_cell) = (best.cell(), own.cell());
                Side::new(first, best, &best_cell, target.as_ref())
                    .lead(&Side::new(audit, own, &own_cell, target.as_ref()), ALPHA)
            };
            let own: Vec<_> = corpora
                .iter()
                .filter_map(|name| deciding(audit, name))
                .collect();
            let leads: Vec<_> = cells(first)
                .zip(own.iter().copied())
                .zip(&targets)
                .map(lead)
                .collect();
            // The corpora are independent, so the reaches of their intervals add in squares.
            let reach = |side: fn(&Interval) -> f64| {
                leads
                    .iter()
                    .map(|lead| side(lead).powi(2))
                    .sum::<f64>()
                    .sqrt()
                    / leads.len() as f64
            };
            let value = mean(leads.iter().map(|lead| lead.value)).unwrap_or_default();
            let (low, high) = (
                value - reach(|lead| lead.value - lead.low),
                value + reach(|lead| lead.high - lead.value),
            );
            let accuracies: Vec<_> = own.iter().map(|cell| cell.metrics.accuracy).collect();
            Row {
                candidate: audit.evidence.header.candidate.name.clone(),
                folder: audit.folder.clone(),
                verdict: audit.verdict,
                mean: mean(accuracies.clone()).unwrap_or_default(),
                accuracies,
                behind_first: (place > 0).then_some(Interval { value, low, high }),
            }
        };
        let rows = order.iter().enumerate().map(row).collect();
        Ok(Self {
            corpora,
            left_out,
            rows,
        })
    }

    pub fn markdown(&self) -> String {
        let head = [
            "candidate",
            "audit",
            "verdict",
            "mean",
            "behind the first (95% interval)",
        ]
        .map(String::from);
        let mut rows = vec![[&head[..], &self.corpora].concat()];
        for row in &self.rows {
            let behind = row.behind_first.map(span).unwrap_or_default();
            let start = [
                row.candidate.clone(),
                row.folder.clone(),
                row.verdict.to_string(),
                percent(row.mean),
                behind,
            ];
            rows.push(
                start
                    .into_iter()
                    .chain(row.accuracies.iter().copied().map(percent))
                    .collect(),
            );
        }
        let left_out = text::as_markdown(&self.left_out.join(", "));
        let note = (!left_out.is_empty()).then(|| {
            format!(
                "\n\nLeft out, as some candidate saw it or has no deciding cell on it: {left_out}."
            )
        });
        text::table(&rows) + &note.unwrap_or_default()
    }
}
