//! Audits and their differences, written for a person and for a CI system.

use super::{Audit, Change, Diff};
use crate::judge::analysis::interval::Interval;
use crate::record::emotion::Emotion;
use crate::record::protocol::Condition;
use crate::util::text::{self, as_html, as_markdown, percent};

/// Flipped images that a summary names for each cell. The JSON has them all.
const FLIPS_SHOWN: usize = 20;

pub(super) fn span(Interval { value, low, high }: Interval) -> String {
    format!("{} ({} to {})", percent(value), percent(low), percent(high))
}

impl Audit {
    /// The paper's table of vendors, for a candidate that can miss a face.
    pub fn describe_failures(&self) -> Option<String> {
        self.evidence.header.provenance.as_ref()?;
        let mut rows = vec![["corpus", "no face", "neutral"].map(String::from).to_vec()];
        for (cell, detail) in self
            .cells
            .iter()
            .filter_map(|cell| Some((cell, cell.detail.as_ref()?)))
        {
            let neutral = detail
                .classes
                .iter()
                .find(|class| class.name == Emotion::Neutral.name());
            let [missed, neutral] = [
                Some(cell.no_face),
                neutral
                    .map(|class| class.images)
                    .or((detail.hidden == 0).then_some(0)),
            ]
            .map(|count| {
                count.map_or("sealed".into(), |count| {
                    percent(count as f64 / cell.images as f64)
                })
            });
            rows.push(vec![cell.target.clone(), missed, neutral]);
        }
        Some(text::table(&rows))
    }
}

impl Change {
    fn name(&self) -> String {
        let cell = &self.cell;
        match cell.condition {
            Condition::Fixed => cell.target.clone(),
            Condition::LeaveOneOut | Condition::WithinCorpus => {
                format!("{}, {}", cell.target, cell.condition)
            }
            _ => format!(
                "{} from {}, {}",
                cell.target,
                cell.sources.join("+"),
                cell.condition
            ),
        }
    }

    fn outcome(&self) -> &'static str {
        match (self.is_real, self.is_past_tolerance) {
            (true, _) => "regression: more than chance",
            (_, true) => "regression: past the tolerance",
            _ => "ok",
        }
    }

    /// Those that got worse come first.
    fn flipped(&self) -> Vec<String> {
        let mut flips: Vec<_> = self.flips.iter().flatten().collect();
        flips.sort_by_key(|flip| !flip.is_worse);
        let mut lines: Vec<_> = (flips.iter().take(FLIPS_SHOWN))
            .map(|flip| {
                let way = if flip.is_worse { "worse" } else { "better" };
                format!(
                    "{way}: {} is {}; was {}, now {}",
                    flip.path,
                    flip.label,
                    flip.old.join(" "),
                    flip.new.join(" ")
                )
            })
            .collect();
        lines.extend(
            (flips.len() > FLIPS_SHOWN)
                .then(|| format!("and {} more, which --json lists", flips.len() - FLIPS_SHOWN)),
        );
        lines
    }
}

impl Diff {
    pub fn markdown(&self) -> String {
        let (regressions, cells) = (
            self.cells.iter().filter(|cell| cell.regressed()).count(),
            text::count(self.cells.len(), "cell"),
        );
        let headline = if self.regressed {
            format!("Regression in {regressions} of {cells}")
        } else {
            format!("No regression in {cells}")
        };
        let mut rows = vec![
            [
                "cell",
                "old",
                "new",
                "change (95% interval)",
                "worse",
                "better",
                "outcome",
            ]
            .map(String::from)
            .to_vec(),
        ];
        for cell in &self.cells {
            let flips = |is_worse| {
                cell.flips.as_ref().map(|flips| {
                    flips
                        .iter()
                        .filter(|flip| flip.is_worse == is_worse)
                        .count()
                })
            };
            let [worse, better] = [true, false]
                .map(|way| flips(way).map_or("sealed".into(), |count| count.to_string()));
            rows.push(vec![
                cell.name(),
                percent(cell.old),
                percent(cell.new),
                span(cell.change),
                worse,
                better,
                cell.outcome().into(),
            ]);
        }
        let [old, new] = self.verdicts;
        let mut page = format!(
            "## {headline}\n\nThe verdict was {old}, and is {new}.\n\n{}\n",
            text::table(&rows)
        );
        for (cell, lines) in self
            .cells
            .iter()
            .map(|cell| (cell, cell.flipped()))
            .filter(|(_, lines)| !lines.is_empty())
        {
            page += &format!("\n### {}\n\n", as_markdown(&cell.name()));
            page.extend(
                lines
                    .iter()
                    .map(|line| format!("- {}\n", as_markdown(line))),
            );
        }
        page
    }

    pub fn junit(&self) -> String {
        let case = |cell: &Change| {
            let (old, new) = (percent(cell.old), percent(cell.new));
            let said = format!(
                "{}: accuracy went from {old} to {new}, a change of {}",
                cell.outcome(),
                span(cell.change)
            );
            let flips = as_html(&cell.flipped().join("\n"));
            let inner = match cell.regressed() {
                true => format!("<failure message=\"{}\">{flips}</failure>", as_html(&said)),
                false => format!("<system-out>{flips}</system-out>"),
            };
            format!(
                "    <testcase classname=\"fer-audit\" name=\"{}\">{inner}</testcase>\n",
                as_html(&cell.name())
            )
        };
        let (cases, failures): (String, _) = (
            self.cells.iter().map(case).collect(),
            self.cells.iter().filter(|cell| cell.regressed()),
        );
        let counts = format!(
            "tests=\"{}\" failures=\"{}\" errors=\"0\"",
            self.cells.len(),
            failures.count()
        );
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"fer-audit diff\" {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
        )
    }
}
