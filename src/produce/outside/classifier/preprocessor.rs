//! Reads the settings of the image processor that the `transformers` library saves with a model.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::preprocessing::{Channels, Preprocessing, Resize};
use super::saved::Config;
use crate::data::resample::Filter;
use crate::nn::weights::Preprocessor;
use crate::util::error::{Error, Result};

/// From this size on, ConvNeXt's processor crops nothing.
const UNCROPPED_SIZE: usize = 384;
/// The side of the crop, for the processors that crop unless their file says otherwise.
const DEFAULT_CROP: usize = 224;

/// The keys that say how a picture is resized and cropped.
#[derive(Deserialize)]
struct Sizing {
    image_processor_type: Option<String>,
    /// What older files call it.
    feature_extractor_type: Option<String>,
    /// A number, `[height, width]`, `{shortest_edge}` or `{width, height}`.
    #[serde(default)]
    size: Value,
    /// The share of the resized picture that the crop keeps.
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Value>,
    /// Pillow's number for the filter.
    resample: Option<u8>,
}

/// What one of the library's processors does where its file is silent.
struct Defaults {
    /// Whether a bare number for `size` is the shorter side, and not both sides.
    keeps_proportions: bool,
    crop_pct: Option<f64>,
    does_crop: bool,
    filter: Filter,
}

impl Defaults {
    /// Only for processors that do nothing but resize, crop and scale. Others swap channels, pad or scale twice.
    /// A name is that of a processor, or of a type of model that uses it.
    fn of(name: &str) -> Option<Self> {
        let square = Self {
            keeps_proportions: false,
            crop_pct: None,
            does_crop: false,
            filter: Filter::Bicubic,
        };
        let cropped = Self {
            keeps_proportions: true,
            does_crop: true,
            ..square
        };
        Some(match name.to_lowercase().replace('_', "").as_str() {
            "siglip" | "beit" => square,
            "vit" | "swin" | "swinv2" => Self {
                filter: Filter::Bilinear,
                ..square
            },
            "deit" => Self {
                does_crop: true,
                ..square
            },
            "clip" | "bit" | "dinov2" => cropped,
            "mobilenetv1" | "mobilenetv2" => Self {
                filter: Filter::Bilinear,
                ..cropped
            },
            "convnext" | "convnextv2" | "resnet" | "regnet" | "cvt" => Self {
                keeps_proportions: true,
                crop_pct: Some(0.875),
                ..square
            },
            _ => return None,
        })
    }
}

/// The size that a picture is given, and the width and height of its crop.
struct Geometry {
    resize: Resize,
    crop: [usize; 2],
}

/// The preprocessing that the model's own library would apply, with a plane for each of the model's channels.
pub fn read(preprocessor: &Preprocessor, config: &Config) -> Result<Preprocessing> {
    let path = &preprocessor.path;
    let sizing: Sizing = preprocessor.read()?;
    let defaults = sizing.defaults(&config.model_type, path)?;
    let geometry = sizing.geometry(&defaults, path)?;
    let [mean, deviation] = preprocessor.scaling()?;
    let count = config.channels();
    let is_grey = count == 1;
    if is_grey && (mean != [mean[0]; 3] || deviation != [deviation[0]; 3]) {
        let cause = "it scales three channels differently, and the model has only one";
        return Err(Error::in_file(path, cause));
    }
    let preprocessing = Preprocessing {
        size: geometry.crop,
        resize: geometry.resize,
        filter: sizing.filter(&defaults, path)?,
        channels: if is_grey {
            Channels::Grey
        } else {
            Channels::Rgb
        },
        mean: mean[..count].into(),
        deviation: deviation[..count].into(),
        channels_last: false,
    };
    preprocessing.check(path)?;
    Ok(preprocessing)
}

impl Geometry {
    fn uncropped(size: [usize; 2]) -> Self {
        Self {
            resize: Resize::Exactly(size),
            crop: size,
        }
    }

    fn of_share(size: usize, share: f64) -> Self {
        if size >= UNCROPPED_SIZE {
            return Self::uncropped([size; 2]);
        }
        Self {
            resize: Resize::ShorterSide((size as f64 / share) as usize),
            crop: [size; 2],
        }
    }
}

impl Sizing {
    /// By the processor that the file names, or else by the one that the library has for this type of model.
    fn defaults(&self, model_type: &str, path: &Path) -> Result<Defaults> {
        let named = self.image_processor_type.as_ref();
        let named = named.or(self.feature_extractor_type.as_ref());
        let name = named.map_or(model_type, |name| {
            let end = name
                .find("ImageProcessor")
                .or(name.find("FeatureExtractor"));
            &name[..end.unwrap_or(name.len())]
        });
        Defaults::of(name).ok_or_else(|| {
            let cause = format!(
                "the steps of the `{name:.40}` processor are not known here; give the model as a file of ONNX, \
                 with its `channels`, `mean` and `deviation`, or run it as a command"
            );
            Error::in_file(path, cause)
        })
    }

    fn geometry(&self, defaults: &Defaults, path: &Path) -> Result<Geometry> {
        let bare = as_size(&self.size).filter(|_| defaults.keeps_proportions);
        let shorter_side = as_size(&self.size["shortest_edge"]).or(bare);
        let share = self.crop_pct.or(defaults.crop_pct);
        if let Some((size, share)) = shorter_side.zip(share) {
            return Ok(Geometry::of_share(size, share));
        }

        let resize = match shorter_side {
            Some(size) => Resize::ShorterSide(size),
            None => Resize::Exactly(width_and_height(&self.size, path, "size")?),
        };
        let crop = match (self.crop(defaults, path)?, resize) {
            (Some(crop), _) | (None, Resize::Exactly(crop)) => crop,
            (None, Resize::ShorterSide(_)) => {
                let cause = "it gives pictures no one size, since it has a `shortest_edge` and does not crop";
                return Err(Error::in_file(path, cause));
            }
        };
        Ok(Geometry { resize, crop })
    }

    /// The size of the crop, if there is one.
    fn crop(&self, defaults: &Defaults, path: &Path) -> Result<Option<[usize; 2]>> {
        if !self.do_center_crop.unwrap_or(defaults.does_crop) {
            return Ok(None);
        }
        match &self.crop_size {
            Some(size) => width_and_height(size, path, "crop_size").map(Some),
            None => Ok(defaults.does_crop.then_some([DEFAULT_CROP; 2])),
        }
    }

    fn filter(&self, defaults: &Defaults, path: &Path) -> Result<Filter> {
        match self.resample {
            Some(0) => Ok(Filter::Nearest),
            Some(1) => Ok(Filter::Lanczos),
            Some(2) => Ok(Filter::Bilinear),
            Some(3) => Ok(Filter::Bicubic),
            Some(_) => Err(bad_key(path, "resample")),
            None => Ok(defaults.filter),
        }
    }
}

fn as_size(value: &Value) -> Option<usize> {
    value.as_u64().map(|size| size as usize)
}

/// Reads one number for a square, `[height, width]` or `{width, height}`.
fn width_and_height(value: &Value, path: &Path, key: &str) -> Result<[usize; 2]> {
    let [width, height] = match value {
        Value::Array(sides) if sides.len() == 2 => [&sides[1], &sides[0]],
        Value::Object(_) => [&value["width"], &value["height"]],
        _ => [value; 2],
    };
    let sides = as_size(width).zip(as_size(height));
    sides.map(Into::into).ok_or_else(|| bad_key(path, key))
}

fn bad_key(path: &Path, key: &str) -> Error {
    Error::in_file(
        path,
        format!("its `{key}` is missing or of an unknown form"),
    )
}
