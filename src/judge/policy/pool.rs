//! The gap of the advisory corpora taken together. Each alone may be too small to say much.

use serde::Serialize;

use super::overlap::Overlaps;
use super::{Criterion, Finding, Standing};

/// The mean of the advisory corpora's gaps, each weighed by its people, who are counted by their weight.
#[derive(Debug, Serialize)]
pub struct PooledGap {
    /// The corpora that are in it.
    pub corpora: Vec<String>,
    /// How far the accuracy lies under the baselines'.
    pub value: f64,
    /// The most that the policy allows.
    pub threshold: f64,
}

impl PooledGap {
    /// `None` if no advisory corpus has a gap that counts.
    pub(super) fn new(
        standings: &[Standing],
        findings: &[Finding],
        overlaps: &Overlaps,
        threshold: f64,
    ) -> Option<Self> {
        let gap_of = |place: usize| {
            let standing = &standings[place];
            let is_its_gap =
                |it: &&Finding| it.corpus == standing.corpus && it.criterion == Criterion::Gap;
            // With learned images, it has two gaps.
            let judged = findings
                .iter()
                .filter(is_its_gap)
                .filter(|it| it.is_judged());
            let gap = judged
                .filter_map(|it| Some(it.interval?.value))
                .reduce(f64::max)?;
            // A good result on images that are counted already must not hide a bad one.
            let is_counted = overlaps.partners[place]
                .iter()
                .any(|&it| standings[it].decisive);
            (standing.pools_its_gap() && (!is_counted || gap > threshold)).then_some(gap)
        };
        let gaps: Vec<_> = (0..standings.len()).map(gap_of).collect();

        // Corpora that count as one enter once, with the worst of their gaps.
        let mut sum = 0.0;
        let mut people = 0.0;
        for family in &overlaps.families {
            let pooled = family.iter().filter(|&&place| gaps[place].is_some());
            let worst = family
                .iter()
                .filter_map(|&place| gaps[place])
                .reduce(f64::max);
            let most = pooled.map(|&place| standings[place].weighted_people).max();
            if let (Some(worst), Some(most)) = (worst, most) {
                sum += worst * most as f64;
                people += most as f64;
            }
        }
        let pooled = standings.iter().zip(&gaps).filter(|(_, gap)| gap.is_some());
        (people > 0.0).then(|| Self {
            corpora: pooled
                .map(|(standing, _)| standing.corpus.clone())
                .collect(),
            value: sum / people,
            threshold,
        })
    }

    /// Whether it is small enough for a pass.
    pub fn is_met(&self) -> bool {
        self.value <= self.threshold
    }
}
