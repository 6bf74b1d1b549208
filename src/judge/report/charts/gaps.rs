//! The chart of each corpus's gap to its baseline.

use crate::judge::analysis::interval::Interval;
use crate::judge::policy::{Criterion, Finding, Verdict};
use crate::judge::report::Report;
use crate::util::text::{as_html, percent};

/// The distances between ticks to choose from, finest first.
const TICK_STEPS: [f64; 4] = [0.05, 0.1, 0.2, 0.5];
/// The finest step is taken that covers the data in this many steps.
const MAX_STEPS: f64 = 4.0;
/// Where the axis begins, and how long it is, in percent of the chart's width.
const LEFT: f64 = 10.0;
const WIDTH: f64 = 80.0;

/// Each deciding cell's gap to its baseline, with its interval and the most that the policy allows.
/// Empty if no gap was judged.
pub fn gaps(report: &Report) -> String {
    let mut rows = Vec::new();
    for finding in &report.judgement.criteria {
        if finding.criterion == Criterion::Gap
            && finding.is_judged()
            && !finding.with_learned
            && let Some(gap) = finding.interval
        {
            let is_advisory = report.judgement.is_advisory(&finding.corpus);
            rows.push(Row {
                finding,
                gap,
                is_advisory,
            });
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let limit = report.policy.gap;
    let axis = Axis::covering(&rows, limit);

    let mut grid = String::new();
    let mut labels = String::new();
    for tick in axis.ticks() {
        grid += &axis.vertical_line(tick, "grid");
        labels += &format!(
            r#"<text x="{}" y="16">{:.0}</text>"#,
            axis.x(tick),
            100.0 * tick
        );
    }
    grid += &axis.vertical_line(limit, "limit");

    let mut html = String::from("<figure><div class=\"gaps\">\n");
    for row in &rows {
        html += &row.to_html(&axis, &grid);
    }
    html += &format!("<span></span><svg aria-hidden=\"true\">{labels}</svg><span></span></div>");
    html += &format!(
        "<figcaption>Points of accuracy under the baseline, with 95% intervals. The dashed line is \
         the most allowed, {}.</figcaption></figure>\n",
        percent(limit)
    );
    html
}

struct Row<'a> {
    finding: &'a Finding,
    gap: Interval,
    is_advisory: bool,
}

impl Row<'_> {
    fn to_html(&self, axis: &Axis, grid: &str) -> String {
        let Interval { value, low, high } = self.gap;
        let name = as_html(&self.finding.corpus);
        // Not "pass": the corpus may still fail another criterion.
        let outcome = match self.finding.result {
            Verdict::Fail => "too far",
            _ if self.is_advisory => "advisory",
            Verdict::Pass => "small gap",
            Verdict::Inconclusive => "unsettled",
        };
        let fill = match self.finding.result {
            Verdict::Pass | Verdict::Fail => "solid",
            Verdict::Inconclusive => "hollow",
        };
        let description = format!(
            "{name}: {} points, from {} to {}",
            percent(value),
            percent(low),
            percent(high)
        );
        let range = format!(
            r#"<line class="range" x1="{}" x2="{}" y1="50%" y2="50%"/>"#,
            axis.x(low),
            axis.x(high)
        );
        let dot = format!(
            r#"<circle class="{fill}" cx="{}" cy="50%" r="4.5"/>"#,
            axis.x(value)
        );
        let svg = format!(r#"<svg role="img" aria-label="{description}">{grid}{range}{dot}</svg>"#);
        format!("<span>{name}</span>{svg}<span>{outcome}</span>\n")
    }
}

/// An axis with a tick at each multiple of `step`, from `first_tick` steps to `last_tick` steps.
struct Axis {
    step: f64,
    first_tick: i32,
    last_tick: i32,
}

impl Axis {
    /// The axis that holds zero, the limit and every interval.
    fn covering(rows: &[Row], limit: f64) -> Self {
        let mut low = limit.min(0.0);
        let mut high = limit.max(0.0);
        for row in rows {
            low = low.min(row.gap.low);
            high = high.max(row.gap.high);
        }
        let [.., coarsest] = TICK_STEPS;
        let step = TICK_STEPS
            .into_iter()
            .find(|step| (high - low) / step <= MAX_STEPS)
            .unwrap_or(coarsest);
        Self {
            step,
            first_tick: (low / step).floor() as i32,
            last_tick: ((high / step).ceil() as i32).max(1),
        }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.first_tick..=self.last_tick).map(|tick| f64::from(tick) * self.step)
    }

    fn x(&self, value: f64) -> String {
        let steps_from_left = value / self.step - f64::from(self.first_tick);
        let steps = f64::from(self.last_tick - self.first_tick);
        format!("{:.2}%", LEFT + WIDTH * steps_from_left / steps)
    }

    fn vertical_line(&self, value: f64, class: &str) -> String {
        let x = self.x(value);
        format!(r#"<line class="{class}" x1="{x}" x2="{x}" y1="0" y2="100%"/>"#)
    }
}
