//! Reads the `preprocessor_config.json` that the `transformers` library saves with a model.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::preprocessing::{Channels, Preprocessing, Resize};
use crate::data::resample::Filter;
use crate::nn::weights::Published;
use crate::util::error::{Error, Result};

/// From this size on, ConvNeXt's preprocessor, which ResNets use, crops nothing.
const UNCROPPED_SIZE: usize = 384;

/// The keys that say how a picture is resized and cropped.
#[derive(Deserialize)]
struct Sizing {
    /// A number, `{shortest_edge}` or `{width, height}`.
    size: Value,
    /// The share of the resized picture that the crop keeps.
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Value>,
    /// Pillow's number for the filter.
    resample: Option<u8>,
}

/// The size that a picture is given, and the width and height of its crop.
struct Geometry {
    resize: Resize,
    crop: [usize; 2],
}

/// The preprocessing that the model's own library would apply.
pub fn read(published: &Published, model_type: &str) -> Result<Preprocessing> {
    let path = &published.preprocessor;
    let sizing: Sizing = published.preprocessing()?;
    let geometry = sizing.geometry(model_type, path)?;
    let filter = sizing.filter(model_type, path)?;
    let [mean, deviation] = published.scaling()?;
    Ok(Preprocessing {
        size: geometry.crop,
        resize: geometry.resize,
        filter,
        channels: Channels::Rgb,
        mean: mean.into(),
        deviation: deviation.into(),
        channels_last: model_type == "resnet",
    })
}

impl Geometry {
    fn uncropped(size: [usize; 2]) -> Self {
        Self {
            resize: Resize::Exactly(size),
            crop: size,
        }
    }
}

impl Sizing {
    fn geometry(&self, model_type: &str, path: &Path) -> Result<Geometry> {
        let mut shorter_side = as_size(&self.size["shortest_edge"]);
        if model_type == "resnet" {
            // To a ResNet's preprocessor, a bare number means the same.
            shorter_side = shorter_side.or(as_size(&self.size));
        }
        if let Some(size) = shorter_side
            && let Some(share) = self.crop_pct
        {
            if size >= UNCROPPED_SIZE {
                return Ok(Geometry::uncropped([size; 2]));
            }
            return Ok(Geometry {
                resize: Resize::ShorterSide((size as f64 / share) as usize),
                crop: [size; 2],
            });
        }

        let exact_size = || width_and_height(&self.size).ok_or_else(|| bad_key(path, "size"));
        if let Some(crop_size) = &self.crop_size
            && self.do_center_crop == Some(true)
        {
            let crop = width_and_height(crop_size).ok_or_else(|| bad_key(path, "crop_size"))?;
            let resize = match shorter_side {
                Some(size) => Resize::ShorterSide(size),
                None => Resize::Exactly(exact_size()?),
            };
            return Ok(Geometry { resize, crop });
        }
        if shorter_side.is_some() {
            return Err(bad_key(path, "crop_pct"));
        }
        Ok(Geometry::uncropped(exact_size()?))
    }

    fn filter(&self, model_type: &str, path: &Path) -> Result<Filter> {
        match self.resample {
            Some(0) => Ok(Filter::Nearest),
            Some(1) => Ok(Filter::Lanczos),
            Some(2) => Ok(Filter::Bilinear),
            Some(3) => Ok(Filter::Bicubic),
            Some(_) => Err(bad_key(path, "resample")),
            // The defaults of the models' own preprocessors.
            None if model_type == "vit" => Ok(Filter::Bilinear),
            None => Ok(Filter::Bicubic),
        }
    }
}

fn as_size(value: &Value) -> Option<usize> {
    value.as_u64().map(|size| size as usize)
}

/// Reads one number for a square, or `{width, height}`.
fn width_and_height(value: &Value) -> Option<[usize; 2]> {
    match as_size(value) {
        Some(size) => Some([size; 2]),
        None => Some([as_size(&value["width"])?, as_size(&value["height"])?]),
    }
}

fn bad_key(path: &Path, key: &str) -> Error {
    Error::in_file(
        path,
        format!("its `{key}` is missing or of an unknown form"),
    )
}
