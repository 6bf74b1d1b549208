//! What a report says of one corpus.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::judge::analysis::Target;
use crate::judge::analysis::interval::Interval;
use crate::record::emotion::Emotion;
use crate::record::evidence::CorpusRecord;
use crate::record::manifest::{Ledger, Manifest, Split};
use crate::record::protocol::Member;
use crate::record::suite::Framing;
use crate::util::digest::Digest;

#[derive(Clone, Serialize, Deserialize)]
pub struct CorpusSummary {
    #[serde(flatten)]
    pub member: Member,
    framing: Framing,
    manifest: Digest,
    licence: Option<String>,
    /// For a sealed corpus: how many different sets of answers have been judged on it.
    attempts: Option<usize>,
    /// If it is cross-validated, all its images are tested, and `train` and `validation` are what it gives to others.
    folds: Option<usize>,
    ledger: FullLedger,
    pub train: usize,
    validation: usize,
    test: usize,
    test_people: Option<usize>,
    test_classes: BTreeMap<Emotion, usize>,
    majority_class_accuracy: f64,
    baseline_accuracy: Option<Interval>,
    /// Whether the tool looked for faces in it.
    aligned: bool,
    /// Images in which no face was found, by class. They are used whole.
    misses: BTreeMap<Emotion, usize>,
}

/// `found` is `used` plus every other count but `expected`.
#[derive(Clone, Serialize, Deserialize)]
struct FullLedger {
    #[serde(flatten)]
    locked: Ledger,
    copies_of_test_images: usize,
    used: usize,
}

impl CorpusSummary {
    pub(super) fn new(record: &CorpusRecord, manifest: &Manifest, target: &Target) -> Self {
        let in_split = |split| {
            manifest
                .entries
                .iter()
                .filter(|entry| entry.split == split)
                .count()
        };
        let copies = |split| {
            let entries = record
                .copies_left_out
                .iter()
                .filter_map(|path| manifest.find(path));
            entries.filter(|entry| entry.split == split).count()
        };
        let [train, validation] = [Split::Train, Split::Validation]
            .map(|split| in_split(split).saturating_sub(copies(split)));
        let (test, folds) = (target.labels.len(), record.cross_validation);
        let used = train + validation + test;
        Self {
            member: record.member.clone(),
            framing: record.framing,
            manifest: record.manifest,
            licence: record.licence.clone(),
            attempts: record.attempts,
            folds: folds.map(|folds| folds.folds),
            ledger: FullLedger {
                locked: manifest.ledger.clone(),
                copies_of_test_images: manifest.entries.len() - used,
                used,
            },
            train: folds.map_or(train, |folds| folds.train),
            validation: folds.map_or(validation, |folds| folds.validation),
            test,
            test_people: target.people,
            test_classes: target
                .classes
                .iter()
                .map(|(class, subset)| (*class, subset.images.len()))
                .collect(),
            majority_class_accuracy: target.majority(),
            baseline_accuracy: target.baseline_accuracy(),
            aligned: record.missed_tests.is_some(),
            misses: record.misses.clone(),
        }
    }

    pub(super) fn agrees_with(&self, record: &CorpusRecord) -> bool {
        (&self.member, self.manifest, self.attempts)
            == (&record.member, record.manifest, record.attempts)
    }
}
