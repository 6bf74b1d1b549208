//! Makes a tight crop of a face into a picture in which a detector can find it.

use crate::data::picture::Picture;
use crate::data::resample::Filter;

/// A crop grows at least this many times, and its shorter side to at least `MIN_SIDE` pixels.
const MIN_SCALE: f64 = 2.0;
const MIN_SIDE: f64 = 128.0;
/// But its longer side never ends over this, so that the picture is within every service's limits.
const MAX_SIDE: f64 = 320.0;
/// The margin on each side, as a multiple of the longer side. A detector that scales every picture to one size
/// misses a face that fills much of it, so the margin is wide.
const MARGIN: f64 = 2.0;

/// The crop at a larger size, in the middle of a plain ground of its own mean colour.
pub fn enlarged(crop: &Picture) -> Picture {
    let shorter = crop.width.min(crop.height) as f64;
    let longer = crop.width.max(crop.height) as f64;
    let scale = (MIN_SIDE / shorter).max(MIN_SCALE).min(MAX_SIDE / longer);
    let scaled = |len: usize| ((len as f64 * scale).round() as usize).max(1);
    let face = Filter::Bicubic.resize(crop, [scaled(crop.width), scaled(crop.height)]);
    padded(&face, (MARGIN * longer * scale).round() as usize)
}

fn padded(face: &Picture, margin: usize) -> Picture {
    let channels = face.channels;
    let width = face.width + 2 * margin;
    let height = face.height + 2 * margin;
    let mut pixels = mean_colour(face).repeat(width * height);
    for (index, row) in face.pixels.chunks(face.width * channels).enumerate() {
        let start = ((margin + index) * width + margin) * channels;
        pixels[start..start + row.len()].copy_from_slice(row);
    }
    Picture {
        width,
        height,
        channels,
        pixels,
    }
}

fn mean_colour(picture: &Picture) -> Vec<u8> {
    let mean = |channel: usize| {
        let values = picture.pixels[channel..].iter().step_by(picture.channels);
        let sum: usize = values.map(|&value| usize::from(value)).sum();
        (sum / (picture.width * picture.height)) as u8
    };
    (0..picture.channels).map(mean).collect()
}
