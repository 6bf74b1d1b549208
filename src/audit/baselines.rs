//! Loads a suite's stored baselines, and stores those that had to be made.

use std::path::PathBuf;

use crate::cache::store::Store;
use crate::data::corpus::lock::Mode;
use crate::data::private;
use crate::data::suite::{Role, Suite};
use crate::data::workspace::{Parts, Workspace};
use crate::engine::Device;
use crate::nn::weights::Hub;
use crate::produce::candidate::Candidate;
use crate::produce::run::{ReplyOptions, Runner, Workload};
use crate::record::baseline::{Baseline, Binding};
use crate::record::evidence::{Answers, DeviceKind, Identity, Run};
use crate::record::protocol::Plan;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

pub struct Baselines<'a> {
    /// Each corpus's binding, the folder that holds its `baselines/`, and what is stored there.
    all: Vec<(Binding, PathBuf, Option<Baseline>)>,
    /// What it takes to make those that are not stored.
    pub missing: Workload<'a>,
}

impl<'a> Baselines<'a> {
    pub fn load(runner: &Runner<'a>, recipe: &'a Candidate) -> Result<Self> {
        let (
            Workspace {
                suite,
                corpora,
                sides,
                ..
            },
            mut all,
        ) = (runner.workspace, Vec::new());
        for (corpus, sides) in corpora
            .iter()
            .zip(sides)
            .filter(|(corpus, _)| corpus.spec.split != Role::Test)
        {
            let learned = |sides: &Parts| [sides.train.digest, sides.validation.digest];
            let parts = learned(sides)
                .into_iter()
                .chain([runner.preparer.method(corpus)]);
            let binding = Binding {
                corpus: corpus.name().to_owned(),
                manifest: corpus.digest,
                training: Digest::of_value(
                    &parts
                        .chain(sides.folds.iter().flat_map(learned))
                        .collect::<Vec<_>>(),
                ),
                recipe: recipe.digest(),
                seeds: recipe.file.seeds(),
            };
            let folder = if corpus.spec.sealed {
                private::folder(&suite.folder())?
            } else {
                suite.folder()
            };
            let stored = Baseline::load(&folder, &binding, sides.test.indices().len())?;
            all.push((binding, folder, stored));
        }
        let names = all
            .iter()
            .filter(|(.., stored)| stored.is_none())
            .map(|(binding, ..)| binding.corpus.as_str());
        let fits = runner.fits(&Plan::within(names, recipe.file.seeds()));
        Ok(Self {
            all,
            missing: Workload {
                candidate: recipe,
                fits,
            },
        })
    }

    /// Stores those whose fits were missing and are now done. Returns who made the baselines, and all their answers.
    pub fn complete(&self, runner: &Runner) -> Result<(Identity, Answers)> {
        let (outcome, recipe) = (
            runner.collect(&self.missing, &ReplyOptions::default())?,
            self.missing.candidate,
        );
        let mut device_kinds = outcome.all_device_kinds();
        let mut answers = outcome.answers;
        for (binding, folder, stored) in &self.all {
            let run = |seed| Run {
                sources: vec![binding.corpus.clone()],
                seed,
                target: binding.corpus.clone(),
            };
            if let Some(Baseline {
                identity,
                answers: seeds,
                ..
            }) = stored
            {
                // It may come from another device.
                device_kinds.insert(DeviceKind {
                    device: identity.device.clone(),
                    precision: identity.precision.clone(),
                });
                answers.extend((0..).map(run).zip(seeds.iter().cloned()));
            } else {
                let seeds = (0..binding.seeds)
                    .map(|seed| answers[&run(seed)].clone())
                    .collect();
                Baseline {
                    binding: binding.clone(),
                    identity: recipe.identity(&outcome.device_kinds[&binding.corpus]),
                    answers: seeds,
                }
                .save(folder)?;
            }
        }
        Ok((recipe.identity(&device_kinds), answers))
    }
}

/// Makes whichever baselines are missing, and returns the paths of all.
pub fn build(suite: Suite, devices: &[Device]) -> Result<Vec<PathBuf>> {
    let no_recipe = || {
        Error::in_file(
            &suite.path,
            "it names no `baseline`; set that to a recipe's file",
        )
    };
    let recipe =
        Candidate::load_recipe(suite.baseline.as_ref().ok_or_else(no_recipe)?, &Hub::Online)?;
    let store = Store::open(&suite.folder())?.claimed_for(recipe.digest())?;
    let workspace = Workspace::open(suite, store, Mode::Use)?;
    let runner = Runner::new(&workspace, devices, true)?.detecting()?;
    let baselines = Baselines::load(&runner, &recipe)?;
    runner.perform(&[&baselines.missing], &ReplyOptions::default())?;
    baselines.complete(&runner)?;
    workspace.store.release();
    Ok(baselines
        .all
        .iter()
        .map(|(binding, folder, _)| binding.path(folder))
        .collect())
}
