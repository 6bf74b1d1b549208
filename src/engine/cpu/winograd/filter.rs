//! The filter's part of Winograd's method: packing the weights, and their gradient.

use std::ops::Range;

use rayon::prelude::*;

use super::transform::{Tile, sandwich, with_simd, write_vector};
use super::{Winograd, matrix_pitch, pitch};
use crate::engine::Purpose;
use crate::engine::cpu::buffers::{LINE, Shared};
use crate::engine::cpu::outer::{Outer, output_blocks};
use crate::engine::cpu::pack::{Extent, Matrices, copy_short};
use crate::engine::cpu::strip::{Block, blocks, load, store};

/// The width of a filter.
const WINDOW: usize = 3;
const TAPS: usize = WINDOW * WINDOW;
/// The rows of a panel that are transformed at a time.
const PACK_RUN: usize = 32;
/// The most tiles that a weight gradient transforms at a time. It decides the order of the sum.
const MAX_GRADIENT_CHUNK: usize = 128;
/// The weights of each tap that one task transforms back.
const GRADIENT_RUN: usize = 2048;

impl<const IN: usize, const OUT: usize> Winograd<'_, IN, OUT> {
    /// Transforms the weights into one packed matrix for each position of a tile.
    pub fn pack(&self, matrices: &Matrices, filter: &mut [f32]) {
        let extent = Extent::of(&self.conv, matrices.purpose);
        let filter = Shared::new(filter);
        let panels: Vec<_> = blocks(extent.columns, self.isa.widths().panel).collect();
        panels.into_par_iter().for_each(|panel| {
            let taps_len = TAPS * (PACK_RUN * panel.len() + LINE);
            self.spares.with(taps_len, |taps| {
                for rows in blocks(extent.rows, PACK_RUN) {
                    let start = panel.start * extent.rows + rows.start * panel.len();
                    let block = Block {
                        rows,
                        columns: panel.clone(),
                    };
                    self.pack_block(matrices, block, taps, filter, start);
                }
            });
        });
    }

    /// Packs one block of one panel, at `start` in each position's matrix. `taps` is working space.
    #[inline(always)]
    fn pack_block(
        &self,
        matrices: &Matrices,
        block: Block,
        taps: &mut [f32],
        filter: Shared,
        start: usize,
    ) {
        let stride = matrix_pitch(&self.conv);
        let len = block.rows.len() * block.columns.len();
        with_simd!(self.isa, <IN, OUT> |
            simd: S,
            matrices: &'a Matrices<'a>,
            block: Block,
            taps: &'a mut [f32],
            filter: Shared<'a>,
            stride: usize,
            start: usize,
            len: usize
        | {
            for (tap, place) in taps.chunks_exact_mut(len + LINE).take(TAPS).enumerate() {
                // The input gradient correlates with the filter turned half round.
                let is_turned = matrices.purpose == Purpose::InputGradient;
                let tap = if is_turned { TAPS - 1 - tap } else { tap };
                matrices.copy(tap, block.rows.clone(), block.columns.clone(), &mut place[..len]);
            }
            let target = filter.at(start, (IN * IN - 1) * stride + len);
            for at in (0..len).step_by(S::F32_LANES) {
                sandwich(
                    simd,
                    &Tile::<IN, OUT>::FILTER,
                    #[inline(always)]
                    |y, x| {
                        let offset = (y * WINDOW + x) * (len + LINE) + at;
                        load(simd, &taps[offset..][..S::F32_LANES])
                    },
                    |y, x, value| {
                        let offset = (y * IN + x) * stride + at;
                        // SAFETY: inside the range just checked, and each task has its own panel.
                        unsafe { write_vector::<S>(target, offset, value) }
                    },
                );
            }
        });
    }

    /// Sums, at each position, the products of transformed inputs and gradients, and then transforms the sums back.
    pub fn weight_gradient(&self, input: &[f32], gradient: &[f32], output: &mut [f32]) {
        let conv = self.conv;
        let grid = conv.output();
        let stride = matrix_pitch(&conv);
        let channels = conv.input.channels;
        let filters = conv.filters;
        let input_len = Self::tile_len(channels);
        let gradient_len = Self::tile_len(filters);
        let tiles = conv.batch * Self::tiles_per_image(grid);
        let chunk_len = tiles.div_ceil(tiles.div_ceil(MAX_GRADIENT_CHUNK));
        let parts = output_blocks(channels, filters);
        let space_len = IN * IN * stride + chunk_len * (input_len + gradient_len);
        self.spares.with(space_len, |space| {
            let (sums, space) = space.split_at_mut(IN * IN * stride);
            let (inputs, gradients) = space.split_at_mut(chunk_len * input_len);
            for tiles in blocks(tiles, chunk_len) {
                let places = inputs
                    .par_chunks_mut(input_len)
                    .zip(gradients.par_chunks_mut(gradient_len));
                let tasks = places.zip(tiles.clone());
                tasks.for_each(|((input_place, gradient_place), tile)| {
                    let offsets = Self::offsets(tile, grid, conv.input, conv.window.pad[0]);
                    self.transform_tile::<IN>(input, conv.input, offsets, input_place);
                    let offsets = Self::offsets(tile, grid, grid, 0);
                    self.transform_tile::<OUT>(gradient, grid, offsets, gradient_place);
                });

                let positions = sums.par_chunks_mut(stride).enumerate();
                positions.for_each(|(position, sum)| {
                    let outer = Outer {
                        right: &gradients[position * pitch(filters)..],
                        right_stride: gradient_len,
                        output: Shared::new(sum),
                        output_stride: filters,
                        accumulate: tiles.start > 0,
                    };
                    for part in &parts {
                        let source = |tile: usize| {
                            let start = tile * input_len + position * pitch(channels);
                            &inputs[start..][part.rows.clone()]
                        };
                        let left = |tile: usize, row: &mut [f32]| copy_short(row, source(tile));
                        let hint = |tile: usize| source(tile).as_ptr();
                        let terms = 0..tiles.len();
                        // SAFETY: this task has the whole sum of its position.
                        unsafe { outer.block(self.isa, self.spares, part, terms, left, hint) };
                    }
                });
            }
            self.transform_gradient_back(sums, output);
        });
    }

    /// Turns each position's matrix of sums into each tap's matrix of gradients.
    fn transform_gradient_back(&self, sums: &[f32], output: &mut [f32]) {
        let stride = matrix_pitch(&self.conv);
        let len = self.conv.input.channels * self.conv.filters;
        let output = Shared::new(output);
        let runs: Vec<_> = blocks(len, GRADIENT_RUN).collect();
        runs.into_par_iter().for_each(|run| {
            with_simd!(self.isa, <IN, OUT> |
                simd: S,
                run: Range<usize>,
                sums: &'a [f32],
                stride: usize,
                output: Shared<'a>,
                len: usize
            | {
                for at in run.step_by(S::F32_LANES) {
                    sandwich(
                        simd,
                        &Tile::<IN, OUT>::FILTER_GRADIENT,
                        #[inline(always)]
                        |y, x| load(simd, &sums[(y * IN + x) * stride + at..][..S::F32_LANES]),
                        #[inline(always)]
                        |y, x, value| {
                            let start = output.at((y * WINDOW + x) * len + at, S::F32_LANES);
                            // SAFETY: checked above, and each task has its own run of every tap.
                            let place = unsafe { std::slice::from_raw_parts_mut(start, S::F32_LANES) };
                            store(simd, place, value);
                        },
                    );
                }
            });
        });
    }
}
