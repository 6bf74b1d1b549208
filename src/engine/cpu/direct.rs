//! Convolution as a product whose rows are read straight from the image, with no unrolled copy.

use std::ops::Range;

use rayon::prelude::*;

use super::buffers::Shared;
use super::isa::Isa;
use super::strip::{
    COLUMN_BLOCK, DEPTH_BLOCK, Finish, Packed, ROWS, Segment, Strip, ZEROS, blocks,
};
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

/// Six lattice points.
#[derive(Default)]
struct Points {
    /// The row and column of each one's source pixel.
    places: [[usize; 2]; ROWS],
    sources: [usize; ROWS],
    targets: [usize; ROWS],
    /// Whether any tap of any of them falls in the padding.
    padded: bool,
}

impl Sweep {
    pub fn forward(conv: &Conv) -> Self {
        let (window, channels) = (conv.window, conv.input.channels);
        // Without padding at the sides, a row of taps is one run in memory.
        let joined = if window.pad[1] == 0 {
            window.size[1]
        } else {
            1
        };
        let taps = window
            .each_tap()
            .enumerate()
            .step_by(joined)
            .map(|(index, tap)| Tap {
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
                let reach = [0, 1].map(|axis| {
                    (target_start[axis] + window.pad[axis]) as isize - tap[axis] as isize
                });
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
        let points =
            |extent: usize, start| extent.saturating_sub(start).div_ceil(self.target_stride);
        [
            points(self.target.height, self.target_start[0]),
            points(self.target.width, self.target_start[1]),
        ]
    }

    pub fn run(
        &self,
        isa: Isa,
        source: &[f32],
        packed: Packed,
        epilogue: Epilogue,
        output: &mut [f32],
    ) {
        assert!(source.len() >= self.batch * self.source.values());
        let [height, width] = self.lattice();
        let (rows, columns) = (self.batch * height * width, self.target.channels);
        let column_blocks = columns.div_ceil(COLUMN_BLOCK);
        // Tall tasks reuse the weights most, but every thread needs several.
        let row_blocks = (rayon::current_num_threads() * 4)
            .div_ceil(column_blocks)
            .max(rows.div_ceil(192));
        let task_rows = rows
            .div_ceil(row_blocks)
            .next_multiple_of(ROWS)
            .max(4 * ROWS);
        let output = Shared::new(output);
        (0..rows.div_ceil(task_rows) * column_blocks)
            .into_par_iter()
            .for_each(|task| {
                let (row, column) = (
                    task / column_blocks * task_rows,
                    task % column_blocks * COLUMN_BLOCK,
                );
                let block = [
                    row..rows.min(row + task_rows),
                    column..columns.min(column + COLUMN_BLOCK),
                ];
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
            let addend = if pass == 0 {
                epilogue.addend
            } else {
                Addend::Output
            };
            let last = pass + 1 == self.passes.len();
            self.locate(source, taps, strips.first(), &mut upcoming);
            for (index, points) in strips.iter().enumerate() {
                std::mem::swap(&mut segments, &mut upcoming);
                self.locate(source, taps, strips.get(index + 1), &mut upcoming);
                let offsets = points.targets;
                let (mut outputs, mut addends) =
                    ([std::ptr::null_mut(); ROWS], [std::ptr::null(); ROWS]);
                for slot in 0..ROWS {
                    outputs[slot] = output.at(offsets[slot], channels);
                    addends[slot] = addend
                        .at(output, offsets[slot], channels)
                        .unwrap_or(std::ptr::null());
                }
                let strip = Strip::<1> {
                    segments: &segments,
                    upcoming: &upcoming,
                    packed,
                    columns: columns.clone(),
                    bias: epilogue.bias.filter(|_| last),
                    addend: (!addends[0].is_null()).then_some(addends),
                    finish: if last {
                        epilogue.finish
                    } else {
                        Finish::Identity
                    },
                    output: outputs,
                };
                // SAFETY: every source is a pixel of the batch, whose length was checked, and tasks own distinct blocks.
                unsafe { strip.run(isa) };
            }
        }
    }

    /// The points of `rows`, in sixes.
    fn strips(&self, rows: Range<usize>) -> Vec<Points> {
        let ([height, width], source, target) = (self.lattice(), self.source, self.target);
        let shifts = |axis: usize| self.passes.iter().flatten().map(move |tap| tap.shift[axis]);
        let [down, across] = [(0, source.height), (1, source.width)].map(|(axis, extent)| {
            -shifts(axis).min().unwrap_or(0)..extent as isize - shifts(axis).max().unwrap_or(0)
        });
        let (mut image, mut y, mut x) = (
            rows.start / (height * width),
            rows.start / width % height,
            rows.start % width,
        );
        let mut strips = Vec::new();
        strips.resize_with(rows.len().div_ceil(ROWS), Points::default);
        for (index, points) in strips.iter_mut().enumerate() {
            for slot in 0..ROWS {
                let (row, column) = (y * self.source_stride, x * self.source_stride);
                points.places[slot] = [row, column];
                points.sources[slot] =
                    ((image * source.height + row) * source.width + column) * source.channels;
                points.padded |=
                    !(down.contains(&(row as isize)) && across.contains(&(column as isize)));
                let (row, column) = (
                    y * self.target_stride + self.target_start[0],
                    x * self.target_stride + self.target_start[1],
                );
                points.targets[slot] =
                    ((image * target.height + row) * target.width + column) * target.channels;
                if index * ROWS + slot + 1 < rows.len() {
                    (image, y, x) = match (y + 1 < height, x + 1 < width) {
                        (_, true) => (image, y, x + 1),
                        (true, false) => (image, y + 1, 0),
                        (false, false) => (image + 1, 0, 0),
                    };
                }
            }
        }
        strips
    }

    #[inline(always)]
    fn locate(
        &self,
        source: &[f32],
        taps: &[Tap],
        points: Option<&Points>,
        segments: &mut Vec<Segment>,
    ) {
        let (Some(points), grid) = (points, self.source) else {
            return segments.clear();
        };
        segments.resize(
            taps.len(),
            Segment {
                rows: [ZEROS.as_ptr(); ROWS],
                first: 0,
                len: 0,
            },
        );
        for (segment, tap) in segments.iter_mut().zip(taps) {
            let shift =
                (tap.shift[0] * grid.width as isize + tap.shift[1]) * grid.channels as isize;
            let start = source
                .as_ptr()
                .wrapping_offset(shift)
                .wrapping_add(tap.channel);
            (segment.first, segment.len) = (tap.first, tap.len);
            for (row, &offset) in segment.rows.iter_mut().zip(&points.sources) {
                *row = start.wrapping_add(offset);
            }
            if points.padded {
                for (row, [y, x]) in segment.rows.iter_mut().zip(&points.places) {
                    if y.wrapping_add_signed(tap.shift[0]) >= grid.height
                        || x.wrapping_add_signed(tap.shift[1]) >= grid.width
                    {
                        *row = ZEROS.as_ptr();
                    }
                }
            }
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
            pass.push(Tap {
                channel: run.start,
                first: tap.first + run.start,
                len: run.len(),
                ..tap
            });
        }
    }
    passes.push(pass);
    passes
}
