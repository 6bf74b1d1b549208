//! Reads tables of results and of corpora, shaped as the paper's are, and writes a study for a terminal.

use std::collections::{BTreeMap, HashMap};

use serde::de::DeserializeOwned;

use super::{CorpusFacts, Study};
use crate::record::protocol::{Cell, Condition};
use crate::util::error::{Error, Result};
use crate::util::table::{Row, Table};
use crate::util::text;

pub const RESULT_COLUMNS: [&str; 4] = ["condition", "sources", "target", "accuracy"];
pub const CORPUS_COLUMNS: [&str; 3] = ["corpus", "setting", "train"];
const MAX_CORPORA: usize = 1000;

fn word<T: DeserializeOwned>(table: &Table, row: &Row, column: usize) -> Result<T> {
    serde_json::from_value(
        row.cell(column)
            .to_lowercase()
            .replace([' ', '_'], "-")
            .into(),
    )
    .map_err(|cause| table.fault(row, cause))
}

/// Each model's study. A table with no column `model` is of one.
pub fn studies(results: &Table, corpora: &Table) -> Result<BTreeMap<String, Study>> {
    let [name, setting, train] = CORPUS_COLUMNS.map(|column| corpora.need(column));
    let (name, setting, train, mut facts) = (name?, setting?, train?, Vec::<CorpusFacts>::new());
    for row in &corpora.rows {
        let (name, count) = (row.cell(name).to_lowercase(), row.cell(train));
        if facts.len() == MAX_CORPORA || facts.iter().any(|corpus| corpus.name == name) {
            return Err(corpora.fault(
                row,
                format!("`{name}` is listed twice, or is past the limit of {MAX_CORPORA} corpora"),
            ));
        }
        let train = count.parse().map_err(|_| {
            corpora.fault(row, format!("`{count}` is not a count, in plain digits"))
        })?;
        facts.push(CorpusFacts {
            name,
            setting: word(corpora, row, setting)?,
            train,
        });
    }

    let [condition, sources, target, accuracy] = RESULT_COLUMNS.map(|column| results.need(column));
    let (condition, sources, target, accuracy) = (condition?, sources?, target?, accuracy?);
    let (mut models, mut lines) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
    for row in &results.rows {
        let names = row
            .cell(sources)
            .split('+')
            .map(|name| name.trim().to_lowercase())
            .filter(|name| !name.is_empty());
        let mut cell = Cell {
            condition: word(results, row, condition)?,
            sources: names.collect(),
            target: row.cell(target).to_lowercase(),
        };
        cell.sources.sort();
        let is_unknown = |name: &&String| facts.iter().all(|corpus| corpus.name != **name);
        if let Some(unknown) = cell.sources.iter().chain([&cell.target]).find(is_unknown) {
            return Err(results.fault(
                row,
                format!("{} has no corpus `{unknown}`", corpora.path.display()),
            ));
        }
        if matches!(
            cell.condition,
            Condition::WithinCorpus | Condition::SingleSource
        ) && cell.sources.len() != 1
        {
            return Err(results.fault(row, format!("a {} cell has one source", cell.condition)));
        }
        let model = results
            .column("model")
            .map_or("model", |column| row.cell(column));
        if let Some(line) = lines.insert((model, format!("{cell:?}")), row.line) {
            return Err(results.fault(
                row,
                format!("row {line} is for the same cell; keep one, with the mean of the runs"),
            ));
        }
        let score = results.number(row, accuracy)?;
        if !(0.0..=100.0).contains(&score) {
            return Err(results.fault(
                row,
                format!("the accuracy {score} is neither a percentage nor a fraction"),
            ));
        }
        models
            .entry(model.to_owned())
            .or_default()
            .push((cell, score));
    }
    if models.is_empty() {
        return Err(Error::in_file(&results.path, "it has no rows"));
    }
    Ok(models
        .into_iter()
        .map(|(model, cells)| (model, Study::new(&cells, &facts)))
        .collect())
}

impl Study {
    /// As Markdown, which also reads as plain text.
    pub fn describe(&self) -> String {
        let figure =
            |value: Option<&f64>| value.map(|value| format!("{value:.3}")).unwrap_or_default();
        let line = |first: &str, rest: Vec<String>| [vec![first.to_owned()], rest].concat();
        let figures = |means: &BTreeMap<_, _>| {
            self.mean
                .keys()
                .map(|condition| figure(means.get(condition)))
                .collect::<Vec<_>>()
        };
        let mut rows = vec![line(
            "target",
            self.mean
                .keys()
                .map(ToString::to_string)
                .chain(["best single source".into()])
                .collect(),
        )];
        for row in &self.targets {
            let best = row
                .best_source
                .as_ref()
                .map(|source| format!("{} {source}", figure(row.best_source_accuracy.as_ref())));
            rows.push(line(
                &row.target,
                [figures(&row.mean), vec![best.unwrap_or_default()]].concat(),
            ));
        }
        let gap = self
            .best_source_gap
            .map(|gap| format!("{gap:+.3} on within-corpus"));
        rows.push(line(
            "mean",
            [figures(&self.mean), vec![gap.unwrap_or_default()]].concat(),
        ));
        let mut parts = vec![text::table(&rows)];
        if !self.matrix.is_empty() {
            let mut rows = vec![line(
                "source",
                self.targets.iter().map(|row| row.target.clone()).collect(),
            )];
            for (source, scores) in &self.matrix {
                rows.push(line(
                    source,
                    self.targets
                        .iter()
                        .map(|row| figure(scores.get(&row.target)))
                        .collect(),
                ));
            }
            parts.push(text::table(&rows));
        }
        let between = self.settings.iter().map(|row| {
            let (source, target, cells) = (row.source, row.target, text::count(row.cells, "cell"));
            format!(
                "- One source, {source:?} to {target:?}: {:.3} over {cells}.",
                row.accuracy
            )
        });
        let effect = self.size_effect.map(|effect| {
            let (slope, error, t) = (effect.slope, effect.standard_error, effect.t);
            format!("- Ten times the training images: {slope:+.3} (standard error {error:.3}, t = {t:.2}).")
        });
        parts.push(between.chain(effect).collect::<Vec<_>>().join("\n"));
        parts.join("\n\n").trim_end().to_owned()
    }
}
