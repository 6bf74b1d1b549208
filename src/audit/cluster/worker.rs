//! Runs one task of a plan, on any machine that shares the workspace.

use super::PlanFile;
use crate::audit::session::Session;
use crate::audit::setup::Setup;
use crate::cache::store::Store;
use crate::cache::tasks::{Task, TaskStatus};
use crate::data::corpus::lock::Mode;
use crate::engine::DeviceChoice;
use crate::nn::weights::Hub;
use crate::produce::candidate::CandidateFile;
use crate::produce::run::ReplyOptions;
use crate::util::error::{Error, Result};
use crate::util::events;

/// Runs the task at `index`, or with no index, prepares what all tasks share. A task's failure is noted for `status`.
pub fn work(plan_file: &PlanFile, index: Option<usize>, device: &DeviceChoice) -> Result<()> {
    let task = index.map(|index| plan_file.task(index)).transpose()?;
    let store = Store::open(&plan_file.workspace())?;
    let Some(task) = task else {
        return in_session(plan_file, device, prepare);
    };
    // Replies that are done may be another audit's, and only their journal can tell.
    let candidate = CandidateFile::load(&plan_file.options().candidate);
    if !candidate.is_ok_and(|file| file.is_asked()) && is_done(task, &store) {
        return Ok(());
    }
    let reply_options = plan_file.options().reply_options();
    let result = in_session(plan_file, device, |session| {
        let attempt = session.begin_own_attempt()?;
        run(session, task, &reply_options).map_err(|error| attempt.failed(error))
    });
    if let Err(error) = &result {
        task.note_failure(&store, error);
    }
    result
}

/// Whether a task is done, in which case it says so.
fn is_done(task: &Task, store: &Store) -> bool {
    let is_done = matches!(task.status(store), Ok(TaskStatus::Done));
    if is_done {
        events::note(format_args!("{} is already done", task.name));
    }
    is_done
}

/// Opens the plan's audit with no network, checks that nothing has changed since it was frozen, and does `work`.
fn in_session(
    plan_file: &PlanFile,
    device: &DeviceChoice,
    work: impl FnOnce(&Session) -> Result<()>,
) -> Result<()> {
    // A scheduler gives up on bad input, and its next node may have a GPU that serves.
    let devices = device.devices().map_err(|error| {
        Error::Incomplete(format!(
            "this machine cannot do the task: {}",
            error.cause()
        ))
    })?;
    let setup = Setup::load(&plan_file.options(), &Hub::Offline(plan_file.mirror()))?;
    let workspace = setup.workspace(Mode::Trust)?;
    let mut session = Session::new(&setup, &workspace, &devices)?;
    session.runner.is_worker = true;
    plan_file.check_inputs(&session)?;
    work(&session)
}

fn prepare(session: &Session) -> Result<()> {
    for candidate_fits in session.all_fits() {
        session.runner.prepare(candidate_fits)?;
    }
    Ok(())
}

fn run(session: &Session, task: &Task, reply_options: &ReplyOptions) -> Result<()> {
    for candidate_fits in session.all_fits() {
        if let Some(one_fit) = candidate_fits.only(task) {
            let store = &session.runner.workspace.store;
            if candidate_fits.candidate.outside().is_none() && is_done(task, store) {
                return Ok(());
            }
            return session.runner.perform(&[&one_fit], reply_options);
        }
    }
    // Only a baseline's task can be gone, and only because that baseline is now stored.
    events::note(format_args!("{} is no longer needed", task.name));
    Ok(())
}
