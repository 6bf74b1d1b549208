//! Carries out plans: does what the store lacks, and collects the answers.

mod cost;
mod features;
mod fit;
mod fitting;
mod fixed;
mod jobs;
mod outside;
mod trust;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

pub use self::fit::Fit;
use self::fit::Runs;
use self::jobs::Scored;
pub use self::outside::ReplyOptions;
use crate::cache::store::Kind;
use crate::cache::tasks::Task;
use crate::data::workspace::Workspace;
use crate::engine::{Device, NUMERICS};
use crate::nn::model::transformer::Transformer;
use crate::produce::candidate::{Candidate, Model};
use crate::produce::prepare::{Faces, Found, Preparer};
use crate::record::evidence::{Answers, DeviceKind, FitRecord, Provenance, Run};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

pub struct Runner<'a> {
    pub workspace: &'a Workspace,
    pub preparer: Preparer<'a>,
    /// For each corpus that needs the detector, what it found.
    pub detections: Vec<Option<Vec<Found>>>,
    /// All of one kind.
    devices: &'a [Device],
    /// The work on which they have been checked.
    checked: Mutex<HashSet<Digest>>,
}

/// What one candidate is to do.
pub struct Workload<'a> {
    pub candidate: &'a Candidate,
    pub fits: Vec<Fit<'a>>,
}

/// What one candidate answered. One with labels of its own gives replies, and judging makes answers of them.
#[derive(Default)]
pub struct Outcome {
    pub answers: Answers,
    pub replies: Vec<(Run, Vec<u8>)>,
    pub fits: Vec<FitRecord>,
    /// For each target, the kinds of device that answered on it.
    pub device_kinds: BTreeMap<String, BTreeSet<DeviceKind>>,
    pub provenance: Option<Provenance>,
}

impl Outcome {
    pub fn all_device_kinds(&self) -> BTreeSet<DeviceKind> {
        self.device_kinds.values().flatten().cloned().collect()
    }
}

impl Workload<'_> {
    /// Covers all that bears on the answers, besides the images, the seed and the device.
    fn model(&self) -> Digest {
        match &self.candidate.model {
            Model::Learner(learner) => learner.digest(),
            Model::Checkpoint(checkpoint) => checkpoint.weights,
            Model::Outside(outside) => outside.digest(),
        }
    }

    /// In the order of the assignments.
    pub fn tasks(&self) -> Vec<Task> {
        let (model, epochs) = (
            self.model(),
            self.candidate
                .learner()
                .map_or(1, |learner| learner.settings.epochs),
        );
        self.fits
            .iter()
            .map(|fit| fit.task(&self.candidate.file.name, model, epochs))
            .collect()
    }
}

impl<'a> Runner<'a> {
    /// Unless `aligns`, no detector is needed, and no face can be prepared.
    pub fn new(workspace: &'a Workspace, devices: &'a [Device], aligns: bool) -> Result<Self> {
        let Workspace { suite, store, .. } = workspace;
        let preparer = if aligns {
            Preparer::new(suite, store)?
        } else {
            Preparer::without_detector(store)
        };
        Ok(Self {
            workspace,
            preparer,
            detections: Vec::new(),
            devices,
            checked: Mutex::default(),
        })
    }

    /// Finds the faces, which must come before any work.
    pub fn detecting(self) -> Result<Self> {
        let detections = self
            .workspace
            .corpora
            .iter()
            .map(|corpus| self.preparer.detections(corpus));
        Ok(Self {
            detections: detections.collect::<Result<_>>()?,
            ..self
        })
    }

    /// Does whatever is not done. Recipes go last and together, so that one estimate covers them all, and so that
    /// a fault in someone else's model shows before hours of training.
    pub fn perform(&self, workloads: &[&Workload], reply_options: &ReplyOptions) -> Result<()> {
        for workload in workloads {
            match &workload.candidate.model {
                Model::Learner(_) => {}
                Model::Checkpoint(checkpoint) => self.score(checkpoint, workload)?,
                Model::Outside(outside) => self.ask(outside, workload, reply_options)?,
            }
        }
        self.fit_recipes(workloads)
    }

    /// Reads finished work, whichever process and device did it.
    pub fn collect(&self, workload: &Workload, reply_options: &ReplyOptions) -> Result<Outcome> {
        if let Some(outside) = workload.candidate.outside() {
            return self.replies(outside, workload, reply_options);
        }
        let (store, mut outcome, mut runs) = (
            &self.workspace.store,
            Outcome::default(),
            Runs::new(|answers| answers),
        );
        let model = workload.model();
        let numerics = workload
            .candidate
            .learner()
            .map_or(NUMERICS, |learner| learner.settings.objective.numerics());
        let mut missing = None;
        for (fit, task) in workload.fits.iter().zip(workload.tasks()) {
            let unfinished = || {
                Error::Incomplete(format!(
                    "the answers of {} are missing or damaged",
                    task.name
                ))
            };
            for (number, &receipt) in task.results.iter().enumerate() {
                let device_kind = store
                    .get::<DeviceKind>(Kind::Receipts, receipt)?
                    .ok_or_else(unfinished)?
                    .about;
                let key = fit.keys(jobs::key(model, numerics, fit, &device_kind))[number];
                let Some(record) = store.get(Kind::Answers, key)? else {
                    // The others are still looked at, so that one more launch makes good all of them.
                    store.discard(Kind::Receipts, receipt);
                    missing.get_or_insert_with(unfinished);
                    continue;
                };
                let (Scored { history, answers }, &Fit { seed, fold, .. }) = (record.about, fit);
                runs.add(self.workspace, fit, fit.targets[number], answers);
                let target = self.workspace.corpora[fit.targets[number].corpus].name();
                outcome
                    .device_kinds
                    .entry(target.to_owned())
                    .or_default()
                    .insert(device_kind);
                if number == 0 && !fit.names.is_empty() {
                    outcome.fits.push(FitRecord {
                        sources: fit.names.clone(),
                        seed,
                        fold,
                        history,
                    });
                }
            }
        }
        if let Some(error) = missing {
            return Err(error);
        }
        Ok(Outcome {
            answers: runs.finish(),
            ..outcome
        })
    }

    /// Notes that a task is done, and on what.
    fn confirm(&self, task: &Task, device_kind: &DeviceKind) -> Result<()> {
        let store = &self.workspace.store;
        for &key in &task.results {
            if store
                .get::<DeviceKind>(Kind::Receipts, key)?
                .is_none_or(|record| record.about != *device_kind)
            {
                store.put(Kind::Receipts, key, device_kind, &[])?;
            }
        }
        Ok(())
    }

    /// A transformer runs on the CPU.
    fn devices_for(&self, transformer: Option<&Transformer>) -> &[Device] {
        if transformer.is_some() {
            &[Device::Cpu]
        } else {
            self.devices
        }
    }

    fn device_kind(&self, transformer: Option<&Transformer>) -> DeviceKind {
        let device = &self.devices_for(transformer)[0];
        DeviceKind {
            device: device.kind().into(),
            precision: device.precision().into(),
        }
    }

    fn faces(&self, corpus: usize, side: usize) -> Result<Faces> {
        self.preparer.faces(
            &self.workspace.corpora[corpus],
            self.detections[corpus].as_deref(),
            side,
        )
    }
}
