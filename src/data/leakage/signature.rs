//! A picture's coarse structure, which survives rescaling and recompression.

use std::f32::consts::PI;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::data::picture::Picture;

const SIDE: usize = 32;
/// Frequencies along each axis.
const BAND: usize = 12;
/// The length of every signature that is not blank. No one value comes near the limit of a byte.
const NORM: f32 = 250.0;

/// The low frequencies of the cosine transform, each weighted by its frequency. Unweighted, the few
/// lowest would dominate, and in those all faces look alike.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Signature(pub [[i8; BAND]; BAND]);

static COSINES: LazyLock<[[f32; BAND]; SIDE]> = LazyLock::new(|| {
    std::array::from_fn(|x| {
        std::array::from_fn(|u| (PI * (x as f32 + 0.5) * u as f32 / SIDE as f32).cos())
    })
});

impl Signature {
    pub fn of(grey: &Picture) -> Self {
        let (small, cosines) = (grey.resized(SIDE, SIDE), &*COSINES);
        if small.pixels.iter().all(|&pixel| pixel == small.pixels[0]) {
            return Self::zeroed();
        }
        let mut spectrum = [[0.0; BAND]; BAND];
        for (row, down) in small.pixels.chunks(SIDE).zip(cosines) {
            let mut across = [0.0; BAND];
            for (&pixel, cosines) in row.iter().zip(cosines) {
                (0..BAND).for_each(|u| across[u] += f32::from(pixel) * cosines[u]);
            }
            for (line, down) in spectrum.iter_mut().zip(down) {
                (0..BAND).for_each(|u| line[u] += down * across[u]);
            }
        }
        for (index, value) in spectrum.as_flattened_mut().iter_mut().enumerate() {
            *value *= (((index / BAND).pow(2) + (index % BAND).pow(2)) as f32).sqrt();
        }
        let scale = NORM
            / spectrum
                .as_flattened()
                .iter()
                .map(|value| value * value)
                .sum::<f32>()
                .sqrt();
        Self(spectrum.map(|line| line.map(|value| (value * scale).round() as i8)))
    }

    pub fn is_blank(&self) -> bool {
        self.0 == Self::zeroed().0
    }

    /// The signature of the mirrored picture: odd horizontal frequencies change sign.
    pub fn mirrored(&self) -> Self {
        Self(self.0.map(|line| {
            std::array::from_fn(|u| {
                if u % 2 == 1 {
                    line[u].saturating_neg()
                } else {
                    line[u]
                }
            })
        }))
    }

    pub fn dot(&self, other: &Self) -> i32 {
        self.0
            .as_flattened()
            .iter()
            .zip(other.0.as_flattened())
            .map(|(&a, &b)| i32::from(i16::from(a) * i16::from(b)))
            .sum()
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        self.dot(other) as f32 / (self.dot(self) as f32 * other.dot(other) as f32).sqrt()
    }
}
