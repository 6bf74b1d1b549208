//! The convolution and its input gradient: transform the tiles, multiply at each position, and transform back.

use rayon::prelude::*;

use super::transform::{Tile, read_vector, sandwich, with_simd, write_vector};
use super::{Offsets, Winograd, matrix_pitch, pitch};
use crate::engine::Purpose;
use crate::engine::cpu::buffers::Shared;
use crate::engine::cpu::epilogue::Epilogue;
use crate::engine::cpu::strip::{
    COLUMN_BLOCK, DEPTH_BLOCK, Finish, Packed, ROWS, Segment, Strip, blocks, load, strip_rows,
};

// The bounds on the tiles that go through all three steps together.
const MIN_CHUNK: usize = 24;
const MAX_CHUNK: usize = 192;
/// With this many chunks for every thread, each chunk stays on one core.
const CHUNKS_PER_THREAD: usize = 4;
/// As a task's least length, this keeps rayon from splitting the work.
const NEVER_SPLIT: usize = usize::MAX / 4;

/// Where one output pixel's channels go, and what is added to them.
#[derive(Clone, Copy)]
struct Target {
    output: *mut f32,
    addend: Option<*const f32>,
}

impl<const IN: usize, const OUT: usize> Winograd<'_, IN, OUT> {
    /// The convolution, or with a filter packed for it, the input gradient.
    pub fn run(
        &self,
        purpose: Purpose,
        source: &[f32],
        filter: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) {
        let conv = self.conv;
        let mut from = conv.input;
        let mut to = conv.output();
        let mut pad = conv.window.pad[0];
        if purpose == Purpose::InputGradient {
            std::mem::swap(&mut from, &mut to);
            pad = 2 - pad;
        }
        let tiles = conv.batch * Self::tiles_per_image(to);
        // Big filters come from memory, so they must serve many tiles. Small ones leave room for tiles in cache.
        let max_chunk_len = (from.channels.max(to.channels) * 3 / 8).clamp(MIN_CHUNK, MAX_CHUNK);
        let chunk_count = tiles.div_ceil(max_chunk_len);
        let chunk_len = tiles.div_ceil(chunk_count).next_multiple_of(ROWS);
        let has_chunks_enough = chunk_count >= CHUNKS_PER_THREAD * rayon::current_num_threads();
        let grain = if has_chunks_enough { NEVER_SPLIT } else { 2 };
        let input_len = Self::tile_len(from.channels);
        let sums_len = Self::tile_len(to.channels);
        let output = Shared::new(output);
        let chunks: Vec<_> = blocks(tiles, chunk_len).collect();
        chunks.into_par_iter().for_each(|tiles| {
            let space_len = tiles.len() * (input_len + sums_len);
            self.spares.with(space_len, |space| {
                let (inputs, sums) = space.split_at_mut(tiles.len() * input_len);

                let tasks = inputs.par_chunks_mut(input_len).zip(tiles.clone());
                tasks.with_min_len(grain).for_each(|(place, tile)| {
                    let offsets = Self::offsets(tile, to, from, pad);
                    self.transform_tile::<IN>(source, from, offsets, place);
                });

                let shared = Shared::new(sums);
                let positions = (0..IN * IN).into_par_iter();
                positions.with_min_len(grain / 2).for_each(|position| {
                    let packed = Packed {
                        values: &filter[position * matrix_pitch(&conv)..],
                        depth: from.channels,
                    };
                    self.multiply(position, inputs, packed, shared, to.channels);
                });

                let tasks = sums.par_chunks(sums_len).zip(tiles);
                tasks.with_min_len(grain).for_each(|(sums, tile)| {
                    let offsets = Self::offsets(tile, to, to, 0);
                    self.transform_back(sums, to.channels, offsets, epilogue, output);
                });
            });
        });
    }

    /// Every tile's product at one position.
    fn multiply(
        &self,
        position: usize,
        inputs: &[f32],
        packed: Packed,
        sums: Shared,
        filters: usize,
    ) {
        let input_len = Self::tile_len(packed.depth);
        let sums_len = Self::tile_len(filters);
        let tiles = inputs.len() / input_len;
        for columns in blocks(filters, COLUMN_BLOCK) {
            for pass in blocks(packed.depth, DEPTH_BLOCK) {
                let segment = |first: usize, position: usize| Segment {
                    rows: strip_rows(first, tiles).map(|tile| {
                        let start = tile * input_len + position * pitch(packed.depth);
                        inputs[start..][pass.clone()].as_ptr()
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

    /// Turns one tile's sums back into pixels, and finishes them.
    fn transform_back(
        &self,
        sums: &[f32],
        channels: usize,
        offsets: Offsets<OUT>,
        epilogue: Epilogue,
        output: Shared,
    ) {
        let pixels = &offsets.map(|row| {
            row.map(|at| {
                at.map(|at| Target {
                    output: output.at(at, channels),
                    addend: epilogue.addend.at(output, at, channels),
                })
            })
        });
        assert!(sums.len() >= IN * IN * pitch(channels));
        with_simd!(self.isa, <IN, OUT> |
            simd: S,
            sums: &'a [f32],
            channels: usize,
            pixels: &'a [[Option<Target>; OUT]; OUT],
            epilogue: Epilogue<'a>
        | {
            for channel in (0..channels / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                let lanes = channel..channel + S::F32_LANES;
                let bias = match epilogue.bias {
                    Some(bias) => load(simd, &bias[lanes.clone()]),
                    None => simd.splat_f32s(0.0),
                };
                sandwich(
                    simd,
                    &Tile::<IN, OUT>::OUTPUT,
                    |y, x| {
                        let offset = (y * IN + x) * pitch(channels) + channel;
                        // SAFETY: the sums were checked to hold every position.
                        unsafe { read_vector::<S>(sums.as_ptr(), offset) }
                    },
                    #[inline(always)]
                    |y, x, value| {
                        let Some(target) = pixels[y][x] else { return };
                        let mut value = simd.add_f32s(value, bias);
                        if let Some(addend) = target.addend {
                            // SAFETY: the pixel was checked to hold `channels` floats.
                            let addend = unsafe { read_vector::<S>(addend, channel) };
                            value = simd.add_f32s(value, addend);
                        }
                        let value = epilogue.finish.apply(simd, value, lanes.clone());
                        // SAFETY: as above, and no two tiles share an output pixel.
                        unsafe { write_vector::<S>(target.output, channel, value) };
                    },
                );
            }
        });
    }
}
