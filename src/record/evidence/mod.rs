//! The record of what a candidate answered: all that passes from running an audit to judging it.

mod answers;
mod header;
mod replies;

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

pub use self::answers::{Answer, Answers, Run};
pub use self::header::{
    CorpusRecord, CrossValidation, DeviceKind, FitRecord, Header, History, Identity, Leak, Origin,
    Provenance,
};
pub use self::replies::{AllLow, Replies, Reply, Rules};
use crate::record::manifest::Manifest;
use crate::record::protocol::MAX_SEEDS;
use crate::record::suite::MAX_CORPORA;
use crate::util::digest::Digest;
use crate::util::files;

pub const FORMAT: u32 = 2;
const HEADER: &str = "evidence.json";
const PREDICTIONS: &str = "predictions.csv";
const BASELINES: &str = "baselines.csv";
const REPLIES: &str = "replies.jsonl";
const SALTS: &str = "salts.json";

/// The files of an audit, by their paths within its folder.
pub type Files = BTreeMap<String, Vec<u8>>;

pub struct Evidence {
    pub header: Header,
    /// In the order of `header.corpora`. A withheld one is empty.
    pub manifests: Vec<Arc<Manifest>>,
    pub answers: Answers,
    pub baselines: Answers,
    /// What the answers follow from, if the candidate has labels of its own.
    pub replies: BTreeMap<Run, Replies>,
    /// Each sealed corpus's salt, unless this is the published part.
    pub salts: BTreeMap<String, Digest>,
}

fn manifest_file(corpus: &CorpusRecord) -> String {
    format!("manifests/{}.jsonl", corpus.member.name)
}

/// One of an audit's files, or an error that names it.
pub fn file<'a>(files: &'a Files, name: &str) -> Result<&'a [u8], String> {
    files
        .get(name)
        .map(Vec::as_slice)
        .ok_or_else(|| format!("{name} is not among the signed files"))
}

/// Covers the names and the contents.
pub fn digest(files: &Files) -> Digest {
    Digest::of_value(
        &files
            .iter()
            .map(|(name, bytes)| (name, Digest::of(bytes)))
            .collect::<BTreeMap<_, _>>(),
    )
}

/// Reads each run's lines by the rules.
pub fn interpret(
    lines: Vec<(Run, Vec<u8>)>,
    rules: &Rules,
) -> Result<(BTreeMap<Run, Replies>, Answers), String> {
    let read = |(run, lines): (Run, _)| {
        let (replies, answers) = Replies::read(lines, rules)?;
        Ok(((run.clone(), replies), (run, answers)))
    };
    Ok(lines
        .into_par_iter()
        .map(read)
        .collect::<Result<Vec<_>, String>>()?
        .into_iter()
        .unzip())
}

impl Evidence {
    pub fn manifest(&self, name: &str) -> &Manifest {
        &self.manifests[self.header.place(name)]
    }

    /// Whether this evidence lacks the corpus's images and answers.
    pub fn withholds(&self, name: &str) -> bool {
        self.header.withheld.is_some() && self.header.corpora[self.header.place(name)].is_sealed()
    }

    /// The part that may be published, bound to the digest of the whole's files.
    pub fn withhold(mut self, whole: Digest) -> Self {
        self.header.withheld = Some(whole);
        for (corpus, manifest) in self.header.corpora.iter_mut().zip(&mut self.manifests) {
            if corpus.is_sealed() {
                (*manifest, corpus.copies_left_out, corpus.missed_tests) = Default::default();
            }
        }
        let is_open = |run: &Run| !self.header.corpora[self.header.place(&run.target)].is_sealed();
        self.answers.retain(|run, _| is_open(run));
        self.baselines.retain(|run, _| is_open(run));
        self.replies.retain(|run, _| is_open(run));
        Self {
            salts: BTreeMap::new(),
            ..self
        }
    }

    pub fn to_files(&self) -> Files {
        let corpora = self.header.corpora.par_iter().zip(&self.manifests);
        let manifests = corpora
            .filter(|(corpus, _)| !self.withholds(&corpus.member.name))
            .map(|(corpus, manifest)| (manifest_file(corpus), manifest.to_bytes()));
        let (mut files, predictions): (Files, _) = rayon::join(
            || manifests.collect(),
            || answers::write(&self.answers, self),
        );
        files.insert(HEADER.into(), files::pretty_json(&self.header));
        files.insert(PREDICTIONS.into(), predictions);
        files.insert(BASELINES.into(), answers::write(&self.baselines, self));
        if self.header.rules.is_some() {
            let lines: Vec<_> = self
                .replies
                .values()
                .map(|replies| &replies.lines[..])
                .collect();
            files.insert(REPLIES.into(), lines.concat());
        }
        if !self.salts.is_empty() {
            files.insert(SALTS.into(), files::pretty_json(&self.salts));
        }
        files
    }

    /// Reads evidence, and checks that it answers exactly the test images that its plan calls for.
    pub fn from_files(files: &Files) -> Result<Self, String> {
        let header: Header = files::versioned_json(file(files, HEADER)?, FORMAT)
            .map_err(|cause| format!("{HEADER}: {cause}"))?;
        let has_seeds = |model: &Identity| (1..=MAX_SEEDS).contains(&model.seeds);
        if !header
            .baseline
            .iter()
            .chain([&header.candidate])
            .all(has_seeds)
            || header.corpora.len() > MAX_CORPORA
        {
            return Err(format!(
                "{HEADER}: an audit has from 1 to {MAX_SEEDS} seeds, and up to {MAX_CORPORA} corpora"
            ));
        }
        let salts = files
            .get(SALTS)
            .map(|bytes| serde_json::from_slice(bytes))
            .transpose();
        let salts = salts
            .map_err(|cause| format!("{SALTS}: {cause}"))?
            .unwrap_or_default();
        let (answers, baselines, replies, manifests) = Default::default();
        let mut evidence = Self {
            header,
            manifests,
            answers,
            baselines,
            replies,
            salts,
        };
        for (place, corpus) in evidence.header.corpora.iter().enumerate() {
            let manifest = evidence.read_manifest(files, corpus)?;
            if evidence.header.place(&corpus.member.name) != place {
                return Err(format!(
                    "{HEADER}: two corpora are named `{}`",
                    corpus.member.name
                ));
            }
            evidence.manifests.push(manifest.into());
        }
        let read = |name, plan| {
            answers::read(file(files, name)?, &plan, &evidence)
                .map_err(|cause| format!("{name}: {cause}"))
        };
        (evidence.answers, evidence.baselines) = (
            read(PREDICTIONS, evidence.header.plan())?,
            read(BASELINES, evidence.header.baseline_plan())?,
        );
        if let Some(rules) = &evidence.header.rules {
            let mut rest = file(files, REPLIES)?;
            let mut take = |count: usize| {
                let len = rest
                    .split_inclusive(|&byte| byte == b'\n')
                    .take(count)
                    .map(<[u8]>::len)
                    .sum();
                rest.split_off(..len).unwrap_or_default().to_vec()
            };
            let lines = evidence
                .answers
                .iter()
                .map(|(run, answers)| (run.clone(), take(answers.len())))
                .collect();
            let (replies, answers) =
                interpret(lines, rules).map_err(|cause| format!("{REPLIES}: {cause}"))?;
            if answers != evidence.answers || !rest.is_empty() {
                return Err(format!(
                    "{PREDICTIONS} does not follow from {REPLIES} by the label rules"
                ));
            }
            evidence.replies = replies;
        }
        Ok(evidence)
    }

    fn read_manifest(&self, files: &Files, corpus: &CorpusRecord) -> Result<Manifest, String> {
        if self.withholds(&corpus.member.name) {
            return Ok(Manifest::default());
        }
        let name = manifest_file(corpus);
        let bytes = file(files, &name)?;
        let (digest, manifest) = rayon::join(
            || Manifest::digest(bytes, self.salts.get(&corpus.member.name)),
            || Manifest::parse(bytes),
        );
        if digest != corpus.manifest {
            return Err(format!("{name} is not the manifest that {HEADER} names"));
        }
        let manifest = manifest.map_err(|cause| format!("{name}: {cause}"))?;
        if manifest.tests().next().is_none() {
            Err(format!("{name} has no test image"))
        } else {
            Ok(manifest)
        }
    }
}
