//! PyTorch's `area` resizing, from a table of running sums, so that each output costs the same at any scale.

use std::ops::Range;

use crate::data::picture::Picture;

/// A byte `v` enters the networks as `(v - CENTRE) / SCALE`.
const CENTRE: f32 = 127.5;
const SCALE: usize = 128;

/// A rectangle of a picture's pixels.
pub struct Region {
    pub columns: Range<usize>,
    pub rows: Range<usize>,
}

/// The source pixels on one axis that are averaged into output `index` of `count`.
fn bin(source: &Range<usize>, index: usize, count: usize) -> Range<usize> {
    let start = index * source.len() / count;
    let end = ((index + 1) * source.len()).div_ceil(count);
    source.start + start..source.start + end
}

/// The source columns of one output column.
struct ColumnBin {
    left: usize,
    right: usize,
    reciprocal_width: f32,
}

/// A picture's summed-area table.
#[derive(Default)]
pub struct Sums {
    /// The entries in one row of the table.
    pitch: usize,
    channels: usize,
    /// The sum above and to the left of each corner. It may wrap: differences of sums are still right.
    table: Vec<u32>,
}

impl Sums {
    /// Makes this the table of `picture`, and reuses the memory.
    pub fn load(&mut self, picture: &Picture) {
        self.pitch = (picture.width + 1) * picture.channels;
        self.channels = picture.channels;
        self.table.clear();
        self.table.resize(self.pitch * (picture.height + 1), 0);
        if self.channels == 1 {
            self.fill::<1>(picture)
        } else {
            self.fill::<3>(picture)
        }
    }

    fn fill<const CHANNELS: usize>(&mut self, picture: &Picture) {
        for (y, row) in picture.pixels.chunks(picture.width * CHANNELS).enumerate() {
            let (above, below) =
                self.table[y * self.pitch..][..2 * self.pitch].split_at_mut(self.pitch);
            let mut running = [0_u32; CHANNELS];
            let corners = below.as_chunks_mut::<CHANNELS>().0[1..].iter_mut();
            for ((corner, above), pixel) in corners
                .zip(&above.as_chunks::<CHANNELS>().0[1..])
                .zip(row.as_chunks::<CHANNELS>().0)
            {
                for channel in 0..CHANNELS {
                    running[channel] += u32::from(pixel[channel]);
                    corner[channel] = above[channel].wrapping_add(running[channel]);
                }
            }
        }
    }

    /// Appends some `rows` of a region resized to `size` (width, height), as the networks take it.
    pub fn resize(
        &self,
        region: &Region,
        size: [usize; 2],
        rows: Range<usize>,
        output: &mut Vec<f32>,
    ) {
        if self.channels == 1 {
            self.resize_with::<1>(region, size, rows, output)
        } else {
            self.resize_with::<3>(region, size, rows, output)
        }
    }

    fn resize_with<const CHANNELS: usize>(
        &self,
        region: &Region,
        size: [usize; 2],
        rows: Range<usize>,
        output: &mut Vec<f32>,
    ) {
        let [width, height] = size;
        let column_bin = |x: usize| {
            let Range { start, end } = bin(&region.columns, x, width);
            ColumnBin {
                left: start,
                right: end,
                reciprocal_width: 1.0 / (end - start) as f32,
            }
        };
        let columns: Vec<_> = (0..width).map(column_bin).collect();
        let table_row = |y: usize| {
            self.table[y * self.pitch..][..self.pitch]
                .as_chunks::<CHANNELS>()
                .0
        };
        for y in rows {
            let source = bin(&region.rows, y, height);
            let above = table_row(source.start);
            let below = table_row(source.end);
            let row_factor = 1.0 / (SCALE * (source.end - source.start)) as f32;
            let start = output.len();
            output.resize(start + width * CHANNELS, 0.0);
            let pixels = output[start..].as_chunks_mut::<CHANNELS>().0;
            for (pixel, column) in pixels.iter_mut().zip(&columns) {
                let &ColumnBin {
                    left,
                    right,
                    reciprocal_width,
                } = column;
                let corners = [below[right], above[left], below[left], above[right]];
                for channel in 0..CHANNELS {
                    let sum = corners[0][channel]
                        .wrapping_add(corners[1][channel])
                        .wrapping_sub(corners[2][channel])
                        .wrapping_sub(corners[3][channel]);
                    pixel[channel] =
                        sum as f32 * (reciprocal_width * row_factor) - CENTRE / SCALE as f32;
                }
            }
        }
    }
}
