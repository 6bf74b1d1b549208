//! Frozen vision transformers, on the CPU: candle-transformers' ViT embeds the patches, and our encoder follows.
//!
//! DINOv2 is a ViT with other tensor names and a learned scale on each branch. Folding that scale into the
//! branch's last layer is exact, so one network serves both. (candle's own DINOv2 approximates the GELU and the
//! positions.)

use std::collections::HashMap;

use candle_core::{DType, Device, IndexOp, Result, Tensor};
use candle_nn::{Activation, VarBuilder};
use candle_transformers::models::vit;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::graph::Scaling;
use super::input::Input;
use crate::nn::weights::Tensors;

/// Tokens in one pass: enough to fill the products, and few enough to stay in a core's cache.
const TOKENS_AT_ONCE: usize = 400;
const DINOV2_NAMES: [(&str, &str); 4] = [
    ("norm1", "layernorm_before"),
    ("norm2", "layernorm_after"),
    ("mlp.fc1", "intermediate.dense"),
    ("mlp.fc2", "output.dense"),
];

/// What bears on the features, of a model's `config.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub model_type: String,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    hidden_act: String,
    layer_norm_eps: f64,
    patch_size: usize,
}

pub struct Transformer {
    pub config: Config,
    pub side: usize,
    pub scaling: Scaling,
    /// Under the names of the published file.
    pub tensors: Tensors,
    embeddings: vit::Embeddings,
    encoder: Encoder,
}

impl Transformer {
    pub fn new(
        config: Config,
        mut tensors: Tensors,
        side: usize,
        scaling: Scaling,
    ) -> Result<Self> {
        let Config {
            hidden_size,
            patch_size,
            num_attention_heads,
            num_hidden_layers,
            ..
        } = config;
        if !side.is_multiple_of(patch_size) {
            candle_core::bail!("`size` must be a multiple of its patches' side, {patch_size}");
        }
        let has_heads = hidden_size > 0 && hidden_size.is_multiple_of(num_attention_heads);
        if config.hidden_act != "gelu" || !has_heads || num_hidden_layers == 0 {
            candle_core::bail!("its config.json is not that of a standard transformer with GELU");
        }
        tensors.retain(|name, _| {
            !["classifier.", "pooler.", "fc."]
                .iter()
                .any(|head| name.starts_with(head))
        });
        let mut named = HashMap::new();
        for (name, tensor) in &tensors {
            let name = name
                .strip_prefix(&format!("{}.", config.model_type))
                .unwrap_or(name)
                .to_owned();
            let name = DINOV2_NAMES
                .iter()
                .fold(name, |name, (theirs, ours)| name.replace(theirs, ours));
            named.insert(name, tensor.to_dtype(DType::F32)?);
        }
        let layers = named
            .keys()
            .filter(|name| name.ends_with("query.weight"))
            .count();
        if layers != num_hidden_layers {
            candle_core::bail!(
                "it has {layers} layers of a transformer, and its config.json says {num_hidden_layers}"
            );
        }
        for layer in (0..layers).map(|layer| format!("encoder.layer.{layer}")) {
            for (scale, branch) in [
                ("layer_scale1", "attention.output.dense"),
                ("layer_scale2", "output.dense"),
            ] {
                let Some(scale) = named.remove(&format!("{layer}.{scale}.lambda1")) else {
                    continue;
                };
                change(&mut named, &format!("{layer}.{branch}.weight"), |old| {
                    old.broadcast_mul(&scale.unsqueeze(1)?)
                })?;
                change(&mut named, &format!("{layer}.{branch}.bias"), |old| {
                    old * &scale
                })?;
            }
        }
        change(&mut named, "embeddings.position_embeddings", |old| {
            positions(old, side / patch_size)
        })?;
        let first = |part: &str| named.get(&format!("encoder.layer.0.{part}"));
        let settings = vit::Config {
            hidden_size,
            num_hidden_layers,
            num_attention_heads,
            intermediate_size: first("intermediate.dense.bias")
                .map_or(1, |bias| bias.elem_count().max(1)),
            hidden_act: Activation::Gelu,
            layer_norm_eps: config.layer_norm_eps,
            image_size: side,
            patch_size,
            num_channels: 3,
            qkv_bias: first("attention.attention.query.bias").is_some(),
        };
        let weights = VarBuilder::from_tensors(named, DType::F32, &Device::Cpu);
        Ok(Self {
            embeddings: vit::Embeddings::new(&settings, false, weights.pp("embeddings"))?,
            encoder: Encoder::new(&settings, &weights)?,
            config,
            side,
            scaling,
            tensors,
        })
    }

    pub fn width(&self) -> usize {
        self.config.hidden_size
    }

    /// The class token of each of a batch of scaled pictures.
    pub fn forward(&self, pictures: &Tensor) -> Result<Vec<f32>> {
        let tokens = self.embeddings.forward(pictures, None, false)?;
        Ok(self
            .encoder
            .run(tokens.flatten_all()?.to_vec1()?, tokens.dim(1)?))
    }

    /// The features of grey faces, row by row.
    pub fn features(&self, faces: &Input) -> Result<Vec<f32>> {
        let (face, Scaling { mean, deviation }) = (self.side * self.side, self.scaling);
        let of = |faces: &[u8]| {
            let scaled = faces.chunks(face).flat_map(|face| {
                (0..3).flat_map(move |channel| {
                    face.iter()
                        .map(move |&grey| (f32::from(grey) - mean[channel]) / deviation[channel])
                })
            });
            let pictures =
                Tensor::from_iter(scaled, &Device::Cpu)?.reshape(((), 3, self.side, self.side))?;
            self.forward(&pictures)
        };
        let at_once = (TOKENS_AT_ONCE * self.config.patch_size.pow(2) / face).max(1);
        Ok(faces
            .pixels()
            .par_chunks(at_once * face)
            .map(of)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }
}

fn change(
    named: &mut HashMap<String, Tensor>,
    name: &str,
    to: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<()> {
    let tensor = named
        .get_mut(name)
        .ok_or_else(|| candle_core::Error::msg(format!("{name} is missing")))?;
    *tensor = to(tensor)?;
    Ok(())
}

/// Position embeddings for a grid of another side, by PyTorch's bicubic rule.
fn positions(trained: &Tensor, side: usize) -> Result<Tensor> {
    const A: f64 = -0.75;
    let (_, tokens, width) = trained.dims3()?;
    let old = tokens.saturating_sub(1).isqrt().max(1);
    let mut weights = vec![0.0_f32; side * old];
    for (index, row) in weights.chunks_mut(old).enumerate() {
        let at = (index as f64 + 0.5) * old as f64 / side as f64 - 0.5;
        for tap in (-1..=2).map(|step| at.floor() + f64::from(step)) {
            let x = (at - tap).abs();
            let weight = if x <= 1.0 {
                ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0
            } else {
                A * (((x - 5.0) * x + 8.0) * x - 4.0)
            };
            row[(tap as usize).min(old - 1)] += weight as f32;
        }
    }
    let weights = Tensor::from_vec(weights, (side, old), &Device::Cpu)?;
    let rows = weights
        .matmul(&trained.i((0, 1..))?.reshape((old, old * width))?)?
        .reshape((side, old, width))?;
    let grid = weights
        .broadcast_matmul(&rows)?
        .reshape((1, side * side, width))?;
    Tensor::cat(&[trained.i((.., ..1))?, grid], 1)
}

impl From<candle_core::Error> for crate::util::error::Error {
    fn from(cause: candle_core::Error) -> Self {
        Self::Input(format!("a tensor operation failed: {cause}"))
    }
}
