//! A model as the `transformers` library saves it: weights, a configuration and a preprocessor.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Hub, WeightsFile};
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const CONFIG_LIMIT: u64 = 16 << 20;

pub struct Published {
    pub weights: WeightsFile,
    config: PathBuf,
    pub preprocessor: PathBuf,
}

/// No default is taken for a missing mean: libraries disagree on it.
#[derive(Deserialize)]
struct Normalising {
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Option<[f64; 3]>,
    image_std: Option<[f64; 3]>,
}

fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&files::read_text(path, CONFIG_LIMIT)?).in_file(path)
}

impl Published {
    /// Opens `hf:OWNER/NAME`, or a folder that starts at `folder`.
    pub fn open(source: &str, folder: &Path, hub: &Hub) -> Result<Self> {
        let find = |file: &str| {
            let path = match source.strip_prefix("hf:") {
                Some(model) => hub.fetch(model, file)?,
                None => folder.join(source).join(file),
            };
            files::open(&path, u64::MAX).in_file(&path).map(|_| path)
        };
        let (config, preprocessor) = (find("config.json")?, find("preprocessor_config.json")?);
        let weights = find("model.safetensors").or_else(|error| match error {
            _ if error.is_bad_input() => find("pytorch_model.bin").map_err(|_| error),
            other => Err(other),
        });
        Ok(Self {
            weights: WeightsFile::read(weights?)?,
            config,
            preprocessor,
        })
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        json(&self.config)
    }

    pub fn preprocessing<T: DeserializeOwned>(&self) -> Result<T> {
        json(&self.preprocessor)
    }

    /// The mean and the deviation of each channel, for pixels from 0 to 255.
    pub fn scaling(&self) -> Result<[[f32; 3]; 2]> {
        let Normalising {
            do_rescale,
            rescale_factor,
            do_normalize,
            image_mean,
            image_std,
        } = self.preprocessing()?;
        let factor = if do_rescale == Some(false) {
            1.0
        } else {
            rescale_factor.unwrap_or(1.0 / 255.0)
        };
        let both = if do_normalize == Some(false) {
            Some(([0.0; 3], [1.0; 3]))
        } else {
            image_mean.zip(image_std)
        };
        let both = both.ok_or_else(|| {
            Error::in_file(
                &self.preprocessor,
                "it gives no `image_mean` and `image_std`",
            )
        })?;
        Ok([both.0, both.1].map(|values| values.map(|value| (value / factor) as f32)))
    }
}
