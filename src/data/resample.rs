//! Resizes a picture to exactly the pixels that Pillow gives.
//!
//! Published classifiers were trained and scored behind Pillow, and some change their answer on two faces in a
//! hundred when a faster library rounds a pixel the other way.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::data::picture::Picture;

/// Weights are fixed-point numbers with this many bits after the point, as Pillow's are.
const FRACTION_BITS: u32 = 22;
/// A weight of one.
const ONE: i32 = 1 << FRACTION_BITS;

/// One of Pillow's resampling filters.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    /// The nearest pixel.
    Nearest,
    /// A triangle.
    #[default]
    Bilinear,
    /// Keys's cubic, with a = -0.5.
    Bicubic,
    /// A windowed sinc with three lobes.
    Lanczos,
}

/// The old pixels along one axis that make up one new pixel.
struct Taps {
    /// The first of them.
    first: usize,
    /// Its weight, and those of the pixels that follow.
    weights: Vec<i32>,
}

impl Filter {
    /// Resizes along one axis and then the other, rounding to 8 bits between. From its version 13, Pillow goes down
    /// first if a picture loses over twice as many rows as columns.
    pub fn resize(self, picture: &Picture, [width, height]: [usize; 2]) -> Picture {
        let columns = self.taps(picture.width, width);
        let rows = self.taps(picture.height, height);
        let lost_rows = picture.height.saturating_sub(height);
        let lost_columns = picture.width.saturating_sub(width);
        if lost_rows > 2 * lost_columns {
            resize_across(&resize_down(picture, &rows), &columns)
        } else {
            resize_down(&resize_across(picture, &columns), &rows)
        }
    }

    /// The taps of each new pixel along one axis.
    fn taps(self, old_size: usize, new_size: usize) -> Vec<Taps> {
        let taps_at = |position| match self {
            Self::Nearest => Taps {
                first: (2 * position + 1) * old_size / (2 * new_size),
                weights: vec![ONE],
            },
            Self::Bilinear => BILINEAR.taps(position, old_size, new_size),
            Self::Bicubic => BICUBIC.taps(position, old_size, new_size),
            Self::Lanczos => LANCZOS.taps(position, old_size, new_size),
        };
        (0..new_size).map(taps_at).collect()
    }
}

fn resize_across(picture: &Picture, columns: &[Taps]) -> Picture {
    let channels = picture.channels;
    let mut pixels = Vec::with_capacity(picture.height * columns.len() * channels);
    for row in picture.pixels.chunks(picture.width * channels) {
        for taps in columns {
            for channel in 0..channels {
                let start = taps.first * channels + channel;
                let values = row[start..].iter().step_by(channels);
                let products = values
                    .zip(&taps.weights)
                    .map(|(&value, weight)| i32::from(value) * weight);
                pixels.push(to_level(products.sum()));
            }
        }
    }
    Picture {
        width: columns.len(),
        pixels,
        ..*picture
    }
}

fn resize_down(picture: &Picture, rows: &[Taps]) -> Picture {
    let row_length = picture.width * picture.channels;
    let mut pixels = Vec::with_capacity(rows.len() * row_length);
    for taps in rows {
        let mut sums = vec![0; row_length];
        let old_rows = picture.pixels[taps.first * row_length..].chunks(row_length);
        for (row, &weight) in old_rows.zip(&taps.weights) {
            for (sum, &value) in sums.iter_mut().zip(row) {
                *sum += i32::from(value) * weight;
            }
        }
        pixels.extend(sums.into_iter().map(to_level));
    }
    Picture {
        height: rows.len(),
        pixels,
        ..*picture
    }
}

/// Rounds a fixed-point sum to a byte.
fn to_level(sum: i32) -> u8 {
    ((sum + ONE / 2) >> FRACTION_BITS).clamp(0, 255) as u8
}

/// A filter's weight as a function of distance.
struct Kernel {
    /// The distance from which the weight is zero.
    support: f64,
    weight: fn(f64) -> f64,
}

const BILINEAR: Kernel = Kernel {
    support: 1.0,
    weight: |x| 1.0 - x,
};
const BICUBIC: Kernel = Kernel {
    support: 2.0,
    weight: bicubic,
};
const LANCZOS: Kernel = Kernel {
    support: 3.0,
    weight: lanczos,
};

impl Kernel {
    fn taps(&self, position: usize, old_size: usize, new_size: usize) -> Taps {
        let step = old_size as f64 / new_size as f64;
        // Shrinking widens the kernel, so that it averages.
        let spread = step.max(1.0);
        let centre = (position as f64 + 0.5) * step;
        let radius = self.support * spread;
        let first = ((centre - radius + 0.5) as usize).min(old_size);
        let end = ((centre + radius + 0.5) as usize).min(old_size);

        let weight_of = |old: usize| {
            let distance = ((old as f64 + 0.5 - centre) / spread).abs();
            if distance < self.support {
                (self.weight)(distance)
            } else {
                0.0
            }
        };
        let weights: Vec<_> = (first..end).map(weight_of).collect();
        let sum: f64 = weights.iter().sum();
        let to_fixed_point = |weight: &f64| (weight / sum * f64::from(ONE)).round() as i32;
        Taps {
            first,
            weights: weights.iter().map(to_fixed_point).collect(),
        }
    }
}

fn bicubic(x: f64) -> f64 {
    if x < 1.0 {
        (1.5 * x - 2.5) * x * x + 1.0
    } else {
        -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0)
    }
}

fn lanczos(x: f64) -> f64 {
    if x == 0.0 {
        1.0
    } else {
        3.0 * (PI * x).sin() * (PI * x / 3.0).sin() / (PI * x).powi(2)
    }
}
