//! The protocol as plain data: which sources are fitted, and on which targets each fit is scored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::record::suite::Setting;

pub const MAX_SEEDS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    WithinCorpus,
    SingleSource,
    WithinSetting,
    CrossSetting,
    LeaveOneOut,
    /// A predictor that the tool did not train. Its cells have no sources.
    Fixed,
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(
            [
                "within-corpus",
                "single-source",
                "within-setting",
                "cross-setting",
                "leave-one-out",
                "fixed",
            ][*self as usize],
        )
    }
}

/// A group of conditions that can be asked for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Experiment {
    /// Each corpus alone, scored on itself and on every other
    RoundRobin,
    /// All but one corpus of a setting, scored on that one and on the other setting
    Settings,
    /// All corpora but the target; these cells decide the verdict
    LeaveOneOut,
}

impl Experiment {
    pub const ALL: [Self; 3] = [Self::RoundRobin, Self::Settings, Self::LeaveOneOut];
}

/// What the protocol needs to know of a corpus.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub setting: Setting,
    pub target_only: bool,
}

/// What a candidate is put through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Design {
    Learner {
        experiments: Vec<Experiment>,
    },
    /// `trained_on` is `None` if the predictor does not declare it.
    Predictor {
        trained_on: Option<Sources>,
    },
}

/// Whether a cell's target was among what its model learned from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exposure {
    HeldOut,
    Seen,
    /// Some of its test images or people are in a corpus that the model learned from.
    Overlapping,
    Undeclared,
}

impl Exposure {
    pub fn is_seen(self) -> bool {
        matches!(self, Self::Seen | Self::Overlapping)
    }
}

impl Condition {
    /// Whether its cells decide the verdict.
    pub fn decides(self) -> bool {
        matches!(self, Self::LeaveOneOut | Self::Fixed)
    }
}

impl Design {
    pub fn plan(&self, members: &[Member], seeds: u32) -> Plan {
        match self {
            Self::Learner { experiments } => Plan::new(members, experiments, seeds),
            Self::Predictor { .. } => Plan::fixed(members),
        }
    }
}

/// The names of the corpora that a fit trains on, in order.
pub type Sources = Vec<String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cell {
    pub condition: Condition,
    pub sources: Sources,
    pub target: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    pub seeds: u32,
    pub cells: Vec<Cell>,
}

impl Plan {
    pub fn new(members: &[Member], experiments: &[Experiment], seeds: u32) -> Self {
        let sources = |keep: &dyn Fn(&Member) -> bool| -> Sources {
            let kept = members
                .iter()
                .filter(|member| !member.target_only && keep(member));
            kept.map(|member| member.name.clone())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect()
        };
        let mut cells = Vec::new();
        let mut add = |experiment, condition, sources: &Sources, target: &Member| {
            let cell = Cell {
                condition,
                sources: sources.clone(),
                target: target.name.clone(),
            };
            if experiments.contains(&experiment) && !sources.is_empty() && !cells.contains(&cell) {
                cells.push(cell);
            }
        };
        for member in members {
            let alone = sources(&|other| other == member);
            let peers = sources(&|other| other != member && other.setting == member.setting);
            add(
                Experiment::RoundRobin,
                Condition::WithinCorpus,
                &alone,
                member,
            );
            add(
                Experiment::Settings,
                Condition::WithinSetting,
                &peers,
                member,
            );
            add(
                Experiment::LeaveOneOut,
                Condition::LeaveOneOut,
                &sources(&|other| other != member),
                member,
            );
            for target in members.iter().filter(|&target| target != member) {
                add(
                    Experiment::RoundRobin,
                    Condition::SingleSource,
                    &alone,
                    target,
                );
                if target.setting != member.setting {
                    add(
                        Experiment::Settings,
                        Condition::CrossSetting,
                        &peers,
                        target,
                    );
                }
            }
        }
        cells.sort_by_key(|cell| cell.condition);
        Self { seeds, cells }
    }

    /// A predictor's plan: one cell on each corpus.
    pub fn fixed(members: &[Member]) -> Self {
        let cell = |member: &Member| Cell {
            condition: Condition::Fixed,
            sources: Vec::new(),
            target: member.name.clone(),
        };
        Self {
            seeds: 1,
            cells: members.iter().map(cell).collect(),
        }
    }

    /// The within-corpus cells of these corpora, from which baselines are made.
    pub fn within<'a>(names: impl Iterator<Item = &'a str>, seeds: u32) -> Self {
        let cell = |name: &str| Cell {
            condition: Condition::WithinCorpus,
            sources: vec![name.to_owned()],
            target: name.to_owned(),
        };
        Self {
            seeds,
            cells: names.map(cell).collect(),
        }
    }

    /// Each distinct set of sources, with its targets. A set is fitted once a seed, however many cells share it.
    pub fn source_sets(&self) -> BTreeMap<&Sources, BTreeSet<&str>> {
        let mut sets = BTreeMap::<_, BTreeSet<_>>::new();
        for cell in &self.cells {
            sets.entry(&cell.sources)
                .or_default()
                .insert(cell.target.as_str());
        }
        sets
    }

    pub fn fits(&self) -> usize {
        self.source_sets().len() * self.seeds as usize
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        use crate::util::text::count;
        if self
            .cells
            .iter()
            .any(|cell| cell.condition == Condition::Fixed)
        {
            return formatter.write_str(&count(self.cells.len(), "fixed cell"));
        }
        let sets = count(self.source_sets().len(), "source set");
        write!(
            formatter,
            "{sets}, {}, {}",
            count(self.fits(), "fit"),
            count(self.cells.len(), "cell")
        )
    }
}
