//! Fixes an audit's terms, and signs them before any answer is seen.

use std::path::Path;

use super::history::History;
use super::session::Session;
use super::setup::Setup;
use super::{Options, Registered, gather, outlook, program_files};
use crate::judge::attest::{Trust, keys};
use crate::nn::weights::Hub;
use crate::util::error::Result;
use crate::util::events;

/// Signs the terms of the audit that `certify` would run with these options, into the file `out`.
///
/// The baselines' answers are among the terms, so those that are missing are made first. The candidate is not asked.
/// Returns the terms, and lines on which corpora are decisive.
pub fn register(options: &Options, out: &Path) -> Result<(Registered, Vec<String>)> {
    if out.exists() {
        Registered::read(out, &Trust::anyone())?;
    }
    let devices = options.device.devices()?;
    let setup = Setup::before_answers(options, &Hub::Online)?;
    let key = keys::signing_key(options.key.as_deref())?;
    let workspace = setup.workspace_for_baselines()?;
    let session = Session::new(&setup, &workspace, &devices)?;

    let mut evidence = gather::before_answers(&session)?;
    session.make_baselines()?;
    gather::add_baselines(&session, &mut evidence)?;
    workspace.store.release();

    let terms = setup.terms(&evidence);
    if History::of(&setup.suite.folder()).has_attempt_with(&terms, &setup.candidate)? {
        events::note(
            "warning: this workspace has already made an attempt with this candidate, so a report \
             will not say that these terms were fixed before the run",
        );
    }
    let registered = Registered::create(out, &terms, &key, options.signed_by.clone())?;
    program_files::keep_list(&setup, &terms)?;
    Ok((registered, outlook::lines(&evidence, &setup.policy)))
}
