//! PyTorch's `area` resizing, from a table of running sums, so that each output costs the same at any scale.

use std::ops::Range;

use crate::data::picture::Picture;

#[derive(Default)]
pub struct Sums {
    pitch: usize,
    channels: usize,
    /// The sum above and to the left of each corner. It may wrap: differences of sums are still right.
    table: Vec<u32>,
}

impl Sums {
    pub fn load(&mut self, picture: &Picture) {
        (self.pitch, self.channels) = ((picture.width + 1) * picture.channels, picture.channels);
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
            let (mut running, corners) = (
                [0_u32; CHANNELS],
                below.as_chunks_mut::<CHANNELS>().0[1..].iter_mut(),
            );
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
        region: [Range<usize>; 2],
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
        region: [Range<usize>; 2],
        size: [usize; 2],
        rows: Range<usize>,
        output: &mut Vec<f32>,
    ) {
        let bin = |axis: usize, index: usize| {
            let (start, len) = (region[axis].start, region[axis].len());
            (
                start + index * len / size[axis],
                start + ((index + 1) * len).div_ceil(size[axis]),
            )
        };
        let columns: Vec<_> = (0..size[0])
            .map(|x| bin(0, x))
            .map(|(left, right)| (left, right, 1.0 / (right - left) as f32))
            .collect();
        for (top, bottom) in rows.map(|y| bin(1, y)) {
            let [above, below] = [top, bottom].map(|y| {
                self.table[y * self.pitch..][..self.pitch]
                    .as_chunks::<CHANNELS>()
                    .0
            });
            let (share, start) = (1.0 / (128 * (bottom - top)) as f32, output.len());
            output.resize(start + size[0] * CHANNELS, 0.0);
            for (pixel, &(left, right, narrow)) in output[start..]
                .as_chunks_mut::<CHANNELS>()
                .0
                .iter_mut()
                .zip(&columns)
            {
                let corners = [below[right], above[left], below[left], above[right]];
                for channel in 0..CHANNELS {
                    let sum = corners[0][channel]
                        .wrapping_add(corners[1][channel])
                        .wrapping_sub(corners[2][channel])
                        .wrapping_sub(corners[3][channel]);
                    pixel[channel] = sum as f32 * (narrow * share) - 127.5 / 128.0;
                }
            }
        }
    }
}
