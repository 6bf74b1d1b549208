//! The trunks that a recipe can name.

use serde::{Deserialize, Serialize};

use super::graph::Architecture;
use super::inception;
use super::resnet::{self, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backbone {
    /// Five convolutions, for the demo and for quick checks.
    Small,
    Resnet18,
    Resnet50,
    /// Caffe's ResNet-50, as cydonia999/VGGFace2-pytorch publishes it.
    Resnet50Vggface2,
    /// The same, as Samuel Albanie's `_dag` files publish it.
    Resnet50Vggface2Dag,
    /// facenet-pytorch's.
    InceptionResnetV1,
    /// A frozen vision transformer, whose shape is in its own configuration.
    #[value(skip)]
    Vit,
    #[value(skip)]
    Dinov2,
}

impl Backbone {
    /// A transformer's `model_type`.
    pub fn transformer(self) -> Option<&'static str> {
        match self {
            Self::Vit => Some("vit"),
            Self::Dinov2 => Some("dinov2"),
            _ => None,
        }
    }

    /// The convolutional network for faces of `side` pixels, which must be at least [`Self::min_size`].
    pub fn architecture(self, side: usize) -> Architecture {
        match self {
            Self::Small => resnet::small(side),
            Self::InceptionResnetV1 => inception::inception_resnet_v1(side),
            Self::Resnet18 => resnet::resnet18(side),
            Self::Resnet50 => resnet::resnet50(side, Port::Torch),
            Self::Resnet50Vggface2 => resnet::resnet50(side, Port::Caffe),
            Self::Resnet50Vggface2Dag => resnet::resnet50(side, Port::CaffeDag),
            Self::Vit | Self::Dinov2 => unreachable!("a transformer is built from its own files"),
        }
    }

    pub fn min_size(self) -> usize {
        if self == Self::InceptionResnetV1 {
            inception::MIN_SIZE
        } else {
            16
        }
    }

    /// The size that the paper, or else the backbone's makers, used.
    pub fn default_size(self) -> usize {
        match self {
            Self::Small => 48,
            Self::InceptionResnetV1 => 160,
            _ => 224,
        }
    }
}
