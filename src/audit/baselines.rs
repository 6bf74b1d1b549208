//! Loads a suite's stored baselines, and stores those that had to be made.

use std::path::PathBuf;

use crate::baseline::{Baseline, Binding};
use crate::candidate::Learner;
use crate::digest::Digest;
use crate::engine::Device;
use crate::error::{Error, Result};
use crate::evidence::{Answers, Identity, Run};
use crate::protocol::Plan;
use crate::run::{Outcome, Runner};
use crate::suite::{Role, Suite};
use crate::workspace::Workspace;

pub struct Baselines<'a> {
    runner: &'a Runner<'a>,
    pub learner: &'a Learner,
    stored: Vec<Baseline>,
    missing: Vec<Binding>,
    /// What it takes to make the missing ones.
    pub plan: Plan,
}

impl<'a> Baselines<'a> {
    pub fn load(runner: &'a Runner, learner: &'a Learner) -> Result<Self> {
        let (workspace, mut stored, mut missing) = (runner.workspace, Vec::new(), Vec::new());
        for (corpus, sides) in
            workspace.corpora.iter().zip(&workspace.sides).filter(|(corpus, _)| corpus.spec.split != Role::Test)
        {
            let binding = Binding {
                corpus: corpus.name().to_owned(),
                manifest: corpus.digest,
                training: Digest::of_value(&[
                    sides.train.digest,
                    sides.validation.digest,
                    runner.preparer.method(corpus),
                ]),
                recipe: learner.digest(),
                seeds: learner.file.seeds,
            };
            match Baseline::load(&workspace.suite.folder(), &binding, sides.test.indices().len())? {
                Some(baseline) => stored.push(baseline),
                None => missing.push(binding),
            }
        }
        let plan = Plan::within(missing.iter().map(|binding| binding.corpus.as_str()), learner.file.seeds);
        Ok(Self { runner, learner, stored, missing, plan })
    }

    /// Runs the plan, and stores its baselines. Returns who made the baselines, and all their answers.
    pub fn complete(mut self, mut outcome: Outcome) -> Result<(Identity, Answers)> {
        let mut identity = self.learner.identity(&self.runner.devices[0]);
        for binding in self.missing {
            let answers = (0..binding.seeds)
                .map(|seed| outcome.answers.remove(&within(&binding, seed)).expect("the plan has this run"))
                .collect();
            let baseline = Baseline { binding, identity: identity.clone(), answers };
            baseline.save(&self.runner.workspace.suite.folder())?;
            self.stored.push(baseline);
        }
        // Stored baselines may come from other devices.
        let made_on = |field: fn(&Identity) -> &str| {
            let kinds: std::collections::BTreeSet<_> =
                self.stored.iter().map(|baseline| field(&baseline.identity)).collect();
            Vec::from_iter(kinds).join(" and ")
        };
        (identity.device, identity.precision) = (made_on(|made| &made.device), made_on(|made| &made.precision));
        let runs = self
            .stored
            .into_iter()
            .flat_map(|Baseline { binding, answers, .. }| (0..).map(move |seed| within(&binding, seed)).zip(answers));
        Ok((identity, runs.collect()))
    }
}

fn within(binding: &Binding, seed: u32) -> Run {
    Run { sources: vec![binding.corpus.clone()], seed, target: binding.corpus.clone() }
}

/// Makes whichever baselines are missing, and returns the paths of all.
pub fn build(suite: Suite, devices: &[Device]) -> Result<Vec<PathBuf>> {
    let recipe = suite
        .baseline
        .as_ref()
        .ok_or_else(|| Error::in_file(&suite.path, "it names no `baseline`; set that to a recipe's file"))?;
    let (learner, workspace) = (Learner::load(recipe)?, Workspace::open(suite)?);
    let runner = Runner::new(&workspace, devices)?;
    let baselines = Baselines::load(&runner, &learner)?;
    let bindings = baselines.stored.iter().map(|baseline| &baseline.binding).chain(&baselines.missing);
    let paths = bindings.map(|binding| binding.path(&workspace.suite.folder())).collect();
    let outcome = runner.schedule(&[(&learner, &baselines.plan)])?.run_next()?;
    baselines.complete(outcome)?;
    Ok(paths)
}
