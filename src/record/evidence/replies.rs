//! What an outside candidate said in its own words, and the rules that turn that into one of the seven classes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::record::emotion::Emotion;
use crate::record::labels::Labels;

/// The one label that the paper skips and that a verdict may count.
const CALM: &str = "calm";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Scores(BTreeMap<String, f64>),
    Label(String),
    NoFace,
    /// With the cause, which is one of the tool's own phrases and never the candidate's text.
    Refused(String),
    Invalid(String),
}

impl Reply {
    /// A score that is missing, negative or not finite makes the whole reply invalid.
    pub fn scores(scores: impl IntoIterator<Item = (String, Option<f64>)>) -> Self {
        let usable = |score: &f64| score.is_finite() && *score >= 0.0;
        let scores: Option<BTreeMap<_, _>> = scores
            .into_iter()
            .map(|(label, score)| Some((label, score.filter(usable)?)))
            .collect();
        scores
            .filter(|scores| !scores.is_empty())
            .map_or(Self::Invalid("unusable scores".into()), Self::Scores)
    }

    pub fn labels(&self) -> Vec<&str> {
        match self {
            Self::Scores(scores) => scores.keys().map(String::as_str).collect(),
            Self::Label(label) => vec![label],
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    pub labels: Labels,
    /// A best score under this names no class.
    pub least_score: Option<f64>,
    pub when_all_low: AllLow,
    /// Whether scores are ranks, from which no confidence follows.
    pub ranks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AllLow {
    #[default]
    Neutral,
    Abstain,
}

/// An answer, and why it names no class.
type Reading<'a> = (Answer, Option<&'a str>);

impl Rules {
    /// The best label that is not skipped wins. A tie between classes is invalid, so no order of labels is favoured.
    pub fn read<'a>(&self, reply: &'a Reply) -> Result<Reading<'a>, String> {
        const SKIPPED: Reading = (Answer::Invalid, Some("only skipped labels"));
        let scores = match reply {
            Reply::NoFace => return Ok((Answer::NoFace, Some("no face found"))),
            Reply::Refused(cause) => return Ok((Answer::Refused, Some(cause))),
            Reply::Invalid(cause) => return Ok((Answer::Invalid, Some(cause))),
            Reply::Label(label) => {
                return Ok(self
                    .labels
                    .class(label)?
                    .map_or(SKIPPED, |class| (Answer::Ok(class, None), None)));
            }
            Reply::Scores(scores) => scores,
        };
        let mut kept = Vec::with_capacity(scores.len());
        for (label, &score) in scores {
            kept.extend(self.labels.class(label)?.map(|class| (class, score)));
        }
        let Some(&(class, best)) = kept.iter().max_by(|one, other| one.1.total_cmp(&other.1))
        else {
            return Ok(SKIPPED);
        };
        if self.least_score.is_some_and(|least| best < least) {
            return Ok(match self.when_all_low {
                AllLow::Neutral => (Answer::Ok(Emotion::Neutral, None), None),
                AllLow::Abstain => (Answer::Refused, Some("all scores low")),
            });
        }
        if best == 0.0
            || kept
                .iter()
                .any(|&(other, score)| score == best && other != class)
        {
            return Ok((Answer::Invalid, Some("a tie")));
        }
        // Scores of a few labels that fall short of 1 are probabilities already, with the rest left unsaid.
        let whole = kept.iter().map(|(_, score)| score).sum::<f64>()
            + (1.0 - scores.values().sum::<f64>()).max(0.0);
        Ok((
            Answer::Ok(
                class,
                (!self.ranks).then(|| (best / whole * 1e4).round() as f32 / 1e4),
            ),
            None,
        ))
    }

    /// The classes that none of these labels stands for.
    pub fn unreachable(&self, labels: &BTreeSet<String>) -> Vec<Emotion> {
        let fallback = self.least_score.is_some() && self.when_all_low == AllLow::Neutral;
        let is_offered = |class: Emotion| {
            (fallback && class == Emotion::Neutral)
                || labels
                    .iter()
                    .any(|label| self.labels.class(label) == Ok(Some(class)))
        };
        Emotion::ALL
            .into_iter()
            .filter(|&class| !is_offered(class))
            .collect()
    }

    /// The paper's rules, if they differ: it takes the next best class in place of `CALM`.
    fn of_the_paper(&self) -> Option<Self> {
        self.labels.0.get(CALM)?.as_ref()?;
        let mut rules = self.clone();
        rules.labels.0.insert(CALM.into(), None);
        Some(rules)
    }
}

/// One run's replies, and what they show besides the answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replies {
    /// A line of JSON for each test image. Parsed, a large audit's replies would take five times the room.
    pub lines: Vec<u8>,
    pub labels: BTreeSet<String>,
    /// The images that got no class, by cause.
    pub causes: BTreeMap<String, usize>,
    pub by_papers_rule: Option<Vec<Answer>>,
}

impl Replies {
    pub fn write<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> Vec<u8> {
        let mut lines = Vec::new();
        for reply in replies {
            serde_json::to_writer(&mut lines, reply).expect("a reply is plain data");
            lines.push(b'\n');
        }
        lines
    }

    pub fn read(lines: Vec<u8>, rules: &Rules) -> Result<(Self, Vec<Answer>), String> {
        let (mut replies, mut answers, papers) =
            (Self::default(), Vec::new(), rules.of_the_paper());
        for reply in serde_json::Deserializer::from_slice(&lines).into_iter::<Reply>() {
            let reply = reply.map_err(|cause| cause.to_string())?;
            let (answer, cause) = rules.read(&reply)?;
            answers.push(answer);
            if let Some(cause) = cause {
                *replies.causes.entry(cause.to_owned()).or_default() += 1;
            }
            if let Some(papers) = &papers {
                replies
                    .by_papers_rule
                    .get_or_insert_default()
                    .push(papers.read(&reply)?.0);
            }
            for label in reply.labels() {
                if !replies.labels.contains(label) {
                    replies.labels.insert(label.to_owned());
                }
            }
        }
        Ok((Self { lines, ..replies }, answers))
    }
}
