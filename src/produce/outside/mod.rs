//! Candidates that the tool did not make: recorded answers, programs, published models and services.

mod azure;
pub mod blind;
mod classifier;
mod command;
mod exam;
pub mod hub;
mod journal;
pub mod onnx;
pub mod recorded;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::classifier::Classifier;
pub use self::command::Command;
pub use self::exam::{Exam, Question, TrainingSet};
pub use self::journal::{Event, Journal, State};
use crate::data::suite::Suite;
use crate::produce::service::Vendor;
use crate::record::evidence::{AllLow, DeviceKind, Provenance, Rules};
use crate::record::labels::Labels;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::toml_table::TomlTable;

/// Raised whenever a candidate would be shown other pixels, or its reply read differently.
const VERSION: u32 = 1;
const ALIGNED_SIDES: std::ops::RangeInclusive<usize> = 16..=4096;

pub struct Outside {
    pub path: PathBuf,
    pub view: View,
    pub rules: Rules,
    pub source: Source,
}

pub enum Source {
    Recorded(recorded::Recorded),
    Command(Command),
    Classifier(Classifier),
    Vendor(Vendor),
}

/// What a candidate is shown of each image.
#[derive(Clone, Copy, Serialize)]
pub struct View {
    pub input: Shown,
    /// The side of an aligned face. Without it, a corpus that is already cropped keeps its own.
    pub aligned_size: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shown {
    Original,
    Aligned,
}

#[derive(Deserialize)]
struct Common {
    input: Option<Shown>,
    aligned_size: Option<usize>,
    #[serde(default)]
    labels: Labels,
    least_score: Option<f64>,
    when_all_low: Option<AllLow>,
}

impl Outside {
    pub fn load(mut keys: TomlTable, source: &dyn Fn(TomlTable) -> Result<Source>) -> Result<Self> {
        let Common {
            input,
            aligned_size,
            labels,
            least_score,
            when_all_low,
        } = keys.part(&[
            "input",
            "aligned_size",
            "labels",
            "least_score",
            "when_all_low",
        ])?;
        let path = keys.path.to_owned();
        let source = source(keys)?;
        let mut rules = if let Source::Vendor(vendor) = &source {
            vendor.rules()
        } else {
            Rules::default()
        };
        rules.labels.0.extend(labels.0);
        (rules.least_score, rules.when_all_low) = (
            least_score.or(rules.least_score),
            when_all_low.unwrap_or_default(),
        );
        // A bare classifier has no detector of its own.
        let input = input.unwrap_or(if let Source::Classifier(_) = source {
            Shown::Aligned
        } else {
            Shown::Original
        });
        let faults = [
            (
                aligned_size
                    .is_some_and(|side| input == Shown::Original || !ALIGNED_SIDES.contains(&side)),
                "`aligned_size` is from 16 to 4096, and is only for `input = \"aligned\"`",
            ),
            (
                input == Shown::Aligned && matches!(source, Source::Recorded(_)),
                "recorded answers take no `input`",
            ),
            (
                least_score.is_some_and(|least| !least.is_finite()),
                "`least_score` must be a number",
            ),
            (
                when_all_low.is_some() && rules.least_score.is_none(),
                "`when_all_low` needs `least_score`",
            ),
        ];
        if let Some((_, cause)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(Error::in_file(&path, cause));
        }
        let outside = Self {
            path,
            view: View {
                input,
                aligned_size,
            },
            rules,
            source,
        };
        if let Source::Classifier(classifier) = &outside.source {
            outside.check_labels(classifier.classes.iter().map(String::as_str))?;
        }
        Ok(outside)
    }

    /// Refuses what can be refused before any image is read.
    pub fn check(&self, suite: &Suite) -> Result<()> {
        match self.source {
            Source::Vendor(_) => suite.check_upload(&format!("auditing {}", self.path.display())),
            _ => Ok(()),
        }
    }

    fn check_labels<'a>(&self, labels: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let unknown = labels
            .into_iter()
            .find_map(|label| self.rules.labels.class(label).err());
        unknown.map_or(Ok(()), |cause| Err(Error::in_file(&self.path, cause)))
    }

    pub fn needs_faces(&self) -> bool {
        self.view.input == Shown::Aligned
    }

    /// Whether its settings cover all that it answers by, so that its replies may serve a later audit.
    pub fn is_hashed(&self) -> bool {
        match &self.source {
            Source::Recorded(_) | Source::Classifier(_) => true,
            Source::Command(command) => command.declares_files(),
            Source::Vendor(_) => false,
        }
    }

    /// All that bears on its replies.
    fn asked_as(&self) -> Value {
        let mut settings = match &self.source {
            Source::Recorded(recorded) => return recorded.settings(),
            Source::Command(command) => command.settings(),
            Source::Classifier(classifier) => classifier.settings.clone(),
            Source::Vendor(vendor) => vendor.settings(),
        };
        (settings["input"], settings["aligned_size"]) =
            (json!(self.view.input), json!(self.view.aligned_size));
        settings
            .as_object_mut()
            .expect("settings are a table")
            .retain(|_, value| !value.is_null());
        settings
    }

    /// The label rules are no part of it, so new ones cost no new calls.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&(VERSION, self.asked_as()))
    }

    /// All that bears on its answers.
    pub fn settings(&self) -> Value {
        let mut settings = self.asked_as();
        settings["label_rules"] = json!(format!("sha256:{}", Digest::of_value(&self.rules)));
        settings
    }

    pub fn device_kind(&self) -> DeviceKind {
        let [device, precision] = if let Source::Classifier(_) = self.source {
            ["cpu", "f32"]
        } else {
            ["unknown"; 2]
        };
        DeviceKind {
            device: device.into(),
            precision: precision.into(),
        }
    }

    /// Adds what one journal tells of how the replies were obtained.
    pub fn account(&self, state: &State, provenance: &mut Provenance) {
        if let Source::Command(command) = &self.source {
            provenance.confined = Some(command.is_confined());
        }
        if let Some([first, last]) = state.asked.filter(|_| !self.is_hashed()) {
            let [first, last] = [first, last].map(|time| format!("{time:.0}"));
            let [earliest, latest] = provenance
                .asked
                .take()
                .unwrap_or([first.clone(), last.clone()]);
            provenance.asked = Some([first.min(earliest), last.max(latest)]);
            provenance.reused |= state.is_signed;
        }
        (provenance.calls, provenance.restarts) = (
            provenance.calls + state.calls,
            provenance.restarts + state.restarts,
        );
        provenance.versions.extend(state.versions.iter().cloned());
        provenance.drift = state.drift;
    }
}
