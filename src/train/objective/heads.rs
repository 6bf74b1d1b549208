//! The small networks that adversarial methods put on the features. They learn by SGD.

use candle_core::backprop::GradStore;
use candle_core::{Device, Result, Tensor, Var};
use rand::RngExt;

use crate::random::Stream;
use crate::train::Recipe;

/// Linear layers with ReLU between them, and dropout before the last.
pub struct Head {
    widths: Vec<usize>,
    dropout: f32,
    momentum: f32,
    weight_decay: f32,
    /// Each layer's weights, `[output][input]`, and then its biases.
    parameters: Vec<Vec<f32>>,
    momenta: Vec<Vec<f32>>,
}

/// A head's parameters for one step.
pub struct Bound {
    variables: Vec<Var>,
    dropout: f32,
}

impl Head {
    /// Xavier's uniform initialisation, times `gain`.
    pub fn new(recipe: &Recipe, widths: Vec<usize>, gain: f32, dropout: f32, random: &mut Stream) -> Self {
        let layer = |pair: &[usize]| {
            let bound = gain * (6.0 / (pair[0] + pair[1]) as f32).sqrt();
            [(0..pair[0] * pair[1]).map(|_| random.random_range(-bound..bound)).collect(), vec![0.0; pair[1]]]
        };
        let parameters: Vec<Vec<f32>> = widths.windows(2).flat_map(layer).collect();
        let momenta = parameters.iter().map(|values| vec![0.0; values.len()]).collect();
        Self {
            widths,
            dropout,
            momentum: recipe.momentum as f32,
            weight_decay: recipe.weight_decay as f32,
            parameters,
            momenta,
        }
    }

    pub fn bind(&self) -> Result<Bound> {
        let variable = |(index, values): (usize, &Vec<f32>)| {
            let outputs = self.widths[index / 2 + 1];
            Var::from_slice(values, (outputs, values.len() / outputs), &Device::Cpu)
        };
        Ok(Bound {
            variables: self.parameters.iter().enumerate().map(variable).collect::<Result<_>>()?,
            dropout: self.dropout,
        })
    }

    /// As in PyTorch, a parameter that has no gradient is left alone.
    pub fn update(&mut self, bound: &Bound, gradients: &GradStore, rate: f32) -> Result<()> {
        for ((parameters, momenta), variable) in self.parameters.iter_mut().zip(&mut self.momenta).zip(&bound.variables)
        {
            let Some(gradient) = gradients.get(variable) else { continue };
            let gradient = gradient.flatten_all()?.to_vec1::<f32>()?;
            crate::engine::cpu::descend(parameters, momenta, &gradient, [rate, self.momentum, self.weight_decay]);
        }
        Ok(())
    }

    pub fn state(&mut self) -> impl Iterator<Item = &mut Vec<f32>> {
        self.parameters.iter_mut().chain(&mut self.momenta)
    }
}

impl Bound {
    /// The cross-entropy on some rows of `features`, each with its class and its weight. A frozen head passes
    /// gradients on and takes none.
    pub fn loss(
        &self,
        features: &Tensor,
        rows: &[(usize, usize, f32)],
        frozen: bool,
        random: &mut Stream,
    ) -> Result<Tensor> {
        let mut values =
            features.index_select(&Tensor::from_iter(rows.iter().map(|row| row.0 as u32), &Device::Cpu)?, 0)?;
        let layers = self.variables.len() / 2;
        for (index, pair) in self.variables.chunks(2).enumerate() {
            if index + 1 == layers && self.dropout > 0.0 {
                let kept = crate::random::dropout(random, values.elem_count(), self.dropout);
                values = (&values * Tensor::from_vec(kept, values.shape(), &Device::Cpu)?)?;
            }
            let [weights, biases] =
                [0, 1].map(|part| if frozen { pair[part].detach() } else { pair[part].as_tensor().clone() });
            values = values.matmul(&weights.t()?)?.broadcast_add(&biases.t()?)?;
            if index + 1 < layers {
                // Not `relu`, whose gradient in candle is 1 at zero.
                values = (&values * values.gt(0.0)?.to_dtype(values.dtype())?.detach())?;
            }
        }
        let shifted = values.broadcast_sub(&values.max_keepdim(1)?.detach())?;
        let surprises = shifted.exp()?.sum_keepdim(1)?.log()?.broadcast_sub(&shifted)?;
        let mut targets = vec![0.0; surprises.elem_count()];
        targets.chunks_mut(surprises.dim(1)?).zip(rows).for_each(|(row, &(_, class, weight))| row[class] = weight);
        (&surprises * Tensor::from_vec(targets, surprises.shape(), &Device::Cpu)?)?.sum_all()
    }
}

/// The same values, whose gradient is multiplied by `factor` on its way back.
pub fn scale_gradient(features: &Tensor, factor: f64) -> Result<Tensor> {
    features.detach() + ((features - features.detach())? * factor)?
}
