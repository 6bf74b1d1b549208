//! Puts a frozen trunk's features on one scale, so that one learning rate suits any backbone.

use crate::record::emotion::CLASSES;

/// This share of the mean variance is added to each feature's. A feature that hardly varies in the sources may vary
/// in a target, where a large gain would let it decide.
const VARIANCE_FLOOR_SHARE: f64 = 0.01;
/// Keeps the gains finite when no feature varies at all.
const MIN_VARIANCE: f64 = 1e-12;

/// Maps each feature to `(value - mean) * gain`.
pub struct Standardiser {
    mean: Vec<f32>,
    gain: Vec<f32>,
}

/// The sums of one feature over some images.
#[derive(Clone, Default)]
struct Sums {
    values: f64,
    squares: f64,
}

impl Standardiser {
    /// Measures the means and variances of rows that each have `width` features.
    pub(super) fn of<'r>(rows: impl ExactSizeIterator<Item = &'r [f32]>, width: usize) -> Self {
        let count = rows.len() as f64;
        let mut sums = vec![Sums::default(); width];
        for row in rows {
            for (sums, &value) in sums.iter_mut().zip(row) {
                sums.values += f64::from(value);
                sums.squares += f64::from(value).powi(2);
            }
        }
        let mean = |sums: &Sums| sums.values / count;
        let variance = |sums: &Sums| (sums.squares / count - mean(sums).powi(2)).max(0.0);
        let total_variance: f64 = sums.iter().map(variance).sum();
        let floor = VARIANCE_FLOOR_SHARE * total_variance / width as f64 + MIN_VARIANCE;
        let gain = |sums: &Sums| (variance(sums) + floor).sqrt().recip();
        Self {
            mean: sums.iter().map(|sums| mean(sums) as f32).collect(),
            gain: sums.iter().map(|sums| gain(sums) as f32).collect(),
        }
    }

    /// One row of features, standardised.
    pub(super) fn apply(&self, row: &[f32]) -> impl Iterator<Item = f32> {
        row.iter()
            .zip(&self.mean)
            .zip(&self.gain)
            .map(|((value, mean), gain)| (value - mean) * gain)
    }

    /// Turns a classifier of standardised features into the same classifier of raw ones.
    pub fn fold_into(&self, head: &mut [f32]) {
        let (weights, biases) = head.split_at_mut(head.len() - CLASSES);
        for (weights, bias) in weights.chunks_mut(self.gain.len()).zip(biases) {
            for (weight, gain) in weights.iter_mut().zip(&self.gain) {
                *weight *= gain;
            }
            let shift: f64 = weights
                .iter()
                .zip(&self.mean)
                .map(|(&weight, &mean)| f64::from(weight) * f64::from(mean))
                .sum();
            *bias -= shift as f32;
        }
    }
}
