//! 3 x 3 convolutions of stride 1 by Winograd's method, which needs a quarter of the products.
//!
//! Images are cut into tiles. A transformed tile has `IN * IN` positions, and at each position the
//! convolution is a plain matrix product over channels.

mod convolve;
mod filter;
mod transform;

use self::transform::{Tile, read_vector, sandwich, with_simd, write_vector};
use super::buffers::{LINE, Spares};
use super::isa::Isa;
use crate::engine::{Conv, Grid};

/// The most channels that a tile may have, which bounds the row of zeros below.
pub const MAX_CHANNELS: usize = 1024;
/// What a tile reads outside its image.
static PADDING: [f32; MAX_CHANNELS] = [0.0; MAX_CHANNELS];

/// A convolution whose tiles have `IN` by `IN` inputs and `OUT` by `OUT` outputs.
pub struct Winograd<'a, const IN: usize, const OUT: usize> {
    pub isa: Isa,
    pub spares: &'a Spares,
    pub conv: Conv,
}

/// Where each pixel of a tile starts in a batch, or `None` outside its image.
type Offsets<const SIZE: usize> = [[Option<usize>; SIZE]; SIZE];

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

    /// The pixels of a `SIZE`-wide tile in `grid`. Tiles are counted over `tiled`, and begin `pad` before their
    /// place in it.
    #[inline(always)]
    fn offsets<const SIZE: usize>(
        tile: usize,
        tiled: Grid,
        grid: Grid,
        pad: usize,
    ) -> Offsets<SIZE> {
        let across = tiled.width.div_ceil(OUT);
        let per_image = Self::tiles_per_image(tiled);
        let image = tile / per_image;
        let top = tile % per_image / across * OUT;
        let left = tile % across * OUT;
        let mut offsets = [[None; SIZE]; SIZE];
        for (row, offsets) in offsets.iter_mut().enumerate() {
            for (column, offset) in offsets.iter_mut().enumerate() {
                let y = (top + row).wrapping_sub(pad);
                let x = (left + column).wrapping_sub(pad);
                if y < grid.height && x < grid.width {
                    *offset = Some(((image * grid.height + y) * grid.width + x) * grid.channels);
                }
            }
        }
        offsets
    }

    /// Transforms a tile of an input (`SIZE` is `IN`) or of an output's gradient (`SIZE` is `OUT`).
    fn transform_tile<const SIZE: usize>(
        &self,
        source: &[f32],
        grid: Grid,
        offsets: Offsets<SIZE>,
        tile: &mut [f32],
    ) {
        let channels = grid.channels;
        let pixels = &offsets.map(|row| {
            row.map(|at| at.map_or(&PADDING[..], |at| &source[at..])[..channels].as_ptr())
        });
        assert!(tile.len() >= IN * IN * pitch(channels));
        with_simd!(self.isa, <IN, OUT, SIZE> |
            simd: S,
            pixels: &'a [[*const f32; SIZE]; SIZE],
            channels: usize,
            tile: &'a mut [f32]
        | {
            let tile = tile.as_mut_ptr();
            for channel in (0..channels / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                let read = |y: usize, x: usize| {
                    // SAFETY: each pixel was checked to hold `channels` floats.
                    unsafe { read_vector::<S>(pixels[y][x], channel) }
                };
                let write = |y: usize, x: usize, value| {
                    let offset = (y * IN + x) * pitch(channels) + channel;
                    // SAFETY: the tile was checked to hold every position.
                    unsafe { write_vector::<S>(tile, offset, value) };
                };
                if SIZE == IN {
                    sandwich(simd, &Tile::<IN, OUT>::INPUT, read, write);
                } else {
                    sandwich(simd, &Tile::<IN, OUT>::GRADIENT, read, write);
                }
            }
        });
    }
}
