//! The page's charts, as inline SVG. Places across are percentages, so text keeps its size at any width.

use super::Report;
use crate::judge::analysis::interval::Interval;
use crate::judge::policy::{Criterion, Verdict};
use crate::judge::study::Study;
use crate::record::protocol::Condition;
use crate::util::text::{as_html, percent};

/// Each deciding cell's gap to its baseline, with its interval and the most that the policy allows.
pub fn gaps(report: &Report) -> String {
    let findings = report
        .judgement
        .criteria
        .iter()
        .filter(|finding| finding.criterion == Criterion::Gap);
    let rows: Vec<_> = findings
        .filter_map(|finding| Some((finding, finding.interval?)))
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    let limit = report.policy.gap;
    let ends = rows
        .iter()
        .flat_map(|(_, gap)| [gap.low, gap.high])
        .chain([0.0, limit]);
    let (low, high) = (ends.clone().fold(0.0, f64::min), ends.fold(0.0, f64::max));
    let step = [0.05, 0.1, 0.2, 0.5]
        .into_iter()
        .find(|step| (high - low) / step <= 4.0)
        .unwrap_or(0.5);
    let (first, last) = (
        (low / step).floor() as i32,
        ((high / step).ceil() as i32).max(1),
    );
    let x = |value: f64| {
        format!(
            "{:.2}%",
            10.0 + 80.0 * (value / step - f64::from(first)) / f64::from(last - first)
        )
    };
    let upright = |value, class| {
        format!(
            r#"<line class="{class}" x1="{0}" x2="{0}" y1="0" y2="100%"/>"#,
            x(value)
        )
    };
    let ticks = (first..=last).map(|tick| f64::from(tick) * step);
    let grid: String = ticks
        .clone()
        .map(|tick| upright(tick, "grid"))
        .chain([upright(limit, "limit")])
        .collect();
    let mut html = String::from("<figure><div class=\"gaps\">\n");
    for (finding, Interval { value, low, high }) in rows {
        let (name, (outcome, fill)) = (
            as_html(&finding.corpus),
            // Not "pass": the corpus may still fail another criterion.
            match finding.result {
                Verdict::Pass => ("small gap", "solid"),
                Verdict::Fail => ("too far", "solid"),
                Verdict::Inconclusive => ("unsettled", "hollow"),
            },
        );
        let said = format!(
            "{name}: {} points, from {} to {}",
            percent(value),
            percent(low),
            percent(high)
        );
        html += &format!(
            r#"<span>{name}</span><svg role="img" aria-label="{said}">{grid}<line class="range" x1="{}" x2="{}" y1="50%" y2="50%"/><circle class="{fill}" cx="{}" cy="50%" r="4.5"/></svg><span>{outcome}</span>"#,
            x(low),
            x(high),
            x(value),
        );
        html.push('\n');
    }
    let labels: String = ticks
        .map(|tick| format!(r#"<text x="{}" y="16">{:.0}</text>"#, x(tick), 100.0 * tick))
        .collect();
    let caption = format!(
        "Points of accuracy under the baseline, with 95% intervals. The dashed line is the most allowed, {}.",
        percent(limit)
    );
    format!(
        "{html}<span></span><svg aria-hidden=\"true\">{labels}</svg><span></span></div><figcaption>{caption}</figcaption></figure>\n"
    )
}

/// Each cell's accuracy against its training images, with the mixed model's line.
pub fn sizes(study: &Study) -> String {
    const HEIGHT: f64 = 260.0;
    let logs = study
        .sizes
        .iter()
        .map(|point| (point.training_images as f64).log10());
    let Some((least, most)) = logs
        .clone()
        .reduce(f64::min)
        .zip(logs.clone().reduce(f64::max))
    else {
        return String::new();
    };
    let (first, last) = (least.floor(), most.ceil().max(least.floor() + 1.0));
    let x = |log: f64| format!("{:.2}%", 13.0 + 78.0 * (log - first) / (last - first));
    let y = |accuracy: f64| format!("{:.1}", 12.0 + HEIGHT * (1.0 - accuracy));
    let mut svg = String::new();
    for level in (0..=4).map(|quarter| f64::from(quarter) / 4.0) {
        let (from, to, at) = (x(first), x(last), y(level));
        svg += &format!(r#"<line class="grid" x1="{from}" x2="{to}" y1="{at}" y2="{at}"/>"#);
        svg += &format!(
            r#"<text class="level" x="11%" y="{at}" dy="4">{:.0}</text>"#,
            100.0 * level
        );
    }
    for power in first as u32..=last as u32 {
        let (at, count) = (x(power.into()), 10_u64.pow(power % 3));
        let unit = ["", "k", "M"].get(power as usize / 3).unwrap_or(&"G");
        svg += &format!(
            r#"<line class="grid" x1="{at}" x2="{at}" y1="{}" y2="{}"/>"#,
            y(0.0),
            y(1.0)
        );
        svg += &format!(
            r#"<text x="{at}" y="{}">{count}{unit}</text>"#,
            HEIGHT + 30.0
        );
    }
    for (point, log) in study.sizes.iter().zip(logs) {
        let (class, radius) = match point.condition {
            Condition::SingleSource => ("hollow", 3),
            Condition::LeaveOneOut => ("solid", 4),
            _ => ("grey", 3),
        };
        svg += &format!(
            r#"<circle class="{class}" cx="{}" cy="{}" r="{radius}"/>"#,
            x(log),
            y(point.accuracy)
        );
    }
    let mut caption =
        "Accuracy (%) against training images, with a dot for each cell: hollow for one source, grey for a setting's \
        sources, and black for leave-one-out."
            .to_owned();
    if let Some(effect) = study.size_effect {
        let [from, to] =
            [least, most].map(|log| y((effect.intercept + effect.slope * log).clamp(0.0, 1.0)));
        svg += &format!(
            r#"<line class="range" x1="{}" x2="{}" y1="{from}" y2="{to}"/>"#,
            x(least),
            x(most)
        );
        caption += " The line is the mixed model's.";
    }
    let height = HEIGHT + 38.0;
    format!(
        "<figure><svg class=\"sizes\" height=\"{height}\" role=\"img\" aria-label=\"Accuracy against training images\">{svg}</svg><figcaption>{caption}</figcaption></figure>\n"
    )
}
