//! Decides whether two similar pictures are one photograph.
//!
//! Resampling and compression leave small errors everywhere. Two shots of one person in one pose agree nearly
//! everywhere, and differ greatly at the mouth or the eyes. So the worst small patch decides.

use crate::data::picture::Picture;

/// The greatest width or height of a thumbnail.
const MAX_SIZE: usize = 192;
/// Pictures are compared at this share of the smaller one's size, since filters and codecs differ in finer detail.
const SHARE_OF_SIZE: f64 = 0.35;
const PATCH_SIZE: usize = 2;
/// The most that a copy's worst patch differs (root mean square), as a share of the picture's contrast.
const TOLERANCE: f32 = 0.105;

/// A picture in grey, small enough that thousands can be held for comparing.
pub struct Thumbnail(Picture);

impl Thumbnail {
    /// Shrinks the picture if it is large, and keeps its shape.
    pub fn of(picture: Picture) -> Self {
        let grey = picture.into_grey();
        let longer = grey.width.max(grey.height);
        if longer <= MAX_SIZE {
            return Self(grey);
        }
        let shrink = |size: usize| (size * MAX_SIZE).div_ceil(longer);
        Self(grey.resized(shrink(grey.width), shrink(grey.height)))
    }
}

/// Whether `one` is a copy of `other` or, if `mirrored`, of its mirror image.
pub fn is_copy(one: &Thumbnail, other: &Thumbnail, mirrored: bool) -> bool {
    worst_difference(&one.0, &other.0, mirrored) <= TOLERANCE
}

/// The root mean square difference in the patch where it is greatest.
fn worst_difference(one: &Picture, other: &Picture, mirrored: bool) -> f32 {
    let width = common_size(one.width, other.width);
    let height = common_size(one.height, other.height);
    let one = one.resized(width, height);
    let mut other = other.resized(width, height);
    if mirrored {
        other = other.mirrored();
    }
    let squares: Vec<f32> = standardised(&one)
        .iter()
        .zip(standardised(&other))
        .map(|(a, b)| (a - b).powi(2))
        .collect();

    let mut worst: f32 = 0.0;
    for top in 0..=height - PATCH_SIZE {
        for left in 0..=width - PATCH_SIZE {
            let patch =
                (top..top + PATCH_SIZE).flat_map(|y| &squares[y * width + left..][..PATCH_SIZE]);
            worst = worst.max(patch.sum());
        }
    }
    (worst / (PATCH_SIZE * PATCH_SIZE) as f32).sqrt()
}

fn common_size(one: usize, other: usize) -> usize {
    let size = (one.min(other) as f64 * SHARE_OF_SIZE) as usize;
    size.max(PATCH_SIZE)
}

/// The pixels with brightness and contrast taken out.
fn standardised(picture: &Picture) -> Vec<f32> {
    let values = picture.pixels.iter().map(|&pixel| f32::from(pixel));
    let count = picture.pixels.len() as f32;
    let mean = values.clone().sum::<f32>() / count;
    let squares = values.clone().map(|value| (value - mean).powi(2));
    let variance = squares.sum::<f32>() / count;
    let deviation = variance.sqrt().max(1.0);
    values.map(|value| (value - mean) / deviation).collect()
}
