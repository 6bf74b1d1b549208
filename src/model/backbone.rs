//! The trunks that a recipe can name.

use serde::{Deserialize, Serialize};

use super::graph::Architecture;
use super::resnet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backbone {
    /// Five convolutions, for the demo and for quick checks.
    Small,
    Resnet18,
    Resnet50,
}

impl Backbone {
    /// The network for faces of `side` pixels, which must be at least [`Self::smallest_side`].
    pub fn architecture(self, side: usize) -> Architecture {
        match self {
            Self::Small => resnet::small(side),
            Self::Resnet18 => resnet::resnet18(side),
            Self::Resnet50 => resnet::resnet50(side),
        }
    }

    /// The size that the paper, or else the backbone's makers, used.
    pub fn usual_side(self) -> usize {
        match self {
            Self::Small => 48,
            Self::Resnet18 | Self::Resnet50 => 224,
        }
    }

    pub fn smallest_side(self) -> usize {
        16
    }
}
