//! The same audit in pieces: a frozen plan, workers that each run one task, and the schedulers that run those.

pub mod kubernetes;
mod plan;
pub mod slurm;

use std::path::Path;

pub use self::plan::PlanFile;
use crate::audit::{Scope, Setup};
use crate::cache::store::Store;
use crate::cache::tasks::TaskStatus;
use crate::data::corpus::lock::Mode;
use crate::engine::DeviceChoice;
use crate::judge::attest::keys;
use crate::nn::weights::Hub;
use crate::produce::run::{ReplyOptions, Workload};
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::files;

/// Locks the data, brings the weights into the workspace, and writes the tasks to `out`.
pub fn freeze(order: &Scope, afresh: bool, out: &Path) -> Result<PlanFile> {
    plan::check_free(out)?;
    // The cache must be made private before anything is copied into it.
    let _cache = Store::open(&files::folder_of(&order.suite))?;
    let setup = Setup::load(order, &Hub::Mirrored(plan::mirror(order)))?;
    let workspace = setup.workspace(Mode::Use, true)?;
    // Finding the faces is for the first job, and no task's name depends on it.
    let session = setup.outline(&workspace)?;
    session.runner.begin(
        &session.own,
        &ReplyOptions {
            afresh,
            ..ReplyOptions::default()
        },
    )?;
    let frozen = PlanFile::new(order, &session)?;
    frozen.register(&workspace.store)?;
    frozen.save(out).map(|()| frozen)
}

/// Runs one task, or with no index, prepares what all of them share.
pub fn work(frozen: &PlanFile, index: Option<usize>, device: &DeviceChoice) -> Result<()> {
    let task = index.map(|index| frozen.task(index)).transpose()?;
    let store = Store::open(&frozen.workspace())?;
    if let Some(task) = task.filter(|task| {
        task.status(&store)
            .is_ok_and(|status| status == TaskStatus::Done)
    }) {
        events::note(format_args!("{} is already done", task.name));
        return Ok(());
    }
    let run = || {
        let devices = device.devices()?;
        let setup = Setup::load(&frozen.order, &Hub::Offline(frozen.mirror()))?;
        let workspace = setup.workspace(Mode::Trust, true)?;
        let session = setup.session(&workspace, &devices)?;
        frozen.check_terms(&session)?;
        let Some(task) = task else {
            return session
                .workloads()
                .into_iter()
                .try_for_each(|workload| session.runner.prepare(workload));
        };
        let reply_options = ReplyOptions {
            hidden: Vec::from_iter(keys::default_path().ok()),
            ..ReplyOptions::default()
        };
        for workload in session.workloads() {
            if let Some(place) = workload
                .tasks()
                .iter()
                .position(|own| own.results == task.results)
            {
                let one = Workload {
                    candidate: workload.candidate,
                    fits: vec![workload.fits[place].clone()],
                };
                return session.runner.perform(&[&one], &reply_options);
            }
        }
        // Only a baseline's task can be gone, and only because that baseline is now stored.
        events::note(format_args!("{} is no longer needed", task.name));
        Ok(())
    };
    run().inspect_err(|error: &Error| {
        task.iter()
            .for_each(|task| task.note_failure(&store, error))
    })
}
