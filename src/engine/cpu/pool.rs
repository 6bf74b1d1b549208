//! Max pooling and the global average.

use rayon::prelude::*;

use super::{Cpu, GRAIN, add_scaled};
use crate::engine::{Average, AverageGradient, Grid, MaxPool, MaxPoolGradient, Window};

/// One row of a max pool's output.
struct Line<'a> {
    image: &'a [f32],
    y: usize,
    grid: Grid,
    window: Window,
}

#[inline(always)]
fn raise(best: &mut [f32], values: &[f32]) {
    for (best, &value) in best.iter_mut().zip(values) {
        *best = best.max(value);
    }
}

impl Line<'_> {
    /// Down the rows and then along them, each over a whole row, which vectorises however few the channels are.
    #[inline(always)]
    fn maxima(&self, output: &mut [f32], spare: &mut Vec<f32>) {
        let (Self { grid, window, .. }, channels) = (self, self.grid.channels);
        let (row, padded) = (
            grid.width * channels,
            (grid.width + window.pad[1] + window.size[1]) * channels,
        );
        spare.clear();
        spare.resize(2 * padded, f32::NEG_INFINITY);
        let (columns, windows) = spare.split_at_mut(padded);
        for y in (0..window.size[0])
            .map(|tap| (self.y * window.stride + tap).wrapping_sub(window.pad[0]))
        {
            if y < grid.height {
                raise(
                    &mut columns[window.pad[1] * channels..],
                    &self.image[y * row..][..row],
                );
            }
        }
        for tap in 0..window.size[1] {
            raise(windows, &columns[tap * channels..]);
        }
        for (pixel, best) in output
            .chunks_exact_mut(channels)
            .zip(windows.chunks(window.stride * channels))
        {
            pixel.copy_from_slice(&best[..channels]);
        }
    }

    #[inline(always)]
    fn winners(&self, output: &mut [f32], winners: &mut [u8], taps: &mut Vec<u32>) {
        let (channels, [height, width]) = (self.grid.channels, self.window.size);
        taps.resize(channels, 0);
        output.fill(f32::NEG_INFINITY);
        for (x, (best, winners)) in output
            .chunks_exact_mut(channels)
            .zip(winners.chunks_exact_mut(channels))
            .enumerate()
        {
            taps.fill(0);
            for down in 0..height {
                for across in 0..width {
                    let Some(pixel) = self.window.source(self.grid, [self.y, x], [down, across])
                    else {
                        continue;
                    };
                    for ((tap, best), &value) in taps
                        .iter_mut()
                        .zip(&mut *best)
                        .zip(&self.image[pixel * channels..])
                    {
                        // Taps come in order. As a choice this would compile to masked stores, which are slow.
                        *tap =
                            (*tap).max(u32::from(value > *best) * (down * width + across) as u32);
                        *best = best.max(value);
                    }
                }
            }
            winners
                .iter_mut()
                .zip(&*taps)
                .for_each(|(winner, &tap)| *winner = tap as u8);
        }
    }
}

impl Cpu {
    pub(super) fn max_pool(&self, kernel: &MaxPool) {
        let (isa, grid, window) = (self.isa, kernel.grid, kernel.window);
        let (input, pooled) = (
            &*self.buffers.read::<f32>(kernel.input),
            window.over(grid, grid.channels),
        );
        let (line, mut output) = (
            pooled.width * grid.channels,
            self.buffers.write::<f32>(kernel.output),
        );
        let lines = output
            .par_chunks_mut(line)
            .enumerate()
            .with_min_len(GRAIN.div_ceil(8 * line));
        let place = |index: usize| Line {
            image: &input[index / pooled.height * grid.values()..],
            y: index % pooled.height,
            grid,
            window,
        };
        match kernel.winners {
            None => lines.for_each_init(Vec::new, |spare, (index, output)| {
                isa.vectorised(
                    #[inline(always)]
                    || place(index).maxima(output, spare),
                );
            }),
            Some(winners) => lines
                .zip(self.buffers.write::<u8>(winners).par_chunks_mut(line))
                .for_each_init(Vec::new, |spare, ((index, output), winners)| {
                    isa.vectorised(
                        #[inline(always)]
                        || place(index).winners(output, winners, spare),
                    );
                }),
        }
    }

    pub(super) fn max_pool_gradient(&self, kernel: &MaxPoolGradient) {
        let (isa, grid, window, channels) =
            (self.isa, kernel.grid, kernel.window, kernel.grid.channels);
        let (gradient, winners) = (
            self.buffers.read::<f32>(kernel.gradient),
            self.buffers.read::<u8>(kernel.winners),
        );
        let (pooled, taps) = (
            window.over(grid, channels),
            window.each_tap().collect::<Vec<_>>(),
        );
        let images = gradient
            .par_chunks(pooled.values())
            .zip(winners.par_chunks(pooled.values()));
        self.buffers
            .write::<f32>(kernel.output)
            .par_chunks_mut(grid.values())
            .zip(images)
            .for_each(|(output, (gradient, winners))| {
                isa.vectorised(
                    #[inline(always)]
                    || {
                        output.fill(0.0);
                        for (index, (gradient, winners)) in gradient
                            .chunks_exact(channels)
                            .zip(winners.chunks_exact(channels))
                            .enumerate()
                        {
                            let position = [index / pooled.width, index % pooled.width];
                            for (number, &tap) in (0..).zip(&taps) {
                                let Some(pixel) = window.source(grid, position, tap) else {
                                    continue;
                                };
                                for ((sum, &gradient), &winner) in output[pixel * channels..]
                                    .iter_mut()
                                    .zip(gradient)
                                    .zip(winners)
                                {
                                    *sum += if winner == number { gradient } else { 0.0 };
                                }
                            }
                        }
                    },
                );
            });
    }

    pub(super) fn average(&self, kernel: &Average) {
        let (grid, input) = (kernel.grid, self.buffers.read::<f32>(kernel.input));
        let mut output = self.buffers.write::<f32>(kernel.output);
        output
            .par_chunks_mut(grid.channels)
            .zip(input.par_chunks(grid.values()))
            .for_each(|(mean, image)| {
                mean.fill(0.0);
                image
                    .chunks(grid.channels)
                    .for_each(|pixel| add_scaled(mean, 1.0, pixel));
                mean.iter_mut().for_each(|sum| *sum /= grid.pixels() as f32);
            });
    }

    pub(super) fn average_gradient(&self, kernel: &AverageGradient) {
        let (grid, gradient) = (kernel.grid, self.buffers.read::<f32>(kernel.gradient));
        let mut output = self.buffers.write::<f32>(kernel.output);
        output
            .par_chunks_mut(grid.values())
            .zip(gradient.par_chunks(grid.channels))
            .for_each(|(image, gradient)| {
                for pixel in image.chunks_mut(grid.channels) {
                    pixel
                        .iter_mut()
                        .zip(gradient)
                        .for_each(|(share, gradient)| *share = gradient / grid.pixels() as f32);
                }
            });
    }
}
