//! A plan's file: the tasks of one audit, and the digest of all that they depend on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::audit::{Scope, Session};
use crate::cache::claims;
use crate::cache::store::{self, Store};
use crate::cache::tasks::{Task, TaskStatus};
use crate::nn::training::recipe::Layers;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::{files, text};

const FORMAT: u32 = 1;
const LIMIT: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    format: u32,
    /// Of the terms and the tasks.
    pub digest: Digest,
    pub name: String,
    /// In the file, a path below its folder starts there, so that a workspace can be mounted elsewhere.
    pub order: Scope,
    /// Whether preparing computes a frozen trunk's features, and so wants a GPU.
    pub prepares_features: bool,
    terms: BTreeMap<String, Digest>,
    /// Longest first.
    pub tasks: Vec<Task>,
    #[serde(skip)]
    pub path: PathBuf,
}

/// Where a plan keeps its copies of the hub's files.
pub(super) fn mirror(order: &Scope) -> PathBuf {
    files::folder_of(&order.suite)
        .join(store::FOLDER)
        .join("hub")
}

pub(super) fn check_free(path: &Path) -> Result<()> {
    match path.exists().then(|| PlanFile::load(path)) {
        Some(Err(_)) => Err(Error::in_file(
            path,
            "it is not a plan, and is never replaced; choose another file with --out",
        )),
        _ => Ok(()),
    }
}

impl PlanFile {
    pub fn new(order: &Scope, session: &Session) -> Result<Self> {
        let [suite, candidate] =
            [&order.suite, &order.candidate].map(|path| std::path::absolute(path).in_file(path));
        let (terms, tasks, workloads) = (session.terms(), session.tasks(), session.workloads());
        let mut learners = workloads
            .iter()
            .filter(|workload| !workload.fits.is_empty())
            .filter_map(|workload| workload.candidate.learner());
        Ok(Self {
            format: FORMAT,
            digest: Digest::of_value(&(&terms, &tasks)),
            name: session.setup.candidate.file.name.clone(),
            order: Scope {
                suite: suite?,
                candidate: candidate?,
                conditions: order.conditions.clone(),
            },
            prepares_features: learners.any(|learner| {
                learner.settings.train == Layers::Head && learner.transformer.is_none()
            }),
            terms,
            tasks,
            path: PathBuf::new(),
        })
    }

    pub fn load(path: &Path) -> Result<Self> {
        let mut frozen: Self =
            files::versioned_json(&files::read(path, LIMIT).in_file(path)?, FORMAT)
                .in_file(path)?;
        if frozen.digest != Digest::of_value(&(&frozen.terms, &frozen.tasks)) {
            return Err(Error::in_file(
                path,
                "it was changed after it was frozen; delete it, and make the plan again",
            ));
        }
        for named in [&mut frozen.order.suite, &mut frozen.order.candidate] {
            *named = files::folder_of(path).join(&*named);
        }
        Ok(Self {
            path: path.to_owned(),
            ..frozen
        })
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        let (mut stored, folder) = (
            self.clone(),
            files::folder_of(&std::path::absolute(path).in_file(path)?),
        );
        for named in [&mut stored.order.suite, &mut stored.order.candidate] {
            *named = named.strip_prefix(&folder).unwrap_or(named).to_owned();
        }
        let mut bytes = serde_json::to_vec_pretty(&stored).in_file(path)?;
        bytes.push(b'\n');
        files::publish(path, &bytes)
    }

    /// Lets `status` find it while its audit is unfinished. A workspace's path need not be text, so none is kept.
    pub fn register(&self, store: &Store) -> Result<()> {
        let order = Scope {
            suite: PathBuf::new(),
            candidate: PathBuf::new(),
            ..self.order.clone()
        };
        store.claim.iter().try_for_each(|claim| {
            Self {
                order: order.clone(),
                ..self.clone()
            }
            .save(&claim.folder.join(claims::PLAN))
        })
    }

    pub fn workspace(&self) -> PathBuf {
        files::folder_of(&self.order.suite)
    }

    pub fn mirror(&self) -> PathBuf {
        mirror(&self.order)
    }

    pub fn task(&self, index: usize) -> Result<&Task> {
        let last = self.tasks.len().saturating_sub(1);
        self.tasks.get(index).ok_or_else(|| {
            Error::in_file(
                &self.path,
                format!("its tasks are 0 to {last}, so it has no {index}"),
            )
        })
    }

    pub fn standings(&self, store: &Store) -> Result<Vec<TaskStatus>> {
        self.tasks.iter().map(|task| task.status(store)).collect()
    }

    /// The indices of the tasks that are not done.
    pub fn left(&self, store: &Store) -> Result<Vec<usize>> {
        let standings = self.standings(store)?;
        Ok((0..standings.len())
            .filter(|&index| standings[index] != TaskStatus::Done)
            .collect())
    }

    pub fn check_terms(&self, session: &Session) -> Result<()> {
        let terms = session.terms();
        match terms
            .keys()
            .chain(self.terms.keys())
            .find(|&name| terms.get(name) != self.terms.get(name))
        {
            Some(name) => Err(Error::in_file(
                &self.path,
                format!("{name} has changed since it was frozen; restore that, or plan again"),
            )),
            None => Ok(()),
        }
    }

    /// A baseline that has been stored meanwhile needs no task.
    pub fn check_done(&self, session: &Session) -> Result<()> {
        let (needed, mut left) = (session.tasks(), self.left(&session.runner.workspace.store)?);
        left.retain(|&index| {
            needed
                .iter()
                .any(|task| task.results == self.tasks[index].results)
        });
        if left.is_empty() {
            return Ok(());
        }
        let (count, indices, path) = (
            text::count(left.len(), "task"),
            text::some(&left, 20),
            self.path.display(),
        );
        Err(Error::Incomplete(format!(
            "{path}: {count} not done ({indices}); run `fer-audit work` for each first"
        )))
    }
}
