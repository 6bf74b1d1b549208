//! The linear classifier and its loss.

use super::{Cpu, add_scaled};
use crate::engine::{CrossEntropy, Linear, LinearGradient};

/// The partial sums of a dot product.
const LANES: usize = 32;

/// A dot product in a fixed number of lanes, whatever the machine's vectors are.
#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut lanes = [0.0; LANES];
    let (left, left_rest) = left.as_chunks::<LANES>();
    let (right, right_rest) = right.as_chunks::<LANES>();
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            lanes[lane] += left[lane] * right[lane];
        }
    }
    let folded: [f32; 8] = std::array::from_fn(|lane| {
        (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 16] + lanes[lane + 24])
    });
    let rest = left_rest
        .iter()
        .zip(right_rest)
        .map(|(left, right)| left * right);
    folded.into_iter().chain(rest).sum()
}

impl Cpu {
    pub(super) fn linear(&self, kernel: &Linear) {
        let features = self.buffers.read::<f32>(kernel.features);
        let weights = self.buffers.read::<f32>(kernel.weights);
        let (weights, biases) = weights.split_at(weights.len() - kernel.classes);
        let mut logits = self.buffers.write::<f32>(kernel.logits);
        let width = weights.len() / kernel.classes;
        self.isa.vectorised(
            #[inline(always)]
            || {
                let rows = features.chunks(width);
                for (logits, features) in logits.chunks_mut(kernel.classes).zip(rows) {
                    for ((logit, weights), bias) in
                        logits.iter_mut().zip(weights.chunks(width)).zip(biases)
                    {
                        *logit = dot(features, weights) + bias;
                    }
                }
            },
        );
    }

    pub(super) fn cross_entropy(&self, kernel: &CrossEntropy) {
        let logits = self.buffers.read::<f32>(kernel.logits);
        let targets = self.buffers.read::<f32>(kernel.targets);
        let mut gradient = self.buffers.write::<f32>(kernel.gradient);
        let mut loss = 0.0;
        let rows = logits
            .chunks(kernel.classes)
            .zip(targets.chunks(kernel.classes));
        for (gradient, (logits, targets)) in gradient.chunks_mut(kernel.classes).zip(rows) {
            let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            for (odds, logit) in gradient.iter_mut().zip(logits) {
                *odds = (logit - peak).exp();
            }
            let total = gradient.iter().sum::<f32>();
            let weight = targets.iter().sum::<f32>();
            let log_total = total.ln();
            for ((gradient, logit), target) in gradient.iter_mut().zip(logits).zip(targets) {
                loss -= target * (logit - peak - log_total);
                *gradient = weight * *gradient / total - target;
            }
        }
        self.buffers.write::<f32>(kernel.loss)[0] += loss;
    }

    pub(super) fn linear_gradient(&self, kernel: &LinearGradient) {
        let features = self.buffers.read::<f32>(kernel.features);
        let gradient = self.buffers.read::<f32>(kernel.gradient);
        let classes = kernel.classes;
        let width = kernel.weights.len / kernel.classes - 1;
        let mut sums = self.buffers.write::<f32>(kernel.weight_gradient);
        sums.fill(0.0);
        let (weight_sums, bias_sums) = sums.split_at_mut(classes * width);
        self.isa.vectorised(
            #[inline(always)]
            || {
                for (gradient, features) in gradient.chunks(classes).zip(features.chunks(width)) {
                    add_scaled(bias_sums, 1.0, gradient);
                    for (sum, &factor) in weight_sums.chunks_mut(width).zip(gradient) {
                        add_scaled(sum, factor, features);
                    }
                }
            },
        );
        let Some(span) = kernel.feature_gradient else {
            return;
        };
        let weights = self.buffers.read::<f32>(kernel.weights);
        let mut output = self.buffers.write::<f32>(span);
        for (sum, gradient) in output.chunks_mut(width).zip(gradient.chunks(classes)) {
            sum.fill(0.0);
            for (weights, &factor) in weights.chunks(width).zip(gradient) {
                add_scaled(sum, factor, weights);
            }
        }
    }
}
