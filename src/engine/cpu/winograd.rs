//! 3 x 3 convolutions of stride 1 by Winograd's method, which needs a quarter of the products.
//!
//! Images are cut into tiles. A transformed tile has `IN * IN` positions, and at each position the
//! convolution is a plain matrix product over channels.

use std::ops::Range;

use rayon::prelude::*;

use super::buffers::{LINE, Shared, Spares};
use super::direct::Epilogue;
use super::isa::Isa;
use super::outer::{Outer, output_blocks};
use super::pack::{Matrices, copy_short, extent};
use super::strip::{
    COLUMN_BLOCK, DEPTH_BLOCK, Finish, Packed, ROWS, Segment, Strip, blocks, load, store,
    strip_rows,
};
use super::transform::{Tile, sandwich, with_simd};
use crate::engine::{Conv, Grid, Purpose};

/// The most channels that a tile may have, which bounds the row of zeros below.
pub const MAX_CHANNELS: usize = 1024;
static PADDING: [f32; MAX_CHANNELS] = [0.0; MAX_CHANNELS];

pub struct Winograd<'a, const IN: usize, const OUT: usize> {
    pub isa: Isa,
    pub spares: &'a Spares,
    pub conv: Conv,
}

/// The floats between a tile's positions. The extra line keeps them from sharing cache sets.
fn pitch(channels: usize) -> usize {
    channels + LINE
}

/// The floats between the packed matrices of two positions.
pub fn matrix_pitch(conv: &Conv) -> usize {
    conv.input.channels * conv.filters + LINE
}

impl<const IN: usize, const OUT: usize> Winograd<'_, IN, OUT> {
    fn tiles_per_image(grid: Grid) -> usize {
        grid.height.div_ceil(OUT) * grid.width.div_ceil(OUT)
    }

    /// The floats that one transformed tile takes.
    fn tile_len(channels: usize) -> usize {
        IN * IN * pitch(channels) + LINE
    }

    /// Where each pixel of a `SIDE`-wide tile starts in `grid`. Tiles are counted over `tiled`, and begin
    /// `pad` before their place in it.
    #[inline(always)]
    fn offsets<const SIDE: usize>(
        tile: usize,
        tiled: Grid,
        grid: Grid,
        pad: usize,
    ) -> [[Option<usize>; SIDE]; SIDE] {
        let (across, per_image) = (tiled.width.div_ceil(OUT), Self::tiles_per_image(tiled));
        let (image, top, left) = (
            tile / per_image,
            tile % per_image / across * OUT,
            tile % across * OUT,
        );
        let mut offsets = [[None; SIDE]; SIDE];
        for (row, offsets) in offsets.iter_mut().enumerate() {
            for (column, offset) in offsets.iter_mut().enumerate() {
                let (y, x) = (
                    (top + row).wrapping_sub(pad),
                    (left + column).wrapping_sub(pad),
                );
                if y < grid.height && x < grid.width {
                    *offset = Some(((image * grid.height + y) * grid.width + x) * grid.channels);
                }
            }
        }
        offsets
    }

    /// Transforms a tile of an input (`SIDE` is `IN`) or of an output's gradient (`SIDE` is `OUT`).
    fn spread<const SIDE: usize>(
        &self,
        source: &[f32],
        grid: Grid,
        offsets: [[Option<usize>; SIDE]; SIDE],
        tile: &mut [f32],
    ) {
        let channels = grid.channels;
        let pixels = &offsets.map(|row| {
            row.map(|at| at.map_or(&PADDING[..], |at| &source[at..])[..channels].as_ptr())
        });
        assert!(tile.len() >= IN * IN * pitch(channels));
        with_simd!(self.isa, <IN, OUT, SIDE> |simd: S, pixels: &'a [[*const f32; SIDE]; SIDE], channels: usize, tile: &'a mut [f32]| {
            let tile = tile.as_mut_ptr();
            for channel in (0..channels / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                // SAFETY: each pixel was checked to hold `channels` floats.
                let read = |y: usize, x: usize| unsafe { pixels[y][x].add(channel).cast::<S::f32s>().read_unaligned() };
                // SAFETY: the tile was checked to hold every position.
                let write = |y: usize, x: usize, value| unsafe {
                    tile.add((y * IN + x) * pitch(channels) + channel).cast::<S::f32s>().write_unaligned(value);
                };
                if SIDE == IN {
                    sandwich(simd, &Tile::<IN, OUT>::INPUT, read, write);
                } else {
                    sandwich(simd, &Tile::<IN, OUT>::GRADIENT, read, write);
                }
            }
        });
    }

    pub fn pack(&self, matrices: &Matrices, filter: &mut [f32]) {
        let (depth, columns) = extent(&self.conv, matrices.purpose);
        let (filter, stride) = (Shared::new(filter), matrix_pitch(&self.conv));
        let panels: Vec<_> = blocks(columns, self.isa.widths().panel).collect();
        panels.into_par_iter().for_each(|panel| {
            const RUN: usize = 32;
            self.spares.with(9 * (RUN * panel.len() + LINE), |taps| {
                for rows in blocks(depth, RUN) {
                    let (len, start) = (rows.len() * panel.len(), panel.start * depth + rows.start * panel.len());
                    let block = [rows, panel.clone()];
                    let taps = &mut *taps;
                    with_simd!(self.isa, <IN, OUT> |simd: S, matrices: &'a Matrices<'a>, block: [Range<usize>; 2], taps: &'a mut [f32], filter: Shared<'a>, stride: usize, start: usize, len: usize| {
                        for (tap, place) in taps.chunks_exact_mut(len + LINE).take(9).enumerate() {
                            // The input gradient correlates with the filter turned half round.
                            let tap = if matrices.purpose == Purpose::InputGradient { 8 - tap } else { tap };
                            matrices.copy(tap, block[0].clone(), block[1].clone(), &mut place[..len]);
                        }
                        let target = filter.at(start, (IN * IN - 1) * stride + len);
                        for at in (0..len).step_by(S::F32_LANES) {
                            sandwich(
                                simd,
                                &Tile::<IN, OUT>::FILTER,
                                #[inline(always)]
                                |y, x| load(simd, &taps[(y * 3 + x) * (len + LINE) + at..][..S::F32_LANES]),
                                // SAFETY: inside the range just checked, and each task has its own panel.
                                |y, x, value| unsafe { target.add((y * IN + x) * stride + at).cast::<S::f32s>().write_unaligned(value) },
                            );
                        }
                    });
                }
            });
        });
    }

    /// The convolution, or with a filter packed for it, the input gradient.
    pub fn run(
        &self,
        purpose: Purpose,
        source: &[f32],
        filter: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) {
        let (conv, pad) = (self.conv, self.conv.window.pad[0]);
        let (from, to, pad) = match purpose {
            Purpose::InputGradient => (conv.output(), conv.input, 2 - pad),
            _ => (conv.input, conv.output(), pad),
        };
        let tiles = conv.batch * Self::tiles_per_image(to);
        // Big filters come from memory, so they must serve many tiles. Small ones leave room for tiles in cache.
        let most = (from.channels.max(to.channels) * 3 / 8).clamp(24, 192);
        let chunks = tiles.div_ceil(most);
        let chunk = tiles.div_ceil(chunks).next_multiple_of(ROWS);
        // With chunks enough for every thread, each stays on one core.
        let grain = if chunks >= 4 * rayon::current_num_threads() {
            usize::MAX / 4
        } else {
            2
        };
        let (spread_len, sums_len) = (Self::tile_len(from.channels), Self::tile_len(to.channels));
        let output = Shared::new(output);
        blocks(tiles, chunk)
            .collect::<Vec<_>>()
            .into_par_iter()
            .for_each(|tiles| {
                self.spares
                    .with(tiles.len() * (spread_len + sums_len), |space| {
                        let (spread, sums) = space.split_at_mut(tiles.len() * spread_len);
                        spread
                            .par_chunks_mut(spread_len)
                            .zip(tiles.clone())
                            .with_min_len(grain)
                            .for_each(|(place, tile)| {
                                self.spread::<IN>(
                                    source,
                                    from,
                                    Self::offsets(tile, to, from, pad),
                                    place,
                                );
                            });
                        let shared = Shared::new(sums);
                        (0..IN * IN)
                            .into_par_iter()
                            .with_min_len(grain / 2)
                            .for_each(|position| {
                                let packed = Packed {
                                    values: &filter[position * matrix_pitch(&conv)..],
                                    depth: from.channels,
                                };
                                self.multiply(position, spread, packed, shared, to.channels);
                            });
                        sums.par_chunks(sums_len)
                            .zip(tiles)
                            .with_min_len(grain)
                            .for_each(|(sums, tile)| {
                                self.gather(
                                    sums,
                                    to.channels,
                                    Self::offsets(tile, to, to, 0),
                                    epilogue,
                                    output,
                                );
                            });
                    });
            });
    }

    /// Every tile's product at one position.
    fn multiply(
        &self,
        position: usize,
        spread: &[f32],
        packed: Packed,
        sums: Shared,
        filters: usize,
    ) {
        let (spread_len, sums_len) = (Self::tile_len(packed.depth), Self::tile_len(filters));
        let tiles = spread.len() / spread_len;
        for columns in blocks(filters, COLUMN_BLOCK) {
            for pass in blocks(packed.depth, DEPTH_BLOCK) {
                let segment = |first: usize, position: usize| Segment {
                    rows: strip_rows(first, tiles).map(|tile| {
                        spread[tile * spread_len + position * pitch(packed.depth)..][pass.clone()]
                            .as_ptr()
                    }),
                    first: pass.start,
                    len: pass.len(),
                };
                for first in (0..tiles).step_by(ROWS) {
                    let output = strip_rows(first, tiles)
                        .map(|tile| sums.at(tile * sums_len + position * pitch(filters), filters));
                    let upcoming = if first + ROWS < tiles {
                        segment(first + ROWS, position)
                    } else {
                        segment(0, (position + 1) % (IN * IN))
                    };
                    let strip = Strip::<1> {
                        segments: &[segment(first, position)],
                        upcoming: &[upcoming],
                        packed,
                        columns: columns.clone(),
                        bias: None,
                        addend: (pass.start > 0).then(|| output.map(<*mut f32>::cast_const)),
                        finish: Finish::Identity,
                        output,
                    };
                    // SAFETY: every pointer came from a checked range, and each task has its own position.
                    unsafe { strip.run(self.isa) };
                }
            }
        }
    }

    /// Turns one tile's sums back into pixels.
    fn gather(
        &self,
        sums: &[f32],
        channels: usize,
        offsets: [[Option<usize>; OUT]; OUT],
        epilogue: Epilogue,
        output: Shared,
    ) {
        let pixels = &offsets.map(|row| {
            row.map(|at| {
                at.map(|at| {
                    (
                        output.at(at, channels),
                        epilogue.addend.at(output, at, channels),
                    )
                })
            })
        });
        assert!(sums.len() >= IN * IN * pitch(channels));
        type Pixel = Option<(*mut f32, Option<*const f32>)>;
        with_simd!(self.isa, <IN, OUT> |simd: S, sums: &'a [f32], channels: usize, pixels: &'a [[Pixel; OUT]; OUT], epilogue: Epilogue<'a>| {
            for channel in (0..channels / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                let lanes = channel..channel + S::F32_LANES;
                let bias = match epilogue.bias {
                    Some(bias) => load(simd, &bias[lanes.clone()]),
                    None => simd.splat_f32s(0.0),
                };
                sandwich(
                    simd,
                    &Tile::<IN, OUT>::OUTPUT,
                    // SAFETY: the sums were checked to hold every position.
                    |y, x| unsafe { sums.as_ptr().add((y * IN + x) * pitch(channels) + channel).cast::<S::f32s>().read_unaligned() },
                    #[inline(always)]
                    |y, x, value| {
                        let Some((place, addend)) = pixels[y][x] else { return };
                        let mut value = simd.add_f32s(value, bias);
                        if let Some(addend) = addend {
                            // SAFETY: the pixel was checked to hold `channels` floats.
                            value = simd.add_f32s(value, unsafe { addend.add(channel).cast::<S::f32s>().read_unaligned() });
                        }
                        let value = epilogue.finish.apply(simd, value, lanes.clone());
                        // SAFETY: as above, and no two tiles share an output pixel.
                        unsafe { place.add(channel).cast::<S::f32s>().write_unaligned(value) };
                    },
                );
            }
        });
    }

    pub fn weight_gradient(&self, input: &[f32], gradient: &[f32], output: &mut [f32]) {
        let (conv, grid, stride) = (self.conv, self.conv.output(), matrix_pitch(&self.conv));
        let (channels, filters) = (conv.input.channels, conv.filters);
        let (input_len, gradient_len) = (Self::tile_len(channels), Self::tile_len(filters));
        let tiles = conv.batch * Self::tiles_per_image(grid);
        let chunk = tiles.div_ceil(tiles.div_ceil(128));
        let parts = output_blocks(channels, filters);
        self.spares.with(IN * IN * stride + chunk * (input_len + gradient_len), |space| {
            let (sums, space) = space.split_at_mut(IN * IN * stride);
            let (inputs, gradients) = space.split_at_mut(chunk * input_len);
            for tiles in blocks(tiles, chunk) {
                let places = inputs.par_chunks_mut(input_len).zip(gradients.par_chunks_mut(gradient_len));
                places.zip(tiles.clone()).for_each(|((input_place, gradient_place), tile)| {
                    self.spread::<IN>(input, conv.input, Self::offsets(tile, grid, conv.input, conv.window.pad[0]), input_place);
                    self.spread::<OUT>(gradient, grid, Self::offsets(tile, grid, grid, 0), gradient_place);
                });
                sums.par_chunks_mut(stride).enumerate().for_each(|(position, sum)| {
                    let outer = Outer {
                        right: &gradients[position * pitch(filters)..],
                        right_stride: gradient_len,
                        output: Shared::new(sum),
                        output_stride: filters,
                        accumulate: tiles.start > 0,
                    };
                    for part in &parts {
                        let source = |tile: usize| &inputs[tile * input_len + position * pitch(channels)..][part[0].clone()];
                        let left = |tile: usize, row: &mut [f32]| copy_short(row, source(tile));
                        // SAFETY: this task has the whole sum of its position.
                        unsafe { outer.block(self.isa, self.spares, part, 0..tiles.len(), left, |tile| source(tile).as_ptr()) };
                    }
                });
            }
            let (sums, output, len) = (&*sums, Shared::new(output), channels * filters);
            blocks(len, 2048).collect::<Vec<_>>().into_par_iter().for_each(|run| {
                with_simd!(self.isa, <IN, OUT> |simd: S, run: Range<usize>, sums: &'a [f32], stride: usize, output: Shared<'a>, len: usize| {
                    for at in run.step_by(S::F32_LANES) {
                        sandwich(
                            simd,
                            &Tile::<IN, OUT>::FILTER_GRADIENT,
                            #[inline(always)]
                            |y, x| load(simd, &sums[(y * IN + x) * stride + at..][..S::F32_LANES]),
                            #[inline(always)]
                            |y, x, value| {
                                let place = output.at((y * 3 + x) * len + at, S::F32_LANES);
                                // SAFETY: checked above, and each task has its own run of every tap.
                                store(simd, unsafe { std::slice::from_raw_parts_mut(place, S::F32_LANES) }, value);
                            },
                        );
                    }
                });
            });
        });
    }
}
