//! The devices that fits run on, and the user's choice among them.

use std::fmt;
use std::str::FromStr;

use super::Backend;
use super::cpu::Cpu;
use crate::error::{Error, Result};

/// A CPU fit with fewer activations in a batch than this cannot keep several threads busy.
const SMALL_ON_A_CPU: usize = 8_000_000;
/// A GPU fit with fewer than this leaves room for another: ResNet-50's batch of 128 at 224 px has 1.4 billion.
#[cfg(feature = "cuda")]
const SMALL_ON_A_GPU: usize = 1_500_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(super::cuda::Card),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// Every GPU if the build and the machine have any, else the CPU.
    Auto,
    Cpu,
    /// These GPUs, or all if the list is empty.
    Cuda(Vec<usize>),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let numbers = text
            .strip_prefix("cuda:")
            .and_then(|list| list.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>());
        match (text, numbers) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(Vec::new())),
            (_, Some(numbers)) if (1..numbers.len()).all(|index| !numbers[..index].contains(&numbers[index])) => {
                Ok(Self::Cuda(numbers))
            }
            _ => Err("use auto, cpu, cuda, or cuda:N,M with each GPU once".into()),
        }
    }
}

impl DeviceChoice {
    /// At least one device, and all of one kind.
    pub fn devices(&self) -> Result<Vec<Device>> {
        match self {
            Self::Cpu => Ok(vec![Device::Cpu]),
            #[cfg(feature = "cuda")]
            Self::Auto if super::cuda::has_gpu() => Self::Cuda(Vec::new()).devices(),
            Self::Auto => Ok(vec![Device::Cpu]),
            #[cfg(feature = "cuda")]
            Self::Cuda(numbers) => {
                let cards =
                    super::cuda::cards(numbers).map_err(|cause| Error::Input(format!("cannot use CUDA: {cause}")))?;
                Ok(cards.into_iter().map(Device::Cuda).collect())
            }
            #[cfg(not(feature = "cuda"))]
            Self::Cuda(_) => Err(Error::Input(
                "this build has no CUDA; build it with `--features cuda`, or use `--device cpu`".into(),
            )),
        }
    }
}

impl Device {
    pub fn open(&self) -> Result<Box<dyn Backend>> {
        match self {
            Self::Cpu => Ok(Box::<Cpu>::default()),
            #[cfg(feature = "cuda")]
            Self::Cuda(card) => Ok(Box::new(super::cuda::Cuda::open(card)?)),
        }
    }

    /// The kind of device. Results repeat exactly on devices of one kind, so it is part of their keys.
    pub fn kind(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            #[cfg(feature = "cuda")]
            Self::Cuda(card) => &card.kind,
        }
    }

    pub fn precision(&self) -> &'static str {
        if *self == Self::Cpu { "f32" } else { "bf16" }
    }

    /// How many fits should share this device, if a batch makes this many activations.
    pub fn lanes(&self, activations: usize) -> usize {
        match self {
            Self::Cpu if activations < SMALL_ON_A_CPU => rayon::current_num_threads(),
            Self::Cpu => 1,
            // Training keeps two bf16 values for each activation, and a fit gets at most a third more.
            #[cfg(feature = "cuda")]
            Self::Cuda(card) => (2 * SMALL_ON_A_GPU / activations.max(1))
                .min(card.free_bytes / (8 * activations + (2 << 30)))
                .clamp(1, 4),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.kind())
    }
}
