//! The sizes of image that a service's documents allow.

use serde::Deserialize;

use crate::data::picture::Picture;
use crate::data::resample::Filter;
use crate::util::text;

#[derive(Clone, Copy)]
pub struct Limits {
    pub least_side: usize,
    pub most_side: usize,
    pub most_bytes: usize,
}

/// What becomes of an image outside the limits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Misfits {
    /// Nothing is sent: such an image would count against the model for a reason that is not the model's.
    #[default]
    Stop,
    Resize,
    Ignore,
}

impl Limits {
    pub fn breach(&self, picture: &Picture) -> Option<String> {
        let (width, height) = (picture.width, picture.height);
        if width.min(height) < self.least_side {
            return Some(format!(
                "{width} x {height} pixels, under {}",
                self.least_side
            ));
        }
        if width.max(height) > self.most_side {
            return Some(format!(
                "{width} x {height} pixels, over {}",
                self.most_side
            ));
        }
        // A PNG is never twice the size of its pixels, so most need no encoding to tell.
        let bytes = if 2 * picture.pixels.len() > self.most_bytes {
            picture.png().len()
        } else {
            0
        };
        (bytes > self.most_bytes).then(|| {
            format!(
                "{}, over {}",
                text::size(bytes as u64),
                text::size(self.most_bytes as u64)
            )
        })
    }

    /// The PNG of a picture at its own proportions, as near to its own size as the limits allow.
    pub fn fit(&self, picture: Picture) -> Vec<u8> {
        let [shorter, longer] = [
            picture.width.min(picture.height),
            picture.width.max(picture.height),
        ]
        .map(|len| len as f64);
        let mut scale = (self.least_side as f64 / shorter)
            .max(1.0)
            .min(self.most_side as f64 / longer);
        loop {
            let size = [picture.width, picture.height]
                .map(|len| ((len as f64 * scale).round() as usize).max(1));
            let png = Filter::Bicubic.resize(&picture, size).png();
            if png.len() <= self.most_bytes {
                return png;
            }
            scale *= 0.95 * (self.most_bytes as f64 / png.len() as f64).sqrt();
        }
    }
}
