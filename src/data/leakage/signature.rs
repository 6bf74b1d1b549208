//! A picture's coarse structure, which survives rescaling and recompression.

use std::array;
use std::f32::consts::PI;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::data::picture::Picture;

/// A picture is first resized to a square of this size.
const SIZE: usize = 32;
/// The frequencies that are kept along each axis.
const FREQUENCIES: usize = 12;
/// The length of every signature that is not blank. No one value comes near the limit of a byte.
const NORM: f32 = 250.0;

/// The cosine transform's basis, by position and then by frequency.
static COSINES: LazyLock<[[f32; FREQUENCIES]; SIZE]> = LazyLock::new(|| {
    array::from_fn(|x| array::from_fn(|u| (PI * (x as f32 + 0.5) * u as f32 / SIZE as f32).cos()))
});

/// The low frequencies of the cosine transform, by vertical and then by horizontal frequency. Each is weighted by its
/// frequency. Unweighted, the few lowest would dominate, and in those all faces look alike.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Signature(pub [[i8; FREQUENCIES]; FREQUENCIES]);

impl Signature {
    /// The signature of a picture with one channel.
    pub fn of(grey: &Picture) -> Self {
        let small = grey.resized(SIZE, SIZE);
        if small.pixels.iter().all(|&pixel| pixel == small.pixels[0]) {
            return Self::zeroed();
        }
        let mut spectrum = cosine_transform(&small);
        for (v, line) in spectrum.iter_mut().enumerate() {
            for (u, value) in line.iter_mut().enumerate() {
                *value *= ((v * v + u * u) as f32).sqrt();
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

    /// The signature of the mirrored picture: odd horizontal frequencies change sign.
    pub fn mirrored(&self) -> Self {
        Self(self.0.map(|line| {
            array::from_fn(|u| {
                if u % 2 == 1 {
                    line[u].saturating_neg()
                } else {
                    line[u]
                }
            })
        }))
    }

    /// The dot product.
    pub fn dot(&self, other: &Self) -> i32 {
        let pairs = self.0.as_flattened().iter().zip(other.0.as_flattened());
        pairs
            .map(|(&a, &b)| i32::from(i16::from(a) * i16::from(b)))
            .sum()
    }

    /// The cosine similarity, which is near 1 for copies.
    pub fn cosine(&self, other: &Self) -> f32 {
        self.dot(other) as f32 / (self.dot(self) as f32 * other.dot(other) as f32).sqrt()
    }
}

/// Transforms each row across, and adds it to every vertical frequency.
fn cosine_transform(small: &Picture) -> [[f32; FREQUENCIES]; FREQUENCIES] {
    let cosines = &*COSINES;
    let mut spectrum = [[0.0; FREQUENCIES]; FREQUENCIES];
    for (row, cosines_of_row) in small.pixels.chunks(SIZE).zip(cosines) {
        let mut across = [0.0; FREQUENCIES];
        for (&pixel, cosines_of_column) in row.iter().zip(cosines) {
            for (sum, cosine) in across.iter_mut().zip(cosines_of_column) {
                *sum += f32::from(pixel) * cosine;
            }
        }
        for (line, cosine) in spectrum.iter_mut().zip(cosines_of_row) {
            for (sum, value) in line.iter_mut().zip(&across) {
                *sum += cosine * value;
            }
        }
    }
    spectrum
}
