//! The section "Every cell": a table for each condition of a learner's audit.

use serde::Serialize;

use super::Report;
use super::figures::{list, optional_percent, with_interval};
use crate::judge::analysis::Scores;
use crate::record::protocol::Condition;

/// The cells of one condition.
#[derive(Serialize)]
pub struct ConditionTable {
    /// The condition's name, with a capital.
    title: String,
    cells: Vec<CellRow>,
}

#[derive(Serialize)]
struct CellRow {
    target: String,
    sources: String,
    accuracy: String,
    seed_deviation: String,
    gap: String,
}

pub(super) fn tables(report: &Report) -> Vec<ConditionTable> {
    let mut tables = Vec::new();
    for summary in &report.conditions {
        let mut title = summary.condition.to_string();
        title[..1].make_ascii_uppercase();
        let cells = report
            .cells
            .iter()
            .filter(|cell| cell.condition == summary.condition);
        tables.push(ConditionTable {
            title,
            cells: cells.map(CellRow::new).collect(),
        });
    }
    tables
}

impl CellRow {
    fn new(cell: &Scores) -> Self {
        let sources = if cell.condition == Condition::LeaveOneOut {
            "all others".into()
        } else {
            list(&cell.sources)
        };
        Self {
            target: cell.target.clone(),
            sources,
            accuracy: with_interval(Some(cell.accuracy_interval)),
            seed_deviation: optional_percent(cell.accuracy_sd),
            gap: with_interval(cell.gap),
        }
    }
}
