//! What an outside candidate said in its own words. It is stored, so that anyone can map it to the classes again.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Answer, Answers, Rules, Run};
use crate::record::labels::UnknownLabel;

/// What an outside candidate said of one image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A score for each of its own labels.
    Scores(BTreeMap<String, f64>),
    /// One of its own labels.
    Label(String),
    /// It found no face.
    NoFace,
    /// It declined. The cause is one of the tool's own phrases, and never the candidate's text.
    Refused(String),
    /// It said something unusable. The cause is one of the tool's own phrases.
    Invalid(String),
}

impl Reply {
    /// A reply of scores. It is invalid if there are none, or if one is missing, negative or not finite.
    pub fn scores(scores: impl IntoIterator<Item = (String, Option<f64>)>) -> Self {
        let is_usable = |score: &f64| score.is_finite() && *score >= 0.0;
        let usable: Option<BTreeMap<_, _>> = scores
            .into_iter()
            .map(|(label, score)| Some((label, score.filter(is_usable)?)))
            .collect();
        match usable {
            Some(scores) if !scores.is_empty() => Self::Scores(scores),
            _ => Self::Invalid("unusable scores".into()),
        }
    }

    /// The labels that it names.
    pub fn labels(&self) -> Vec<&str> {
        match self {
            Self::Scores(scores) => scores.keys().map(String::as_str).collect(),
            Self::Label(label) => vec![label],
            _ => Vec::new(),
        }
    }
}

/// One run's replies, and what they show besides the answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replies {
    /// A line of JSON for each test image. Parsed, a large audit's replies would take five times the room.
    pub lines: Vec<u8>,
    /// Every label that a reply names.
    pub labels: BTreeSet<String>,
    /// The number of images that got no class, by cause.
    pub causes: BTreeMap<String, usize>,
    /// The answers by the paper's rules, where those differ from the candidate's.
    pub by_papers_rule: Option<Vec<Answer>>,
}

/// Why stored replies give no answers.
#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    UnknownLabel(#[from] UnknownLabel),
}

impl Replies {
    /// The replies as lines of JSON.
    pub fn write<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> Vec<u8> {
        let mut lines = Vec::new();
        for reply in replies {
            serde_json::to_writer(&mut lines, reply).expect("a reply is plain data");
            lines.push(b'\n');
        }
        lines
    }

    /// Parses one run's lines, and gives the answer that the rules make of each.
    fn read(lines: Vec<u8>, rules: &Rules) -> Result<(Self, Vec<Answer>), ReplyError> {
        let papers_rules = rules.of_the_paper();
        let mut replies = Self::default();
        let mut answers = Vec::new();
        for reply in serde_json::Deserializer::from_slice(&lines).into_iter::<Reply>() {
            let reply = reply?;
            let reading = rules.read(&reply)?;
            answers.push(reading.answer);
            if let Some(cause) = reading.cause {
                *replies.causes.entry(cause.to_owned()).or_default() += 1;
            }
            if let Some(papers_rules) = &papers_rules {
                let answer = papers_rules.read(&reply)?.answer;
                replies.by_papers_rule.get_or_insert_default().push(answer);
            }
            for label in reply.labels() {
                if !replies.labels.contains(label) {
                    replies.labels.insert(label.to_owned());
                }
            }
        }
        replies.lines = lines;
        Ok((replies, answers))
    }
}

/// Turns each run's lines of replies into answers, by the rules.
pub fn interpret(
    lines: Vec<(Run, Vec<u8>)>,
    rules: &Rules,
) -> Result<(BTreeMap<Run, Replies>, Answers), ReplyError> {
    let runs = lines
        .into_par_iter()
        .map(|(run, lines)| Ok((run, Replies::read(lines, rules)?)))
        .collect::<Result<Vec<_>, ReplyError>>()?;
    let mut all_replies = BTreeMap::new();
    let mut all_answers = Answers::new();
    for (run, (replies, answers)) in runs {
        all_replies.insert(run.clone(), replies);
        all_answers.insert(run, answers);
    }
    Ok((all_replies, all_answers))
}
