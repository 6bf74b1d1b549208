//! How a picture becomes a classifier's input.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::data::picture::Picture;
use crate::data::resample::Filter;
use crate::util::error::{Error, Result};

const MAX_SIZE: usize = 4096;
/// A sliver of a picture is squeezed to this ratio, rather than blown up without bound.
const MAX_ASPECT_RATIO: usize = 16;

/// Resize, crop the centre, and scale each channel. It is serialised into the candidate's identity.
#[derive(Serialize)]
pub struct Preprocessing {
    /// The input's width and height.
    pub size: [usize; 2],
    pub resize: Resize,
    pub filter: Filter,
    pub channels: Channels,
    /// For each channel, on the scale of 0 to 255.
    pub mean: Vec<f32>,
    /// For each channel, on the same scale.
    pub deviation: Vec<f32>,
    /// Whether the input holds each pixel's channels together, and not a plane for each channel.
    pub channels_last: bool,
}

/// The size that a picture is given before its centre is cropped.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resize {
    /// This width and height.
    Exactly([usize; 2]),
    /// Its own proportions, with the shorter side at this size.
    ShorterSide(usize),
}

/// The colours of the input's channels, in order.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    Rgb,
    Bgr,
    /// In every channel that the model has.
    #[serde(alias = "gray")]
    Grey,
}

impl Preprocessing {
    /// Refuses sizes and scales that cannot work, and blames the file at `path`.
    pub fn check(&self, path: &Path) -> Result<()> {
        let smallest_resized = match self.resize {
            Resize::Exactly(size) => size,
            Resize::ShorterSide(size) => [size; 2],
        };
        for (size, resized) in self.size.into_iter().zip(smallest_resized) {
            if size == 0 || size > resized || resized > MAX_SIZE {
                let cause =
                    "its size must be from 1 to 4096, and no more than a picture is resized to";
                return Err(Error::in_file(path, cause));
            }
        }
        let mut values = self.mean.iter().chain(&self.deviation);
        if values.any(|value| !value.is_finite()) || self.deviation.contains(&0.0) {
            let cause = "its mean and deviation must be numbers, and no deviation 0";
            return Err(Error::in_file(path, cause));
        }
        Ok(())
    }

    /// The values that the model takes for a picture.
    pub fn apply(&self, mut picture: Picture) -> Vec<f32> {
        if self.channels == Channels::Grey {
            picture = picture.into_grey();
        }
        let resized = self.filter.resize(&picture, self.resized_size(&picture));
        self.crop_and_scale(&resized)
    }

    fn resized_size(&self, picture: &Picture) -> [usize; 2] {
        match self.resize {
            Resize::Exactly(size) => size,
            Resize::ShorterSide(size) => {
                let shorter = picture.width.min(picture.height);
                let scaled = |len: usize| (size * len / shorter).min(MAX_ASPECT_RATIO * size);
                [scaled(picture.width), scaled(picture.height)]
            }
        }
    }

    fn crop_and_scale(&self, picture: &Picture) -> Vec<f32> {
        let [width, height] = self.size;
        let left = (picture.width - width) / 2;
        let top = (picture.height - height) / 2;
        let channels = self.mean.len();
        let pixel_step = if self.channels_last { channels } else { 1 };
        let channel_step = if self.channels_last {
            1
        } else {
            width * height
        };

        let mut values = vec![0.0; channels * width * height];
        for (channel, (mean, deviation)) in self.mean.iter().zip(&self.deviation).enumerate() {
            let source = self.source_channel(channel, picture);
            let rows = picture.pixels.chunks(picture.width * picture.channels);
            for (y, row) in rows.skip(top).take(height).enumerate() {
                let start = channel * channel_step + y * width * pixel_step;
                for x in 0..width {
                    let value = f32::from(row[(left + x) * picture.channels + source]);
                    values[start + x * pixel_step] = (value - mean) / deviation;
                }
            }
        }
        values
    }

    /// The picture's channel that fills one of the input's. A grey picture has only one to give.
    fn source_channel(&self, channel: usize, picture: &Picture) -> usize {
        let in_rgb = match self.channels {
            Channels::Bgr => 2 - channel,
            Channels::Rgb | Channels::Grey => channel,
        };
        in_rgb.min(picture.channels - 1)
    }
}
