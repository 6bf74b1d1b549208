//! What every `config.json` of the `transformers` library says of a classifier.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::nn::model::COLOURS;
use crate::nn::weights::Published;
use crate::util::error::{Error, Result};

/// The keys that do not depend on the architecture.
#[derive(Deserialize)]
pub struct Config {
    /// Empty for a model of another library.
    #[serde(default)]
    pub model_type: String,
    /// The library's classes that the model was saved from.
    architectures: Option<Vec<String>>,
    id2label: Option<BTreeMap<usize, String>>,
    num_channels: Option<usize>,
    vision_config: Option<VisionConfig>,
}

#[derive(Deserialize)]
struct VisionConfig {
    num_channels: Option<usize>,
}

impl Config {
    /// Reads them, and refuses a model that takes neither grey nor colour.
    pub fn read(published: &Published) -> Result<Self> {
        let config: Self = published.config()?;
        let channels = config.channels();
        if channels != 1 && channels != COLOURS {
            let cause = format!("it takes {channels} channels, and a picture has 1 or 3");
            return Err(Error::in_file(&published.config_path, cause));
        }
        Ok(config)
    }

    /// How many channels the model takes.
    pub fn channels(&self) -> usize {
        let nested = self.vision_config.as_ref();
        let nested = nested.and_then(|vision| vision.num_channels);
        self.num_channels.or(nested).unwrap_or(COLOURS)
    }

    /// Whether it was saved with a layer that classifies, if it says.
    pub fn is_classifier(&self) -> Option<bool> {
        let name = self.architectures.as_ref()?.first()?;
        Some(name.ends_with("ForImageClassification"))
    }

    /// The names of the outputs: those that the candidate's file gives, or else the model's own.
    pub fn classes(&self, given: Option<Vec<String>>, candidate: &Path) -> Result<Vec<String>> {
        let classes = given.or_else(|| self.own_classes());
        classes
            .filter(|classes| !classes.is_empty())
            .ok_or_else(|| {
                let cause = "the model does not name its outputs; give `classes`";
                Error::in_file(candidate, cause)
            })
    }

    /// The model's names, if they are numbered from 0 with no gap.
    fn own_classes(&self) -> Option<Vec<String>> {
        let names = self.id2label.as_ref()?;
        let is_complete = names.keys().copied().eq(0..names.len());
        is_complete.then(|| names.values().cloned().collect())
    }
}
