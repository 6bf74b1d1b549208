//! The linear classifier and its loss.

use super::{Cpu, add_scaled};
use crate::engine::{CrossEntropy, Linear, LinearGradient};

/// A dot product in a fixed number of lanes, whatever the machine's vectors are.
#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut lanes = [0.0; 32];
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<32>(), right.as_chunks::<32>());
    for (left, right) in left.iter().zip(right) {
        for lane in 0..32 {
            lanes[lane] += left[lane] * right[lane];
        }
    }
    let folded: [f32; 8] = std::array::from_fn(|lane| {
        (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 16] + lanes[lane + 24])
    });
    folded
        .into_iter()
        .chain(
            left_rest
                .iter()
                .zip(right_rest)
                .map(|(left, right)| left * right),
        )
        .sum()
}

impl Cpu {
    pub(super) fn linear(&self, kernel: &Linear) {
        let (features, weights) = (
            self.buffers.read::<f32>(kernel.features),
            self.buffers.read::<f32>(kernel.weights),
        );
        let (weights, biases) = weights.split_at(weights.len() - kernel.classes);
        let (mut logits, width) = (
            self.buffers.write::<f32>(kernel.logits),
            weights.len() / kernel.classes,
        );
        self.isa.vectorised(
            #[inline(always)]
            || {
                for (logits, features) in logits
                    .chunks_mut(kernel.classes)
                    .zip(features.chunks(width))
                {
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
        let (logits, targets) = (
            self.buffers.read::<f32>(kernel.logits),
            self.buffers.read::<f32>(kernel.targets),
        );
        let (mut gradient, mut loss) = (self.buffers.write::<f32>(kernel.gradient), 0.0);
        let rows = logits
            .chunks(kernel.classes)
            .zip(targets.chunks(kernel.classes));
        for (gradient, (logits, targets)) in gradient.chunks_mut(kernel.classes).zip(rows) {
            let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            gradient
                .iter_mut()
                .zip(logits)
                .for_each(|(odds, logit)| *odds = (logit - peak).exp());
            let (total, weight) = (gradient.iter().sum::<f32>(), targets.iter().sum::<f32>());
            let log_total = total.ln();
            for ((gradient, logit), target) in gradient.iter_mut().zip(logits).zip(targets) {
                loss -= target * (logit - peak - log_total);
                *gradient = weight * *gradient / total - target;
            }
        }
        self.buffers.write::<f32>(kernel.loss)[0] += loss;
    }

    pub(super) fn linear_gradient(&self, kernel: &LinearGradient) {
        let (features, gradient) = (
            self.buffers.read::<f32>(kernel.features),
            self.buffers.read::<f32>(kernel.gradient),
        );
        let (classes, width) = (kernel.classes, kernel.weights.len / kernel.classes - 1);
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
        for (sum, gradient) in self
            .buffers
            .write::<f32>(span)
            .chunks_mut(width)
            .zip(gradient.chunks(classes))
        {
            sum.fill(0.0);
            weights
                .chunks(width)
                .zip(gradient)
                .for_each(|(weights, &factor)| add_scaled(sum, factor, weights));
        }
    }
}
