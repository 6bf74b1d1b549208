//! A network's numbers on the host, and their conversion from and to PyTorch's named tensors.

use candle_core::{DType, Device, Tensor};
use rand::RngExt;

use super::graph::{Architecture, NamedTensor, Role};
use crate::nn::weights::Tensors;
use crate::record::emotion::CLASSES;
use crate::util::{random, text};

/// The names of the pretraining classifiers, which fine-tuning discards.
const CLASSIFIERS: [&str; 3] = ["fc.", "classifier.", "logits."];
/// The most tensors that a message names for one kind of fault.
const MAX_NAMED: usize = 3;

/// Every number of a network, in two flat buffers whose layout an [`Architecture`] gives.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// What training learns: the trunk's weights, and then the classifier's.
    pub parameters: Vec<f32>,
    /// Batch norm's running means and variances.
    pub statistics: Vec<f32>,
}

/// Why a file's tensors cannot serve as a network's weights.
#[derive(Debug, thiserror::Error)]
pub enum WeightsError {
    /// They are not the tensors of this trunk.
    #[error("{}", .0.join("; "))]
    Mismatch(Vec<String>),
    /// One cannot be read as floats.
    #[error("{name}: {cause}")]
    Unreadable {
        /// The tensor.
        name: String,
        /// What the conversion reported.
        cause: String,
    },
    /// A tensor of the classifier is absent or wrong.
    #[error("{name} is missing, or not of shape {shape:?}")]
    Classifier {
        /// The tensor.
        name: &'static str,
        /// The shape that it must have.
        shape: Vec<usize>,
    },
}

impl NamedTensor {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// PyTorch's axes, in the order that we store them.
    fn axes(&self) -> Vec<usize> {
        match self.role {
            Role::Filter if self.shape.len() == 2 => vec![1, 0],
            Role::Filter => vec![2, 3, 1, 0],
            Role::StemFilter => vec![1, 2, 3, 0],
            _ => vec![0],
        }
    }

    /// The values of PyTorch's tensor, in our order.
    fn import(&self, tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
        let reordered = tensor.to_dtype(DType::F32)?.permute(self.axes())?;
        reordered.flatten_all()?.to_vec1()
    }

    /// PyTorch's tensor, from values in our order.
    fn export(&self, values: &[f32]) -> candle_core::Result<Tensor> {
        let axes = self.axes();
        let stored_shape: Vec<_> = axes.iter().map(|&axis| self.shape[axis]).collect();
        let mut inverse: Vec<_> = (0..axes.len()).collect();
        inverse.sort_by_key(|&position| axes[position]);
        let stored = Tensor::from_slice(values, stored_shape, &Device::Cpu)?;
        stored.permute(inverse)?.contiguous()
    }
}

impl State {
    /// A state in which every number is zero.
    pub fn zeros(architecture: &Architecture) -> Self {
        Self {
            parameters: vec![0.0; architecture.head().end],
            statistics: vec![0.0; architecture.statistics],
        }
    }

    /// A trunk with He's initialisation, by fan-out as in torchvision, and a classifier of zeros.
    pub fn random(architecture: &Architecture, seed: u32) -> Self {
        let mut state = Self::zeros(architecture);
        let mut random = random::stream("trunk", &[seed]);
        for tensor in &architecture.tensors {
            let values = state.values_mut(tensor);
            match tensor.role {
                Role::Filter | Role::StemFilter => {
                    let bound = (6.0 * tensor.shape[1] as f32 / tensor.len() as f32).sqrt();
                    values.fill_with(|| random.random_range(-bound..bound));
                }
                Role::Gamma | Role::RunningVariance => values.fill(1.0),
                Role::Beta | Role::RunningMean => {}
            }
        }
        state
    }

    /// Adds noise to batch norm's numbers and to the biases, for a check of kernels.
    ///
    /// They start at 0 or 1, where a kernel that ignored them would still give the right answer.
    pub fn with_uneven_norms(
        mut self,
        architecture: &Architecture,
        random: &mut random::Stream,
    ) -> Self {
        for tensor in &architecture.tensors {
            if !matches!(tensor.role, Role::Filter | Role::StemFilter) {
                for value in self.values_mut(tensor) {
                    *value += random.random_range(-0.25..0.25);
                }
            }
        }
        self
    }

    /// Draws a new classifier, as PyTorch's `Linear` does.
    pub fn with_new_head(mut self, architecture: &Architecture, seed: u32) -> Self {
        let bound = (architecture.features as f32).sqrt().recip();
        let mut random = random::stream("head", &[seed]);
        self.parameters[architecture.head()].fill_with(|| random.random_range(-bound..bound));
        self
    }

    /// Reads a trunk. The error names what is missing, surplus, misshapen or not finite.
    pub fn import(architecture: &Architecture, tensors: &Tensors) -> Result<Self, WeightsError> {
        let mut state = Self::zeros(architecture);
        let mut misshapen = Vec::new();
        let mut missing = Vec::new();
        let mut not_finite = Vec::new();
        for wanted in &architecture.tensors {
            let name = &wanted.name;
            let Some(found) = tensors.get(name) else {
                missing.push(name.clone());
                continue;
            };
            let shape = found.dims();
            if shape != wanted.shape {
                misshapen.push(format!("{name} is {shape:?} and not {:?}", wanted.shape));
                continue;
            }
            let values = wanted
                .import(found)
                .map_err(|cause| WeightsError::Unreadable {
                    name: name.clone(),
                    cause: cause.to_string(),
                })?;
            if !values.iter().all(|value| value.is_finite()) {
                not_finite.push(name.clone());
            }
            state.values_mut(wanted).copy_from_slice(&values);
        }
        let surplus: Vec<_> = tensors
            .keys()
            .filter(|name| is_surplus(architecture, name))
            .cloned()
            .collect();

        let mut faults = Vec::new();
        faults.extend(describe("of the wrong shape", &misshapen));
        faults.extend(describe("missing", &missing));
        faults.extend(describe("surplus", &surplus));
        faults.extend(describe("not finite", &not_finite));
        if !faults.is_empty() {
            return Err(WeightsError::Mismatch(faults));
        }
        Ok(state)
    }

    /// Reads the classifier that [`Self::export`] writes.
    pub fn with_head_from(
        mut self,
        architecture: &Architecture,
        tensors: &Tensors,
    ) -> Result<Self, WeightsError> {
        let mut head = classifier_part(tensors, "fc.weight", &[CLASSES, architecture.features])?;
        head.extend(classifier_part(tensors, "fc.bias", &[CLASSES])?);
        self.parameters[architecture.head()].copy_from_slice(&head);
        Ok(self)
    }

    /// The trunk and the classifier (`fc`), as PyTorch names and shapes them.
    pub fn export(&self, architecture: &Architecture) -> candle_core::Result<Tensors> {
        let mut tensors = Tensors::new();
        for tensor in &architecture.tensors {
            tensors.insert(tensor.name.clone(), tensor.export(self.values(tensor))?);
        }
        let head = &self.parameters[architecture.head()];
        let (weights, biases) = head.split_at(head.len() - CLASSES);
        let weights = Tensor::from_slice(weights, (CLASSES, architecture.features), &Device::Cpu)?;
        tensors.insert("fc.weight".into(), weights);
        tensors.insert("fc.bias".into(), Tensor::new(biases, &Device::Cpu)?);
        Ok(tensors)
    }

    /// Whether no number is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        let mut values = self.parameters.iter().chain(&self.statistics);
        values.all(|value| value.is_finite())
    }

    fn values(&self, tensor: &NamedTensor) -> &[f32] {
        let values = if tensor.role.is_statistic() {
            &self.statistics
        } else {
            &self.parameters
        };
        &values[tensor.start..][..tensor.len()]
    }

    fn values_mut(&mut self, tensor: &NamedTensor) -> &mut [f32] {
        let values = if tensor.role.is_statistic() {
            &mut self.statistics
        } else {
            &mut self.parameters
        };
        &mut values[tensor.start..][..tensor.len()]
    }
}

/// Whether a file's tensor is neither the trunk's, nor one that files for this trunk may also hold.
fn is_surplus(architecture: &Architecture, name: &str) -> bool {
    let is_counter = name.ends_with("num_batches_tracked");
    let is_classifier = CLASSIFIERS.iter().any(|prefix| name.starts_with(prefix));
    let is_used = architecture
        .tensors
        .iter()
        .any(|tensor| tensor.name == name);
    !(is_counter || is_classifier || is_used)
}

/// A phrase such as "2 tensors missing (a, b)", if any tensor has this fault.
fn describe(fault: &str, names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let count = text::count(names.len(), "tensor");
    Some(format!(
        "{count} {fault} ({})",
        text::list_some(names, MAX_NAMED)
    ))
}

fn classifier_part(
    tensors: &Tensors,
    name: &'static str,
    shape: &[usize],
) -> Result<Vec<f32>, WeightsError> {
    let floats = |tensor: &Tensor| tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1();
    tensors
        .get(name)
        .filter(|tensor| tensor.dims() == shape)
        .and_then(|tensor| floats(tensor).ok())
        .ok_or_else(|| WeightsError::Classifier {
            name,
            shape: shape.to_vec(),
        })
}
