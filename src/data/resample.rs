//! Resizes a picture to exactly the pixels that Pillow gives.
//!
//! Published classifiers were trained and scored behind Pillow, and some change their answer on two faces in a
//! hundred when a faster library rounds a pixel the other way.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::data::picture::Picture;

/// Of the weights' fractions.
const BITS: u32 = 22;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Nearest,
    #[default]
    Bilinear,
    /// Keys's, with a = -0.5.
    Bicubic,
    Lanczos,
}

impl Filter {
    /// Across first, and then down, rounding to 8 bits between.
    pub fn resize(self, picture: &Picture, [width, height]: [usize; 2]) -> Picture {
        let (channels, across) = (picture.channels, self.taps(picture.width, width));
        let level = |sum: i32| ((sum + (1 << (BITS - 1))) >> BITS).clamp(0, 255) as u8;
        let mut narrowed = Vec::with_capacity(picture.height * width * channels);
        for row in picture.pixels.chunks(picture.width * channels) {
            for (first, weights) in &across {
                narrowed.extend((0..channels).map(|channel| {
                    let values = row[first * channels + channel..].iter().step_by(channels);
                    level(
                        values
                            .zip(weights)
                            .map(|(&value, weight)| i32::from(value) * weight)
                            .sum(),
                    )
                }));
            }
        }
        let (mut pixels, line) = (
            Vec::with_capacity(height * width * channels),
            width * channels,
        );
        for (first, weights) in self.taps(picture.height, height) {
            let mut sums = vec![0; line];
            for (row, weight) in narrowed[first * line..].chunks(line).zip(weights) {
                sums.iter_mut()
                    .zip(row)
                    .for_each(|(sum, &value)| *sum += i32::from(value) * weight);
            }
            pixels.extend(sums.into_iter().map(level));
        }
        Picture {
            width,
            height,
            channels,
            pixels,
        }
    }

    /// For each new place along one axis, the first old one that counts, and the weights from there on.
    fn taps(self, old: usize, new: usize) -> Vec<(usize, Vec<i32>)> {
        let (reach, curve): (f64, fn(f64) -> f64) = match self {
            Self::Nearest => {
                return (0..new)
                    .map(|place| ((2 * place + 1) * old / (2 * new), vec![1 << BITS]))
                    .collect();
            }
            Self::Bilinear => (1.0, |x| 1.0 - x),
            Self::Bicubic => (2.0, |x| {
                if x < 1.0 {
                    (1.5 * x - 2.5) * x * x + 1.0
                } else {
                    -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0)
                }
            }),
            Self::Lanczos => (3.0, |x| {
                if x == 0.0 {
                    1.0
                } else {
                    3.0 * (PI * x).sin() * (PI * x / 3.0).sin() / (PI * x).powi(2)
                }
            }),
        };
        let step = old as f64 / new as f64;
        // Shrinking widens the curve, which averages.
        let spread = step.max(1.0);
        let at = |place: usize| {
            let centre = (place as f64 + 0.5) * step;
            let [first, end] =
                [-reach, reach].map(|side| ((centre + side * spread + 0.5) as usize).min(old));
            let distances =
                (first..end).map(|source| ((source as f64 + 0.5 - centre) / spread).abs());
            let weights: Vec<_> = distances
                .map(|x| if x < reach { curve(x) } else { 0.0 })
                .collect();
            let sum: f64 = weights.iter().sum();
            (
                first,
                weights
                    .iter()
                    .map(|weight| (weight / sum * f64::from(1 << BITS)).round() as i32)
                    .collect(),
            )
        };
        (0..new).map(at).collect()
    }
}
