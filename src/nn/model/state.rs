//! A network's numbers on the host, and their conversion from and to PyTorch's named tensors.

use candle_core::{DType, Device, Tensor};
use rand::RngExt;

use super::graph::{Architecture, NamedTensor, Role};
use crate::nn::weights::Tensors;
use crate::record::emotion::CLASSES;
use crate::util::random;

/// The names of the pretraining classifiers, which fine-tuning discards.
const CLASSIFIERS: [&str; 3] = ["fc.", "classifier.", "logits."];

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub parameters: Vec<f32>,
    /// Batch norm's running means and variances.
    pub statistics: Vec<f32>,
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
}

impl State {
    pub fn zeros(architecture: &Architecture) -> Self {
        Self {
            parameters: vec![0.0; architecture.head().end],
            statistics: vec![0.0; architecture.statistics],
        }
    }

    /// He's initialisation, by fan-out as in torchvision.
    pub fn random(architecture: &Architecture, seed: u32) -> Self {
        let (mut state, mut random) = (Self::zeros(architecture), random::stream("trunk", &[seed]));
        for tensor in &architecture.tensors {
            match tensor.role {
                Role::Filter | Role::StemFilter => {
                    let bound = (6.0 * tensor.shape[1] as f32 / tensor.len() as f32).sqrt();
                    state
                        .values_mut(tensor)
                        .fill_with(|| random.random_range(-bound..bound));
                }
                Role::Gamma | Role::RunningVariance => state.values_mut(tensor).fill(1.0),
                Role::Beta | Role::RunningMean => {}
            }
        }
        state
    }

    /// Moves batch norm's numbers and the biases off their first values, at which leaving them out changes nothing.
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
        let (bound, mut random) = (
            (architecture.features as f32).sqrt().recip(),
            random::stream("head", &[seed]),
        );
        self.parameters[architecture.head()].fill_with(|| random.random_range(-bound..bound));
        self
    }

    /// Reads a trunk. The error names what is missing, surplus or misshapen.
    pub fn import(architecture: &Architecture, tensors: &Tensors) -> Result<Self, String> {
        let mut state = Self::zeros(architecture);
        let (mut missing, mut misshapen, mut broken) = (Vec::new(), Vec::new(), Vec::new());
        for wanted in &architecture.tensors {
            match tensors.get(&wanted.name) {
                None => missing.push(wanted.name.clone()),
                Some(found) if found.dims() != wanted.shape => {
                    misshapen.push(format!(
                        "{} is {:?} and not {:?}",
                        wanted.name,
                        found.dims(),
                        wanted.shape
                    ));
                }
                Some(found) => {
                    let values = found.to_dtype(DType::F32).and_then(|found| {
                        found
                            .permute(wanted.axes())?
                            .flatten_all()?
                            .to_vec1::<f32>()
                    });
                    let values = values.map_err(|cause| format!("{}: {cause}", wanted.name))?;
                    if !values.iter().all(|value| value.is_finite()) {
                        broken.push(wanted.name.clone());
                    }
                    state.values_mut(wanted).copy_from_slice(&values);
                }
            }
        }
        let unused = |name: &&String| {
            !name.ends_with("num_batches_tracked")
                && !CLASSIFIERS.iter().any(|prefix| name.starts_with(prefix))
                && !architecture
                    .tensors
                    .iter()
                    .any(|tensor| tensor.name == **name)
        };
        let surplus = tensors.keys().filter(unused).cloned().collect();
        let faults = [
            ("of the wrong shape", misshapen),
            ("missing", missing),
            ("surplus", surplus),
            ("not finite", broken),
        ];
        let faults: Vec<_> = faults
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(fault, names)| {
                format!(
                    "{} {fault} ({})",
                    crate::util::text::count(names.len(), "tensor"),
                    crate::util::text::some(names, 3)
                )
            })
            .collect();
        if faults.is_empty() {
            Ok(state)
        } else {
            Err(faults.join("; "))
        }
    }

    /// Reads the classifier that [`Self::export`] writes.
    pub fn with_head_from(
        mut self,
        architecture: &Architecture,
        tensors: &Tensors,
    ) -> Result<Self, String> {
        let part = |name: &str, shape: &[usize]| {
            let tensor = tensors.get(name).filter(|tensor| tensor.dims() == shape);
            let values = tensor.and_then(|tensor| {
                tensor
                    .to_dtype(DType::F32)
                    .and_then(|tensor| tensor.flatten_all()?.to_vec1::<f32>())
                    .ok()
            });
            values.ok_or_else(|| format!("{name} is missing, or not of shape {shape:?}"))
        };
        let head = [
            part("fc.weight", &[CLASSES, architecture.features])?,
            part("fc.bias", &[CLASSES])?,
        ]
        .concat();
        self.parameters[architecture.head()].copy_from_slice(&head);
        Ok(self)
    }

    /// The trunk and the classifier (`fc`), as PyTorch names and shapes them.
    pub fn export(&self, architecture: &Architecture) -> candle_core::Result<Tensors> {
        let mut tensors = Tensors::new();
        for tensor in &architecture.tensors {
            let (axes, values) = (
                tensor.axes(),
                if tensor.role.is_statistic() {
                    &self.statistics
                } else {
                    &self.parameters
                },
            );
            let stored: Vec<_> = axes.iter().map(|&axis| tensor.shape[axis]).collect();
            let mut back: Vec<_> = (0..axes.len()).collect();
            back.sort_by_key(|&position| axes[position]);
            let values = Tensor::from_slice(
                &values[tensor.start..][..tensor.len()],
                stored,
                &Device::Cpu,
            )?;
            tensors.insert(tensor.name.clone(), values.permute(back)?.contiguous()?);
        }
        let head = &self.parameters[architecture.head()];
        let (weights, biases) = head.split_at(head.len() - CLASSES);
        tensors.insert(
            "fc.weight".into(),
            Tensor::from_slice(weights, (CLASSES, architecture.features), &Device::Cpu)?,
        );
        tensors.insert("fc.bias".into(), Tensor::new(biases, &Device::Cpu)?);
        Ok(tensors)
    }

    pub fn is_finite(&self) -> bool {
        self.parameters
            .iter()
            .chain(&self.statistics)
            .all(|value| value.is_finite())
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
