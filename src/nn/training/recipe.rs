//! How a network is trained. The defaults are the paper's.

use serde::{Deserialize, Serialize};

use super::objective::Objective;
use super::sampler::Sampler;
use crate::nn::model::{Backbone, Rule};

pub const RANDOM_WEIGHTS: &str = "random";
pub const MAX_SIZE: usize = 1024;
pub const MAX_BATCH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub backbone: Backbone,
    /// A file, `hf:OWNER/NAME`, or `random`.
    pub weights: Option<String>,
    /// The side of the faces, in pixels.
    pub size: Option<usize>,
    pub train: Layers,
    pub objective: Objective,
    /// The objective's own numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strengths: Option<Vec<f64>>,
    /// The dropout in the heads of entropy regularisation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_dropout: Option<f64>,
    pub sampler: Option<Sampler>,
    pub optimiser: Rule,
    pub epochs: u32,
    pub learning_rate: f64,
    /// The learning rate is halved after every so many epochs.
    pub halve_every: u32,
    pub momentum: f64,
    pub weight_decay: f64,
    /// By default 64 for one source, and 128 for several.
    pub batch_size: Option<usize>,
    /// Whether half of the training images are mirrored.
    pub flip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layers {
    All,
    /// Only the classifier, over features that are computed once.
    Head,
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
    pub fn side(&self) -> usize {
        self.size.unwrap_or(self.backbone.default_size())
    }

    pub fn batch(&self, sources: usize) -> usize {
        self.batch_size
            .unwrap_or(if sources == 1 { 64 } else { 128 })
    }

    pub fn largest_batch(&self) -> usize {
        self.batch(2)
    }

    pub fn strengths(&self) -> Vec<f64> {
        self.strengths
            .clone()
            .unwrap_or_else(|| self.objective.default_strengths().to_vec())
    }

    pub fn head_dropout(&self) -> f64 {
        self.head_dropout.unwrap_or(0.5)
    }

    pub fn sampler(&self) -> Sampler {
        self.sampler.unwrap_or(self.objective.default_sampler())
    }

    /// With every default that applies filled in, as it is hashed and reported.
    pub fn resolved(&self) -> Self {
        Self {
            size: Some(self.side()),
            strengths: Some(self.strengths()).filter(|strengths| !strengths.is_empty()),
            head_dropout: (self.objective == Objective::EntropyRegularisation)
                .then(|| self.head_dropout()),
            sampler: Some(self.sampler()),
            ..self.clone()
        }
    }

    /// Epochs count from 0.
    pub fn rate(&self, epoch: u32) -> f32 {
        (self.learning_rate * 0.5_f64.powf(f64::from(epoch / self.halve_every))) as f32
    }

    pub fn check(&self) -> Result<(), String> {
        let sides = self.backbone.min_size()..=MAX_SIZE;
        let (strengths, usual) = (self.strengths(), self.objective.default_strengths());
        let shapes_features = matches!(
            self.objective,
            Objective::EntropyRegularisation | Objective::Coral | Objective::Dann
        );
        let rules = [
            (
                strengths.len() == usual.len() && strengths.iter().all(|strength| (1e-12..=1e6).contains(strength)),
                format!(
                    "`strengths` must be a list of positive numbers as long as this objective's default, {usual:?}"
                ),
            ),
            (
                self.head_dropout.is_none_or(|share| {
                    (0.0..1.0).contains(&share) && self.objective == Objective::EntropyRegularisation
                }),
                "`head_dropout` is for entropy regularisation only, and must be at least 0 and under 1".into(),
            ),
            (
                !shapes_features || self.train == Layers::All,
                "this `objective` acts on the trunk, so it needs `train = \"all\"`".into(),
            ),
            (
                self.backbone.transformer().is_none() || self.train == Layers::Head,
                "a transformer stays frozen, so it needs `train = \"head\"`".into(),
            ),
            (sides.contains(&self.side()), format!("`size` must be from {} to {}", sides.start(), sides.end())),
            ((1..=10_000).contains(&self.epochs), "`epochs` must be from 1 to 10000".into()),
            (
                self.learning_rate > 0.0 && self.learning_rate.is_finite(),
                "`learning_rate` must be a number above 0".into(),
            ),
            (self.halve_every > 0, "`halve_every` must be at least 1".into()),
            ((0.0..1.0).contains(&self.momentum), "`momentum` must be at least 0 and under 1".into()),
            ((0.0..=1.0).contains(&self.weight_decay), "`weight_decay` must be from 0 to 1".into()),
            ((2..=MAX_BATCH).contains(&self.batch(1)), format!("`batch_size` must be from 2 to {MAX_BATCH}")),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, message)| Err(message))
    }
}
