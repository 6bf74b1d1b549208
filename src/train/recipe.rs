//! How a network is trained. The defaults are the paper's.

use serde::{Deserialize, Serialize};

use crate::model::Backbone;

pub const RANDOM_WEIGHTS: &str = "random";
pub const LARGEST_SIDE: usize = 1024;
pub const LARGEST_BATCH: usize = 4096;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Empirical risk minimisation: the mean cross-entropy.
    Erm,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            backbone: Backbone::Resnet50,
            weights: None,
            size: None,
            train: Layers::All,
            objective: Objective::Erm,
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
        self.size.unwrap_or(self.backbone.usual_side())
    }

    pub fn batch(&self, sources: usize) -> usize {
        self.batch_size.unwrap_or(if sources == 1 { 64 } else { 128 })
    }

    /// Epochs count from 0.
    pub fn rate(&self, epoch: u32) -> f32 {
        (self.learning_rate * 0.5_f64.powf(f64::from(epoch / self.halve_every))) as f32
    }

    pub fn check(&self) -> Result<(), String> {
        let sides = 16..=LARGEST_SIDE;
        let rules = [
            (sides.contains(&self.side()), format!("`size` must be from {} to {}", sides.start(), sides.end())),
            ((1..=10_000).contains(&self.epochs), "`epochs` must be from 1 to 10000".into()),
            (
                self.learning_rate > 0.0 && self.learning_rate.is_finite(),
                "`learning_rate` must be a number above 0".into(),
            ),
            (self.halve_every > 0, "`halve_every` must be at least 1".into()),
            ((0.0..1.0).contains(&self.momentum), "`momentum` must be at least 0 and under 1".into()),
            ((0.0..=1.0).contains(&self.weight_decay), "`weight_decay` must be from 0 to 1".into()),
            ((2..=LARGEST_BATCH).contains(&self.batch(1)), format!("`batch_size` must be from 2 to {LARGEST_BATCH}")),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, message)| Err(message))
    }
}
