//! What is kept of each picture to search by: its coarse structure, and a miniature of it.

use std::array;
use std::f32::consts::PI;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use super::align::{Grid, Plane};
use super::warp::Window;
use crate::data::picture::Picture;

/// A picture is first resized to a square of this size.
const SIZE: usize = 32;
/// The width and height of a miniature.
const MINIATURE_SIZE: usize = 20;
/// The frequencies that are kept along each axis.
const FREQUENCIES: usize = 12;
/// Higher frequencies than this change too much when a picture is tilted or cropped.
const MAX_STEADY_FREQUENCY: f32 = 9.5;
/// The length of every signature that is not blank. Few values come near the limit of a byte.
pub const NORM: f32 = 250.0;

/// The cosine transform's basis, by position and then by frequency.
static COSINES: LazyLock<[[f32; FREQUENCIES]; SIZE]> = LazyLock::new(|| {
    array::from_fn(|x| array::from_fn(|u| (PI * (x as f32 + 0.5) * u as f32 / SIZE as f32).cos()))
});
/// A weight for each position along an axis, which falls to nothing at the edges.
static TAPER: LazyLock<[f32; SIZE]> =
    LazyLock::new(|| array::from_fn(|x| (PI * (x as f32 + 0.5) / SIZE as f32).sin()));

/// All that the search knows of a picture without decoding it again.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    /// It survives rescaling, recompression and changes of tone, and tells like frames apart.
    pub whole: Signature,
    /// It leaves out the edges and the finer detail, and so also survives a tilt or a crop.
    pub middle: Signature,
    miniature: [[u8; MINIATURE_SIZE]; MINIATURE_SIZE],
}

impl Summary {
    /// The summary of a picture with one channel. Both signatures are blank if it is of one shade.
    pub fn of(grey: &Picture) -> Self {
        let mut summary = Self::zeroed();
        let small = grey.resized(SIZE, SIZE);
        if small.pixels.iter().all(|&pixel| pixel == small.pixels[0]) {
            return summary;
        }
        // Unweighted, the few lowest frequencies would dominate, and in those all faces look alike.
        summary.whole = Signature::of(&small, &[1.0; SIZE], |frequency| frequency);
        summary.middle = Signature::of_middle(&small);
        let miniature = small.resized(MINIATURE_SIZE, MINIATURE_SIZE);
        let pixels = summary.miniature.as_flattened_mut();
        pixels.copy_from_slice(&miniature.pixels);
        summary
    }

    /// What `middle` would be if the picture were cropped to a window.
    pub fn middle_of(&self, window: Window) -> Signature {
        let grid = Grid::whole(SIZE, SIZE);
        let levels = self.miniature().sample(grid, window.out_of());
        Signature::of_middle(&Picture {
            width: SIZE,
            height: SIZE,
            channels: 1,
            pixels: levels
                .into_iter()
                .map(|level| (level + 0.5) as u8)
                .collect(),
        })
    }

    /// The picture, as a small square.
    pub fn miniature(&self) -> Plane<'_> {
        Plane {
            width: MINIATURE_SIZE,
            height: MINIATURE_SIZE,
            pixels: self.miniature.as_flattened(),
        }
    }
}

/// The low frequencies of the cosine transform, by vertical and then by horizontal frequency.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Signature([[i8; FREQUENCIES]; FREQUENCIES]);

/// A signature's values, widened so that they multiply quickly. The difference of two fits too.
pub type Vector = [i16; FREQUENCIES * FREQUENCIES];

impl Signature {
    fn of_middle(small: &Picture) -> Self {
        Self::of(small, &TAPER, |frequency| {
            f32::from(frequency <= MAX_STEADY_FREQUENCY) * frequency.sqrt()
        })
    }

    /// `taper` weighs the positions along each axis, and `weight` the frequencies.
    fn of(small: &Picture, taper: &[f32; SIZE], weight: impl Fn(f32) -> f32) -> Self {
        let mut spectrum = cosine_transform(small, taper);
        for (v, line) in spectrum.iter_mut().enumerate() {
            for (u, value) in line.iter_mut().enumerate() {
                *value *= weight(((v * v + u * u) as f32).sqrt());
            }
        }
        let squares = spectrum.as_flattened().iter().map(|value| value * value);
        let scale = NORM / squares.sum::<f32>().sqrt();
        Self(spectrum.map(|line| line.map(|value| (value * scale).round() as i8)))
    }

    /// Whether the picture is of one shade.
    pub fn is_blank(&self) -> bool {
        self.0 == Self::zeroed().0
    }

    /// Its values, or those of the mirrored picture, in which odd horizontal frequencies change sign.
    pub fn vector(&self, mirrored: bool) -> Vector {
        let values = self.0.as_flattened();
        let signs = [1, if mirrored { -1 } else { 1 }];
        let mut vector = [0; _];
        let (wide_pairs, _) = vector.as_chunks_mut::<2>();
        for (wide, narrow) in wide_pairs.iter_mut().zip(values.as_chunks::<2>().0) {
            *wide = [0, 1].map(|parity| i16::from(narrow[parity]) * signs[parity]);
        }
        vector
    }
}

/// The dot product.
pub fn dot(one: &Vector, other: &Vector) -> i32 {
    let pairs = one.iter().zip(other);
    pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

/// Takes out the mean under the taper. Then transforms each row across, and adds it to every vertical frequency.
fn cosine_transform(small: &Picture, taper: &[f32; SIZE]) -> [[f32; FREQUENCIES]; FREQUENCIES] {
    let (rows, _) = small.pixels.as_chunks::<SIZE>();
    let mut column_sums = [0.0; SIZE];
    for (row, weight) in rows.iter().zip(taper) {
        for (sum, &pixel) in column_sums.iter_mut().zip(row) {
            *sum += f32::from(pixel) * weight;
        }
    }
    let weighted = column_sums
        .iter()
        .zip(taper)
        .map(|(sum, weight)| sum * weight);
    let mean = weighted.sum::<f32>() / taper.iter().sum::<f32>().powi(2);

    let basis: [[f32; FREQUENCIES]; SIZE] =
        array::from_fn(|x| COSINES[x].map(|cosine| cosine * taper[x]));
    let mut spectrum = [[0.0; FREQUENCIES]; FREQUENCIES];
    for (row, basis_of_row) in rows.iter().zip(&basis) {
        let mut across = [0.0; FREQUENCIES];
        for (&pixel, basis_of_column) in row.iter().zip(&basis) {
            for (sum, cosine) in across.iter_mut().zip(basis_of_column) {
                *sum += (f32::from(pixel) - mean) * cosine;
            }
        }
        for (line, cosine) in spectrum.iter_mut().zip(basis_of_row) {
            for (sum, value) in line.iter_mut().zip(&across) {
                *sum += cosine * value;
            }
        }
    }
    spectrum
}
