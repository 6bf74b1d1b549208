//! The reasons why a finding can be inconclusive, and how a report words each.

use serde::{Deserialize, Serialize};

/// Why a criterion neither passed nor failed. A doubt prevents a pass, and never prevents a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// The interval holds the threshold.
    WideInterval,
    /// It misses at 95%, but not once the number of criteria is allowed for.
    ManyTests,
    /// The corpus has too few test people.
    FewPeople,
    /// A class or a group has too few people.
    SmallGroup,
    /// The policy asks for groups, and the corpus has no such attribute, or one with too many values.
    NoGroups,
    /// The predictor does not say what it was trained on.
    Undeclared,
    /// Whoever recorded the answers could read the labels from the paths.
    ByPath,
    /// There is no baseline to measure a gap to.
    NoBaseline,
    /// The baseline's interval does not clear the majority class.
    WeakBaseline,
    /// With one class, chance is already perfect.
    OneClass,
}

impl Doubt {
    /// Every doubt, in the order in which a report lists them.
    pub const ALL: [Self; 10] = [
        Self::ByPath,
        Self::FewPeople,
        Self::ManyTests,
        Self::NoBaseline,
        Self::NoGroups,
        Self::OneClass,
        Self::SmallGroup,
        Self::Undeclared,
        Self::WeakBaseline,
        Self::WideInterval,
    ];

    /// A few words for a cell of a table.
    pub fn label(self) -> &'static str {
        match self {
            Self::WideInterval => "wide interval",
            Self::ManyTests => "could be chance",
            Self::FewPeople | Self::SmallGroup => "few people",
            Self::NoGroups => "no groups",
            Self::Undeclared => "training data undeclared",
            Self::ByPath => "keyed by path",
            Self::NoBaseline => "no baseline",
            Self::WeakBaseline => "weak baseline",
            Self::OneClass => "one class",
        }
    }

    /// What stands in the way of a verdict, and what the auditor can do about it.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::WideInterval => "The interval holds the threshold.",
            Self::ManyTests => {
                "It misses the threshold, but with this many criteria that could be chance."
            }
            Self::FewPeople => {
                "There are fewer than 10 test people. Add people, or cross-validate the corpus."
            }
            Self::SmallGroup => "A class or group has too few people to judge.",
            Self::NoGroups => {
                "The policy asks for results by group, and the corpus has no such attribute, or one with too many values."
            }
            Self::Undeclared => {
                "The candidate does not declare what it was trained on. List those corpora under \
                 trained_on."
            }
            Self::ByPath => {
                "The answers are keyed by the corpus's own paths, so whoever made them could read \
                 the labels. Have them made from a blind export."
            }
            Self::NoBaseline => "There is no baseline. Name a recipe under baseline in the suite.",
            Self::WeakBaseline => {
                "The baseline is not clearly better than naming the commonest class. Use a \
                 stronger recipe, or more test people."
            }
            Self::OneClass => "The test images have only one class. Add images of others.",
        }
    }
}
