//! The whole audit, from a suite and a candidate to a signed folder.

use std::path::Path;

use super::{Certified, Scope, Session, Setup, Signer, folder};
use crate::audit::cluster::PlanFile;
use crate::data::corpus::lock::Mode;
use crate::data::private;
use crate::data::workspace::Workspace;
use crate::engine::Device;
use crate::judge::attest::keys;
use crate::judge::report::Template;
use crate::nn::weights::Hub;
use crate::produce::prepare::Preparer;
use crate::produce::run::ReplyOptions;
use crate::record::evidence::{self, CorpusRecord, CrossValidation, Evidence, Header};
use crate::record::protocol::Member;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::events;
use crate::util::text;

#[derive(Default)]
pub struct Request<'a> {
    /// Whose tasks have been run elsewhere. Then nothing is run here.
    pub frozen: Option<&'a PlanFile>,
    pub devices: &'a [Device],
    pub key: Option<&'a Path>,
    pub out: Option<&'a Path>,
    pub template: Option<&'a Path>,
    pub signed_by: Option<&'a str>,
    pub rejudge: bool,
    pub afresh: bool,
}

impl Request<'_> {
    fn reply_options(&self) -> ReplyOptions {
        let hidden = [self.key, self.out]
            .into_iter()
            .flatten()
            .map(Path::to_owned)
            .chain(keys::default_path().ok());
        ReplyOptions {
            rejudge: self.rejudge,
            afresh: self.afresh,
            hidden: hidden.collect(),
        }
    }
}

pub fn certify(order: &Scope, request: &Request) -> Result<Certified> {
    // Everything that the user could have got wrong is read before any long work starts.
    let setup = Setup::load(
        order,
        &request
            .frozen
            .map_or(Hub::Online, |frozen| Hub::Offline(frozen.mirror())),
    )?;
    let usual = || {
        setup
            .suite
            .folder()
            .join("audits")
            .join(text::slug(&setup.candidate.file.name))
    };
    let (out, template) = (
        request.out.map_or_else(usual, Path::to_owned),
        Template::load(request.template)?,
    );
    folder::check_free(&out)?;
    let signer = Signer {
        key: keys::signing_key(request.key)?,
        name: request.signed_by.map(str::to_owned),
        template,
    };
    events::note(format_args!(
        "plan {}: {}",
        Digest::of_value(&(&setup.plan, &setup.policy)).short(),
        setup.plan
    ));

    let (workspace, reply_options) = (setup.workspace(Mode::Use, true)?, request.reply_options());
    let session = setup.session(&workspace, request.devices)?;
    if let Some(frozen) = request.frozen {
        frozen.check_terms(&session)?;
        frozen.check_done(&session)?;
    } else {
        session.runner.begin(&session.own, &reply_options)?;
        PlanFile::new(order, &session)?.register(&workspace.store)?;
        session
            .runner
            .perform(&session.workloads(), &reply_options)?;
    }
    let certified = signer.sign(
        gather(&session, &reply_options)?,
        &setup.policy,
        &setup.suite.folder(),
        &out,
    )?;
    session.runner.close(&session.own, &reply_options)?;
    workspace.store.release();
    Ok(certified)
}

/// What the audit would take, in words. No candidate is asked, and nothing is trained.
pub fn dry_run(order: &Scope, request: &Request) -> Result<Vec<String>> {
    let setup = Setup::load(order, &Hub::Online)?;
    let workspace = setup.workspace(Mode::Use, false)?;
    let session = setup.session(&workspace, &[Device::Cpu])?;
    let (tasks, asked) = (
        session.tasks(),
        session
            .runner
            .dry_run(&session.own, &request.reply_options())?,
    );
    let passes: u64 = tasks.iter().map(|task| task.passes).sum();
    let head = format!(
        "{}; {}, with {passes} training passes",
        setup.plan,
        text::count(tasks.len(), "task")
    );
    Ok([vec![head], asked].concat())
}

fn gather(session: &Session, reply_options: &ReplyOptions) -> Result<Evidence> {
    let Session {
        setup,
        runner,
        own,
        baselines,
    } = session;
    let Workspace {
        suite,
        corpora,
        sides,
        leaks,
        ..
    } = runner.workspace;
    let (baseline, baselines) = baselines
        .as_ref()
        .map(|baselines| baselines.complete(runner))
        .transpose()?
        .unzip();
    let outcome = runner.collect(own, reply_options)?;
    let device_kinds = outcome.all_device_kinds();
    let (mut answers, mut replies, mut rules) = (outcome.answers, Default::default(), None);
    let mut labels_used = std::collections::BTreeSet::new();
    if let Some(outside) = setup.candidate.outside() {
        (replies, answers) =
            evidence::interpret(outcome.replies, &outside.rules).in_file(&outside.path)?;
        labels_used.extend(
            replies
                .values()
                .flat_map(|replies| &replies.labels)
                .map(|label| label.trim().to_lowercase()),
        );
        // Spelled out, so that the audit does not depend on which spellings a later release knows.
        let classes = labels_used.iter().map(|label| {
            (
                label.clone(),
                outside.rules.labels.class(label).unwrap_or_default(),
            )
        });
        rules.insert(outside.rules.clone()).labels.0.extend(classes);
    }

    let mut records = Vec::new();
    for ((corpus, sides), detections) in corpora.iter().zip(sides).zip(&runner.detections) {
        // A baseline's detector is no part of what a candidate that was shown whole pictures did.
        let detections = detections
            .as_deref()
            .filter(|_| setup.candidate.needs_faces());
        let tests = sides.test.indices().iter().enumerate();
        let attempt = || {
            let own: Vec<_> = answers
                .iter()
                .filter(|(run, _)| run.target == corpus.name())
                .map(|(_, answers)| answers)
                .collect();
            let digest = Digest::of_value(&(corpus.digest, own));
            private::count_attempt(
                &suite.folder(),
                corpus.name(),
                digest,
                &setup.candidate.file.name,
            )
        };
        let [train, validation] = [
            sides.train.indices().len(),
            sides.validation.indices().len(),
        ];
        records.push(CorpusRecord {
            member: Member::from(&corpus.spec),
            framing: corpus.spec.framing,
            manifest: corpus.digest,
            copies_left_out: sides.copies.clone(),
            misses: Preparer::misses(corpus, detections),
            missed_tests: detections.map(|found| {
                tests
                    .filter(|&(_, &index)| found[index].chosen.is_none())
                    .map(|(place, _)| place)
                    .collect()
            }),
            cross_validation: (!sides.folds.is_empty()).then_some(CrossValidation {
                folds: sides.folds.len(),
                train,
                validation,
            }),
            licence: corpus.spec.licence.clone(),
            attempts: corpus.spec.sealed.then(attempt).transpose()?,
        });
    }
    let header = Header {
        format: evidence::FORMAT,
        suite: suite.name.clone(),
        splits: suite.splits,
        design: setup.design.clone(),
        candidate: setup.candidate.identity(&device_kinds),
        baseline,
        corpora: records,
        leakage: leaks.clone(),
        fits: outcome.fits,
        rules,
        labels_used,
        provenance: outcome.provenance,
        withheld: None,
    };
    let manifests = corpora
        .iter()
        .map(|corpus| corpus.manifest.clone())
        .collect();
    let salts = corpora
        .iter()
        .filter_map(|corpus| Some((corpus.name().to_owned(), corpus.salt?)))
        .collect();
    Ok(Evidence {
        header,
        manifests,
        answers,
        baselines: baselines.unwrap_or_default(),
        replies,
        salts,
    })
}
