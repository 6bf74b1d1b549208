//! A model as the `transformers` library saves it: a configuration, a preprocessor and weights.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hub::Snapshot;
use super::{Hub, SAFETENSORS, WeightsFile};
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const CONFIG_LIMIT: u64 = 16 << 20;
const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
/// From its version 5, the library saves a processor of both pictures and text in this one file.
const PROCESSOR: &str = "processor_config.json";
/// Older models have only this file of weights.
const PYTORCH: &str = "pytorch_model.bin";

/// One model's files. Each is fetched when it is asked for, so a model can be refused before its weights are.
pub struct Published<'a> {
    place: Place<'a>,
    /// The path of `config.json`.
    pub config_path: PathBuf,
}

enum Place<'a> {
    Folder(PathBuf),
    Hub(Snapshot<'a>),
}

impl Place<'_> {
    fn fetch(&self, file: &str) -> Result<PathBuf> {
        let path = match self {
            Self::Folder(folder) => folder.join(file),
            Self::Hub(snapshot) => snapshot.fetch(file)?,
        };
        files::open(&path, u64::MAX).in_file(&path)?;
        Ok(path)
    }

    /// A file that the model has under one of two names.
    fn fetch_either(&self, usual: &str, other: &str) -> Result<PathBuf> {
        // Asking the hub for the usual name again would need the network on every run.
        if let Self::Hub(snapshot) = self
            && snapshot.has(other)
            && !snapshot.has(usual)
        {
            return self.fetch(other);
        }
        match self.fetch(usual) {
            Err(first) if first.is_bad_input() => self.fetch(other).map_err(|second| {
                // If both are missing, the first error is the more useful.
                if second.is_bad_input() { first } else { second }
            }),
            found => found,
        }
    }
}

impl<'a> Published<'a> {
    /// Opens `hf:OWNER/NAME`, or a folder that starts at `folder`.
    pub fn open(source: &'a str, folder: &Path, hub: &'a Hub) -> Result<Self> {
        match source.strip_prefix("hf:") {
            Some(model) => Self::at(Place::Hub(hub.open(model, CONFIG)?)),
            None => Self::in_folder(folder.join(source)),
        }
    }

    /// Opens a folder on this machine.
    pub fn in_folder(folder: PathBuf) -> Result<Self> {
        Self::at(Place::Folder(folder))
    }

    fn at(place: Place<'a>) -> Result<Self> {
        Ok(Self {
            config_path: place.fetch(CONFIG)?,
            place,
        })
    }

    /// Reads `config.json`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.config_path)
    }

    /// The local path of any of its files.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.place.fetch(name)
    }

    /// Reads any of its small JSON files.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        read_json(&self.file(name)?)
    }

    /// Reads how it prepares a picture.
    pub fn preprocessor(&self) -> Result<Preprocessor> {
        let path = self.place.fetch_either(PREPROCESSOR, PROCESSOR)?;
        let mut keys: Value = read_json(&path)?;
        if let Some(nested) = keys.get_mut("image_processor") {
            keys = nested.take();
        }
        Ok(Preprocessor { path, keys })
    }

    /// Reads `model.safetensors`, or else `pytorch_model.bin`. With that, the model is whole on this machine.
    pub fn into_weights(self) -> Result<WeightsFile> {
        let mut weights = WeightsFile::read(self.place.fetch_either(SAFETENSORS, PYTORCH)?)?;
        if let Place::Hub(snapshot) = self.place {
            weights.source = Some(snapshot.finish()?);
        }
        Ok(weights)
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&files::read_text(path, CONFIG_LIMIT)?).in_file(path)
}

/// The settings of a model's image processor.
pub struct Preprocessor {
    /// The file that holds them.
    pub path: PathBuf,
    keys: Value,
}

/// How a preprocessor scales pixels. A missing mean gets no default, since libraries disagree on it.
#[derive(Deserialize)]
struct Normalisation {
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
}

impl Preprocessor {
    /// Reads some of its keys.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.keys).in_file(&self.path)
    }

    /// The mean and the deviation of each channel, for pixels from 0 to 255.
    pub fn scaling(&self) -> Result<[[f32; 3]; 2]> {
        let given: Normalisation = self.read()?;
        let factor = if given.do_rescale == Some(false) {
            1.0
        } else {
            given.rescale_factor.unwrap_or(1.0 / 255.0)
        };
        let scaling = if given.do_normalize == Some(false) {
            [[0.0; 3], [1.0; 3]]
        } else {
            [
                self.for_each_channel("image_mean")?,
                self.for_each_channel("image_std")?,
            ]
        };
        Ok(scaling.map(|values| values.map(|value| (value / factor) as f32)))
    }

    /// Reads a key that has a number for each channel, or one for them all.
    fn for_each_channel(&self, key: &str) -> Result<[f64; 3]> {
        let numbers: Option<Vec<_>> = match &self.keys[key] {
            Value::Array(items) => items.iter().map(Value::as_f64).collect(),
            single => single.as_f64().map(|number| vec![number]),
        };
        match numbers.as_deref() {
            Some(&[all]) => Ok([all; 3]),
            Some(&[red, green, blue]) => Ok([red, green, blue]),
            _ => Err(Error::in_file(
                &self.path,
                format!("it must give `{key}`, as one number or as three"),
            )),
        }
    }
}
