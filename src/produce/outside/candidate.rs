//! An outside candidate of any kind, with the guards that no kind can skip.
//!
//! - Upload: no image goes to a server unless every corpus allows it.
//! - Identity: replies are keyed by the model's settings and by what it was shown.
//! - Labels: every label of a reply is known.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::Deserialize;
use serde_json::{Value, json};

use super::batch::Batch;
use super::images::{ImageInput, ImageRequest, Images, View};
use super::journal::{Event, JournalState};
use super::model::{Location, OutsideModel};
use super::recorded::Recorded;
use crate::data::suite::Suite;
use crate::engine::Device;
use crate::nn::face::Crop;
use crate::record::evidence::{AllLow, DeviceKind, HubSource, Rules};
use crate::record::labels::Labels;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

/// Raised whenever a candidate would be shown other pixels, or its reply read differently.
const VERSION: u32 = 1;
const ALIGNED_SIZES: RangeInclusive<usize> = 16..=4096;

/// Someone else's model, with what it is shown and how its replies are read.
pub struct Outside {
    /// The candidate's file.
    pub path: PathBuf,
    /// What it is shown of each image.
    pub view: View,
    /// How its labels and scores become one of the seven classes.
    pub rules: Rules,
    /// Whether it has found no face in a crop, since it was loaded.
    pub(super) has_missed_face: AtomicBool,
    /// Private, so that it can be reached only through the guards.
    model: Box<dyn OutsideModel>,
}

/// The keys that every kind's file may have.
#[derive(Deserialize)]
struct CommonKeys {
    input: Option<ImageInput>,
    aligned_size: Option<usize>,
    crop: Option<Crop>,
    #[serde(default)]
    labels: Labels,
    least_score: Option<f64>,
    when_all_low: Option<AllLow>,
}

impl CommonKeys {
    const NAMES: [&str; 6] = [
        "input",
        "aligned_size",
        "crop",
        "labels",
        "least_score",
        "when_all_low",
    ];

    fn view(&self, model: &dyn OutsideModel, path: &Path) -> Result<View> {
        let input = self.input.unwrap_or(model.default_input());
        if let Some(size) = self.aligned_size
            && (input == ImageInput::Original || !ALIGNED_SIZES.contains(&size))
        {
            let cause = "`aligned_size` is from 16 to 4096, and is only for `input = \"aligned\"`";
            return Err(Error::in_file(path, cause));
        }
        if input == ImageInput::Original && self.crop.is_some() {
            return Err(Error::in_file(
                path,
                "`crop` is only for `input = \"aligned\"`",
            ));
        }
        if input == ImageInput::Aligned && matches!(model.location(), Location::Recorded(_)) {
            return Err(Error::in_file(path, "recorded answers take no `input`"));
        }
        Ok(View {
            input,
            aligned_size: self.aligned_size,
            crop: self.crop.unwrap_or_default(),
        })
    }

    fn into_rules(self, model: &dyn OutsideModel, path: &Path) -> Result<Rules> {
        if self.least_score.is_some_and(|least| !least.is_finite()) {
            return Err(Error::in_file(path, "`least_score` must be a number"));
        }
        let mut rules = model.default_rules();
        rules.labels.0.extend(self.labels.0);
        rules.least_score = self.least_score.or(rules.least_score);
        rules.when_all_low = self.when_all_low.unwrap_or_default();
        if self.when_all_low.is_some() && rules.least_score.is_none() {
            return Err(Error::in_file(path, "`when_all_low` needs `least_score`"));
        }
        Ok(rules)
    }
}

impl Outside {
    /// Reads the keys that all kinds share, and leaves the rest to `load_model`.
    pub fn load<Model: OutsideModel + 'static>(
        mut keys: TomlTable,
        load_model: impl FnOnce(TomlTable) -> Result<Model>,
    ) -> Result<Self> {
        let path = keys.path;
        let common: CommonKeys = keys.part(&CommonKeys::NAMES)?;
        let model = load_model(keys)?;
        let outside = Self {
            path: path.to_owned(),
            view: common.view(&model, path)?,
            rules: common.into_rules(&model, path)?,
            has_missed_face: AtomicBool::new(false),
            model: Box::new(model),
        };
        outside.check_labels(outside.model.known_labels().iter().map(String::as_str))?;
        Ok(outside)
    }

    /// Checks the keys that all kinds share, and gives back the rest.
    pub fn without_common_keys(mut keys: TomlTable) -> Result<TomlTable> {
        keys.part::<CommonKeys>(&CommonKeys::NAMES)?;
        Ok(keys)
    }

    /// Refuses a candidate that would upload images, unless every corpus allows that. It reads no image.
    pub fn check(&self, suite: &Suite) -> Result<()> {
        match self.model.location() {
            Location::Remote
            | Location::Subprocess {
                has_network: true, ..
            } => suite.check_upload(&format!("auditing {}", self.path.display())),
            Location::Recorded(_) | Location::InProcess | Location::Subprocess { .. } => Ok(()),
        }
    }

    /// Where its model runs.
    pub(super) fn location(&self) -> Location<'_> {
        self.model.location()
    }

    /// Takes up the replies that an earlier run left in a batch's journal, unless the model now answers otherwise.
    pub fn resume(&self, batch: &Batch) -> Result<()> {
        self.check(&batch.images.workspace.suite)?;
        self.model.check_earlier_replies(batch)?;
        batch.journal.add(Event::Resumed)
    }

    /// Has the model answer a batch, behind the guard on uploads.
    pub fn predict(&self, batch: &Batch) -> Result<()> {
        self.check(&batch.images.workspace.suite)?;
        self.model.predict(batch)
    }

    /// Refuses a finished journal that the candidate's guards would have stopped.
    pub fn check_guards(&self, state: &JournalState) -> Result<()> {
        self.model.check_guards(state)
    }

    /// Fails on the first label that the rules neither map nor skip.
    pub(super) fn check_labels<'a>(&self, labels: impl IntoIterator<Item = &'a str>) -> Result<()> {
        for label in labels {
            self.rules.labels.class(label).in_file(&self.path)?;
        }
        Ok(())
    }

    /// The file of its replies, if they were recorded elsewhere.
    pub fn recorded(&self) -> Option<&Recorded> {
        match self.model.location() {
            Location::Recorded(recorded) => Some(recorded),
            _ => None,
        }
    }

    /// Whether it is shown aligned faces, and not whole pictures.
    pub fn needs_faces(&self) -> bool {
        self.view.input == ImageInput::Aligned
    }

    /// Whether its settings pin the model's content, so that its replies may serve a later audit.
    pub fn is_hashed(&self) -> bool {
        self.model.is_hashed()
    }

    /// For a program, the digest of each of its own files, by its path from the candidate's folder.
    pub fn own_files(&self) -> Option<&BTreeMap<String, Digest>> {
        self.model.own_files()
    }

    /// Where on the hub its weights are from, if they are.
    pub fn source(&self) -> Option<&HubSource> {
        self.model.source()
    }

    /// Lines for `--dry-run` on what it would cost to predict these images.
    pub fn describe_cost(&self, images: &Images, pending: &[&ImageRequest]) -> Result<Vec<String>> {
        self.model.describe_cost(images, pending)
    }

    /// All that bears on its replies: the model's own settings, and what it is shown.
    fn reply_settings(&self) -> Value {
        let mut settings = self.model.settings();
        if self.recorded().is_some() {
            return settings;
        }
        settings["input"] = json!(self.view.input);
        settings["aligned_size"] = json!(self.view.aligned_size);
        // The default is left out, so that candidates from before there was a choice keep their digests.
        if self.view.crop != Crop::default() {
            settings["crop"] = json!(self.view.crop);
        }
        let fields = settings.as_object_mut().expect("settings are a table");
        fields.retain(|_, value| !value.is_null());
        settings
    }

    /// The key of its replies. The label rules are no part of it, so new rules cost no new calls.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&(VERSION, self.reply_settings()))
    }

    /// All that bears on its answers: what bears on its replies, the guards on them, and the label rules.
    pub fn settings(&self) -> Value {
        let mut settings = self.reply_settings();
        for (key, value) in self.model.guards() {
            settings[key] = value;
        }
        settings["label_rules"] = json!(format!("sha256:{}", Digest::of_value(&self.rules)));
        settings
    }

    /// What it would run on, given the audit's devices, if the tool runs it itself.
    pub fn own_device_kind(&self, devices: &[Device]) -> Option<DeviceKind> {
        self.model.device_kind(devices)
    }

    /// The same, as an audit records it of any kind of candidate.
    pub fn device_kind(&self, devices: &[Device]) -> DeviceKind {
        self.own_device_kind(devices).unwrap_or_else(|| DeviceKind {
            device: "unknown".into(),
            precision: "unknown".into(),
        })
    }

    /// What made a journal's replies. Release 0.2.0 named no device, and ran models only on the CPU.
    pub fn device_kind_of(&self, state: &JournalState) -> DeviceKind {
        let named = state.device_kind.clone();
        named.unwrap_or_else(|| self.device_kind(&[Device::Cpu]))
    }
}
