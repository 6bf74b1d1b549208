//! Max pooling and the global average.

use rayon::prelude::*;

use super::{Cpu, GRAIN, add_scaled};
use crate::engine::{Average, AverageGradient, MaxPool, MaxPoolGradient};

impl Cpu {
    pub(super) fn max_pool(&self, kernel: &MaxPool) {
        let (isa, grid, window, channels) = (self.isa, kernel.grid, kernel.window, kernel.grid.channels);
        let (input, pooled) = (&*self.buffers.read::<f32>(kernel.input), window.over(grid, channels));
        let (line, taps) = (pooled.width * channels, window.each_tap().collect::<Vec<_>>());
        let pool_line = |index: usize, output: &mut [f32], mut winners: Option<&mut [u8]>| {
            isa.vectorised(
                #[inline(always)]
                || {
                    let (image, y) = (&input[index / pooled.height * grid.values()..], index % pooled.height);
                    let mut best_taps = vec![0_u32; if winners.is_some() { channels } else { 0 }];
                    output.fill(f32::NEG_INFINITY);
                    for (x, best) in output.chunks_exact_mut(channels).enumerate() {
                        for (number, &tap) in (0..).zip(&taps) {
                            let Some(pixel) = window.source(grid, [y, x], tap) else { continue };
                            let values = &image[pixel * channels..][..channels];
                            for ((best_tap, &best), &value) in best_taps.iter_mut().zip(&*best).zip(values) {
                                *best_tap = std::hint::select_unpredictable(value > best, number, *best_tap);
                            }
                            for (best, &value) in best.iter_mut().zip(values) {
                                *best = best.max(value);
                            }
                        }
                        if let Some(winners) = &mut winners {
                            winners[x * channels..]
                                .iter_mut()
                                .zip(&best_taps)
                                .for_each(|(winner, &tap)| *winner = tap as u8);
                        }
                    }
                },
            );
        };
        let mut output = self.buffers.write::<f32>(kernel.output);
        let lines = output.par_chunks_mut(line).enumerate().with_min_len(GRAIN.div_ceil(8 * line));
        match kernel.winners {
            None => lines.for_each(|(index, output)| pool_line(index, output, None)),
            Some(winners) => lines
                .zip(self.buffers.write::<u8>(winners).par_chunks_mut(line))
                .for_each(|((index, output), winners)| pool_line(index, output, Some(winners))),
        }
    }

    pub(super) fn max_pool_gradient(&self, kernel: &MaxPoolGradient) {
        let (isa, grid, window, channels) = (self.isa, kernel.grid, kernel.window, kernel.grid.channels);
        let (gradient, winners) = (self.buffers.read::<f32>(kernel.gradient), self.buffers.read::<u8>(kernel.winners));
        let (pooled, taps) = (window.over(grid, channels), window.each_tap().collect::<Vec<_>>());
        let images = gradient.par_chunks(pooled.values()).zip(winners.par_chunks(pooled.values()));
        self.buffers.write::<f32>(kernel.output).par_chunks_mut(grid.values()).zip(images).for_each(
            |(output, (gradient, winners))| {
                isa.vectorised(
                    #[inline(always)]
                    || {
                        output.fill(0.0);
                        for (index, (gradient, winners)) in
                            gradient.chunks_exact(channels).zip(winners.chunks_exact(channels)).enumerate()
                        {
                            let position = [index / pooled.width, index % pooled.width];
                            for (number, &tap) in (0..).zip(&taps) {
                                let Some(pixel) = window.source(grid, position, tap) else { continue };
                                for ((sum, &gradient), &winner) in
                                    output[pixel * channels..].iter_mut().zip(gradient).zip(winners)
                                {
                                    *sum += if winner == number { gradient } else { 0.0 };
                                }
                            }
                        }
                    },
                );
            },
        );
    }

    pub(super) fn average(&self, kernel: &Average) {
        let (grid, input) = (kernel.grid, self.buffers.read::<f32>(kernel.input));
        let mut output = self.buffers.write::<f32>(kernel.output);
        output.par_chunks_mut(grid.channels).zip(input.par_chunks(grid.values())).for_each(|(mean, image)| {
            mean.fill(0.0);
            image.chunks(grid.channels).for_each(|pixel| add_scaled(mean, 1.0, pixel));
            mean.iter_mut().for_each(|sum| *sum /= grid.pixels() as f32);
        });
    }

    pub(super) fn average_gradient(&self, kernel: &AverageGradient) {
        let (grid, gradient) = (kernel.grid, self.buffers.read::<f32>(kernel.gradient));
        let mut output = self.buffers.write::<f32>(kernel.output);
        output.par_chunks_mut(grid.values()).zip(gradient.par_chunks(grid.channels)).for_each(|(image, gradient)| {
            for pixel in image.chunks_mut(grid.channels) {
                pixel.iter_mut().zip(gradient).for_each(|(share, gradient)| *share = gradient / grid.pixels() as f32);
            }
        });
    }
}
