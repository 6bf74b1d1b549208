//! Audits and their differences, written for a person and for a CI system.

use super::diff::{Change, Flip};
use super::{Audit, Diff};
use crate::judge::analysis::Detail;
use crate::judge::analysis::interval::Interval;
use crate::record::emotion::Emotion;
use crate::record::protocol::Condition;
use crate::util::text::{self, as_html, as_markdown, percent};

/// Flipped images that a summary names for each cell. The JSON has them all.
const FLIPS_SHOWN: usize = 20;
/// Stands in a table for a figure that a sealed corpus hides.
const SEALED: &str = "sealed";

/// Such as `4.0 (1.5 to 6.5)`.
pub(super) fn interval_in_points(Interval { value, low, high }: Interval) -> String {
    format!("{} ({} to {})", percent(value), percent(low), percent(high))
}

/// A table's row of fixed words.
pub(super) fn row(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

impl Audit {
    /// The paper's table of vendors: for each corpus, the percentages of images with no face found and of neutral
    /// ones. Only an outside candidate has it.
    pub fn describe_failures(&self) -> Option<String> {
        self.evidence.header.provenance.as_ref()?;
        let mut rows = vec![row(&["corpus", "no face", "neutral"])];
        for cell in &self.cells {
            let Some(detail) = &cell.detail else {
                continue;
            };
            let share = |count: usize| percent(count as f64 / cell.images as f64);
            let neutral = count_neutral(detail).map_or(SEALED.into(), share);
            rows.push(vec![cell.target.clone(), share(cell.no_face), neutral]);
        }
        Some(text::table(&rows))
    }
}

/// The number of neutral images, or `None` if that class may be hidden.
fn count_neutral(detail: &Detail) -> Option<usize> {
    let mut classes = detail.classes.iter();
    match classes.find(|class| class.name == Emotion::Neutral.name()) {
        Some(neutral) => Some(neutral.images),
        None if detail.hidden == 0 => Some(0),
        None => None,
    }
}

impl Flip {
    fn line(&self) -> String {
        let way = if self.is_worse { "worse" } else { "better" };
        let old = self.old.join(" ");
        let new = self.new.join(" ");
        format!(
            "{way}: {} is {}; was {old}, now {new}",
            self.path, self.label
        )
    }
}

impl Change {
    fn name(&self) -> String {
        let target = &self.cell.target;
        let condition = self.cell.condition;
        match condition {
            Condition::Fixed => target.clone(),
            Condition::LeaveOneOut | Condition::WithinCorpus => format!("{target}, {condition}"),
            _ => format!("{target} from {}, {condition}", self.cell.sources.join("+")),
        }
    }

    fn outcome(&self) -> &'static str {
        if self.is_real {
            "regression: more than chance"
        } else if self.is_past_tolerance {
            "regression: past the tolerance"
        } else {
            "ok"
        }
    }

    fn count_flips(&self, counts: impl Fn(&Flip) -> bool) -> String {
        match &self.flips {
            Some(flips) => flips.iter().filter(|flip| counts(flip)).count().to_string(),
            None => SEALED.into(),
        }
    }

    /// A line for each of the first flipped images. Those that got worse come first.
    fn flip_lines(&self) -> Vec<String> {
        let mut flips: Vec<_> = self.flips.iter().flatten().collect();
        flips.sort_by_key(|flip| !flip.is_worse);
        let shown = flips.iter().take(FLIPS_SHOWN);
        let mut lines: Vec<_> = shown.map(|flip| flip.line()).collect();
        if flips.len() > FLIPS_SHOWN {
            let rest = flips.len() - FLIPS_SHOWN;
            lines.push(format!("and {rest} more, which --json lists"));
        }
        lines
    }

    fn junit_case(&self) -> String {
        let name = as_html(&self.name());
        let flips = as_html(&self.flip_lines().join("\n"));
        let body = if self.regressed() {
            let message = format!(
                "{}: accuracy went from {} to {}, a change of {}",
                self.outcome(),
                percent(self.old),
                percent(self.new),
                interval_in_points(self.change)
            );
            format!(
                "<failure message=\"{}\">{flips}</failure>",
                as_html(&message)
            )
        } else {
            format!("<system-out>{flips}</system-out>")
        };
        format!("    <testcase classname=\"fer-audit\" name=\"{name}\">{body}</testcase>\n")
    }
}

impl Diff {
    fn regressions(&self) -> usize {
        self.cells.iter().filter(|cell| cell.regressed()).count()
    }

    /// A summary for a person: a headline, a table of the cells, and the images that flipped.
    pub fn markdown(&self) -> String {
        let cells = text::count(self.cells.len(), "cell");
        let headline = if self.regressed {
            format!("Regression in {} of {cells}", self.regressions())
        } else {
            format!("No regression in {cells}")
        };
        let [old, new] = self.verdicts;
        let table = self.table();
        let mut page =
            format!("## {headline}\n\nThe verdict was {old}, and is {new}.\n\n{table}\n");
        for cell in &self.cells {
            let lines = cell.flip_lines();
            if !lines.is_empty() {
                page += &format!("\n### {}\n\n", as_markdown(&cell.name()));
            }
            for line in lines {
                page += &format!("- {}\n", as_markdown(&line));
            }
        }
        page
    }

    fn table(&self) -> String {
        let head = [
            "cell",
            "old",
            "new",
            "change (95% interval)",
            "worse",
            "better",
            "outcome",
        ];
        let mut rows = vec![row(&head)];
        for cell in &self.cells {
            rows.push(vec![
                cell.name(),
                percent(cell.old),
                percent(cell.new),
                interval_in_points(cell.change),
                cell.count_flips(|flip| flip.is_worse),
                cell.count_flips(|flip| !flip.is_worse),
                cell.outcome().into(),
            ]);
        }
        text::table(&rows)
    }

    /// JUnit XML for a CI system, with one test case for each cell.
    pub fn junit(&self) -> String {
        let cases: String = self.cells.iter().map(Change::junit_case).collect();
        let tests = self.cells.len();
        let failures = self.regressions();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{tests}" failures="{failures}" errors="0">
  <testsuite name="fer-audit diff" tests="{tests}" failures="{failures}" errors="0">
{cases}  </testsuite>
</testsuites>
"#
        )
    }
}
