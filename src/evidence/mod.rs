//! The record of what a candidate answered: all that passes from running an audit to judging it.

mod answers;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::answers::{Answer, Answers, Run};
use crate::corpus::Manifest;
use crate::digest::Digest;
use crate::emotion::Emotion;
use crate::files;
use crate::protocol::{Design, Member, Plan, Sources};
use crate::suite::{Framing, Splits};

pub const FORMAT: u32 = 1;
const HEADER: &str = "evidence.json";
const PREDICTIONS: &str = "predictions.csv";
const BASELINES: &str = "baselines.csv";

/// The files of an audit, by their paths within its folder.
pub type Files = BTreeMap<String, Vec<u8>>;

pub struct Evidence {
    pub header: Header,
    /// In the order of `header.corpora`.
    pub manifests: Vec<Manifest>,
    pub answers: Answers,
    pub baselines: Answers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub format: u32,
    pub suite: String,
    pub splits: Splits,
    pub design: Design,
    pub candidate: Identity,
    pub baseline: Option<Identity>,
    pub corpora: Vec<CorpusRecord>,
    pub leakage: Vec<Leak>,
    pub fits: Vec<FitRecord>,
}

/// Who answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub name: String,
    pub kind: String,
    /// The digest of `settings`.
    pub digest: Digest,
    /// Every setting that bears on the answers, with defaults filled in and files replaced by their digests.
    pub settings: serde_json::Value,
    pub seeds: u32,
    pub device: String,
    pub precision: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CorpusRecord {
    pub member: Member,
    pub framing: Framing,
    pub manifest: Digest,
    /// Training and validation images that were left out for copying a test image of the suite.
    pub copies_left_out: Vec<String>,
    /// Images in which no face was found, by class.
    pub misses: BTreeMap<Emotion, usize>,
}

/// What two parts of the suite share. Counts are of `b`'s images, before any is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Leak {
    pub a: String,
    pub b: String,
    /// With a pixel-identical copy in `a`.
    pub exact: usize,
    /// With any copy in `a`: identical, rescaled, recompressed or mirrored.
    pub near: usize,
    /// With a copy in `a` under another label.
    pub conflicting_labels: usize,
    /// People of `b` who are also in `a`.
    pub people: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FitRecord {
    pub sources: Sources,
    pub seed: u32,
    pub history: History,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// The mean over the training images, for each epoch.
    pub losses: Vec<f64>,
    pub validation_accuracies: Vec<f64>,
    /// Counted from 1: the first epoch with the best validation accuracy.
    pub chosen_epoch: usize,
}

impl Header {
    fn members(&self) -> Vec<Member> {
        self.corpora.iter().map(|corpus| corpus.member.clone()).collect()
    }

    pub fn plan(&self) -> Plan {
        self.design.plan(&self.members(), self.candidate.seeds)
    }

    fn baseline_plan(&self) -> Plan {
        let sources = self.corpora.iter().filter(|corpus| !corpus.member.target_only);
        Plan::within(
            sources.map(|corpus| corpus.member.name.as_str()),
            self.baseline.as_ref().map_or(0, |baseline| baseline.seeds),
        )
    }
}

fn manifest_file(corpus: &CorpusRecord) -> String {
    format!("manifests/{}.jsonl", corpus.member.name)
}

/// One of an audit's files, or an error that names it.
pub fn file<'a>(files: &'a Files, name: &str) -> Result<&'a [u8], String> {
    files.get(name).map(Vec::as_slice).ok_or_else(|| format!("{name} is not among the signed files"))
}

impl Evidence {
    pub fn manifest(&self, name: &str) -> &Manifest {
        &self.manifests[self
            .header
            .corpora
            .iter()
            .position(|corpus| corpus.member.name == name)
            .expect("plans name only the suite's corpora")]
    }

    pub fn to_files(&self) -> Files {
        let manifests = self
            .header
            .corpora
            .iter()
            .zip(&self.manifests)
            .map(|(corpus, manifest)| (manifest_file(corpus), manifest.to_bytes()));
        let mut files: Files = manifests.collect();
        files.insert(HEADER.into(), files::pretty_json(&self.header));
        files.insert(PREDICTIONS.into(), answers::write(&self.answers, self));
        files.insert(BASELINES.into(), answers::write(&self.baselines, self));
        files
    }

    /// Reads evidence, and checks that it answers exactly the test images that its plan calls for.
    pub fn from_files(files: &Files) -> Result<Self, String> {
        let header: Header =
            files::versioned_json(file(files, HEADER)?, FORMAT).map_err(|cause| format!("{HEADER}: {cause}"))?;
        let mut manifests = Vec::new();
        for corpus in &header.corpora {
            let name = manifest_file(corpus);
            if Digest::of(file(files, &name)?) != corpus.manifest {
                return Err(format!("{name} is not the manifest that {HEADER} names"));
            }
            manifests.push(Manifest::parse(file(files, &name)?).map_err(|cause| format!("{name}: {cause}"))?);
        }
        if header.candidate.seeds == 0 || manifests.iter().any(|manifest| manifest.tests().next().is_none()) {
            return Err(format!("{HEADER}: a candidate has no seed, or a corpus no test image"));
        }
        let mut evidence = Self { header, manifests, answers: Answers::new(), baselines: Answers::new() };
        let read = |name, plan: Plan| {
            answers::read(file(files, name)?, &plan, &evidence).map_err(|cause| format!("{name}: {cause}"))
        };
        (evidence.answers, evidence.baselines) =
            (read(PREDICTIONS, evidence.header.plan())?, read(BASELINES, evidence.header.baseline_plan())?);
        Ok(evidence)
    }
}
