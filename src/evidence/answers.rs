//! Answers for test images, and their CSV form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::emotion::Emotion;
use crate::protocol::{Plan, Sources};
use crate::table::guard;

const COLUMNS: [&str; 8] = ["sources", "seed", "corpus", "path", "label", "status", "predicted", "confidence"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// A class, and the probability that the candidate gave it.
    Ok(Emotion, f32),
    NoFace,
    Refused,
    Invalid,
}

impl Answer {
    pub fn predicted(self) -> Option<Emotion> {
        if let Self::Ok(emotion, _) = self { Some(emotion) } else { None }
    }

    fn status(self) -> &'static str {
        match self {
            Self::Ok(..) => "ok",
            Self::NoFace => "no_face",
            Self::Refused => "refused",
            Self::Invalid => "invalid",
        }
    }

    fn parse(status: &str, predicted: &str, confidence: &str) -> Option<Self> {
        if status == "ok" {
            return Some(Self::Ok(
                Emotion::parse(predicted)?,
                confidence.parse().ok().filter(|value| (0.0..=1.0).contains(value))?,
            ));
        }
        [Self::NoFace, Self::Refused, Self::Invalid]
            .into_iter()
            .find(|answer| answer.status() == status && predicted.is_empty())
    }
}

/// One fit on one target. The order of these is the order of the CSV's rows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub sources: Sources,
    pub seed: u32,
    pub target: String,
}

/// Each run's answers, in the order of its target's test images.
pub type Answers = BTreeMap<Run, Vec<Answer>>;

pub fn write(answers: &Answers, evidence: &Evidence) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut row = |cells: [&str; 8]| writer.write_record(cells).expect("memory takes any row");
    row(COLUMNS);
    for (run, answers) in answers {
        let (sources, seed) = (run.sources.join("+"), run.seed.to_string());
        for (entry, answer) in evidence.manifest(&run.target).tests().zip(answers) {
            let (predicted, confidence) = match answer {
                Answer::Ok(emotion, confidence) => (emotion.name(), confidence.to_string()),
                _ => ("", String::new()),
            };
            row([
                &sources,
                &seed,
                &run.target,
                &guard(&entry.path),
                entry.label.name(),
                answer.status(),
                predicted,
                &confidence,
            ]);
        }
    }
    writer.into_inner().expect("memory takes any row")
}

pub fn read(bytes: &[u8], plan: &Plan, evidence: &Evidence) -> Result<Answers, String> {
    let (mut reader, mut row) = (csv::Reader::from_reader(bytes), csv::StringRecord::new());
    if !reader.headers().is_ok_and(|names| names.iter().eq(COLUMNS)) {
        return Err(format!("its columns are not {}", COLUMNS.join(",")));
    }
    let mut all = Answers::new();
    for (sources, targets) in plan.source_sets() {
        for (seed, &target) in (0..plan.seeds).flat_map(|seed| targets.iter().map(move |target| (seed, target))) {
            let (joined, number, mut answers) = (sources.join("+"), seed.to_string(), Vec::new());
            for entry in evidence.manifest(target).tests() {
                let (line, wanted) =
                    (reader.position().line(), [&joined, &number, target, &guard(&entry.path), entry.label.name()]);
                let is_there =
                    reader.read_record(&mut row).map_err(|cause| cause.to_string())? && row.iter().take(5).eq(wanted);
                let answer = is_there.then(|| Answer::parse(&row[5], &row[6], &row[7])).flatten();
                answers.push(answer.ok_or_else(|| format!("row {line} is not an answer for {}", wanted.join(",")))?);
            }
            all.insert(Run { sources: sources.clone(), seed, target: target.to_owned() }, answers);
        }
    }
    match reader.read_record(&mut row) {
        Ok(false) => Ok(all),
        _ => Err("it has rows that the plan does not call for".into()),
    }
}
