//! The kernels that let a three-channel stem read one grey channel.

use rayon::prelude::*;

use super::{Cpu, add_scaled};
use crate::engine::{GREY_CENTRE, GREY_SCALE, Grid, Mix, Patches, SumImages};

/// Floats copied at once. A row of taps is shorter, and the next copy overwrites the excess.
const BURST: usize = 8;

impl Cpu {
    pub(super) fn patches(&self, kernel: &Patches) {
        let Patches {
            side,
            window,
            depth,
            ..
        } = *kernel;
        let (grid, [height, width]) = (window.over(Grid::square(side, 1), depth), window.size);
        let (faces, pitch) = (
            &*self.buffers.read::<u8>(kernel.faces),
            side + 2 * window.pad[1] + BURST,
        );
        let mut output = self.buffers.write::<f32>(kernel.output);
        let lines = output
            .par_chunks_mut(grid.width * depth)
            .enumerate()
            .with_min_len(8);
        lines.for_each_init(
            || vec![0.0; height * pitch],
            |band, (index, line)| {
                let face = &faces[index / grid.height * side * side..][..side * side];
                for (tap, row) in band.chunks_exact_mut(pitch).enumerate() {
                    let y = (index % grid.height * window.stride + tap).wrapping_sub(window.pad[0]);
                    if y < side {
                        for (value, &byte) in row[window.pad[1]..]
                            .iter_mut()
                            .zip(&face[y * side..][..side])
                        {
                            *value = (f32::from(byte) - GREY_CENTRE) / GREY_SCALE;
                        }
                    } else {
                        row.fill(0.0);
                    }
                }
                for x in 0..grid.width {
                    for tap in 0..height {
                        let (from, to) = (
                            &band[tap * pitch + x * window.stride..],
                            &mut line[x * depth + tap * width..],
                        );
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
        const RUN: usize = 4096;
        let input = &*self.buffers.read::<f32>(kernel.input);
        self.buffers
            .write::<f32>(kernel.output)
            .par_chunks_mut(RUN)
            .enumerate()
            .for_each(|(index, sum)| {
                sum.fill(0.0);
                input
                    .chunks(kernel.output.len)
                    .for_each(|image| add_scaled(sum, 1.0, &image[index * RUN..]));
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
