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

const SKIP: &str = "skip";

impl TryFrom<BTreeMap<String, String>> for Labels {
    type Error = String;

    fn try_from(entries: BTreeMap<String, String>) -> std::result::Result<Self, String> {
        let mut labels = BTreeMap::new();
        for (label, class) in entries {
            let emotion = Emotion::parse(&class);
            if emotion.is_none() && !class.eq_ignore_ascii_case(SKIP) {
                let classes = Emotion::ALL.map(Emotion::name).join(", ");
                return Err(format!(
                    "the label `{label}` maps to `{class}`; use one of {classes} or {SKIP}"
                ));
            }
            if labels
                .insert(label.trim().to_lowercase(), emotion)
                .is_some_and(|other| other != emotion)
            {
                return Err(format!(
                    "the label `{label}` is mapped twice, and letter case does not count"
                ));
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

impl Labels {
    /// The class of a label, which is `None` for one to skip. The error says how to map an unknown label.
    pub fn class(&self, label: &str) -> std::result::Result<Option<Emotion>, String> {
        // The usual label is in lower case already, and a large audit reads millions.
        if let Some(&class) = self.0.get(label) {
            return Ok(class);
        }
        let key = label.trim().to_lowercase();
        if let Some(class) = self
            .0
            .get(&key)
            .copied()
            .or_else(|| Emotion::parse(&key).map(Some))
        {
            return Ok(class);
        }
        // Many corpora have this eighth class, and none of the seven is a synonym of it.
        if key == "contempt" {
            return Ok(None);
        }
        Err(format!(
            "unknown label `{label}`; under `labels`, map it to one of the seven classes or to \"{SKIP}\""
        ))
    }
}
