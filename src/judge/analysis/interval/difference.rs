//! The interval of a paired difference, by Zou and Donner's method (Statistics in Medicine, 2008).

use super::{Estimate, Interval, Over, Share, Units, dot};

/// A product of deviations under this is rounding, from which no correlation follows.
const NO_DEVIATION: f64 = 1e-18;

/// The mean of `first - second` on the same images.
///
/// It is the share where the first is ahead less the share where it is behind. Images on which the two agree count in
/// neither, which is why a paired interval is narrower than those of the two means.
pub struct Difference {
    ahead: Share,
    behind: Share,
    /// Of the two shares over clusters, or 0 if it is positive. A positive one would narrow the interval, and with few
    /// people it is mostly chance.
    correlation: f64,
}

impl Difference {
    /// Each unit has two values from 0 to 1.
    pub fn of(first: &[f64], second: &[f64], units: &Units, over: Over) -> Self {
        let ahead = Share::of(&leads(first, second), units, over);
        let behind = Share::of(&leads(second, first), units, over);
        Self {
            correlation: correlation(&ahead.deviations, &behind.deviations).min(0.0),
            ahead,
            behind,
        }
    }

    /// Each image has two values from 0 to 1, and a cluster that counts up from 0.
    pub fn new(first: &[f64], second: &[f64], clusters: &[usize]) -> Self {
        Self::of(first, second, &Units::new(clusters.to_vec()), Over::Images)
    }

    /// The difference to expect between two models that both have this accuracy, and err independently.
    pub fn between_equals(accuracy: &Share) -> Self {
        let lead = accuracy.value * (1.0 - accuracy.value);
        Self {
            ahead: accuracy.with_value(lead),
            behind: accuracy.with_value(lead),
            // That of two exclusive outcomes of one trial.
            correlation: -lead / (1.0 - lead),
        }
    }
}

fn correlation(one: &[f64], other: &[f64]) -> f64 {
    let scale = (dot(one, one) * dot(other, other)).sqrt();
    if scale > NO_DEVIATION {
        dot(one, other) / scale
    } else {
        0.0
    }
}

/// For each image, how far `one` lies above `other`, or 0 where it does not.
fn leads(one: &[f64], other: &[f64]) -> Vec<f64> {
    let pairs = one.iter().zip(other);
    pairs.map(|(one, other)| (one - other).max(0.0)).collect()
}

impl Estimate for Difference {
    fn projected(&self, alpha: f64, times: f64) -> Interval {
        let correlation = self.correlation;
        // Two margins combine as two standard errors would in a difference.
        let combined = |one: f64, other: f64| {
            (one * one + other * other - 2.0 * correlation * one * other).sqrt()
        };
        let ahead = self.ahead.projected(alpha, times);
        let behind = self.behind.projected(alpha, times);
        let value = ahead.value - behind.value;
        // The difference is lowest where `ahead` is low and `behind` is high.
        let below = combined(ahead.margin_below(), behind.margin_above());
        let above = combined(ahead.margin_above(), behind.margin_below());
        Interval {
            value,
            low: (value - below).max(-1.0),
            high: (value + above).min(1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lead_on_enough_images_is_more_than_chance() {
        let clusters: Vec<_> = (0..100).collect();
        let first_right = |count| Vec::from_iter((0..100).map(|image| f64::from(image < count)));
        // How many images each of two models gets right, and whether the interval lies above 0 or below it.
        for (first, second, is_above, is_below) in [
            (60, 60, false, false),
            (61, 60, false, false),
            (80, 60, true, false),
            (60, 80, false, true),
        ] {
            let difference = Difference::new(&first_right(first), &first_right(second), &clusters);
            let found = difference.interval(0.05);
            assert_eq!(found.value, f64::from(first - second) / 100.0);
            assert_eq!(found.low > 0.0, is_above, "{found:?}");
            assert_eq!(found.high < 0.0, is_below, "{found:?}");
        }
    }
}
