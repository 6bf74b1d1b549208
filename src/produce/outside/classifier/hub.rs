//! A ViT or a ResNet for image classification, as the `transformers` library saves it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Linear, VarBuilder};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Classifier, Forward, Runtime, RuntimeResult, hub_preprocessor};
use crate::engine;
use crate::nn::model::transformer::Transformer;
use crate::nn::model::{Architecture, Input, Network, Scaling, State, resnet_in_colour};
use crate::nn::weights::{Hub, Published, Tensors};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

const MIN_RESNET_SIZE: usize = 16;
/// How `transformers` names a ResNet's convolutions and batch norms. The groups are the stage, the block, the layer
/// within the block, and which of the two it is.
const RESNET_TENSOR: &str = r"^resnet\.(?:embedder\.embedder|encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d)))\.(convolution|normalization)";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// `hf:OWNER/NAME`, or a folder.
    model: String,
    /// In place of the model's own names.
    classes: Option<Vec<String>>,
}

/// What every model's `config.json` has.
#[derive(Deserialize)]
struct Config {
    model_type: String,
    #[serde(default)]
    id2label: BTreeMap<usize, String>,
}

impl Config {
    /// The names of the outputs, if they are numbered from 0 with no gap.
    fn classes(&self) -> Option<Vec<String>> {
        let is_complete = self.id2label.keys().copied().eq(0..self.id2label.len());
        is_complete.then(|| self.id2label.values().cloned().collect())
    }
}

/// Reads the keys of `kind = "hub"`, and the model that they name.
pub fn load(keys: TomlTable, hub: &Hub) -> Result<Classifier> {
    let path = keys.path;
    let folder = keys.folder();
    let settings: Settings = keys.rest()?;
    let published = Published::open(&settings.model, &folder, hub)?;
    let config: Config = published.config()?;
    let classes = settings.classes.or_else(|| config.classes());
    let Some(classes) = classes.filter(|classes| !classes.is_empty()) else {
        let cause = "the model does not name its outputs; give `classes`";
        return Err(Error::in_file(path, cause));
    };
    let preprocessing = hub_preprocessor::read(&published, &config.model_type)?;
    let weights = &published.weights;
    let tensors = weights.tensors().in_file(&weights.path)?;
    let whole_config: Value = published.config()?;
    preprocessing.check(&published.preprocessor)?;

    let variables = HashMap::from_iter(tensors.clone());
    let variables = VarBuilder::from_tensors(variables, DType::F32, &Device::Cpu);
    let [width, height] = preprocessing.size;
    let backbone = match config.model_type.as_str() {
        "vit" if width == height => Backbone::vit(&published, tensors, width)?,
        "resnet" if width == height && width >= MIN_RESNET_SIZE => {
            Backbone::resnet(&whole_config, tensors, width, &weights.path)?
        }
        other => {
            let cause = format!(
                "it is a `{other}` for {width} x {height} pixels, and only a square `vit` or `resnet` runs here"
            );
            return Err(Error::in_file(path, format!("{cause}; export it to ONNX")));
        }
    };
    let head = backbone.head(classes.len(), &variables);
    let head = head.in_file(&weights.path)?;
    let classifier = Classifier {
        settings: json!({
            "weights": format!("sha256:{}", weights.digest),
            "config": format!("sha256:{}", config_digest(whole_config)),
            "preprocessing": preprocessing,
            "classes": classes,
        }),
        source: weights.source.clone(),
        classes,
        gives_logits: true,
        preprocessing,
        runtime: Box::new(Model { backbone, head }),
    };
    classifier.checked(path)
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

/// All of a model but its last layer.
enum Backbone {
    Vit(Box<Transformer>),
    ResNet(Architecture, State),
}

impl Backbone {
    fn vit(published: &Published, tensors: Tensors, size: usize) -> Result<Self> {
        let [mean, deviation] = published.scaling()?;
        let scaling = Scaling { mean, deviation };
        let transformer = Transformer::new(published.config()?, tensors, size, scaling);
        Ok(Self::Vit(Box::new(
            transformer.in_file(&published.weights.path)?,
        )))
    }

    fn resnet(config: &Value, tensors: Tensors, size: usize, weights: &Path) -> Result<Self> {
        let is_standard = config["hidden_act"] == "relu"
            && config["downsample_in_first_stage"] != true
            && config["downsample_in_bottleneck"] != true;
        let depths = match serde_json::from_value::<[u8; 4]>(config["depths"].clone()) {
            Ok(depths) if is_standard => depths.map(usize::from),
            _ => {
                let cause = "it is not a standard ResNet of four stages; export it to ONNX";
                return Err(Error::in_file(weights, cause));
            }
        };
        let has_bottlenecks = config["layer_type"] == "bottleneck";
        let architecture = resnet_in_colour(size, depths, has_bottlenecks);

        let pattern = Regex::new(RESNET_TENSOR).expect("a valid pattern");
        let renamed: Tensors = tensors
            .into_iter()
            .map(|(name, tensor)| (pattern.replace(&name, torchvision_name).into(), tensor))
            .collect();
        let state = State::import(&architecture, &renamed).in_file(weights)?;
        Ok(Self::ResNet(architecture, state))
    }

    /// The last layer, which turns this backbone's features into a logit for each class.
    fn head(&self, classes: usize, variables: &VarBuilder) -> candle_core::Result<Linear> {
        match self {
            Self::Vit(vit) => candle_nn::linear(vit.width(), classes, variables.pp("classifier")),
            Self::ResNet(architecture, _) => candle_nn::linear(
                architecture.features(),
                classes,
                variables.pp("classifier.1"),
            ),
        }
    }
}

/// torchvision's name for a match of [`RESNET_TENSOR`]. It counts stages and layers from 1.
fn torchvision_name(found: &Captures) -> String {
    let from_one = |group: usize| Some(found.get(group)?.as_str().parse::<u8>().ok()? + 1);
    let is_convolution = &found[4] == "convolution";
    let kind = if is_convolution { "conv" } else { "bn" };
    let Some(stage) = from_one(1) else {
        return format!("{kind}1");
    };
    let block = &found[2];
    match from_one(3) {
        Some(layer) => format!("layer{stage}.{block}.{kind}{layer}"),
        None if is_convolution => format!("layer{stage}.{block}.downsample.0"),
        None => format!("layer{stage}.{block}.downsample.1"),
    }
}

struct Model {
    backbone: Backbone,
    head: Linear,
}

impl Model {
    fn classify(&self, features: Vec<f32>) -> RuntimeResult<Vec<f32>> {
        let features = Tensor::new(vec![features], &Device::Cpu)?;
        Ok(self.head.forward(&features)?.flatten_all()?.to_vec1()?)
    }
}

impl Runtime for Model {
    fn start(&self) -> RuntimeResult<Forward<'_>> {
        match &self.backbone {
            Backbone::Vit(vit) => Ok(Box::new(move |values| {
                let input = Tensor::from_vec(values, (1, 3, vit.size, vit.size), &Device::Cpu)?;
                self.classify(vit.forward(&input)?)
            })),
            Backbone::ResNet(architecture, state) => {
                let engine = engine::Device::Cpu.open()?;
                let mut network = Network::new(architecture, engine, state, 1)?;
                Ok(Box::new(move |values| {
                    self.classify(network.features(&Input::Scaled(values))?)
                }))
            }
        }
    }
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
