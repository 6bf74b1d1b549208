//! The seven classes, and the ways that people spell them.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const CLASSES: usize = 7;

/// In the order of a classifier's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Emotion {
    Anger,
    Disgust,
    Fear,
    Happiness,
    Sadness,
    Surprise,
    Neutral,
}

impl Emotion {
    pub const ALL: [Self; CLASSES] = [
        Self::Anger,
        Self::Disgust,
        Self::Fear,
        Self::Happiness,
        Self::Sadness,
        Self::Surprise,
        Self::Neutral,
    ];

    pub fn index(self) -> usize {
        self as usize
    }

    pub fn name(self) -> &'static str {
        self.spellings()[0]
    }

    /// Numbers are left out: the public corpora number these classes in five different ways.
    fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Anger => &["anger", "angry"],
            Self::Disgust => &["disgust", "disgusted"],
            Self::Fear => &["fear", "fearful", "afraid", "scared"],
            Self::Happiness => &["happiness", "happy", "joy", "joyful"],
            Self::Sadness => &["sadness", "sad", "sorrow"],
            Self::Surprise => &["surprise", "surprised"],
            Self::Neutral => &["neutral", "neutrality"],
        }
    }

    /// Reads any common spelling, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        Self::ALL.into_iter().find(|emotion| {
            emotion
                .spellings()
                .iter()
                .any(|spelling| spelling.eq_ignore_ascii_case(text))
        })
    }
}

impl fmt::Display for Emotion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
