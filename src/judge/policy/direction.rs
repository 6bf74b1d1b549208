//! Compares a confidence interval with a threshold. Nothing is rounded.

use std::fmt;

use crate::judge::analysis::interval::Interval;

/// Which values of a measure are good. A value exactly at the threshold is good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The threshold is a minimum.
    AtLeast,
    /// The threshold is a maximum.
    AtMost,
}

impl Direction {
    /// Whether this one value is good.
    pub fn allows(self, threshold: f64, value: f64) -> bool {
        match self {
            Self::AtLeast => value >= threshold,
            Self::AtMost => value <= threshold,
        }
    }

    /// Whether every value in the interval is good.
    pub fn meets(self, threshold: f64, interval: Interval) -> bool {
        match self {
            Self::AtLeast => interval.low >= threshold,
            Self::AtMost => interval.high <= threshold,
        }
    }

    /// Whether every value in the interval is bad. An interval that holds the threshold may neither meet nor miss it.
    pub fn misses(self, threshold: f64, interval: Interval) -> bool {
        match self {
            Self::AtLeast => interval.high < threshold,
            Self::AtMost => interval.low > threshold,
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::AtLeast => "at least",
            Self::AtMost => "at most",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{AtLeast, AtMost};
    use super::*;

    #[test]
    fn only_a_whole_interval_meets_or_misses_a_threshold() {
        let threshold = 0.5;
        for (direction, low, high, meets, misses) in [
            (AtLeast, 0.6, 0.7, true, false),
            (AtLeast, 0.5, 0.7, true, false),
            (AtLeast, 0.4999, 0.7, false, false),
            (AtLeast, 0.3, 0.5, false, false),
            (AtLeast, 0.3, 0.4999, false, true),
            (AtLeast, f64::NAN, f64::NAN, false, false),
            (AtMost, 0.3, 0.4, true, false),
            (AtMost, 0.3, 0.5, true, false),
            (AtMost, 0.3, 0.5001, false, false),
            (AtMost, 0.5, 0.7, false, false),
            (AtMost, 0.5001, 0.7, false, true),
            (AtMost, f64::NAN, f64::NAN, false, false),
        ] {
            let value = (low + high) / 2.0;
            let interval = Interval { value, low, high };
            let case = format!("{direction} {threshold}, with {interval:?}");
            assert_eq!(direction.meets(threshold, interval), meets, "{case}");
            assert_eq!(direction.misses(threshold, interval), misses, "{case}");
        }
    }
}
