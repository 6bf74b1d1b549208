//! The part of a network that turns a face into features.

use super::graph::{Architecture, Scaling};
use super::input::Input;
use super::network::Network;
use super::scoring::Output;
use super::state::{State, WeightsError};
use super::transformer::{Config, Transformer};
use crate::engine::Device;
use crate::nn::weights::Tensors;
use crate::util::error::Result;

/// A trunk of either kind, with the linear classifier over its features.
pub enum Trunk {
    /// The engine runs the trunk and the classifier as one network, and can train both.
    Convolutional(Architecture),
    /// The trunk is frozen and runs on the CPU. The engine runs only the classifier.
    Transformer {
        /// It holds its own weights.
        transformer: Box<Transformer>,
        /// The classifier alone.
        head: Architecture,
    },
}

impl From<Transformer> for Trunk {
    fn from(transformer: Transformer) -> Self {
        Self::Transformer {
            head: Architecture::head_only(transformer.width()),
            transformer: Box::new(transformer),
        }
    }
}

impl Trunk {
    /// Whether the engine runs it, and so whether a GPU can.
    pub fn is_convolutional(&self) -> bool {
        matches!(self, Self::Convolutional(_))
    }

    /// The network that the engine runs. Under a transformer, that is only the classifier.
    pub fn architecture(&self) -> &Architecture {
        match self {
            Self::Convolutional(architecture) => architecture,
            Self::Transformer { head, .. } => head,
        }
    }

    /// How it scales grey levels into its three input channels.
    pub fn scaling(&self) -> Scaling {
        match self {
            Self::Convolutional(architecture) => architecture.scaling(),
            Self::Transformer { transformer, .. } => transformer.scaling,
        }
    }

    /// A transformer's configuration. A convolutional trunk needs none: its backbone says it all.
    pub fn config(&self) -> Option<&Config> {
        match self {
            Self::Convolutional(_) => None,
            Self::Transformer { transformer, .. } => Some(&transformer.config),
        }
    }

    /// The devices on which it runs, when the user has chosen `chosen`.
    pub fn devices<'d>(&self, chosen: &'d [Device]) -> &'d [Device] {
        match self {
            Self::Convolutional(_) => chosen,
            Self::Transformer { .. } => &[Device::Cpu],
        }
    }

    /// What a network of [`Self::architecture`] must be given, to classify these faces.
    pub fn network_input<'i>(&self, faces: Input<'i>) -> Result<Input<'i>> {
        match self {
            Self::Convolutional(_) => Ok(faces),
            Self::Transformer { transformer, .. } => {
                Ok(Input::Features(transformer.features(&faces)?))
            }
        }
    }

    /// The features of batches of faces, end to end. `network` is one of [`Self::architecture`].
    pub fn features<'i>(
        &self,
        network: &mut Network,
        batches: impl Iterator<Item = Input<'i>>,
    ) -> Result<Vec<f32>> {
        match self {
            Self::Convolutional(_) => network.outputs(Output::Features, batches.map(Ok)),
            Self::Transformer { transformer, .. } => {
                let mut features = Vec::new();
                for faces in batches {
                    features.push(transformer.features(&faces)?);
                }
                Ok(features.concat())
            }
        }
    }

    /// The state of [`Self::architecture`] with the trunk's weights from a file, and a classifier of zeros.
    pub fn import(&self, tensors: &Tensors) -> std::result::Result<State, WeightsError> {
        match self {
            Self::Convolutional(architecture) => State::import(architecture, tensors),
            Self::Transformer { head, .. } => Ok(State::zeros(head)),
        }
    }

    /// Every tensor of the trunk and the classifier, as PyTorch names and shapes them.
    pub fn export(&self, state: &State) -> Tensors {
        let mut tensors = state
            .export(self.architecture())
            .expect("a state fits its own architecture");
        if let Self::Transformer { transformer, .. } = self {
            tensors.extend(transformer.tensors.clone());
        }
        tensors
    }
}
