//! Answers for test images, and their CSV form.

use std::collections::{BTreeMap, HashMap};

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CorpusRecord, Evidence};
use crate::record::emotion::Emotion;
use crate::record::manifest::Manifest;
use crate::record::protocol::{Plan, Sources};
use crate::util::table::guard;

const COLUMNS: &str = "sources,seed,corpus,path,label,status,predicted,confidence";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// A class, and the probability that the candidate gave it, if any.
    Ok(Emotion, Option<f32>),
    NoFace,
    Refused,
    Invalid,
}

impl Answer {
    pub fn predicted(self) -> Option<Emotion> {
        if let Self::Ok(emotion, _) = self {
            Some(emotion)
        } else {
            None
        }
    }

    pub fn confidence(self) -> Option<f32> {
        if let Self::Ok(_, confidence) = self {
            confidence
        } else {
            None
        }
    }

    pub fn status(self) -> &'static str {
        match self {
            Self::Ok(..) => "ok",
            Self::NoFace => "no_face",
            Self::Refused => "refused",
            Self::Invalid => "invalid",
        }
    }

    fn parse(status: &str, predicted: &str, confidence: &str) -> Option<Self> {
        if status == "ok" {
            let probability = confidence
                .parse()
                .ok()
                .filter(|value| (0.0..=1.0).contains(value));
            return (probability.is_some() || confidence.is_empty())
                .then_some(Self::Ok(Emotion::parse(predicted)?, probability));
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

/// The cells that name each test image of each corpus: the corpus, the path and the label.
fn images(evidence: &Evidence) -> Vec<Vec<Vec<u8>>> {
    let of = |(corpus, manifest): (&CorpusRecord, &Arc<Manifest>)| {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for entry in manifest.tests() {
            let cells = [
                &corpus.member.name,
                &*guard(&entry.path),
                entry.label.name(),
            ];
            writer.write_record(cells).expect("memory takes any row");
        }
        let rows = writer.into_inner().expect("memory takes any row");
        // No path holds a control character.
        rows.split(|&byte| byte == b'\n')
            .take(manifest.tests().count())
            .map(<[u8]>::to_vec)
            .collect()
    };
    evidence
        .header
        .corpora
        .iter()
        .zip(&evidence.manifests)
        .map(of)
        .collect()
}

/// Only the cells of an image can need quotes, and those are made once for all the runs that answer it.
pub fn write(answers: &Answers, evidence: &Evidence) -> Vec<u8> {
    let (images, mut bytes) = (images(evidence), format!("{COLUMNS}\n").into_bytes());
    let mut endings = HashMap::new();
    for (run, answers) in answers {
        let start = format!("{},{},", run.sources.join("+"), run.seed);
        for (image, &answer) in images[evidence.header.place(&run.target)]
            .iter()
            .zip(answers)
        {
            let (class, confidence) = (answer.predicted(), answer.confidence());
            let ending = endings
                .entry((answer.status(), class, confidence.map(f32::to_bits)))
                .or_insert_with(|| {
                    let confidence = confidence
                        .map(|value| value.to_string())
                        .unwrap_or_default();
                    format!(
                        ",{},{},{confidence}\n",
                        answer.status(),
                        class.map_or("", Emotion::name)
                    )
                });
            [start.as_bytes(), image, ending.as_bytes()]
                .into_iter()
                .for_each(|part| bytes.extend_from_slice(part));
        }
    }
    bytes
}

/// Takes only what [`write`] writes.
pub fn read(bytes: &[u8], plan: &Plan, evidence: &Evidence) -> Result<Answers, String> {
    let (images, mut rows) = (
        images(evidence),
        str::from_utf8(bytes)
            .map_err(|cause| cause.to_string())?
            .lines(),
    );
    if rows.next() != Some(COLUMNS) {
        return Err(format!("its columns are not {COLUMNS}"));
    }
    let (mut all, mut line) = (Answers::new(), 1);
    for (sources, mut targets) in plan.source_sets() {
        targets.retain(|target| !evidence.withholds(target));
        for (seed, &target) in
            (0..plan.seeds).flat_map(|seed| targets.iter().map(move |target| (seed, target)))
        {
            let start = format!("{},{seed},", sources.join("+"));
            let read = |image: &Vec<u8>| {
                line += 1;
                let answer = rows.next().and_then(|row| {
                    let rest = row
                        .strip_prefix(&start)
                        .filter(|rest| rest.as_bytes().starts_with(image))?;
                    let (status, rest) = rest
                        .get(image.len()..)?
                        .strip_prefix(',')?
                        .split_once(',')?;
                    rest.split_once(',')
                        .and_then(|(class, confidence)| Answer::parse(status, class, confidence))
                });
                answer.ok_or_else(|| {
                    format!(
                        "row {line} is not an answer for {start}{}",
                        String::from_utf8_lossy(image)
                    )
                })
            };
            let answers = images[evidence.header.place(target)]
                .iter()
                .map(read)
                .collect::<Result<_, _>>()?;
            all.insert(
                Run {
                    sources: sources.clone(),
                    seed,
                    target: target.to_owned(),
                },
                answers,
            );
        }
    }
    rows.next().map_or(Ok(all), |_| {
        Err("it has rows that the plan does not call for".into())
    })
}
