//! A vision transformer's layers (Dosovitskiy et al., ICLR 2021), on the engine's products.
//!
//! candle-transformers' own encoder spends half its time outside its products. A test holds this one to it.

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::vit::Config;

use crate::engine::cpu::dense::{Dense, gelu, layer_norm, softmax};

struct Layer {
    norms: [[Vec<f32>; 2]; 2],
    /// The queries, the keys and the values, side by side.
    attention: Dense,
    merge: Dense,
    widen: Dense,
    narrow: Dense,
}

pub struct Encoder {
    layers: Vec<Layer>,
    norm: [Vec<f32>; 2],
    width: usize,
    heads: usize,
    epsilon: f32,
}

impl Encoder {
    pub fn new(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let (width, wide) = (config.hidden_size, config.intermediate_size);
        let norm = |weights: VarBuilder| -> Result<_> {
            Ok([
                weights.get(width, "weight")?.to_vec1()?,
                weights.get(width, "bias")?.to_vec1()?,
            ])
        };
        let layer = |number: usize| {
            let weights = weights.pp(format!("encoder.layer.{number}"));
            let dense =
                |names: &[&str], [inputs, outputs]: [usize; 2], has_bias: bool| -> Result<Dense> {
                    let joined = |part: &str, shape: &[usize]| {
                        let parts: Result<Vec<_>> = names
                            .iter()
                            .map(|name| weights.pp(name).get(shape, part))
                            .collect();
                        Tensor::cat(&parts?, 0)?.flatten_all()?.to_vec1()
                    };
                    let bias = has_bias.then(|| joined("bias", &[outputs])).transpose()?;
                    Ok(Dense::by_output(
                        &joined("weight", &[outputs, inputs])?,
                        inputs,
                        bias,
                    ))
                };
            let parts = [
                "attention.attention.query",
                "attention.attention.key",
                "attention.attention.value",
            ];
            Ok(Layer {
                norms: [
                    norm(weights.pp("layernorm_before"))?,
                    norm(weights.pp("layernorm_after"))?,
                ],
                attention: dense(&parts, [width, width], config.qkv_bias)?,
                merge: dense(&["attention.output.dense"], [width, width], true)?,
                widen: dense(&["intermediate.dense"], [width, wide], true)?,
                narrow: dense(&["output.dense"], [wide, width], true)?,
            })
        };
        Ok(Self {
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
            norm: norm(weights.pp("layernorm"))?,
            width,
            heads: config.num_attention_heads,
            epsilon: config.layer_norm_eps as f32,
        })
    }

    /// Takes `count` tokens for each image, and returns each image's class token.
    pub fn run(&self, mut tokens: Vec<f32>, count: usize) -> Vec<f32> {
        let width = self.width;
        for (number, layer) in (1..).zip(&self.layers) {
            let parts = layer
                .attention
                .apply(&layer_norm(&tokens, &layer.norms[0], self.epsilon));
            // Of the last layer, only the class token is wanted.
            let kept = if number == self.layers.len() {
                1
            } else {
                count
            };
            if kept < count {
                tokens = tokens
                    .chunks(count * width)
                    .flat_map(|image| &image[..width])
                    .copied()
                    .collect();
            }
            let mut attended = vec![0.0; tokens.len()];
            for (parts, attended) in parts
                .chunks(3 * count * width)
                .zip(attended.chunks_mut(kept * width))
            {
                self.attend(parts, attended);
            }
            layer.merge.add_to(&attended, &mut tokens);
            let mut wide = layer
                .widen
                .apply(&layer_norm(&tokens, &layer.norms[1], self.epsilon));
            gelu(&mut wide);
            layer.narrow.add_to(&wide, &mut tokens);
        }
        layer_norm(&tokens, &self.norm, self.epsilon)
    }

    /// For as many of one image's first tokens as `attended` has room for.
    fn attend(&self, parts: &[f32], attended: &mut [f32]) {
        let (width, depth, kept) = (
            self.width,
            self.width / self.heads,
            attended.len() / self.width,
        );
        for first in (0..width).step_by(depth) {
            let of = |part: usize| {
                Vec::from_iter(
                    parts
                        .chunks(3 * width)
                        .map(|token| &token[part * width + first..][..depth]),
                )
                .concat()
            };
            let keys = Dense::by_output(&of(1), depth, None);
            let mut shares = keys.apply(&of(0)[..kept * depth]);
            softmax(&mut shares, keys.outputs, (depth as f32).sqrt().recip());
            let mixed = Dense::by_input(&of(2), depth).apply(&shares);
            for (token, mixed) in attended.chunks_mut(width).zip(mixed.chunks(depth)) {
                token[first..][..depth].copy_from_slice(mixed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, IndexOp, Module};
    use candle_nn::VarMap;
    use rand::RngExt;

    use super::*;

    #[test]
    fn it_agrees_with_candles_encoder() -> Result<()> {
        let usual = Config::vit_base_patch16_224();
        let config = Config {
            hidden_size: 42,
            intermediate_size: 75,
            num_attention_heads: 3,
            num_hidden_layers: 2,
            ..usual
        };
        let (variables, mut random) = (VarMap::new(), crate::util::random::stream("encoder", &[]));
        let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
        let theirs =
            candle_transformers::models::vit::Encoder::new(&config, weights.pp("encoder"))?;
        let norm = candle_nn::layer_norm(42, config.layer_norm_eps, weights.pp("layernorm"))?;
        let mut noise = |shape: &[usize]| {
            Tensor::from_iter(
                (0..shape.iter().product::<usize>()).map(|_| random.random_range(-0.6_f32..0.6)),
                &Device::Cpu,
            )?
            .reshape(shape)
        };
        for variable in
            std::collections::BTreeMap::from_iter(variables.data().lock().unwrap().clone()).values()
        {
            variable.set(&noise(variable.dims())?)?;
        }
        let tokens = noise(&[2, 37, 42])?;
        let wanted: Vec<f32> = norm
            .forward(&theirs.forward(&tokens)?.i((.., 0))?.contiguous()?)?
            .flatten_all()?
            .to_vec1()?;
        let found = Encoder::new(&config, &weights)?.run(tokens.flatten_all()?.to_vec1()?, 37);
        assert!(
            found.len() == 84
                && found
                    .iter()
                    .zip(&wanted)
                    .all(|(found, wanted)| (found - wanted).abs() < 1e-5)
        );
        Ok(())
    }
}
