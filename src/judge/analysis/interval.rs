//! Confidence intervals that take each person as one cluster. All are closed forms, so `verify` repeats them.
//!
//! A share's interval is Korn and Graubard's (Survey Methodology, 1998): Clopper and Pearson's, on an
//! effective sample size from the leave-one-cluster-out jackknife. Two guards keep it honest with little
//! evidence: degrees of freedom count clusters by their weight, and the design effect has a floor.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF, StudentsT};

/// The correlation within a person that is assumed until the data can show a lower one.
const ASSUMED_CORRELATION: f64 = 0.35;
/// The number of informative clusters at which half of that assumption is dropped.
const HALF_EVIDENCE: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// An estimate whose interval can be had at any level.
pub trait Estimate: Send {
    /// `alpha` is the chance of missing on either side together: 0.05 for 95%.
    fn interval(&self, alpha: f64) -> Interval {
        self.grown(alpha, 1.0)
    }

    /// The interval that so many `times` as many people would give, if they were like these.
    fn grown(&self, alpha: f64, times: f64) -> Interval;
}

/// The mean over strata of each stratum's mean value. With one stratum, it is the plain mean.
pub struct Share {
    value: f64,
    /// How far the value moves when each cluster is left out, about the mean of those moves.
    moves: Vec<f64>,
    size: f64,
    freedom: f64,
    images: f64,
}

impl Share {
    /// `values` lie from 0 to 1, `clusters` count up from 0, and `stratum` gives an image's, from 0 to 7.
    pub fn new(values: &[f64], clusters: &[usize], stratum: impl Fn(usize) -> usize) -> Self {
        const STRATA: usize = 8;
        // The sum of the values, and the count of the images.
        let (mut totals, mut parts) = (
            [(0.0, 0.0); STRATA],
            vec![[(0.0, 0.0); STRATA]; clusters.iter().max().map_or(0, |last| last + 1)],
        );
        for (image, (value, &cluster)) in values.iter().zip(clusters).enumerate() {
            for tally in [
                &mut totals[stratum(image)],
                &mut parts[cluster][stratum(image)],
            ] {
                *tally = (tally.0 + value, tally.1 + 1.0);
            }
        }
        let present: Vec<_> = (0..STRATA)
            .filter(|&stratum| totals[stratum].1 > 0.0)
            .collect();
        let over_strata = |term: &dyn Fn(usize) -> f64| {
            present.iter().map(|&stratum| term(stratum)).sum::<f64>() / present.len() as f64
        };
        let value = over_strata(&|stratum| totals[stratum].0 / totals[stratum].1);
        let without = |part: &[(f64, f64); STRATA]| {
            over_strata(&|stratum| match (totals[stratum], part[stratum]) {
                (total, part) if total.1 > part.1 => (total.0 - part.0) / (total.1 - part.1),
                (total, _) => total.0 / total.1,
            })
        };
        let (mut moves, count): (Vec<_>, _) =
            (parts.iter().map(without).collect(), parts.len() as f64);
        let centre = moves.iter().sum::<f64>() / count;
        moves.iter_mut().for_each(|moved| *moved -= centre);
        let variance = (count - 1.0) / count * dot(&moves, &moves);

        // Kish's sums of squared weights, by image and by cluster.
        let by_image = over_strata(&|stratum| totals[stratum].1.recip()) / present.len() as f64;
        let by_cluster: f64 = parts
            .iter()
            .map(|part| over_strata(&|stratum| part[stratum].1 / totals[stratum].1).powi(2))
            .sum();
        let spread = value * (1.0 - value);
        let correlation =
            ASSUMED_CORRELATION * HALF_EVIDENCE / (HALF_EVIDENCE + 4.0 * spread / by_cluster);
        let most = (by_image + correlation * (by_cluster - by_image)).recip();
        let size = if spread > 1e-12 && spread < most * variance {
            spread / variance
        } else {
            most
        };
        Self {
            value,
            moves,
            size,
            freedom: by_cluster.recip() - 1.0,
            images: by_image.recip(),
        }
    }

    pub fn plain(values: &[f64], clusters: &[usize]) -> Self {
        Self::new(values, clusters, |_| 0)
    }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

/// The point below which a share `probability` of a distribution lies, by halving `0..=1` down to rounding.
fn quantile(probability: f64, cdf: impl Fn(f64) -> f64) -> f64 {
    (2..50).fold(0.5, |point, step| {
        point + 0.5_f64.powi(step) * if cdf(point) < probability { 1.0 } else { -1.0 }
    })
}

impl Estimate for Share {
    fn grown(&self, alpha: f64, times: f64) -> Interval {
        let (value, tail) = (self.value, alpha / 2.0);
        if self.moves.len() < 2 {
            return Interval {
                value,
                low: 0.0,
                high: 1.0,
            };
        }
        let t = |freedom: f64| {
            StudentsT::new(0.0, 1.0, freedom.clamp(1.0, 1e4))
                .expect("positive")
                .inverse_cdf(1.0 - tail)
        };
        let [images, people] =
            [self.images - 1.0, self.freedom].map(|freedom| t(times * freedom + (times - 1.0)));
        let size = times * self.size * (images / people).powi(2).min(1.0);
        let (hits, misses) = (size * value, size * (1.0 - value));
        let bound = |alpha: f64, beta: f64, probability| {
            Beta::new(alpha, beta).map(|beta| quantile(probability, |point| beta.cdf(point)))
        };
        let low = if hits > 1e-9 {
            bound(hits, misses + 1.0, tail).unwrap_or(0.0)
        } else {
            0.0
        };
        let high = if misses > 1e-9 {
            bound(hits + 1.0, misses, 1.0 - tail).unwrap_or(1.0)
        } else {
            1.0
        };
        Interval { value, low, high }
    }
}

/// The mean of `first - second` on the same images. It is the share where the first is ahead less the share
/// where it is behind, with their intervals joined by Zou and Donner's method (Statistics in Medicine, 2008).
pub struct Difference([Share; 2]);

impl Difference {
    pub fn new(first: &[f64], second: &[f64], clusters: &[usize]) -> Self {
        let lead = |one: &[f64], other: &[f64]| {
            one.iter()
                .zip(other)
                .map(|(one, other)| (one - other).max(0.0))
                .collect::<Vec<_>>()
        };
        Self(
            [lead(first, second), lead(second, first)]
                .map(|values| Share::plain(&values, clusters)),
        )
    }
}

impl Estimate for Difference {
    fn grown(&self, alpha: f64, times: f64) -> Interval {
        let [ahead, behind] = &self.0;
        let scale = (dot(&ahead.moves, &ahead.moves) * dot(&behind.moves, &behind.moves)).sqrt();
        // A positive correlation would narrow the interval, and with few people it is mostly chance.
        let correlation = if scale > 1e-18 {
            (dot(&ahead.moves, &behind.moves) / scale).min(0.0)
        } else {
            0.0
        };
        let reach = |one: f64, other: f64| {
            (one * one + other * other - 2.0 * correlation * one * other).sqrt()
        };
        let (ahead, behind) = (ahead.grown(alpha, times), behind.grown(alpha, times));
        let value = ahead.value - behind.value;
        Interval {
            value,
            low: (value - reach(ahead.value - ahead.low, behind.high - behind.value)).max(-1.0),
            high: (value + reach(ahead.high - ahead.value, behind.value - behind.low)).min(1.0),
        }
    }
}
