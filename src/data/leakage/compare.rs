//! Decides whether two like pictures are one photograph.
//!
//! Resampling and compression leave small errors everywhere. Two shots of one sitting agree nearly
//! everywhere, and differ greatly at the mouth or the eyes. So the worst small patch decides.

use crate::data::picture::Picture;

/// The most pixels along a picture's longer side that are compared.
const MAX_DETAIL: usize = 192;
/// Pictures are compared at this share of the smaller one's size, below which filters and codecs differ.
const SHARE_OF_SIZE: f64 = 0.35;
const PATCH: usize = 2;
/// The most that a copy's worst patch differs (root mean square), as a share of the picture's contrast.
const TOLERANCE: f32 = 0.105;

pub struct Detail(Picture);

impl Detail {
    pub fn of(picture: Picture) -> Self {
        let (grey, longer) = (picture.into_grey(), |picture: &Picture| {
            picture.width.max(picture.height)
        });
        let shrink = |side: usize| (side * MAX_DETAIL).div_ceil(longer(&grey));
        Self(if longer(&grey) > MAX_DETAIL {
            grey.resized(shrink(grey.width), shrink(grey.height))
        } else {
            grey
        })
    }
}

pub fn is_copy(one: &Detail, other: &Detail, mirrored: bool) -> bool {
    difference(one, other, mirrored) <= TOLERANCE
}

fn difference(Detail(one): &Detail, Detail(other): &Detail, mirrored: bool) -> f32 {
    let common = |a: usize, b: usize| ((a.min(b) as f64 * SHARE_OF_SIZE) as usize).max(PATCH);
    let (width, height) = (
        common(one.width, other.width),
        common(one.height, other.height),
    );
    let (one, other) = (one.resized(width, height), other.resized(width, height));
    let (one, other) = (
        standardised(&one),
        standardised(&if mirrored { other.mirrored() } else { other }),
    );
    let squares: Vec<f32> = one
        .iter()
        .zip(other)
        .map(|(a, b)| (a - b).powi(2))
        .collect();
    let patch = |top: usize, left: usize| {
        (top..top + PATCH)
            .flat_map(|y| &squares[y * width + left..][..PATCH])
            .sum::<f32>()
    };
    let worst = (0..=height - PATCH)
        .flat_map(|top| (0..=width - PATCH).map(move |left| patch(top, left)))
        .fold(0.0, f32::max);
    (worst / (PATCH * PATCH) as f32).sqrt()
}

/// With brightness and contrast taken out.
fn standardised(picture: &Picture) -> Vec<f32> {
    let (values, count) = (
        picture.pixels.iter().map(|&pixel| f32::from(pixel)),
        picture.pixels.len() as f32,
    );
    let mean = values.clone().sum::<f32>() / count;
    let deviation = (values
        .clone()
        .map(|value| (value - mean).powi(2))
        .sum::<f32>()
        / count)
        .sqrt()
        .max(1.0);
    values.map(|value| (value - mean) / deviation).collect()
}
