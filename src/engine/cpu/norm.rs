//! Batch norm, fused with the shortcut and ReLU.

use rayon::prelude::*;

use super::{Cpu, GRAIN};
use crate::engine::{Fold, Gate, NORM_MOMENTUM, Normalise, NormaliseGradient};

/// The values in one task: whole rows, and enough of them to outweigh a task's per-channel sums.
fn task_len(channels: usize) -> usize {
    (GRAIN / channels).clamp(32, 512) * channels
}

/// The map that a layer's statistics and parameters make of each channel.
#[derive(Clone, Copy)]
struct Affine<'a> {
    mean: &'a [f32],
    scale: &'a [f32],
    shift: &'a [f32],
}

impl Affine<'_> {
    /// Cut to one length, which lets the compiler drop the bounds checks and vectorise.
    #[inline(always)]
    fn cut(self, channels: usize) -> Self {
        Self {
            mean: &self.mean[..channels],
            scale: &self.scale[..channels],
            shift: &self.shift[..channels],
        }
    }

    #[inline(always)]
    fn apply(&self, channel: usize, value: f32) -> f32 {
        (value - self.mean[channel]) * self.scale[channel] + self.shift[channel]
    }
}

fn scales(affine: &[f32], saved: &[f32]) -> Vec<f32> {
    affine
        .iter()
        .zip(&saved[saved.len() / 2..])
        .map(|(gamma, reciprocal)| gamma * reciprocal)
        .collect()
}

#[inline(always)]
fn rectify(value: f32, floor: f32) -> f32 {
    if value < floor { floor } else { value }
}

#[inline(always)]
fn gated(open: bool, value: f32) -> f32 {
    if open { value } else { 0.0 }
}

impl Cpu {
    /// Each channel's mean and variance. A task sums distances from its first row, so that a large mean
    /// costs no precision, and tasks are joined in f64.
    fn moments(&self, input: &[f32], channels: usize) -> Vec<(f64, f64)> {
        let isa = self.isa;
        let tasks = input.par_chunks(task_len(channels)).map(|block| {
            isa.vectorised(
                #[inline(always)]
                || {
                    let (origin, mut sums, mut squares) =
                        (&block[..channels], vec![0.0; channels], vec![0.0; channels]);
                    for row in block.chunks_exact(channels) {
                        for channel in 0..channels {
                            let distance = row[channel] - origin[channel];
                            sums[channel] += distance;
                            squares[channel] += distance * distance;
                        }
                    }
                    ((block.len() / channels) as f64, origin, sums, squares)
                },
            )
        });
        let mut totals = vec![(0.0, 0.0); channels];
        for (rows, origin, sums, squares) in tasks.collect::<Vec<_>>() {
            for (channel, total) in totals.iter_mut().enumerate() {
                let (origin, sum) = (f64::from(origin[channel]), f64::from(sums[channel]));
                total.0 += sum + rows * origin;
                total.1 += f64::from(squares[channel]) + origin * (2.0 * sum + rows * origin);
            }
        }
        let rows = (input.len() / channels) as f64;
        totals
            .into_iter()
            .map(|(sum, square)| (sum / rows, (square / rows - (sum / rows).powi(2)).abs()))
            .collect()
    }

    pub(super) fn normalise(&self, kernel: &Normalise) {
        let (input, affine) = (
            &*self.buffers.read::<f32>(kernel.input),
            self.buffers.read::<f32>(kernel.affine),
        );
        let (mut running, mut saved) = (
            self.buffers.write::<f32>(kernel.running),
            self.buffers.write::<f32>(kernel.saved),
        );
        let (isa, channels) = (self.isa, affine.len() / 2);
        let rows = (input.len() / channels) as f64;
        for (channel, (mean, variance)) in self.moments(input, channels).into_iter().enumerate() {
            saved[channel] = mean as f32;
            saved[channels + channel] =
                (variance + f64::from(kernel.epsilon)).sqrt().recip() as f32;
            for (index, value) in [
                (channel, mean),
                (channels + channel, variance * rows / (rows - 1.0).max(1.0)),
            ] {
                running[index] += NORM_MOMENTUM * (value as f32 - running[index]);
            }
        }
        let scale = scales(&affine, &saved);
        let map = Affine {
            mean: &saved,
            scale: &scale,
            shift: &affine[channels..],
        };
        let shortcut = kernel.shortcut.map(|span| self.buffers.read::<f32>(span));
        let (shortcut, floor) = (
            shortcut.as_deref(),
            if kernel.relu { 0.0 } else { f32::NEG_INFINITY },
        );
        let task = task_len(channels);
        self.buffers
            .write::<f32>(kernel.output)
            .par_chunks_mut(task)
            .enumerate()
            .for_each(|(index, block)| {
                isa.vectorised(
                    #[inline(always)]
                    || {
                        let map = map.cut(channels);
                        for (row, output) in block.chunks_exact_mut(channels).enumerate() {
                            let start = index * task + row * channels;
                            let input = &input[start..][..channels];
                            if let Some(shortcut) = shortcut {
                                let shortcut = &shortcut[start..][..channels];
                                for channel in 0..channels {
                                    output[channel] = rectify(
                                        map.apply(channel, input[channel]) + shortcut[channel],
                                        floor,
                                    );
                                }
                            } else {
                                for channel in 0..channels {
                                    output[channel] =
                                        rectify(map.apply(channel, input[channel]), floor);
                                }
                            }
                        }
                    },
                );
            });
    }

    pub(super) fn normalise_gradient(&self, kernel: &NormaliseGradient) {
        let (affine, saved) = (
            self.buffers.read::<f32>(kernel.affine),
            self.buffers.read::<f32>(kernel.saved),
        );
        let (mut input, mut gradient) = (
            self.buffers.write::<f32>(kernel.input),
            self.buffers.write::<f32>(kernel.gradient),
        );
        let (isa, channels) = (self.isa, affine.len() / 2);
        let (task, scale) = (task_len(channels), scales(&affine, &saved));
        let map = Affine {
            mean: &saved,
            scale: &scale,
            shift: &affine[channels..],
        };
        let output = if let Gate::Output(span) = kernel.gate {
            Some(self.buffers.read::<f32>(span))
        } else {
            None
        };
        let (output, always) = (output.as_deref(), kernel.gate != Gate::Recompute);

        let tasks = gradient
            .par_chunks_mut(task)
            .zip(input.par_chunks(task))
            .enumerate()
            .map(|(index, (gradient, input))| {
                isa.vectorised(
                    #[inline(always)]
                    || {
                        let (map, mut sums, mut products) =
                            (map.cut(channels), vec![0.0; channels], vec![0.0; channels]);
                        for (row, (gradient, input)) in gradient
                            .chunks_exact_mut(channels)
                            .zip(input.chunks_exact(channels))
                            .enumerate()
                        {
                            if let Some(output) = output {
                                for (gradient, &output) in gradient
                                    .iter_mut()
                                    .zip(&output[index * task + row * channels..])
                                {
                                    *gradient = gated(output > 0.0, *gradient);
                                }
                            }
                            for channel in 0..channels {
                                let passed = gated(
                                    always | (map.apply(channel, input[channel]) > 0.0),
                                    gradient[channel],
                                );
                                sums[channel] += passed;
                                products[channel] += passed * (input[channel] - map.mean[channel]);
                            }
                        }
                        [products, sums]
                    },
                )
            });
        let mut totals = vec![0.0; 2 * channels];
        for [products, sums] in tasks.collect::<Vec<_>>() {
            for (totals, part) in totals.chunks_mut(channels).zip([products, sums]) {
                totals
                    .iter_mut()
                    .zip(part)
                    .for_each(|(total, part)| *total += f64::from(part));
            }
        }

        let rows = (input.len() / channels) as f64;
        let mut affine_gradient = self.buffers.write::<f32>(kernel.affine_gradient);
        let (mut slope, mut level) = (vec![0.0; channels], vec![0.0; channels]);
        for channel in 0..channels {
            let (reciprocal, sum) = (
                f64::from(saved[channels + channel]),
                totals[channels + channel],
            );
            let gamma = totals[channel] * reciprocal;
            (
                affine_gradient[channel],
                affine_gradient[channels + channel],
            ) = (gamma as f32, sum as f32);
            (slope[channel], level[channel]) =
                ((gamma * reciprocal / rows) as f32, (sum / rows) as f32);
        }
        input
            .par_chunks_mut(task)
            .zip(gradient.par_chunks(task))
            .for_each(|(input, gradient)| {
                isa.vectorised(
                    #[inline(always)]
                    || {
                        let (map, slope, level) =
                            (map.cut(channels), &slope[..channels], &level[..channels]);
                        for (input, gradient) in input
                            .chunks_exact_mut(channels)
                            .zip(gradient.chunks_exact(channels))
                        {
                            for channel in 0..channels {
                                let passed = gated(
                                    always | (map.apply(channel, input[channel]) > 0.0),
                                    gradient[channel],
                                );
                                let trend = level[channel]
                                    + slope[channel] * (input[channel] - map.mean[channel]);
                                input[channel] = map.scale[channel] * (passed - trend);
                            }
                        }
                    },
                );
            });
    }

    pub(super) fn fold(&self, kernel: &Fold) {
        let (affine, running) = (
            self.buffers.read::<f32>(kernel.affine),
            self.buffers.read::<f32>(kernel.running),
        );
        let (mut output, channels) = (self.buffers.write::<f32>(kernel.output), affine.len() / 2);
        for channel in 0..channels {
            let scale = affine[channel] / (running[channels + channel] + kernel.epsilon).sqrt();
            (output[channel], output[channels + channel]) =
                (scale, affine[channels + channel] - scale * running[channel]);
        }
    }
}
