//! An image classifier as the `transformers` library saves it, run on the CPU.

mod architecture;
mod clip;
mod convnext;
mod network;
mod prompts;
mod resnet;
mod siglip;
mod vit;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use self::architecture::Architecture;
use self::network::Weights;
use super::saved::Config;
use super::{Classifier, preprocessor};
use crate::nn::model::COLOURS;
use crate::nn::weights::{Hub, Published};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

/// The way out for a model that does not run here.
const EXPORT: &str =
    "export it to ONNX, as `optimum-cli export onnx` does, and use `kind = \"onnx\"`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// `hf:OWNER/NAME`, or a folder.
    model: String,
    /// In place of the model's own names.
    classes: Option<Vec<String>>,
    /// For a model of pictures and text, the sentence that stands for each label.
    prompts: Option<BTreeMap<String, String>>,
}

/// Reads the keys of `kind = "hub"`, and the model that they name. Its weights come last, once all else is sound.
pub fn load(keys: TomlTable, hub: &Hub) -> Result<Classifier> {
    let path = keys.path;
    let folder = keys.folder();
    let settings: Settings = keys.rest()?;
    let published = Published::open(&settings.model, &folder, hub)?;
    let config = Config::read(&published)?;
    let whole_config: Value = published.config()?;
    let cannot_run = |error| {
        let cause = format!("`{}`: {}; {EXPORT}", settings.model, cause_of(error));
        Error::in_file(path, cause)
    };
    let architecture = architecture::read(&config.model_type, &whole_config).map_err(cannot_run)?;
    let classes = settings.classes(&config, &*architecture, path)?;

    let mut preprocessing = preprocessor::read(&published.preprocessor()?, &config)?;
    let size = architecture::square_size(&*architecture, preprocessing.size).map_err(cannot_run)?;
    preprocessing.channels_last = architecture.has_channels_last();
    // A model of one channel is run as one of three, which ignores the other two.
    preprocessing.mean.resize(COLOURS, 0.0);
    preprocessing.deviation.resize(COLOURS, 1.0);

    let mut identity = json!({
        "config": format!("sha256:{}", config_digest(whole_config)),
        "preprocessing": preprocessing,
        "classes": classes,
    });
    let mut zero_shot = None;
    if let Some((prompts, model)) = settings.prompts.as_ref().zip(architecture.with_text()) {
        let tokens = prompts::tokenise(prompts, &published, model.context(), path)?;
        identity["prompts"] = json!(prompts);
        identity["tokens"] = json!(format!("sha256:{}", Digest::of_value(&tokens)));
        zero_shot = Some((model, tokens));
    }

    let file = published.into_weights()?;
    identity["weights"] = json!(format!("sha256:{}", file.digest));
    let mut weights = Weights(file.tensors().in_file(&file.path)?);
    if config.channels() == 1 {
        let widened = weights.widen_to_colour(&architecture.first_filter());
        widened.map_err(cause_of).in_file(&file.path)?;
    }
    let network = match zero_shot {
        Some((model, tokens)) => model.zero_shot(weights, size, &tokens),
        None => architecture.classifier(weights, size, classes.len()),
    };
    let classifier = Classifier {
        settings: identity,
        runtime: Box::new(network.map_err(cause_of).in_file(&file.path)?),
        source: file.source,
        classes,
        gives_logits: true,
        preprocessing,
    };
    classifier.checked(path)
}

impl Settings {
    /// The labels of the scores: those of the prompts, or of the model's last layer.
    fn classes(
        &self,
        config: &Config,
        architecture: &dyn Architecture,
        path: &Path,
    ) -> Result<Vec<String>> {
        let has_text = architecture.with_text().is_some();
        let is_classifier = config.is_classifier();
        let cause = match &self.prompts {
            None if has_text && is_classifier == Some(false) => {
                "the model matches pictures with text, and has no classes; give a sentence for each under `[prompts]`"
            }
            None => return config.classes(self.classes.clone(), path),
            Some(_) if !has_text || is_classifier == Some(true) => {
                "the model is a classifier, and reads no text; remove `prompts`"
            }
            Some(_) if self.classes.is_some() => "`prompts` names the classes; remove `classes`",
            Some(prompts) if prompts.len() < 2 => "`prompts` needs at least two labels",
            Some(prompts) => return Ok(prompts.keys().cloned().collect()),
        };
        Err(Error::in_file(path, cause))
    }
}

/// An error of candle's, without the backtrace that it appends where `RUST_BACKTRACE` is set.
fn cause_of(error: candle_core::Error) -> String {
    match error {
        candle_core::Error::WithBacktrace { inner, .. } => cause_of(*inner),
        other => other.to_string(),
    }
}

/// Where a model was saved from, by which version and in which type does not bear on its answers. The keys that say
/// so are left out, as are all private ones, such as `_name_or_path`.
fn config_digest(mut config: Value) -> Digest {
    const BOOKKEEPING: [&str; 2] = ["transformers_version", "torch_dtype"];
    if let Some(keys) = config.as_object_mut() {
        keys.retain(|key, _| !key.starts_with('_') && !BOOKKEEPING.contains(&key.as_str()));
    }
    Digest::of_value(&config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bookkeeping_is_left_out_of_a_configurations_digest() {
        let plain = config_digest(json!({"model_type": "vit"}));
        let with = |key: &str| config_digest(json!({"model_type": "vit", key: 1}));
        assert_eq!(with("_name_or_path"), plain);
        assert_eq!(with("transformers_version"), plain);
        assert_ne!(with("temperature"), plain);
    }
}
