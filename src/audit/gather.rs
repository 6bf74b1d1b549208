//! Collects the finished work of a session as evidence, which is all that judging sees.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::session::Session;
use crate::data::corpus::Corpus;
use crate::data::private;
use crate::data::workspace::Parts;
use crate::produce::outside::Outside;
use crate::produce::prepare::{Found, Preparer};
use crate::produce::run::ReplyOptions;
use crate::record::evidence::{
    self, Answers, CorpusRecord, CrossValidation, Evidence, Header, Replies, Rules, Run,
};
use crate::record::protocol::Member;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};

/// A candidate's answers. For one with labels of its own, also its replies and how they were read.
#[derive(Default)]
struct Responses {
    answers: Answers,
    replies: BTreeMap<Run, Replies>,
    rules: Option<Rules>,
    labels_used: BTreeSet<String>,
}

/// Reads the results of every task from the cache. Baselines that had to be made are stored on the way.
pub fn gather(session: &Session, reply_options: &ReplyOptions) -> Result<Evidence> {
    let setup = session.setup;
    let workspace = session.runner.workspace;

    let mut baseline = None;
    let mut baseline_answers = Answers::default();
    if let Some(baselines) = &session.baselines {
        let completed = baselines.complete(&session.runner)?;
        baseline = Some(completed.identity);
        baseline_answers = completed.answers;
    }

    let outcome = session.runner.collect(&session.own, reply_options)?;
    let device_kinds = outcome.all_device_kinds();
    let responses = match setup.candidate.outside() {
        Some(outside) => interpret(outside, outcome.replies)?,
        None => Responses {
            answers: outcome.answers,
            ..Responses::default()
        },
    };

    let mut records = Vec::new();
    let mut test_sets = Vec::new();
    let mut salts = BTreeMap::new();
    for (index, corpus) in workspace.corpora.iter().enumerate() {
        records.push(corpus_record(session, index, &responses.answers)?);
        test_sets.push(Arc::new(workspace.test_set(index)));
        if let Some(salt) = corpus.salt {
            salts.insert(corpus.name().to_owned(), salt);
        }
    }

    let header = Header {
        format: evidence::FORMAT,
        suite: workspace.suite.name.clone(),
        splits: workspace.suite.splits,
        design: setup.design.clone(),
        candidate: setup.candidate.identity(&device_kinds),
        baseline,
        corpora: records,
        leakage: workspace.leaks.clone(),
        fits: outcome.fits,
        rules: responses.rules,
        labels_used: responses.labels_used,
        provenance: outcome.provenance,
        withheld: None,
    };
    Ok(Evidence {
        header,
        test_sets,
        answers: responses.answers,
        baselines: baseline_answers,
        replies: responses.replies,
        salts,
    })
}

/// Turns replies in a candidate's own labels into answers.
fn interpret(outside: &Outside, lines: Vec<(Run, Vec<u8>)>) -> Result<Responses> {
    let (replies, answers) = evidence::interpret(lines, &outside.rules).in_file(&outside.path)?;
    let labels_used: BTreeSet<String> = replies
        .values()
        .flat_map(|replies| &replies.labels)
        .map(|label| label.trim().to_lowercase())
        .collect();

    // Each label's class is spelled out, so that the audit does not depend on which spellings a later release knows.
    let mut rules = outside.rules.clone();
    for label in &labels_used {
        let class = outside.rules.labels.class(label).unwrap_or_default();
        rules.labels.0.insert(label.clone(), class);
    }
    Ok(Responses {
        answers,
        replies,
        rules: Some(rules),
        labels_used,
    })
}

/// What the evidence says of the suite's corpus at `index`.
fn corpus_record(session: &Session, index: usize, answers: &Answers) -> Result<CorpusRecord> {
    let workspace = session.runner.workspace;
    let corpus = &workspace.corpora[index];
    let splits = &workspace.parts[index];
    // A baseline's detector is no part of what a candidate that was shown whole pictures did.
    let detections = if session.setup.candidate.needs_faces() {
        session.runner.detections[index].as_deref()
    } else {
        None
    };
    let attempts = if corpus.spec.sealed {
        Some(count_attempt(session, corpus, answers)?)
    } else {
        None
    };
    Ok(CorpusRecord {
        member: Member::from(&corpus.spec),
        framing: corpus.spec.framing,
        manifest: corpus.digest,
        tests: Some(corpus.manifest.tests_digest(corpus.salt.as_ref())),
        independent: corpus.spec.is_independent(),
        copies_left_out: splits.copies.clone(),
        misses: Preparer::misses(corpus, detections),
        missed_tests: detections.map(|detections| missed_tests(splits, detections)),
        cross_validation: cross_validation(splits),
        licence: corpus.spec.licence.clone(),
        attempts,
    })
}

/// The places, among the test images, of those in which no face was found.
fn missed_tests(splits: &Parts, detections: &[Found]) -> Vec<usize> {
    let tests = splits.test.indices().iter().enumerate();
    tests
        .filter(|&(_, &index)| detections[index].chosen.is_none())
        .map(|(place, _)| place)
        .collect()
}

fn cross_validation(splits: &Parts) -> Option<CrossValidation> {
    if splits.folds.is_empty() {
        return None;
    }
    Some(CrossValidation {
        folds: splits.folds.len(),
        train: splits.train.indices().len(),
        validation: splits.validation.indices().len(),
    })
}

/// Records that these answers were scored on a sealed corpus, and returns how many attempts it has now had.
fn count_attempt(session: &Session, corpus: &Corpus, answers: &Answers) -> Result<usize> {
    let on_corpus: Vec<_> = answers
        .iter()
        .filter(|(run, _)| run.target == corpus.name())
        .map(|(_, answers)| answers)
        .collect();
    private::count_attempt(
        &session.runner.workspace.suite.folder(),
        corpus.name(),
        Digest::of_value(&(corpus.digest, on_corpus)),
        &session.setup.candidate.file.name,
    )
}
