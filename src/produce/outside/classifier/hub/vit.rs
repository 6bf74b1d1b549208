//! The vision transformer (Dosovitskiy et al., ICLR 2021), on the trunk that recipes use.

use candle_core::Result;
use serde::Deserialize;

use super::architecture::Architecture;
use super::network::{Network, Weights, row};
use crate::nn::model::Scaling;
use crate::nn::model::transformer::{Config, Transformer};

/// The pictures come scaled already.
const UNSCALED: Scaling = Scaling {
    mean: [0.0; 3],
    deviation: [1.0; 3],
};

/// The keys of a `ViTConfig`.
#[derive(Deserialize)]
pub struct Vit(Config);

impl Architecture for Vit {
    fn check(&self, size: usize) -> Result<()> {
        self.0.check(size)
    }

    fn first_filter(&self) -> String {
        "vit.embeddings.patch_embeddings.projection.weight".into()
    }

    fn classifier(&self, weights: Weights, size: usize, classes: usize) -> Result<Network> {
        let variables = weights.builder();
        let trunk = Transformer::new(self.0.clone(), weights.0, size, UNSCALED)?;
        let head = candle_nn::linear(trunk.width(), classes, variables.pp("classifier"))?;
        Ok(Network::new(size, head, move |picture| {
            row(trunk.forward(picture)?)
        }))
    }
}
