//! What a fit minimises. Beyond plain cross-entropy, each method sees only a batch's pooled features and scores.

mod coral;
mod dann;
mod entropy_regularisation;
mod group_dro;
mod heads;
mod mixup;

use candle_core::backprop::GradStore;
use candle_core::{Device, Tensor, Var};
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::sampler::Sampler;
use crate::emotion::{CLASSES, Emotion};
use crate::error::Error;
use crate::model::{Input, Midway};
use crate::random::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Empirical risk minimisation: the mean cross-entropy.
    Erm,
    EntropyRegularisation,
    Coral,
    Dann,
    GroupDro,
    Mixup,
}

/// The labels of a batch, and the source that each image is from.
pub struct Batch {
    pub labels: Vec<Emotion>,
    pub domains: Vec<usize>,
    /// The trunk's learning rate.
    pub rate: f32,
}

/// A method with whatever it learns. A domain may be absent from any batch.
pub trait Method {
    /// Changes the images and their targets before the forward pass.
    fn prepare(&self, _: &Batch, _: &mut Input, _targets: &mut [f32], _: &mut Stream) {}

    /// Whether [`Self::steer`] does anything. If not, a GPU never waits for the host.
    fn steers(&self) -> bool {
        true
    }

    /// Between the passes: may reweigh the targets, add to the features' gradient, and update its own state.
    fn steer(&mut self, _: &Batch, _: &mut Midway, _: &mut Stream) -> candle_core::Result<()> {
        Ok(())
    }

    /// Every number that a checkpoint must hold.
    fn state(&mut self) -> Vec<&mut Vec<f32>> {
        Vec::new()
    }
}

struct Erm;

impl Method for Erm {
    fn steers(&self) -> bool {
        false
    }
}

impl From<candle_core::Error> for Error {
    fn from(cause: candle_core::Error) -> Self {
        Self::Incomplete(format!("a tensor operation failed: {cause}"))
    }
}

impl Objective {
    pub fn usual_sampler(self) -> Sampler {
        match self {
            Self::Erm | Self::EntropyRegularisation => Sampler::Pooled,
            Self::Coral | Self::Dann | Self::GroupDro | Self::Mixup => Sampler::ByDomain,
        }
    }

    /// The defaults of `strengths`: the paper's for entropy regularisation, and DomainBed's for the others.
    pub fn usual_strengths(self) -> &'static [f64] {
        match self {
            Self::Erm => &[],
            Self::EntropyRegularisation => &[0.1, 0.001, 0.05],
            Self::Coral | Self::Dann => &[1.0],
            Self::GroupDro => &[0.01],
            Self::Mixup => &[0.2],
        }
    }
}

/// The recipe's method, for sources of these sizes. With one source, every method is plain training.
pub fn method(recipe: &Recipe, sizes: &[usize], features: usize, seed: u32) -> Box<dyn Method> {
    let (strengths, random) = (recipe.strengths(), &mut crate::random::stream("objective", &[seed]));
    match recipe.objective {
        _ if sizes.len() == 1 => Box::new(Erm),
        Objective::Erm => Box::new(Erm),
        Objective::EntropyRegularisation => {
            Box::new(entropy_regularisation::EntropyRegularisation::new(recipe, sizes, features, random))
        }
        Objective::Coral => Box::new(coral::Coral { gamma: strengths[0] }),
        Objective::Dann => Box::new(dann::Dann::new(recipe, [features, sizes.len()], random)),
        Objective::GroupDro => Box::new(group_dro::GroupDro::new(strengths[0], sizes.len())),
        Objective::Mixup => Box::new(mixup::Mixup { alpha: strengths[0] }),
    }
}

impl Batch {
    /// One row for each image, which weighs them all alike.
    pub fn targets(&self) -> Vec<f32> {
        let mut targets = vec![0.0; self.labels.len() * CLASSES];
        for (row, label) in targets.chunks_mut(CLASSES).zip(&self.labels) {
            row[label.index()] = 1.0 / self.labels.len() as f32;
        }
        targets
    }

    /// Each domain that is present, with the rows of its images.
    fn groups(&self) -> Vec<(usize, Vec<usize>)> {
        let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.domains.iter().enumerate().for_each(|(row, &domain)| groups.entry(domain).or_default().push(row));
        groups.into_iter().collect()
    }
}

/// A batch's features, as the matrix whose gradient is wanted.
fn feature_matrix(midway: &Midway) -> candle_core::Result<Var> {
    let rows = midway.logits.len() / CLASSES;
    Var::from_slice(&midway.features, (rows, midway.features.len() / rows), &Device::Cpu)
}

/// Differentiates `loss`, and hands the features' share to the trunk.
fn pass_back(loss: &Tensor, features: &Var, midway: &mut Midway) -> candle_core::Result<GradStore> {
    let gradients = loss.backward()?;
    midway.own_loss = loss.to_scalar()?;
    midway.feature_gradient = gradients.get(features).map(|gradient| gradient.flatten_all()?.to_vec1()).transpose()?;
    Ok(gradients)
}
