//! A model as the `transformers` library saves it: weights, a configuration and a preprocessor.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Hub, SAFETENSORS, WeightsFile};
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const CONFIG_LIMIT: u64 = 16 << 20;
const CONFIG: &str = "config.json";
/// Older models have only this file of weights.
const PYTORCH: &str = "pytorch_model.bin";

/// The three files of a model, on this machine.
pub struct Published {
    /// `model.safetensors`, or else `pytorch_model.bin`.
    pub weights: WeightsFile,
    config: PathBuf,
    /// The path of `preprocessor_config.json`.
    pub preprocessor: PathBuf,
}

/// How a preprocessor scales pixels. A missing mean gets no default, since libraries disagree on it.
#[derive(Deserialize)]
struct Normalisation {
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Option<[f64; 3]>,
    image_std: Option<[f64; 3]>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&files::read_text(path, CONFIG_LIMIT)?).in_file(path)
}

impl Published {
    /// Opens `hf:OWNER/NAME`, or a folder that starts at `folder`.
    pub fn open(source: &str, folder: &Path, hub: &Hub) -> Result<Self> {
        let snapshot = match source.strip_prefix("hf:") {
            Some(model) => Some(hub.open(model, CONFIG)?),
            None => None,
        };
        let find = |file: &str| -> Result<PathBuf> {
            let path = match &snapshot {
                Some(snapshot) => snapshot.fetch(file)?,
                None => folder.join(source).join(file),
            };
            files::open(&path, u64::MAX).in_file(&path)?;
            Ok(path)
        };
        let config = find(CONFIG)?;
        let preprocessor = find("preprocessor_config.json")?;
        let is_known_to_be_old = snapshot
            .as_ref()
            .is_some_and(|snapshot| snapshot.has(PYTORCH) && !snapshot.has(SAFETENSORS));
        let weights = match find(if is_known_to_be_old {
            PYTORCH
        } else {
            SAFETENSORS
        }) {
            // If both are missing, the first error is the more useful.
            Err(error) if error.is_bad_input() => find(PYTORCH).map_err(|_| error)?,
            found => found?,
        };
        let mut weights = WeightsFile::read(weights)?;
        weights.source = snapshot.map(|snapshot| snapshot.finish()).transpose()?;
        Ok(Self {
            weights,
            config,
            preprocessor,
        })
    }

    /// Reads `config.json`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.config)
    }

    /// Reads `preprocessor_config.json`.
    pub fn preprocessing<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.preprocessor)
    }

    /// The mean and the deviation of each channel, for pixels from 0 to 255.
    pub fn scaling(&self) -> Result<[[f32; 3]; 2]> {
        let given: Normalisation = self.preprocessing()?;
        let factor = if given.do_rescale == Some(false) {
            1.0
        } else {
            given.rescale_factor.unwrap_or(1.0 / 255.0)
        };
        let in_pixels = |values: [f64; 3]| values.map(|value| (value / factor) as f32);
        if given.do_normalize == Some(false) {
            return Ok([in_pixels([0.0; 3]), in_pixels([1.0; 3])]);
        }
        let Some((mean, deviation)) = given.image_mean.zip(given.image_std) else {
            return Err(Error::in_file(
                &self.preprocessor,
                "it gives no `image_mean` and `image_std`",
            ));
        };
        Ok([in_pixels(mean), in_pixels(deviation)])
    }
}
