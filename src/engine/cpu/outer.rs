//! The product behind weight gradients: `transpose(left) * right`, summed over a great many rows.

use std::ops::Range;

use rayon::prelude::*;

use super::add_scaled;
use super::buffers::{LINE, Shared, Spares};
use super::isa::Isa;
use super::pack::{copy_short, packed_len};
use super::strip::{COLUMN_BLOCK, Finish, Packed, ROWS, Segment, Strip, blocks, strip_rows};
use crate::engine::Conv;

/// Rows of the operands that are gathered and summed in one pass.
const PASS: usize = 128;
/// The most output rows in a block. As a stride it is an odd number of lines, which spreads it over the cache.
const HEIGHT: usize = 9 * LINE;
const _: () = assert!(HEIGHT.is_multiple_of(ROWS));
/// A product with fewer blocks than this is also cut along its sum, to give every thread work.
const TASKS: usize = 32;

/// A block of the output: its rows and its columns.
pub type Block = [Range<usize>; 2];

/// Cuts an output into blocks of about equal height.
pub fn output_blocks(height: usize, width: usize) -> Vec<Block> {
    let even = height
        .div_ceil(height.div_ceil(HEIGHT))
        .next_multiple_of(ROWS);
    blocks(height, even)
        .flat_map(|rows| blocks(width, COLUMN_BLOCK).map(move |columns| [rows.clone(), columns]))
        .collect()
}

/// The right operand, and the place of the result.
pub struct Outer<'a> {
    pub right: &'a [f32],
    pub right_stride: usize,
    pub output: Shared<'a>,
    pub output_stride: usize,
    pub accumulate: bool,
}

impl Outer<'_> {
    /// Sums one block over the operands' rows `terms`. `left` copies the block's part of a left row,
    /// and `hint` says about where it will read.
    ///
    /// # Safety
    /// No other thread may touch this block of the output.
    pub unsafe fn block(
        &self,
        isa: Isa,
        spares: &Spares,
        [rows, columns]: &Block,
        terms: Range<usize>,
        mut left: impl FnMut(usize, &mut [f32]),
        hint: impl Fn(usize) -> *const f32,
    ) {
        let (widths, mut upcoming) = (isa.widths(), Vec::new());
        spares.with(
            PASS * HEIGHT + packed_len(widths, PASS, columns.len()),
            |space| {
                let (gathered, panels) = space.split_at_mut(PASS * HEIGHT);
                for pass in blocks(terms.len(), PASS) {
                    let depth = pass.len();
                    isa.vectorised(
                        #[inline(always)]
                        || {
                            for (index, term) in
                                (terms.start + pass.start..terms.start + pass.end).enumerate()
                            {
                                left(term, &mut gathered[index * HEIGHT..][..rows.len()]);
                                let right =
                                    &self.right[term * self.right_stride..][columns.clone()];
                                for (panel, values) in right.chunks(widths.panel).enumerate() {
                                    let width = if values.len() == widths.panel {
                                        widths.panel
                                    } else {
                                        values.len().next_multiple_of(widths.lanes)
                                    };
                                    let row = &mut panels
                                        [panel * widths.panel * depth + index * width..][..width];
                                    if values.len() < width {
                                        row.fill(0.0);
                                    }
                                    copy_short(&mut row[..values.len()], values);
                                }
                            }
                        },
                    );
                    // Each strip fetches its share of the next pass's rows, so that gathering never waits on memory.
                    let mut next = (terms.start + pass.end..terms.end).take(PASS).step_by(ROWS);
                    for first in (0..rows.len()).step_by(ROWS) {
                        upcoming.clear();
                        for term in next.by_ref().take(PASS.div_ceil(rows.len())) {
                            let terms = strip_rows(term, terms.end);
                            let right = terms.map(|term| {
                                self.right[term * self.right_stride + columns.start..].as_ptr()
                            });
                            upcoming.push(Segment {
                                rows: right,
                                first: 0,
                                len: columns.len(),
                            });
                            upcoming.push(Segment {
                                rows: terms.map(&hint),
                                first: 0,
                                len: rows.len(),
                            });
                        }
                        let slots = strip_rows(first, rows.len());
                        let output = slots.map(|row| {
                            self.output.at(
                                (rows.start + row) * self.output_stride + columns.start,
                                columns.len(),
                            )
                        });
                        let strip = Strip::<HEIGHT> {
                            segments: &[Segment {
                                rows: slots.map(|row| gathered[row..].as_ptr()),
                                first: 0,
                                len: depth,
                            }],
                            upcoming: &upcoming,
                            packed: Packed {
                                values: panels,
                                depth,
                            },
                            columns: 0..columns.len(),
                            bias: None,
                            addend: (self.accumulate || pass.start > 0)
                                .then(|| output.map(<*mut f32>::cast_const)),
                            finish: Finish::Identity,
                            output,
                        };
                        // SAFETY: `gathered` holds `depth` rows of `HEIGHT`, and the caller owns the block.
                        unsafe { strip.run(isa) };
                    }
                }
            },
        );
    }
}

/// The weight gradient of any convolution.
pub fn weight_gradient(
    isa: Isa,
    spares: &Spares,
    conv: &Conv,
    input: &[f32],
    gradient: &[f32],
    output: &mut [f32],
) {
    let (grid, channels) = (conv.output(), conv.input.channels);
    let blocks = output_blocks(conv.depth(), conv.filters);
    let pixels = conv.batch * grid.pixels();
    let share = pixels
        .div_ceil((TASKS / blocks.len()).max(1))
        .next_multiple_of(PASS)
        .max(4 * PASS);
    let taps: Vec<_> = conv.window.each_tap().collect();
    let locate = |pixel: usize| {
        (
            pixel / grid.pixels(),
            [
                pixel % grid.pixels() / grid.width,
                pixel % grid.pixels() % grid.width,
            ],
        )
    };
    spares.with((pixels.div_ceil(share) - 1) * output.len(), |partials| {
        let mut sums: Vec<_> = partials.chunks_mut(output.len()).map(Shared::new).collect();
        sums.insert(0, Shared::new(output));
        (0..sums.len() * blocks.len())
            .into_par_iter()
            .for_each(|task| {
                let (part, block) = (task / blocks.len(), &blocks[task % blocks.len()]);
                let (first_tap, first_channel) =
                    (block[0].start / channels, block[0].start % channels);
                let patch = |pixel: usize, mut row: &mut [f32]| {
                    let ((image, position), mut channel) = (locate(pixel), first_channel);
                    for &tap in &taps[first_tap..] {
                        let (run, rest) = row.split_at_mut(row.len().min(channels - channel));
                        match conv.window.source(conv.input, position, tap) {
                            Some(source) => {
                                let start =
                                    (image * conv.input.pixels() + source) * channels + channel;
                                copy_short(run, &input[start..][..run.len()]);
                            }
                            None => run.fill(0.0),
                        }
                        if rest.is_empty() {
                            break;
                        }
                        (row, channel) = (rest, 0);
                    }
                };
                let hint = |pixel: usize| {
                    let (image, position) = locate(pixel);
                    let source = conv
                        .window
                        .source(conv.input, position, taps[first_tap])
                        .unwrap_or_default();
                    input[(image * conv.input.pixels() + source) * channels + first_channel..]
                        .as_ptr()
                };
                let outer = Outer {
                    right: gradient,
                    right_stride: conv.filters,
                    output: sums[part],
                    output_stride: conv.filters,
                    accumulate: false,
                };
                // SAFETY: each task has its own block of its own part's sum.
                unsafe {
                    outer.block(
                        isa,
                        spares,
                        block,
                        part * share..pixels.min((part + 1) * share),
                        patch,
                        hint,
                    )
                };
            });
        let len = output.len();
        output
            .par_chunks_mut(4096)
            .enumerate()
            .for_each(|(index, sum)| {
                partials
                    .chunks(len)
                    .for_each(|partial| add_scaled(sum, 1.0, &partial[index * 4096..]));
            });
    });
}
