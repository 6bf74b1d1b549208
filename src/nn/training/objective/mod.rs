//! What a fit minimises. Beyond plain cross-entropy, each method sees only a batch's pooled features and scores.
//!
//! A method is written once, as kernels of the engine, and so runs on whichever device the trunk does.

mod coral;
mod dann;
mod entropy_regularisation;
mod group_dro;
mod heads;
mod mixup;

use serde::{Deserialize, Serialize};

use super::Recipe;
use super::sampler::Sampler;
use crate::engine::{Backend, Element, Machine, NUMERICS, Program, Span};
use crate::nn::model::{Input, Midway};
use crate::record::emotion::{CLASSES, Emotion};
use crate::util::error::Result;
use crate::util::random::Stream;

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

    /// Sends the device what this method's kernels must know of the next batch.
    fn feed(&self, _: &mut dyn Backend, _: &Batch, _: &mut Stream) -> Result<()> {
        Ok(())
    }

    /// Adds the kernels that run between the passes. They may reweigh the targets, write a gradient of the features,
    /// and update the method's own state.
    fn compile(&self, _: &mut Program, _: Midway) {}

    /// Every number that a checkpoint must hold.
    fn state(&self) -> Vec<Span> {
        Vec::new()
    }
}

struct Erm;

impl Method for Erm {}

/// Where a method keeps its buffers, and the sizes that they must suit.
pub struct Room<'a> {
    pub machine: &'a mut Machine,
    /// The most images in a batch.
    pub capacity: usize,
    /// The features of one image.
    pub features: usize,
}

impl Room<'_> {
    fn floats(&mut self, len: usize) -> Result<Span> {
        self.machine.keep(Element::Float, len)
    }
}

impl Objective {
    pub const ALL: [Self; 6] = [
        Self::Erm,
        Self::EntropyRegularisation,
        Self::Coral,
        Self::Dann,
        Self::GroupDro,
        Self::Mixup,
    ];

    /// The version of what its fits compute. A change to some methods leaves the others' stored fits in use.
    pub fn numerics(self) -> u32 {
        match self {
            Self::Erm | Self::Mixup => NUMERICS,
            Self::EntropyRegularisation | Self::Coral | Self::Dann | Self::GroupDro => NUMERICS + 1,
        }
    }

    pub fn default_sampler(self) -> Sampler {
        match self {
            Self::Erm | Self::EntropyRegularisation => Sampler::Pooled,
            Self::Coral | Self::Dann | Self::GroupDro | Self::Mixup => Sampler::ByDomain,
        }
    }

    /// The defaults of `strengths`: the paper's for entropy regularisation, and DomainBed's for the others.
    pub fn default_strengths(self) -> &'static [f64] {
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
pub fn method(
    room: &mut Room,
    recipe: &Recipe,
    sizes: &[usize],
    seed: u32,
) -> Result<Box<dyn Method>> {
    let strengths = recipe.strengths();
    let random = &mut crate::util::random::stream("objective", &[seed]);
    Ok(match recipe.objective {
        _ if sizes.len() == 1 => Box::new(Erm),
        Objective::Erm => Box::new(Erm),
        Objective::EntropyRegularisation => Box::new(
            entropy_regularisation::EntropyRegularisation::new(room, recipe, sizes, random)?,
        ),
        Objective::Coral => Box::new(coral::Coral::new(room, strengths[0])?),
        Objective::Dann => Box::new(dann::Dann::new(room, recipe, sizes.len(), random)?),
        Objective::GroupDro => Box::new(group_dro::GroupDro::new(room, strengths[0], sizes.len())?),
        Objective::Mixup => Box::new(mixup::Mixup {
            alpha: strengths[0],
        }),
    })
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
        self.domains
            .iter()
            .enumerate()
            .for_each(|(row, &domain)| groups.entry(domain).or_default().push(row));
        groups.into_iter().collect()
    }
}
