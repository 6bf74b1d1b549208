//! A ViT or a ResNet for image classification, as the `transformers` library saves it.

use std::collections::{BTreeMap, HashMap};

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Linear, VarBuilder};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::classifier::{Channels, Classifier, Lane, Outcome, Preprocessing, Resize, Runtime};
use crate::data::resample::Filter;
use crate::engine;
use crate::nn::model::transformer::Transformer;
use crate::nn::model::{Architecture, Input, Network, Scaling, State, resnet_in_colour};
use crate::nn::weights::{Hub, Published, Tensors};
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

/// From this size on, ConvNeXt's preprocessor, which ResNets use, cuts nothing off.
const UNCUT_SIDE: usize = 384;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    model: String,
    /// In place of the model's own names.
    classes: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    #[serde(default)]
    id2label: BTreeMap<usize, String>,
}

#[derive(Deserialize)]
struct Sizing {
    size: Value,
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Value>,
    resample: Option<u8>,
}

enum Trunk {
    Transformer(Box<Transformer>),
    Residual(Architecture, State),
}

struct Model {
    trunk: Trunk,
    head: Linear,
}

impl Runtime for Model {
    fn lane(&self) -> Outcome<Lane<'_>> {
        let classify = |features: Vec<f32>| {
            Ok(self
                .head
                .forward(&Tensor::new(vec![features], &Device::Cpu)?)?
                .flatten_all()?
                .to_vec1()?)
        };
        Ok(match &self.trunk {
            Trunk::Transformer(trunk) => Box::new(move |values| {
                classify(trunk.forward(&Tensor::from_vec(
                    values,
                    (1, 3, trunk.side, trunk.side),
                    &Device::Cpu,
                )?)?)
            }),
            Trunk::Residual(architecture, state) => {
                let mut network =
                    Network::new(architecture, engine::Device::Cpu.open()?, state, 1)?;
                Box::new(move |values| classify(network.features(&Input::Scaled(values))?))
            }
        })
    }
}

pub fn load(keys: TomlTable, hub: &Hub) -> Result<Classifier> {
    let (path, folder) = (keys.path, keys.folder());
    let Settings { model, classes } = keys.rest()?;
    let published = Published::open(&model, &folder, hub)?;
    let (
        Config {
            model_type,
            id2label,
        },
        weights,
    ) = (published.config()?, &published.weights);
    let classes = classes.or_else(|| {
        id2label
            .keys()
            .copied()
            .eq(0..id2label.len())
            .then(|| id2label.into_values().collect())
    });
    let classes = classes.filter(|classes| !classes.is_empty());
    let classes = classes.ok_or_else(|| {
        Error::in_file(path, "the model does not name its outputs; give `classes`")
    })?;
    let (preprocessing, tensors) = (
        preprocessing(&published, &model_type)?,
        weights.tensors().in_file(&weights.path)?,
    );
    let ([side, height], mut config): (_, Value) = (preprocessing.size, published.config()?);
    preprocessing.check().in_file(&published.preprocessor)?;
    let heads = VarBuilder::from_tensors(
        HashMap::from_iter(tensors.clone()),
        DType::F32,
        &Device::Cpu,
    );
    let (width, trunk, head) = match model_type.as_str() {
        "vit" if side == height => {
            let [mean, deviation] = published.scaling()?;
            let trunk = Transformer::new(
                published.config()?,
                tensors,
                side,
                Scaling { mean, deviation },
            )
            .in_file(&weights.path)?;
            (
                trunk.width(),
                Trunk::Transformer(trunk.into()),
                "classifier",
            )
        }
        "resnet" if side == height && side >= 16 => {
            let (architecture, state) = residual(&config, tensors, side).in_file(&weights.path)?;
            (
                architecture.features(),
                Trunk::Residual(architecture, state),
                "classifier.1",
            )
        }
        other => {
            let cause = format!(
                "it is a `{other}` for {side} x {height} pixels, and only a square `vit` or `resnet` runs here"
            );
            return Err(Error::in_file(path, format!("{cause}; export it to ONNX")));
        }
    };
    let head = candle_nn::linear(width, classes.len(), heads.pp(head)).in_file(&weights.path)?;
    let runtime = Box::new(Model { trunk, head });
    // Where it was saved from, and by which version, does not bear on its answers.
    config
        .as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|key, _| !key.starts_with(['_', 't'])));
    let [weights, config] = [
        weights.digest,
        crate::util::digest::Digest::of_value(&config),
    ]
    .map(|sum| format!("sha256:{sum}"));
    let settings = json!({"weights": weights, "config": config, "preprocessing": preprocessing, "classes": classes});
    Classifier {
        settings,
        classes,
        gives_logits: true,
        preprocessing,
        runtime,
    }
    .checked()
    .in_file(path)
}

fn preprocessing(published: &Published, model_type: &str) -> Result<Preprocessing> {
    let Sizing {
        size,
        crop_pct,
        do_center_crop,
        crop_size,
        resample,
    } = published.preprocessing()?;
    let fault = |key: &str| {
        Error::in_file(
            &published.preprocessor,
            format!("its `{key}` is missing or of an unknown form"),
        )
    };
    let number = |value: &Value| value.as_u64().map(|side| side as usize);
    let both = |size: &Value| {
        number(size)
            .map(|side| [side; 2])
            .or_else(|| Some([number(&size["width"])?, number(&size["height"])?]))
    };
    let shorter =
        number(&size["shortest_edge"]).or(number(&size).filter(|_| model_type == "resnet"));
    let (size, resize) = match (
        shorter,
        crop_pct,
        crop_size.filter(|_| do_center_crop == Some(true)),
    ) {
        (Some(side), Some(_), _) if side >= UNCUT_SIDE => ([side; 2], Resize::Exactly([side; 2])),
        (Some(side), Some(share), _) => (
            [side; 2],
            Resize::ShorterSide((side as f64 / share) as usize),
        ),
        (_, _, Some(crop)) => {
            let resize = shorter
                .map(Resize::ShorterSide)
                .or(both(&size).map(Resize::Exactly));
            (
                both(&crop).ok_or_else(|| fault("crop_size"))?,
                resize.ok_or_else(|| fault("size"))?,
            )
        }
        (Some(_), None, None) => return Err(fault("crop_pct")),
        (None, _, None) => both(&size)
            .map(|size| (size, Resize::Exactly(size)))
            .ok_or_else(|| fault("size"))?,
    };
    // Pillow's numbers. Left out, it is the default of the model's own preprocessor.
    let filter = match resample.unwrap_or(if model_type == "vit" { 2 } else { 3 }) {
        0 => Filter::Nearest,
        1 => Filter::Lanczos,
        2 => Filter::Bilinear,
        3 => Filter::Bicubic,
        _ => return Err(fault("resample")),
    };
    let [mean, deviation] = published.scaling()?.map(Vec::from);
    Ok(Preprocessing {
        size,
        resize,
        filter,
        channels: Channels::Rgb,
        mean,
        deviation,
        channels_last: model_type == "resnet",
    })
}

/// By way of torchvision's names.
fn residual(
    config: &Value,
    tensors: Tensors,
    side: usize,
) -> std::result::Result<(Architecture, State), String> {
    let part = Regex::new(r"^resnet\.(?:embedder\.embedder|encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d)))\.(convolution|normalization)")
        .expect("a valid pattern");
    let rename = |found: &Captures| {
        let after = |group: usize| {
            found
                .get(group)
                .and_then(|number| number.as_str().parse::<u8>().ok())
                .map(|number| number + 1)
        };
        let (kind, index) = if &found[4] == "convolution" {
            ("conv", 0)
        } else {
            ("bn", 1)
        };
        match (after(1), after(3)) {
            (Some(stage), Some(layer)) => format!("layer{stage}.{}.{kind}{layer}", &found[2]),
            (Some(stage), None) => format!("layer{stage}.{}.downsample.{index}", &found[2]),
            (None, _) => format!("{kind}1"),
        }
    };
    let named: Tensors = tensors
        .into_iter()
        .map(|(name, tensor)| (part.replace(&name, rename).into(), tensor))
        .collect();
    let is_standard = config["hidden_act"] == "relu"
        && config["downsample_in_first_stage"] != true
        && config["downsample_in_bottleneck"] != true;
    let depths = serde_json::from_value::<[u8; 4]>(config["depths"].clone())
        .ok()
        .filter(|_| is_standard);
    let depths = depths.ok_or("it is not a standard ResNet of four stages; export it to ONNX")?;
    let architecture = resnet_in_colour(
        side,
        depths.map(usize::from),
        config["layer_type"] == "bottleneck",
    );
    State::import(&architecture, &named).map(|state| (architecture, state))
}
