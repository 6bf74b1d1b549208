//! The whole audit, from a suite and a candidate to a signed folder.

use std::path::{Path, PathBuf};

use super::baselines::Baselines;
use super::{POLICY, REPORT, Summary, folder};
use crate::attest::{self, Envelope, keys};
use crate::candidate::{Candidate, Learner};
use crate::digest::Digest;
use crate::engine::Device;
use crate::error::{Error, Result};
use crate::evidence::{self, CorpusRecord, Evidence, Header};
use crate::policy::{Policy, Verdict};
use crate::prepare::Preparer;
use crate::protocol::{Design, Experiment, Member, Plan};
use crate::report::{self, ConditionSummary, Report, Stamp, Template};
use crate::run::Runner;
use crate::suite::Suite;
use crate::workspace::Workspace;
use crate::{files, text};

pub struct Request<'a> {
    pub suite: &'a Path,
    pub candidate: &'a Path,
    pub experiments: &'a [Experiment],
    pub devices: &'a [Device],
    pub key: Option<&'a Path>,
    pub out: Option<&'a Path>,
    pub template: Option<&'a Path>,
}

pub struct Certified {
    pub verdict: Verdict,
    pub conditions: Vec<ConditionSummary>,
    pub folder: PathBuf,
}

pub fn certify(request: &Request) -> Result<Certified> {
    // Everything that the user could have got wrong is read before any long work starts.
    let suite = Suite::load(request.suite)?;
    let (policy, template) = (Policy::load(suite.policy.as_deref())?, Template::load(request.template)?);
    let (candidate, baseline) =
        (Candidate::load(request.candidate)?, suite.baseline.as_deref().map(Learner::load).transpose()?);
    let (identity, members) =
        (candidate.identity(&request.devices[0]), suite.corpora.iter().map(Member::from).collect::<Vec<_>>());
    let design = match &candidate {
        Candidate::Learner(_) => Design::Learner {
            experiments: Experiment::ALL
                .into_iter()
                .filter(|experiment| request.experiments.contains(experiment))
                .collect(),
        },
        Candidate::Checkpoint(checkpoint) => Design::Predictor {
            trained_on: checkpoint
                .trained_on(&members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>())?,
        },
    };
    let plan = design.plan(&members, identity.seeds);
    if plan.cells.is_empty() {
        return Err(Error::in_file(
            &suite.path,
            "these conditions have no cells in this suite; add a corpus that can be trained on, or ask for `round-robin`",
        ));
    }
    Preparer::check(&suite)?;
    let out =
        request.out.map_or_else(|| suite.folder().join("audits").join(text::slug(&identity.name)), Path::to_owned);
    folder::check_free(&out)?;
    let key = keys::signing_key(request.key)?;
    text::note(format_args!("plan {}: {plan}", Digest::of_value(&(&plan, policy)).short()));

    let evidence = gather(Workspace::open(suite)?, &candidate, baseline.as_ref(), &plan, design, request.devices)?;
    let stamp = Stamp {
        format: report::FORMAT,
        method: report::METHOD,
        tool: concat!("fer-audit ", env!("CARGO_PKG_VERSION")).into(),
        issued: format!("{:.0}", jiff::Timestamp::now()),
        signer: keys::fingerprint(&key.verifying_key()),
    };
    let report = Report::new(&evidence, policy, stamp);
    let (mut files, [markdown, html]) = (evidence.to_files(), template.render(&report)?);
    files.insert(POLICY.into(), files::pretty_json(&policy));
    let grounds = files.keys().cloned().collect::<Vec<_>>();
    files.extend(
        [(REPORT, files::pretty_json(&report)), ("report.md", markdown.into()), ("report.html", html.into())]
            .map(|(name, bytes)| (name.into(), bytes)),
    );
    let envelope = Envelope::sign(&files, Summary::of(&evidence, &report), &key);
    files.insert(attest::FILE_NAME.into(), files::pretty_json(&envelope));
    folder::publish(&out, &files, &grounds)?;
    Ok(Certified { verdict: report.judgement.verdict, conditions: report.conditions, folder: out })
}

fn gather(
    workspace: Workspace,
    candidate: &Candidate,
    baseline: Option<&Learner>,
    plan: &Plan,
    design: Design,
    devices: &[Device],
) -> Result<Evidence> {
    let runner = Runner::new(&workspace, devices)?;
    let baselines = baseline.map(|learner| Baselines::load(&runner, learner)).transpose()?;
    let own = if let Candidate::Learner(learner) = candidate { Some((&**learner, plan)) } else { None };
    let tasks: Vec<_> = baselines.iter().map(|baselines| (baselines.learner, &baselines.plan)).chain(own).collect();
    let mut schedule = runner.schedule(&tasks)?;
    let (baseline, baselines) =
        baselines.map(|baselines| baselines.complete(schedule.run_next()?)).transpose()?.unzip();
    let outcome = match candidate {
        Candidate::Learner(_) => schedule.run_next()?,
        Candidate::Checkpoint(checkpoint) => runner.score(checkpoint)?,
    };
    drop(schedule);

    let corpora =
        workspace.corpora.iter().zip(&workspace.sides).zip(&runner.detections).map(|((corpus, sides), detections)| {
            CorpusRecord {
                member: Member::from(&corpus.spec),
                framing: corpus.spec.framing,
                manifest: corpus.digest,
                copies_left_out: sides.copies.clone(),
                misses: Preparer::misses(corpus, detections.as_deref()),
            }
        });
    let header = Header {
        format: evidence::FORMAT,
        suite: workspace.suite.name.clone(),
        splits: workspace.suite.splits,
        design,
        candidate: candidate.identity(&devices[0]),
        baseline,
        corpora: corpora.collect(),
        leakage: workspace.leaks.clone(),
        fits: outcome.fits,
    };
    let manifests = workspace.corpora.into_iter().map(|corpus| corpus.manifest).collect();
    Ok(Evidence { header, manifests, answers: outcome.answers, baselines: baselines.unwrap_or_default() })
}
