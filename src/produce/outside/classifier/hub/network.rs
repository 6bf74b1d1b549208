//! A hub model, ready to run: a backbone, and a last layer that turns its features into a logit for each class.

use std::collections::HashMap;

use candle_core::{DType, Device, Module, Result, Tensor, bail};
use candle_nn::{Func, Linear, VarBuilder};
use candle_transformers::models::clip::div_l2_norm;

use crate::engine;
use crate::nn::model::{self, Architecture, COLOURS, Input, State};
use crate::nn::weights::Tensors;
use crate::produce::outside::classifier::{Forward, Runtime, RuntimeResult};

/// A model's tensors, under the names of its file.
pub struct Weights(pub Tensors);

impl Weights {
    /// The same tensors as candle's models read them, as floats.
    pub fn builder(&self) -> VarBuilder<'static> {
        let tensors = HashMap::from_iter(self.0.clone());
        VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu)
    }

    /// Gives a filter of one channel two more, of zeros. That changes no sum.
    pub fn widen_to_colour(&mut self, filter: &str) -> Result<()> {
        let Some(tensor) = self.0.get_mut(filter) else {
            bail!("{filter} is missing");
        };
        *tensor = tensor.pad_with_zeros(1, 0, COLOURS - 1)?;
        Ok(())
    }
}

/// All of a model but its last layer.
enum Backbone {
    /// Takes a batch of one picture of this size, with its channels first.
    Candle(Func<'static>, usize),
    /// Runs on the tool's own engine.
    Engine(Architecture, State),
}

/// A whole model.
pub struct Network {
    backbone: Backbone,
    head: Linear,
}

impl Network {
    /// A classifier whose `features` turn a batch of one picture into a batch of one row.
    pub fn new(
        size: usize,
        head: Linear,
        features: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        let backbone = Backbone::Candle(Func::new(features), size);
        Self { backbone, head }
    }

    /// A classifier whose backbone is one of the tool's own.
    pub fn on_engine(architecture: Architecture, state: State, head: Linear) -> Self {
        let backbone = Backbone::Engine(architecture, state);
        Self { backbone, head }
    }

    /// A network whose logits are the cosines of a picture's embedding with each sentence's, times the exponential
    /// of `log_scale`. The sentences are embedded once, and become its last layer.
    pub fn matching(
        size: usize,
        sentences: &[Tensor],
        log_scale: &Tensor,
        embed: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Self> {
        let directions = div_l2_norm(&Tensor::cat(sentences, 0)?)?;
        let head = Linear::new(directions.broadcast_mul(&log_scale.exp()?)?, None);
        Ok(Self::new(size, head, move |picture| {
            div_l2_norm(&embed(picture)?)
        }))
    }

    fn classify(&self, features: &Tensor) -> RuntimeResult<Vec<f32>> {
        Ok(self.head.forward(features)?.flatten_all()?.to_vec1()?)
    }
}

/// A batch of one row.
pub fn row(values: Vec<f32>) -> Result<Tensor> {
    Tensor::new(vec![values], &Device::Cpu)
}

impl Runtime for Network {
    fn start(&self, _device: engine::Device) -> RuntimeResult<Forward<'_>> {
        match &self.backbone {
            Backbone::Candle(features, size) => Ok(Box::new(move |values| {
                let picture = Tensor::from_vec(values, (1, COLOURS, *size, *size), &Device::Cpu)?;
                self.classify(&features.forward(&picture)?)
            })),
            Backbone::Engine(architecture, state) => {
                let engine = engine::Device::Cpu.open()?;
                let mut network = model::Network::new(architecture, engine, state, 1)?;
                Ok(Box::new(move |values| {
                    self.classify(&row(network.features(&Input::Scaled(values))?)?)
                }))
            }
        }
    }
}
