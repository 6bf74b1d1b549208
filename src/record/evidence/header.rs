//! All of an audit's evidence that is not by image: who answered, how, and on which data.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Rules;
use crate::record::emotion::Emotion;
use crate::record::protocol::{Cell, Design, Exposure, Member, Plan, Sources};
use crate::record::suite::{Framing, Splits};
use crate::util::digest::Digest;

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
    /// For a candidate that replies in its own labels. The rules list every label that it used.
    pub rules: Option<Rules>,
    #[serde(default)]
    pub labels_used: BTreeSet<String>,
    pub provenance: Option<Provenance>,
    /// The digest of the private part, where a corpus is sealed and this is the published part.
    pub withheld: Option<Digest>,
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

impl Identity {
    /// `engines` are the kinds of device that answered, each with its precision.
    pub fn new(
        name: &str,
        kind: &str,
        settings: &impl Serialize,
        seeds: u32,
        device_kinds: &BTreeSet<DeviceKind>,
    ) -> Self {
        let joined = |field: fn(&DeviceKind) -> &str| {
            Vec::from_iter(device_kinds.iter().map(field).collect::<BTreeSet<_>>()).join(" and ")
        };
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            digest: Digest::of_value(settings),
            settings: serde_json::to_value(settings).expect("settings are plain data"),
            seeds,
            device: joined(|device_kind| &device_kind.device),
            precision: joined(|device_kind| &device_kind.precision),
        }
    }
}

/// A kind of device, and the precision that it computes in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceKind {
    pub device: String,
    pub precision: String,
}

/// How an outside candidate's replies were obtained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provenance {
    pub origin: Origin,
    /// For a command: whether it was kept from labels, manifests and keys.
    pub confined: Option<bool>,
    /// When the first and the last reply came, for a candidate that cannot be hashed.
    pub asked: Option<[String; 2]>,
    /// Whether an earlier audit's replies were judged again, with no new call.
    pub reused: bool,
    /// Every call to a vendor, with probes and retries.
    pub calls: usize,
    pub restarts: usize,
    /// The model's versions, as its replies name them.
    pub versions: BTreeSet<String>,
    /// The most that the replies to the probe images moved, from 0 to 1.
    pub drift: Option<f64>,
    /// Rows of an imported file that are not for a test image of the suite.
    pub other_rows: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    Live,
    /// Imported, under the opaque ids of `blind`.
    ImportedBlind,
    /// Imported, under the corpus's own paths, from which the labels could be read.
    ImportedByPath,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CorpusRecord {
    pub member: Member,
    pub framing: Framing,
    /// Salted, if the corpus is sealed.
    pub manifest: Digest,
    /// Training and validation images that were left out for copying a test image of the suite.
    pub copies_left_out: Vec<String>,
    /// Images in which no face was found, by class.
    pub misses: BTreeMap<Emotion, usize>,
    /// The places among the test images of those in which no face was found. `None` if none was looked for.
    pub missed_tests: Option<Vec<usize>>,
    pub cross_validation: Option<CrossValidation>,
    pub licence: Option<String>,
    /// For a sealed corpus: how many different sets of answers have been judged on it, with this one.
    pub attempts: Option<usize>,
}

/// A corpus whose every image is a test image, in one of its folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrossValidation {
    pub folds: usize,
    /// The images that it gives as a source for other corpora.
    pub train: usize,
    pub validation: usize,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<usize>,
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

impl CorpusRecord {
    pub fn is_sealed(&self) -> bool {
        self.attempts.is_some()
    }
}

impl Header {
    pub fn plan(&self) -> Plan {
        let members: Vec<_> = self
            .corpora
            .iter()
            .map(|corpus| corpus.member.clone())
            .collect();
        self.design.plan(&members, self.candidate.seeds)
    }

    pub(super) fn baseline_plan(&self) -> Plan {
        let sources = self
            .corpora
            .iter()
            .filter(|corpus| !corpus.member.target_only);
        Plan::within(
            sources.map(|corpus| corpus.member.name.as_str()),
            self.baseline.as_ref().map_or(0, |baseline| baseline.seeds),
        )
    }

    /// The digest of each corpus's manifest, by the corpus's name.
    pub fn manifests(&self) -> BTreeMap<String, Digest> {
        self.corpora
            .iter()
            .map(|corpus| (corpus.member.name.clone(), corpus.manifest))
            .collect()
    }

    pub fn place(&self, name: &str) -> usize {
        self.corpora
            .iter()
            .position(|corpus| corpus.member.name == name)
            .expect("plans name only the suite's corpora")
    }

    pub fn exposure(&self, cell: &Cell) -> Exposure {
        let (sources, is_learner) = match &self.design {
            Design::Learner { .. } => (&cell.sources, true),
            Design::Predictor {
                trained_on: Some(sources),
            } => (sources, false),
            // Nobody outside can have trained on a secret corpus.
            Design::Predictor { .. } if self.corpora[self.place(&cell.target)].is_sealed() => {
                return Exposure::HeldOut;
            }
            Design::Predictor { .. } => return Exposure::Undeclared,
        };
        let test = format!("{}/test", cell.target);
        let overlaps = |leak: &Leak| {
            let (source, side) = leak.a.split_once('/').unwrap_or_default();
            let trains = |corpus: &CorpusRecord| {
                corpus.member.name == source && corpus.cross_validation.is_some()
            };
            let is_learned = side != "test" || self.corpora.iter().any(trains);
            // We know what a learner was given, and honest splits give it no copies. A predictor may have had any side.
            let is_shared = match is_learner {
                true => self.splits == Splits::Paper && is_learned && leak.near > 0,
                false => leak.near + leak.people > 0,
            };
            leak.b == test && is_shared && sources.iter().any(|name| name == source)
        };
        if sources.contains(&cell.target) {
            Exposure::Seen
        // Audits of format 1 were judged without this rule.
        } else if self.format > 1 && self.leakage.iter().any(overlaps) {
            Exposure::Overlapping
        } else {
            Exposure::HeldOut
        }
    }
}
