//! The fits of a plan, each with the keys of its results.

use serde::{Deserialize, Serialize};

use super::Runner;
use crate::candidate::Learner;
use crate::digest::Digest;
use crate::engine::NUMERICS;
use crate::error::Result;
use crate::evidence::{Answer, History};
use crate::protocol::{Plan, Sources};
use crate::store::{Kind, Store};

pub struct Job {
    pub names: Sources,
    /// Places in the suite, in the order of `names`.
    pub sources: Vec<usize>,
    pub seed: u32,
    pub key: Digest,
    /// Each target's place in the suite, and the key of the fit's answers on it.
    pub targets: Vec<(usize, Digest)>,
    pub training_images: usize,
}

/// A fit's answers on one target. The history is kept with them, so that judging never opens the weights.
#[derive(Serialize, Deserialize)]
pub struct Scored {
    pub history: History,
    pub answers: Vec<Answer>,
}

impl Job {
    pub fn new<'a>(
        runner: &Runner,
        learner: &Learner,
        names: &Sources,
        seed: u32,
        targets: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (workspace, device) = (runner.workspace, &runner.devices[0]);
        let method = |corpus: usize| runner.preparer.method(&workspace.corpora[corpus]);
        let sources: Vec<_> = names.iter().map(|name| workspace.place(name)).collect();
        let sides = || sources.iter().map(|&source| &workspace.sides[source]);
        let data: Vec<_> =
            sides().map(|sides| [sides.train.digest, sides.validation.digest, method(sides.train.corpus)]).collect();
        let key = Digest::of_value(&(learner.digest(), &data, seed, device.kind(), device.precision(), NUMERICS));
        let target =
            |target: usize| (target, Digest::of_value(&[key, workspace.sides[target].test.digest, method(target)]));
        Self {
            names: names.clone(),
            training_images: sides().map(|sides| sides.train.indices().len()).sum(),
            targets: targets.into_iter().map(|name| target(workspace.place(name))).collect(),
            sources,
            seed,
            key,
        }
    }

    pub fn list(runner: &Runner, learner: &Learner, plan: &Plan) -> Vec<Self> {
        let sets = plan.source_sets();
        let fits = sets.iter().flat_map(|set| (0..plan.seeds).map(move |seed| (set, seed)));
        fits.map(|((names, targets), seed)| Self::new(runner, learner, names, seed, targets.iter().copied())).collect()
    }

    /// Every corpus that it reads.
    pub fn corpora(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().copied().chain(self.targets.iter().map(|(target, _)| *target))
    }

    pub fn is_scored(&self, store: &Store) -> Result<bool> {
        for &(_, key) in &self.targets {
            if store.get::<serde::de::IgnoredAny>(Kind::Answers, key)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
