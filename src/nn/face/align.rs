//! Turns and scales a face so that its eyes are level and in a fixed place.

use super::boxes::Detection;
use crate::data::picture::Picture;

/// The distance between the eyes, and their distance from the top, as shares of the aligned face's side.
const EYE_SPAN: f32 = 0.38;
const EYE_LINE: f32 = 0.38;
/// In profile the eyes nearly meet. The crop's side is kept to at least this share of the box's longer one.
const MIN_SHARE_OF_BOX: f32 = 0.8;

/// The aligned face. What lies outside the picture repeats its edge.
pub fn align(picture: &Picture, face: &Detection, side: usize) -> Picture {
    let ([left, right], frame) = (face.eyes, face.frame);
    let (across, down) = (right[0] - left[0], right[1] - left[1]);
    let longer = (frame[2] - frame[0]).max(frame[3] - frame[1]);
    let extent = (across.hypot(down) / EYE_SPAN).max(MIN_SHARE_OF_BOX * longer);
    // Eyes that nearly meet say nothing of the tilt either.
    let (sine, cosine) = if across > 0.1 * longer {
        (down / across.hypot(down), across / across.hypot(down))
    } else {
        (0.0, 1.0)
    };

    // Shrink by averaging first, since sampling alone would alias.
    let shrunk =
        |length: usize| ((length as f32 * side as f32 / extent).ceil() as usize).clamp(1, length);
    let source = picture.resized(shrunk(picture.width), shrunk(picture.height));
    let zoom = [
        source.width as f32 / picture.width as f32,
        source.height as f32 / picture.height as f32,
    ];
    let channels = picture.channels;
    let pixel = |place: usize| {
        let (index, channel) = (place / channels, place % channels);
        let x = (((index % side) as f32 + 0.5) / side as f32 - 0.5) * extent;
        let y = (((index / side) as f32 + 0.5) / side as f32 - EYE_LINE) * extent;
        let turned = [cosine * x - sine * y, sine * x + cosine * y];
        // A landmark is given in pixel indices, so a pixel's centre is half a pixel further on.
        sample(
            &source,
            channel,
            [0, 1].map(|axis| {
                (left[axis].midpoint(right[axis]) + 0.5 + turned[axis]) * zoom[axis] - 0.5
            }),
        )
    };
    Picture {
        width: side,
        height: side,
        channels,
        pixels: (0..side * side * channels).map(pixel).collect(),
    }
}

fn sample(picture: &Picture, channel: usize, [x, y]: [f32; 2]) -> u8 {
    let neighbours = |at: f32, len: usize| {
        let at = at.clamp(0.0, (len - 1) as f32);
        (
            at as usize,
            (at as usize + 1).min(len - 1),
            at - (at as usize) as f32,
        )
    };
    let ((left, right, across), (top, bottom, down)) =
        (neighbours(x, picture.width), neighbours(y, picture.height));
    let row = |y: usize| {
        f32::from(picture.pixels[(y * picture.width + left) * picture.channels + channel])
            * (1.0 - across)
            + f32::from(picture.pixels[(y * picture.width + right) * picture.channels + channel])
                * across
    };
    (row(top) * (1.0 - down) + row(bottom) * down + 0.5) as u8
}
