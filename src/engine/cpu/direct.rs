//! Convolution as a product whose rows are read straight from the image, with no unrolled copy.

use std::ops::Range;

use rayon::prelude::*;

use super::buffers::Shared;
use super::isa::Isa;
use super::strip::{COLUMN_BLOCK, DEPTH_BLOCK, Finish, Packed, ROWS, Segment, Strip, ZEROS, blocks};
use crate::engine::{Conv, Grid};

/// What happens to a sum before it is stored.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub bias: Option<&'a [f32]>,
    pub addend: Addend<'a>,
    pub finish: Finish<'a>,
}

#[derive(Clone, Copy)]
pub enum Addend<'a> {
    Nothing,
    /// What the output already holds.
    Output,
    /// A whole batch, or one image for all.
    Values(&'a [f32]),
}

impl Addend<'_> {
    /// Where the addend of the `len` outputs at `offset` lies.
    #[inline(always)]
    pub fn at(&self, output: Shared, offset: usize, len: usize) -> Option<*const f32> {
        match self {
            Self::Nothing => None,
            Self::Output => Some(output.at(offset, len).cast_const()),
            Self::Values(values) if offset < values.len() => Some(values[offset..][..len].as_ptr()),
            Self::Values(values) => Some(values[offset % values.len()..][..len].as_ptr()),
        }
    }
}

/// A run of floats near each row's source pixel, and the packed rows that it meets.
#[derive(Clone, Copy)]
struct Tap {
    shift: [isize; 2],
    channel: usize,
    first: usize,
    len: usize,
}

/// One sweep over a lattice of output pixels.
pub struct Sweep {
    batch: usize,
    source: Grid,
    source_stride: usize,
    target: Grid,
    target_stride: usize,
    target_start: [usize; 2],
    /// Taps in groups that are summed in one pass. Never empty, though a group may be.
    passes: Vec<Vec<Tap>>,
}

/// A lattice point: its image, row and column.
type Point = [usize; 3];

impl Sweep {
    pub fn forward(conv: &Conv) -> Self {
        let (window, channels) = (conv.window, conv.input.channels);
        // Without padding at the sides, a row of taps is one run in memory.
        let joined = if window.pad[1] == 0 { window.size[1] } else { 1 };
        let taps = window.each_tap().enumerate().step_by(joined).map(|(index, tap)| Tap {
            shift: [0, 1].map(|axis| tap[axis] as isize - window.pad[axis] as isize),
            channel: 0,
            first: index * channels,
            len: joined * channels,
        });
        Self {
            batch: conv.batch,
            source: conv.input,
            source_stride: window.stride,
            target: conv.output(),
            target_stride: 1,
            target_start: [0, 0],
            passes: passes(taps),
        }
    }

    /// The input gradient: one sweep for each phase of the stride, over just the taps that reach it.
    pub fn backward(conv: &Conv) -> impl Iterator<Item = Self> {
        let (window, stride) = (conv.window, conv.window.stride as isize);
        (0..window.stride * window.stride).map(move |phase| {
            let target_start = [phase / window.stride, phase % window.stride];
            let taps = window.each_tap().enumerate().filter_map(|(index, tap)| {
                let reach = [0, 1].map(|axis| (target_start[axis] + window.pad[axis]) as isize - tap[axis] as isize);
                reach.iter().all(|reach| reach % stride == 0).then(|| Tap {
                    shift: reach.map(|reach| reach / stride),
                    channel: 0,
                    first: index * conv.filters,
                    len: conv.filters,
                })
            });
            Self {
                batch: conv.batch,
                source: conv.output(),
                source_stride: 1,
                target: conv.input,
                target_stride: window.stride,
                target_start,
                passes: passes(taps),
            }
        })
    }

    pub fn has_taps(&self) -> bool {
        !self.passes[0].is_empty()
    }

    fn lattice(&self) -> [usize; 2] {
        let points = |extent: usize, start| extent.saturating_sub(start).div_ceil(self.target_stride);
        [points(self.target.height, self.target_start[0]), points(self.target.width, self.target_start[1])]
    }

    pub fn run(&self, isa: Isa, source: &[f32], packed: Packed, epilogue: Epilogue, output: &mut [f32]) {
        let [height, width] = self.lattice();
        let (rows, columns) = (self.batch * height * width, self.target.channels);
        let column_blocks = columns.div_ceil(COLUMN_BLOCK);
        // Tall tasks reuse the weights most, but every thread needs several.
        let row_blocks = (rayon::current_num_threads() * 4).div_ceil(column_blocks).max(rows.div_ceil(192));
        let task_rows = rows.div_ceil(row_blocks).next_multiple_of(ROWS).max(4 * ROWS);
        let output = Shared::new(output);
        (0..rows.div_ceil(task_rows) * column_blocks).into_par_iter().for_each(|task| {
            let (row, column) = (task / column_blocks * task_rows, task % column_blocks * COLUMN_BLOCK);
            let block = [row..rows.min(row + task_rows), column..columns.min(column + COLUMN_BLOCK)];
            self.task(isa, source, packed, epilogue, output, block);
        });
    }

    fn task(
        &self,
        isa: Isa,
        source: &[f32],
        packed: Packed,
        epilogue: Epilogue,
        output: Shared,
        [rows, columns]: [Range<usize>; 2],
    ) {
        let strips = self.strips(rows);
        let channels = self.target.channels;
        let (mut segments, mut upcoming) = (Vec::new(), Vec::new());
        for (pass, taps) in self.passes.iter().enumerate() {
            let addend = if pass == 0 { epilogue.addend } else { Addend::Output };
            let last = pass + 1 == self.passes.len();
            self.locate(source, taps, strips.first(), &mut upcoming);
            for (index, points) in strips.iter().enumerate() {
                std::mem::swap(&mut segments, &mut upcoming);
                self.locate(source, taps, strips.get(index + 1), &mut upcoming);
                let offsets = points.map(|point| self.target_offset(point));
                let addends = offsets.map(|offset| addend.at(output, offset, channels));
                let strip = Strip::<1> {
                    segments: &segments,
                    upcoming: &upcoming,
                    packed,
                    columns: columns.clone(),
                    bias: epilogue.bias.filter(|_| last),
                    addend: addends[0].map(|first| addends.map(|row| row.unwrap_or(first))),
                    finish: if last { epilogue.finish } else { Finish::Identity },
                    output: offsets.map(|offset| output.at(offset, channels)),
                };
                // SAFETY: every pointer came from a checked range, and tasks own distinct blocks.
                unsafe { strip.run(isa) };
            }
        }
    }

    /// The points of `rows`, in sixes.
    fn strips(&self, rows: Range<usize>) -> Vec<[Point; ROWS]> {
        let [height, width] = self.lattice();
        let mut point = [rows.start / (height * width), rows.start / width % height, rows.start % width];
        let mut left = rows.len();
        let mut next = |_| {
            let current = point;
            if left > 1 {
                left -= 1;
                point = match point {
                    [image, y, x] if x + 1 < width => [image, y, x + 1],
                    [image, y, _] if y + 1 < height => [image, y + 1, 0],
                    [image, ..] => [image + 1, 0, 0],
                };
            }
            current
        };
        (0..rows.len().div_ceil(ROWS)).map(|_| std::array::from_fn(&mut next)).collect()
    }

    #[inline(always)]
    fn target_offset(&self, [image, y, x]: Point) -> usize {
        let (y, x) = (y * self.target_stride + self.target_start[0], x * self.target_stride + self.target_start[1]);
        ((image * self.target.height + y) * self.target.width + x) * self.target.channels
    }

    #[inline(always)]
    fn locate(&self, source: &[f32], taps: &[Tap], points: Option<&[Point; ROWS]>, segments: &mut Vec<Segment>) {
        segments.clear();
        let (Some(points), grid) = (points, self.source) else { return };
        for tap in taps {
            let mut rows = [ZEROS.as_ptr(); ROWS];
            for (row, &[image, y, x]) in rows.iter_mut().zip(points) {
                let y = (y * self.source_stride).wrapping_add_signed(tap.shift[0]);
                let x = (x * self.source_stride).wrapping_add_signed(tap.shift[1]);
                if y < grid.height && x < grid.width {
                    let pixel = (image * grid.height + y) * grid.width + x;
                    *row = source[pixel * grid.channels + tap.channel..][..tap.len].as_ptr();
                }
            }
            segments.push(Segment { rows, first: tap.first, len: tap.len });
        }
    }
}

/// Cuts long taps and groups short ones, so that no pass sums more than a block.
fn passes(taps: impl Iterator<Item = Tap>) -> Vec<Vec<Tap>> {
    let (mut passes, mut pass, mut depth) = (Vec::new(), Vec::new(), 0);
    for tap in taps {
        for run in blocks(tap.len, DEPTH_BLOCK) {
            if depth + run.len() > DEPTH_BLOCK {
                passes.push(std::mem::take(&mut pass));
                depth = 0;
            }
            depth += run.len();
            pass.push(Tap { channel: run.start, first: tap.first + run.start, len: run.len(), ..tap });
        }
    }
    passes.push(pass);
    passes
}
