//! Turns and scales a face so that its eyes are level and in a fixed place.

use serde::{Deserialize, Serialize};

use super::boxes::Detection;
use crate::data::picture::Picture;

/// Where an aligned face has its eyes, as shares of its size.
pub struct Template {
    /// The distance between the eyes.
    span: f32,
    /// The point between them, from the left and from the top.
    centre: [f32; 2],
    /// In profile the eyes nearly meet. The crop's size is kept to at least this share of the box's longer edge.
    min_share_of_box: f32,
}

const EYES: Template = Template {
    span: 0.38,
    centre: [0.5, 0.38],
    min_share_of_box: 0.8,
};

/// ArcFace (Deng et al., CVPR 2019) has the eyes at the pixels (38.2946, 51.6963) and (73.5318, 51.5014) of 112.
const ARCFACE: Template = Template {
    span: 0.3146,
    centre: [0.5037, 0.4652],
    min_share_of_box: EYES.min_share_of_box * EYES.span / 0.3146,
};

/// How a face is framed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Crop {
    /// The tool's own alignment, which its recipes learn from.
    #[default]
    Eyes,
    /// With the eyes where ArcFace's template has them, which shows more of the head.
    Arcface,
    /// The detector's box, not turned, and stretched to a square.
    Box,
}

impl Crop {
    /// Where it puts the eyes, if it aligns them.
    pub fn template(self) -> Option<&'static Template> {
        match self {
            Self::Eyes => Some(&EYES),
            Self::Arcface => Some(&ARCFACE),
            Self::Box => None,
        }
    }
}

/// Eyes that are closer than this share of the box's longer edge say nothing of the tilt.
const MIN_SPAN_FOR_TILT: f32 = 0.1;

/// The aligned face, `size` pixels square. What lies outside the picture repeats its edge.
pub fn align(picture: &Picture, face: &Detection, template: &Template, size: usize) -> Picture {
    let [left_eye, right_eye] = face.eyes;
    let [left, top, right, bottom] = face.frame;
    let across = right_eye[0] - left_eye[0];
    let down = right_eye[1] - left_eye[1];
    let eye_distance = across.hypot(down);
    let box_size = (right - left).max(bottom - top);
    let crop_size = (eye_distance / template.span).max(template.min_share_of_box * box_size);
    let has_tilt = across > MIN_SPAN_FOR_TILT * box_size;
    let sine = if has_tilt { down / eye_distance } else { 0.0 };
    let cosine = if has_tilt { across / eye_distance } else { 1.0 };

    // Shrink by averaging first, since sampling alone would alias.
    let shrunk = |length: usize| {
        ((length as f32 * size as f32 / crop_size).ceil() as usize).clamp(1, length)
    };
    let source = picture.resized(shrunk(picture.width), shrunk(picture.height));
    let zoom_x = source.width as f32 / picture.width as f32;
    let zoom_y = source.height as f32 / picture.height as f32;

    // A landmark is given in pixel indices, so a pixel's centre is half a pixel further on.
    let centre_x = left_eye[0].midpoint(right_eye[0]) + 0.5;
    let centre_y = left_eye[1].midpoint(right_eye[1]) + 0.5;
    let channels = picture.channels;
    let mut pixels = Vec::with_capacity(size * size * channels);
    for row in 0..size {
        for column in 0..size {
            // From the point between the eyes, along the face's own axes.
            let x = ((column as f32 + 0.5) / size as f32 - template.centre[0]) * crop_size;
            let y = ((row as f32 + 0.5) / size as f32 - template.centre[1]) * crop_size;
            let turned_x = cosine * x - sine * y;
            let turned_y = sine * x + cosine * y;
            let source_x = (centre_x + turned_x) * zoom_x - 0.5;
            let source_y = (centre_y + turned_y) * zoom_y - 0.5;
            for channel in 0..channels {
                pixels.push(sample(&source, channel, source_x, source_y));
            }
        }
    }
    Picture {
        width: size,
        height: size,
        channels,
        pixels,
    }
}

/// The two pixels on one axis between which a point lies.
struct Neighbours {
    before: usize,
    after: usize,
    /// How far the point is from the first to the second.
    share: f32,
}

impl Neighbours {
    fn of(at: f32, len: usize) -> Self {
        let at = at.clamp(0.0, (len - 1) as f32);
        let before = at as usize;
        Self {
            before,
            after: (before + 1).min(len - 1),
            share: at - before as f32,
        }
    }

    fn interpolate(&self, value: impl Fn(usize) -> f32) -> f32 {
        value(self.before) * (1.0 - self.share) + value(self.after) * self.share
    }
}

/// Bilinear interpolation, rounded to the nearest byte.
fn sample(picture: &Picture, channel: usize, x: f32, y: f32) -> u8 {
    let columns = Neighbours::of(x, picture.width);
    let rows = Neighbours::of(y, picture.height);
    let pixel = |x: usize, y: usize| {
        f32::from(picture.pixels[(y * picture.width + x) * picture.channels + channel])
    };
    let value = rows.interpolate(|y| columns.interpolate(|x| pixel(x, y)));
    (value + 0.5) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tilted_eyes_land_on_the_points_of_each_template() {
        const SIDE: usize = 200;
        const SIZE: usize = 112;
        let eyes = [[80.0, 90.0], [112.0, 102.0]];
        let mut pixels = vec![0; SIDE * SIDE];
        for [x, y] in eyes {
            pixels[y as usize * SIDE + x as usize] = u8::MAX;
        }
        let picture = Picture {
            width: SIDE,
            height: SIDE,
            channels: 1,
            pixels,
        };
        let face = Detection {
            probability: 1.0,
            frame: [60.0, 60.0, 130.0, 150.0],
            eyes,
        };
        for (template, points) in [
            (&EYES, [[34.2, 42.1], [76.8, 42.1]]),
            (&ARCFACE, [[38.2946, 51.6963], [73.5318, 51.5014]]),
        ] {
            let aligned = align(&picture, &face, template, SIZE);
            for (is_right, [x, y]) in [false, true].into_iter().zip(points) {
                let in_half = |index: &usize| (index % SIZE >= SIZE / 2) == is_right;
                let half = (0..SIZE * SIZE).filter(in_half);
                let brightest = half.max_by_key(|&index| aligned.pixels[index]).unwrap();
                assert!(((brightest % SIZE) as f32 - x).abs() < 0.7);
                assert!(((brightest / SIZE) as f32 - y).abs() < 0.7);
            }
        }
    }
}
