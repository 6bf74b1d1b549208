//! Maps other people's labels to the seven classes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::emotion::Emotion;

/// A user's own labels, in lower case. `None` is a label outside the seven classes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    try_from = "BTreeMap<String, String>",
    into = "BTreeMap<String, String>"
)]
pub struct Labels(pub BTreeMap<String, Option<Emotion>>);

/// What a user maps a label to, to leave it out.
const SKIP: &str = "skip";
/// Many corpora have this eighth class, and none of the seven is a synonym of it.
const CONTEMPT: &str = "contempt";

/// Why a user's table of labels is refused.
#[derive(Debug, thiserror::Error)]
pub enum LabelsError {
    /// A label maps to a word that is no class.
    #[error(
        "the label `{label}` maps to `{class}`; use one of {} or {SKIP}",
        Emotion::ALL.map(Emotion::name).join(", ")
    )]
    UnknownClass {
        /// The user's label.
        label: String,
        /// The word.
        class: String,
    },
    /// A label maps to two classes.
    #[error("the label `{0}` is mapped twice, and letter case does not count")]
    MappedTwice(String),
}

impl TryFrom<BTreeMap<String, String>> for Labels {
    type Error = LabelsError;

    fn try_from(entries: BTreeMap<String, String>) -> Result<Self, LabelsError> {
        let mut labels = BTreeMap::new();
        for (label, class) in entries {
            let emotion = Emotion::parse(&class);
            if emotion.is_none() && !class.eq_ignore_ascii_case(SKIP) {
                return Err(LabelsError::UnknownClass { label, class });
            }
            let earlier = labels.insert(label.trim().to_lowercase(), emotion);
            if earlier.is_some_and(|earlier| earlier != emotion) {
                return Err(LabelsError::MappedTwice(label));
            }
        }
        Ok(Self(labels))
    }
}

impl From<Labels> for BTreeMap<String, String> {
    fn from(labels: Labels) -> Self {
        labels
            .0
            .into_iter()
            .map(|(label, class)| (label, class.map_or(SKIP, Emotion::name).to_owned()))
            .collect()
    }
}

/// A label that is neither mapped nor a known spelling of a class.
#[derive(Debug, thiserror::Error)]
#[error("unknown label `{0}`; under `labels`, map it to one of the seven classes or to \"{SKIP}\"")]
pub struct UnknownLabel(String);

impl Labels {
    /// The class of a label, which is `None` for one to skip. The error says how to map an unknown label.
    pub fn class(&self, label: &str) -> Result<Option<Emotion>, UnknownLabel> {
        // The usual label is in lower case already, and a large audit reads millions.
        if let Some(&class) = self.0.get(label) {
            return Ok(class);
        }
        let key = label.trim().to_lowercase();
        if let Some(&class) = self.0.get(&key) {
            return Ok(class);
        }
        if let Some(class) = Emotion::parse(&key) {
            return Ok(Some(class));
        }
        if key == CONTEMPT {
            return Ok(None);
        }
        Err(UnknownLabel(label.to_owned()))
    }
}
