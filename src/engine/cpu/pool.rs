//! Max pooling and the global average.

use rayon::prelude::*;

use super::{Cpu, GRAIN, add_scaled};
use crate::engine::{Average, AverageGradient, Grid, MaxPool, MaxPoolGradient, Window};

/// A pooled value is about as much work as this many values of an element-wise kernel.
const POOL_COST: usize = 8;

/// One row of a max pool's output.
struct Line<'a> {
    image: &'a [f32],
    y: usize,
    grid: Grid,
    window: Window,
}

#[inline(always)]
fn keep_larger(best: &mut [f32], values: &[f32]) {
    for (best, &value) in best.iter_mut().zip(values) {
        *best = best.max(value);
    }
}

impl Line<'_> {
    /// The maxima alone: down the rows and then along them, each over a whole row, which vectorises however few the
    /// channels are.
    #[inline(always)]
    fn maxima(&self, output: &mut [f32], spare: &mut Vec<f32>) {
        let Self { grid, window, .. } = self;
        let channels = self.grid.channels;
        let row_len = grid.width * channels;
        let padded_len = (grid.width + window.pad[1] + window.size[1]) * channels;
        spare.clear();
        spare.resize(2 * padded_len, f32::NEG_INFINITY);
        let (columns, windows) = spare.split_at_mut(padded_len);
        for tap in 0..window.size[0] {
            let y = (self.y * window.stride + tap).wrapping_sub(window.pad[0]);
            if y < grid.height {
                keep_larger(
                    &mut columns[window.pad[1] * channels..],
                    &self.image[y * row_len..][..row_len],
                );
            }
        }
        for tap in 0..window.size[1] {
            keep_larger(windows, &columns[tap * channels..]);
        }
        let positions = windows.chunks(window.stride * channels);
        for (pixel, best) in output.chunks_exact_mut(channels).zip(positions) {
            pixel.copy_from_slice(&best[..channels]);
        }
    }

    /// The maxima, and the first tap that holds each. `taps` is working space.
    #[inline(always)]
    fn winners(&self, output: &mut [f32], winners: &mut [u8], taps: &mut Vec<u32>) {
        let channels = self.grid.channels;
        let [height, width] = self.window.size;
        taps.resize(channels, 0);
        output.fill(f32::NEG_INFINITY);
        let pixels = output
            .chunks_exact_mut(channels)
            .zip(winners.chunks_exact_mut(channels));
        for (x, (best, winners)) in pixels.enumerate() {
            taps.fill(0);
            for down in 0..height {
                for across in 0..width {
                    let Some(pixel) = self.window.source(self.grid, [self.y, x], [down, across])
                    else {
                        continue;
                    };
                    let values = &self.image[pixel * channels..];
                    let number = (down * width + across) as u32;
                    for ((tap, best), &value) in taps.iter_mut().zip(&mut *best).zip(values) {
                        // Taps come in order. As a choice this would compile to masked stores, which are slow.
                        *tap = (*tap).max(u32::from(value > *best) * number);
                        *best = best.max(value);
                    }
                }
            }
            for (winner, &tap) in winners.iter_mut().zip(&*taps) {
                *winner = tap as u8;
            }
        }
    }
}

impl Cpu {
    pub(super) fn max_pool(&self, kernel: &MaxPool) {
        let isa = self.isa;
        let grid = kernel.grid;
        let window = kernel.window;
        let input = &*self.buffers.read::<f32>(kernel.input);
        let pooled = window.over(grid, grid.channels);
        let line_len = pooled.width * grid.channels;
        let mut output = self.buffers.write::<f32>(kernel.output);
        let lines = output
            .par_chunks_mut(line_len)
            .enumerate()
            .with_min_len(GRAIN.div_ceil(POOL_COST * line_len));
        let line = |index: usize| Line {
            image: &input[index / pooled.height * grid.values()..],
            y: index % pooled.height,
            grid,
            window,
        };
        match kernel.winners {
            None => lines.for_each_init(Vec::new, |spare, (index, output)| {
                isa.vectorised(
                    #[inline(always)]
                    || line(index).maxima(output, spare),
                );
            }),
            Some(winners) => lines
                .zip(self.buffers.write::<u8>(winners).par_chunks_mut(line_len))
                .for_each_init(Vec::new, |spare, ((index, output), winners)| {
                    isa.vectorised(
                        #[inline(always)]
                        || line(index).winners(output, winners, spare),
                    );
                }),
        }
    }

    pub(super) fn max_pool_gradient(&self, kernel: &MaxPoolGradient) {
        let isa = self.isa;
        let grid = kernel.grid;
        let window = kernel.window;
        let channels = kernel.grid.channels;
        let gradient = self.buffers.read::<f32>(kernel.gradient);
        let winners = self.buffers.read::<u8>(kernel.winners);
        let pooled = window.over(grid, channels);
        let taps = window.each_tap().collect::<Vec<_>>();
        let images = gradient
            .par_chunks(pooled.values())
            .zip(winners.par_chunks(pooled.values()));
        let mut output = self.buffers.write::<f32>(kernel.output);
        let tasks = output.par_chunks_mut(grid.values()).zip(images);
        tasks.for_each(|(output, (gradient, winners))| {
            isa.vectorised(
                #[inline(always)]
                || {
                    output.fill(0.0);
                    let pixels = gradient
                        .chunks_exact(channels)
                        .zip(winners.chunks_exact(channels));
                    for (index, (gradient, winners)) in pixels.enumerate() {
                        let position = [index / pooled.width, index % pooled.width];
                        for (number, &tap) in (0..).zip(&taps) {
                            let Some(pixel) = window.source(grid, position, tap) else {
                                continue;
                            };
                            let sums = output[pixel * channels..].iter_mut();
                            for ((sum, &gradient), &winner) in sums.zip(gradient).zip(winners) {
                                *sum += if winner == number { gradient } else { 0.0 };
                            }
                        }
                    }
                },
            );
        });
    }

    pub(super) fn average(&self, kernel: &Average) {
        let grid = kernel.grid;
        let input = self.buffers.read::<f32>(kernel.input);
        let mut output = self.buffers.write::<f32>(kernel.output);
        output
            .par_chunks_mut(grid.channels)
            .zip(input.par_chunks(grid.values()))
            .for_each(|(mean, image)| {
                mean.fill(0.0);
                for pixel in image.chunks(grid.channels) {
                    add_scaled(mean, 1.0, pixel);
                }
                for sum in mean.iter_mut() {
                    *sum /= grid.pixels() as f32;
                }
            });
    }

    pub(super) fn average_gradient(&self, kernel: &AverageGradient) {
        let grid = kernel.grid;
        let gradient = self.buffers.read::<f32>(kernel.gradient);
        let mut output = self.buffers.write::<f32>(kernel.output);
        output
            .par_chunks_mut(grid.values())
            .zip(gradient.par_chunks(grid.channels))
            .for_each(|(image, gradient)| {
                for pixel in image.chunks_mut(grid.channels) {
                    for (share, gradient) in pixel.iter_mut().zip(gradient) {
                        *share = gradient / grid.pixels() as f32;
                    }
                }
            });
    }
}
