//! How a network is trained. The defaults are the paper's.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::objective::Objective;
use super::sampler::Sampler;
use crate::nn::model::{Backbone, Rule};

/// The value of `weights` for a trunk that is not pretrained.
pub const RANDOM_WEIGHTS: &str = "random";
/// The largest `size`, in pixels.
pub const MAX_SIZE: usize = 1024;
/// The largest `batch_size`.
pub const MAX_BATCH: usize = 4096;
/// Batch norm cannot train on one image.
const MIN_BATCH: usize = 2;
const MAX_EPOCHS: u32 = 10_000;
const STRENGTHS: RangeInclusive<f64> = 1e-12..=1e6;

const DEFAULT_BATCH_FOR_ONE_SOURCE: usize = 64;
const DEFAULT_BATCH_FOR_SEVERAL: usize = 128;
const DEFAULT_HEAD_DROPOUT: f64 = 0.5;

/// The keys of a recipe's file. Cache keys hash this struct, so its fields keep their names and their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// The trunk.
    pub backbone: Backbone,
    /// A file, `hf:OWNER/NAME`, or `random`.
    pub weights: Option<String>,
    /// The width and height of the faces, in pixels. By default it is the backbone's.
    pub size: Option<usize>,
    /// Which layers learn.
    pub train: Layers,
    /// What training minimises.
    pub objective: Objective,
    /// The objective's own numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strengths: Option<Vec<f64>>,
    /// The dropout in the heads of entropy regularisation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_dropout: Option<f64>,
    /// The order of an epoch's images. By default it is the objective's.
    pub sampler: Option<Sampler>,
    /// How gradients update the weights.
    pub optimiser: Rule,
    /// How many epochs to train. The one with the best validation accuracy is kept.
    pub epochs: u32,
    /// The rate of the first epochs.
    pub learning_rate: f64,
    /// The learning rate is halved after every so many epochs.
    pub halve_every: u32,
    /// SGD's momentum, or the decay of AdamW's first moment.
    pub momentum: f64,
    /// The optimiser's weight decay.
    pub weight_decay: f64,
    /// By default 64 for one source, and 128 for several.
    pub batch_size: Option<usize>,
    /// Whether half of the training images are mirrored.
    pub flip: bool,
}

/// The layers that learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layers {
    /// The trunk and the classifier.
    All,
    /// Only the classifier, over features that are computed once.
    Head,
}

/// A key of a recipe whose value cannot be trained with.
#[derive(Debug, thiserror::Error)]
pub enum RecipeError {
    #[error(
        "`strengths` must be a list of positive numbers as long as this objective's default, {0:?}"
    )]
    Strengths(&'static [f64]),
    #[error(
        "`head_dropout` is for entropy regularisation only, and must be at least 0 and under 1"
    )]
    HeadDropout,
    #[error("this `objective` acts on the trunk, so it needs `train = \"all\"`")]
    FrozenTrunk,
    #[error("a transformer stays frozen, so it needs `train = \"head\"`")]
    TrainedTransformer,
    #[error("`size` must be from {0} to {MAX_SIZE}")]
    Size(usize),
    #[error("`epochs` must be from 1 to {MAX_EPOCHS}")]
    Epochs,
    #[error("`learning_rate` must be a number above 0")]
    LearningRate,
    #[error("`halve_every` must be at least 1")]
    HalveEvery,
    #[error("`momentum` must be at least 0 and under 1")]
    Momentum,
    #[error("`weight_decay` must be from 0 to 1")]
    WeightDecay,
    #[error("`batch_size` must be from {MIN_BATCH} to {MAX_BATCH}")]
    BatchSize,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            backbone: Backbone::Resnet50,
            weights: None,
            size: None,
            train: Layers::All,
            objective: Objective::Erm,
            strengths: None,
            head_dropout: None,
            sampler: None,
            optimiser: Rule::Sgd,
            epochs: 30,
            learning_rate: 0.001,
            halve_every: 10,
            momentum: 0.9,
            weight_decay: 0.0,
            batch_size: None,
            flip: true,
        }
    }
}

impl Recipe {
    /// The width and height of the faces, in pixels.
    pub fn size(&self) -> usize {
        self.size.unwrap_or(self.backbone.default_size())
    }

    /// The images in a full batch, for a fit with so many sources.
    pub fn batch(&self, sources: usize) -> usize {
        match self.batch_size {
            Some(batch) => batch,
            None if sources == 1 => DEFAULT_BATCH_FOR_ONE_SOURCE,
            None => DEFAULT_BATCH_FOR_SEVERAL,
        }
    }

    /// The largest full batch of any fit, which is that for several sources.
    pub fn largest_batch(&self) -> usize {
        self.batch(2)
    }

    /// The objective's numbers, or their defaults.
    pub fn strengths(&self) -> Vec<f64> {
        match &self.strengths {
            Some(strengths) => strengths.clone(),
            None => self.objective.default_strengths().to_vec(),
        }
    }

    /// The dropout in the heads of entropy regularisation, or its default.
    pub fn head_dropout(&self) -> f64 {
        self.head_dropout.unwrap_or(DEFAULT_HEAD_DROPOUT)
    }

    /// The sampler, or the objective's default.
    pub fn sampler(&self) -> Sampler {
        self.sampler.unwrap_or(self.objective.default_sampler())
    }

    /// With every default that applies filled in, as it is hashed and reported.
    pub fn resolved(&self) -> Self {
        let has_heads = self.objective == Objective::EntropyRegularisation;
        Self {
            size: Some(self.size()),
            strengths: Some(self.strengths()).filter(|strengths| !strengths.is_empty()),
            head_dropout: has_heads.then_some(self.head_dropout()),
            sampler: Some(self.sampler()),
            ..self.clone()
        }
    }

    /// The learning rate of an epoch. Epochs count from 0.
    pub fn rate(&self, epoch: u32) -> f32 {
        let halvings = epoch / self.halve_every;
        (self.learning_rate * 0.5_f64.powf(f64::from(halvings))) as f32
    }

    /// Finds the first key whose value cannot be trained with.
    pub fn check(&self) -> Result<(), RecipeError> {
        self.check_objective()?;
        self.check_trunk()?;
        self.check_optimiser()
    }

    fn check_objective(&self) -> Result<(), RecipeError> {
        let strengths = self.strengths();
        let default = self.objective.default_strengths();
        let are_in_range = strengths.iter().all(|value| STRENGTHS.contains(value));
        if strengths.len() != default.len() || !are_in_range {
            return Err(RecipeError::Strengths(default));
        }
        let has_heads = self.objective == Objective::EntropyRegularisation;
        if let Some(share) = self.head_dropout
            && !(has_heads && (0.0..1.0).contains(&share))
        {
            return Err(RecipeError::HeadDropout);
        }
        let acts_on_trunk = matches!(
            self.objective,
            Objective::EntropyRegularisation | Objective::Coral | Objective::Dann
        );
        if acts_on_trunk && self.train != Layers::All {
            return Err(RecipeError::FrozenTrunk);
        }
        Ok(())
    }

    fn check_trunk(&self) -> Result<(), RecipeError> {
        if self.backbone.transformer().is_some() && self.train != Layers::Head {
            return Err(RecipeError::TrainedTransformer);
        }
        let min_size = self.backbone.min_size();
        if !(min_size..=MAX_SIZE).contains(&self.size()) {
            return Err(RecipeError::Size(min_size));
        }
        Ok(())
    }

    fn check_optimiser(&self) -> Result<(), RecipeError> {
        if !(1..=MAX_EPOCHS).contains(&self.epochs) {
            return Err(RecipeError::Epochs);
        }
        if !self.learning_rate.is_finite() || self.learning_rate <= 0.0 {
            return Err(RecipeError::LearningRate);
        }
        if self.halve_every == 0 {
            return Err(RecipeError::HalveEvery);
        }
        if !(0.0..1.0).contains(&self.momentum) {
            return Err(RecipeError::Momentum);
        }
        if !(0.0..=1.0).contains(&self.weight_decay) {
            return Err(RecipeError::WeightDecay);
        }
        if !(MIN_BATCH..=MAX_BATCH).contains(&self.batch(1)) {
            return Err(RecipeError::BatchSize);
        }
        Ok(())
    }
}
