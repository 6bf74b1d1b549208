//! What is to be audited, read and checked before any long work starts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baselines::Baselines;
use crate::cache::store::Store;
use crate::cache::tasks::Task;
use crate::data::corpus::lock::Mode;
use crate::data::suite::Suite;
use crate::data::workspace::Workspace;
use crate::engine::Device;
use crate::judge::policy::Policy;
use crate::nn::weights::Hub;
use crate::produce::candidate::Candidate;
use crate::produce::prepare::Preparer;
use crate::produce::run::{Runner, Workload};
use crate::record::protocol::{Design, Experiment, Member, Plan};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

/// The user's words for an audit.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    pub suite: PathBuf,
    pub candidate: PathBuf,
    pub conditions: Vec<Experiment>,
}

pub struct Setup {
    pub suite: Suite,
    pub policy: Policy,
    pub candidate: Arc<Candidate>,
    baseline: Option<Arc<Candidate>>,
    pub design: Design,
    pub plan: Plan,
}

/// A brief at work on its data.
pub struct Session<'a> {
    pub setup: &'a Setup,
    pub runner: Runner<'a>,
    pub own: Workload<'a>,
    pub baselines: Option<Baselines<'a>>,
}

impl Setup {
    pub fn load(order: &Scope, hub: &Hub) -> Result<Self> {
        let suite = Suite::load(&order.suite)?;
        let (policy, candidate) = (
            Policy::load(suite.policy.as_deref())?,
            Arc::new(Candidate::load(&order.candidate, hub)?),
        );
        let baseline = suite.baseline.as_ref().map(|path| {
            let is_the_candidate = candidate.learner().is_some()
                && path.canonicalize().ok() == order.candidate.canonicalize().ok();
            if is_the_candidate {
                Ok(Arc::clone(&candidate))
            } else {
                Candidate::load_recipe(path, hub).map(Arc::new)
            }
        });
        let members: Vec<_> = suite.corpora.iter().map(Member::from).collect();
        let (baseline, design) = (
            baseline.transpose()?,
            candidate.design(&members, &order.conditions)?,
        );
        let plan = design.plan(&members, candidate.file.seeds());
        if plan.cells.is_empty() {
            let remedy = "add a corpus that can be trained on, or ask for `round-robin`";
            return Err(Error::in_file(
                &suite.path,
                format!("these conditions have no cells in this suite; {remedy}"),
            ));
        }
        candidate
            .outside()
            .map(|outside| outside.check(&suite))
            .transpose()?;
        // A baseline that no corpus can have needs no detector.
        let baseline = baseline.filter(|_| members.iter().any(|member| !member.target_only));
        let setup = Self {
            suite,
            policy,
            candidate,
            baseline,
            design,
            plan,
        };
        setup
            .aligns()
            .then(|| Preparer::check(&setup.suite))
            .transpose()?;
        Ok(setup)
    }

    fn aligns(&self) -> bool {
        self.baseline.is_some() || self.candidate.needs_faces()
    }

    /// With `claims`, what it uses of the cache is kept until its audit is signed.
    pub fn workspace(&self, mode: Mode, claims: bool) -> Result<Workspace> {
        let store = Store::open(&self.suite.folder())?;
        let work = Digest::of_value(&(
            &self.candidate.file.name,
            self.candidate.digest(),
            &self.design,
        ));
        Workspace::open(
            self.suite.clone(),
            if claims {
                store.claimed_for(work)?
            } else {
                store
            },
            mode,
        )
    }

    pub fn session<'a>(
        &'a self,
        workspace: &'a Workspace,
        devices: &'a [Device],
    ) -> Result<Session<'a>> {
        self.with(Runner::new(workspace, devices, self.aligns())?.detecting()?)
    }

    /// A session that can only list its tasks.
    pub fn outline<'a>(&'a self, workspace: &'a Workspace) -> Result<Session<'a>> {
        self.with(Runner::new(workspace, &[Device::Cpu], self.aligns())?)
    }

    fn with<'a>(&'a self, runner: Runner<'a>) -> Result<Session<'a>> {
        let own = Workload {
            candidate: &self.candidate,
            fits: runner.fits(&self.plan),
        };
        let baselines = self
            .baseline
            .as_deref()
            .map(|recipe| Baselines::load(&runner, recipe))
            .transpose()?;
        Ok(Session {
            setup: self,
            runner,
            own,
            baselines,
        })
    }
}

impl Session<'_> {
    pub fn workloads(&self) -> Vec<&Workload<'_>> {
        self.baselines
            .iter()
            .map(|baselines| &baselines.missing)
            .chain([&self.own])
            .collect()
    }

    /// Longest first. A baseline's fit that is also the candidate's is listed once.
    pub fn tasks(&self) -> Vec<Task> {
        let mut tasks = self.own.tasks();
        for task in self
            .baselines
            .iter()
            .flat_map(|baselines| baselines.missing.tasks())
        {
            if !tasks.iter().any(|own| {
                task.results
                    .iter()
                    .all(|result| own.results.contains(result))
            }) {
                tasks.push(Task {
                    name: format!("the baseline {}", task.name),
                    ..task
                });
            }
        }
        tasks.sort_by_key(|task| Reverse(task.passes));
        tasks
    }

    /// All that is fixed before anything runs, by the name that a message gives it.
    pub fn terms(&self) -> BTreeMap<String, Digest> {
        let Setup {
            policy,
            candidate,
            baseline,
            design,
            plan,
            suite,
        } = self.setup;
        let baseline = baseline
            .as_ref()
            .map(|recipe| (recipe.digest(), recipe.file.seeds()));
        let corpora = self.runner.workspace.corpora.iter().map(|corpus| {
            let terms = (
                corpus.digest,
                self.runner.preparer.method(corpus),
                corpus.spec.split,
                suite.splits,
            );
            (
                format!("the corpus `{}`", corpus.name()),
                Digest::of_value(&terms),
            )
        });
        let others = [
            ("the candidate", candidate.digest()),
            ("the baseline", Digest::of_value(&baseline)),
            ("the policy", Digest::of_value(policy)),
            ("the set of cells", Digest::of_value(&(design, plan))),
        ];
        corpora
            .chain(others.map(|(name, digest)| (name.to_owned(), digest)))
            .collect()
    }
}
