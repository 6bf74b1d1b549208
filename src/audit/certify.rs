//! The whole audit, from a suite and a candidate to a signed folder.

use std::path::PathBuf;

use super::cluster::PlanFile;
use super::session::Session;
use super::setup::Setup;
use super::{Certified, Options, Signer, folder, gather, supervisor};
use crate::data::corpus::lock::Mode;
use crate::engine::Device;
use crate::judge::attest::keys;
use crate::judge::report::Template;
use crate::nn::weights::Hub;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::{events, text};

/// Runs the protocol on a candidate, judges the results, and writes the signed audit to a folder.
///
/// Finished work is kept in the workspace's cache, so the same call resumes an audit that was cut short.
///
/// # Errors
///
/// If [`Error::is_bad_input`], a file or an option must change first. After any other error, call it again. A verdict
/// of fail is not an error.
pub fn certify(options: &Options) -> Result<Certified> {
    if options.rejudge && options.afresh {
        return Err(Error::Input(
            "`rejudge` uses the earlier replies and `afresh` sets them aside; choose one".into(),
        ));
    }
    certify_on(options, &options.device.devices()?)
}

/// The same as [`certify`], on devices that have been found already.
pub fn certify_on(options: &Options, devices: &[Device]) -> Result<Certified> {
    let setup = Setup::load(options, &Hub::Online)?;
    supervisor::check(&setup.candidate)?;
    sign_after(options, &setup, devices, |session| {
        let reply_options = options.reply_options();
        session
            .runner
            .set_aside_old_replies(&session.own, &reply_options)?;
        PlanFile::new(options, session)?.register(&session.runner.workspace.store)?;
        session.runner.perform(&session.all_fits(), &reply_options)
    })
}

/// Judges and signs a plan whose tasks have been run elsewhere. Nothing is run here.
pub fn certify_plan(options: &Options, plan_file: &PlanFile) -> Result<Certified> {
    let setup = Setup::load(options, &Hub::Offline(plan_file.mirror()))?;
    sign_after(options, &setup, &[Device::Cpu], |session| {
        plan_file.check_terms(session)?;
        plan_file.check_done(session)
    })
}

/// What the audit would take, as lines of text. No candidate is asked, and nothing is trained.
pub fn dry_run(options: &Options) -> Result<Vec<String>> {
    let setup = Setup::load(options, &Hub::Online)?;
    let workspace = setup.unclaimed_workspace()?;
    let session = Session::new(&setup, &workspace, &[Device::Cpu])?;

    let tasks = session.tasks();
    let passes: u64 = tasks.iter().map(|task| task.passes).sum();
    let mut lines = vec![format!(
        "{}; {}, with {passes} training passes",
        setup.plan,
        text::count(tasks.len(), "task")
    )];
    lines.extend(
        session
            .runner
            .dry_run(&session.own, &options.reply_options())?,
    );
    Ok(lines)
}

/// Opens the workspace, has `finish_tasks` see to it that every task is done, and signs the results.
fn sign_after(
    options: &Options,
    setup: &Setup,
    devices: &[Device],
    finish_tasks: impl FnOnce(&Session) -> Result<()>,
) -> Result<Certified> {
    // Everything that the user could have got wrong is read before any long work starts.
    let out = options.out.clone().unwrap_or_else(|| default_folder(setup));
    let template = Template::load(options.template.as_deref())?;
    folder::check_free(&out)?;
    let signer = Signer {
        key: keys::signing_key(options.key.as_deref())?,
        name: options.signed_by.clone(),
        template,
    };
    let plan_digest = Digest::of_value(&(&setup.plan, &setup.policy));
    events::note(format_args!("plan {}: {}", plan_digest.short(), setup.plan));

    let workspace = setup.workspace(Mode::Use)?;
    let session = Session::new(setup, &workspace, devices)?;
    finish_tasks(&session)?;

    let reply_options = options.reply_options();
    let mut evidence = gather::before_answers(&session)?;
    gather::add_baselines(&session, &mut evidence)?;
    gather::add_answers(&session, &reply_options, &mut evidence)?;
    let certified = signer.sign(evidence, &setup.policy, &setup.suite.folder(), &out)?;
    session
        .runner
        .mark_replies_signed(&session.own, &reply_options)?;
    workspace.store.release();
    Ok(certified)
}

/// `audits/NAME` in the workspace.
fn default_folder(setup: &Setup) -> PathBuf {
    let name = text::slug(&setup.candidate.file.name);
    setup.suite.folder().join("audits").join(name)
}
