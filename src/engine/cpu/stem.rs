//! The kernels that let a three-channel stem read one grey channel.

use rayon::prelude::*;

use super::{Cpu, SUM_RUN, add_scaled};
use crate::engine::{GREY_CENTRE, GREY_SCALE, Grid, Mix, Patches, SumImages};

/// Floats copied at once. A row of taps is shorter, and the next copy overwrites the excess.
const BURST: usize = 8;
/// The fewest lines of patches in a task.
const MIN_LINES: usize = 8;

impl Cpu {
    pub(super) fn patches(&self, kernel: &Patches) {
        let size = kernel.size;
        let window = kernel.window;
        let depth = kernel.depth;
        let grid = window.over(Grid::square(size, 1), depth);
        let [height, width] = window.size;
        let faces = &*self.buffers.read::<u8>(kernel.faces);
        // A band holds the rows of a face that one line of the output reads, padded and as floats.
        let pitch = size + 2 * window.pad[1] + BURST;
        let mut output = self.buffers.write::<f32>(kernel.output);
        let lines = output
            .par_chunks_mut(grid.width * depth)
            .enumerate()
            .with_min_len(MIN_LINES);
        lines.for_each_init(
            || vec![0.0; height * pitch],
            |band, (index, line)| {
                let face = &faces[index / grid.height * size * size..][..size * size];
                for (tap, row) in band.chunks_exact_mut(pitch).enumerate() {
                    let y = (index % grid.height * window.stride + tap).wrapping_sub(window.pad[0]);
                    if y < size {
                        let bytes = &face[y * size..][..size];
                        for (value, &byte) in row[window.pad[1]..].iter_mut().zip(bytes) {
                            *value = (f32::from(byte) - GREY_CENTRE) / GREY_SCALE;
                        }
                    } else {
                        row.fill(0.0);
                    }
                }
                for x in 0..grid.width {
                    for tap in 0..height {
                        let from = &band[tap * pitch + x * window.stride..];
                        let to = &mut line[x * depth + tap * width..];
                        if width <= BURST && to.len() >= BURST {
                            to[..BURST].copy_from_slice(&from[..BURST]);
                        } else {
                            to[..width].copy_from_slice(&from[..width]);
                        }
                    }
                    line[x * depth + height * width..(x + 1) * depth].fill(0.0);
                }
            },
        );
    }

    pub(super) fn sum_images(&self, kernel: &SumImages) {
        let input = &*self.buffers.read::<f32>(kernel.input);
        let mut output = self.buffers.write::<f32>(kernel.output);
        let tasks = output.par_chunks_mut(SUM_RUN).enumerate();
        tasks.for_each(|(index, sum)| {
            sum.fill(0.0);
            for image in input.chunks(kernel.output.len) {
                add_scaled(sum, 1.0, &image[index * SUM_RUN..]);
            }
        });
    }

    pub(super) fn mix(&self, kernel: &Mix) {
        let mut output = self.buffers.write::<f32>(kernel.output);
        output.fill(0.0);
        for &(factor, span) in &kernel.terms {
            add_scaled(&mut output, factor, &self.buffers.read(span));
        }
    }
}
