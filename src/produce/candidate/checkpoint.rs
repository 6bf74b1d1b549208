//! A fit as a safetensors file that PyTorch loads, and the candidate that audits such a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Learner;
use crate::data::lineage::Lineage;
use crate::nn::model::transformer::{Config, Transformer};
use crate::nn::model::{Backbone, Scaling, State, Trunk};
use crate::nn::training::Recipe;
use crate::nn::training::recipe::Layers;
use crate::nn::weights::{Hub, Tensors, WeightsFile};
use crate::record::emotion::Emotion;
use crate::record::evidence::HubSource;
use crate::record::protocol::Sources;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;
use crate::util::toml_table::TomlTable;

/// The version of [`Metadata`].
const FORMAT: u32 = 2;
/// The version of release 0.2.0, which names its sources and has no `lineage`. It is read, and never written.
const WITHOUT_LINEAGE: u32 = 1;
/// The one key of the file's metadata. Its value is JSON.
const METADATA_KEY: &str = "fer-audit";
const NO_METADATA: &str = "it does not say how to use its weights; make it with `fer-audit export`";
const ALTERED: &str =
    "its scaling or its order of classes is not what `fer-audit export` writes for it";

/// What it takes to use the weights. Channel `c` of the input is `(grey - mean[c]) / deviation[c]`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    format: u32,
    backbone: Backbone,
    size: usize,
    mean: [f32; 3],
    deviation: [f32; 3],
    /// In the order of the classifier's outputs.
    classes: Vec<Emotion>,
    sources: Sources,
    /// Those sources, and all that the weights had learned from before.
    lineage: Option<Lineage>,
    /// For a transformer, the part of its `config.json` that bears on the features.
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Config>,
}

impl Metadata {
    /// Reads it, if the file has any.
    fn find(file: &WeightsFile) -> Result<Option<Self>> {
        let Some(json) = file.metadata(METADATA_KEY) else {
            return Ok(None);
        };
        files::json_of_formats(json.as_bytes(), WITHOUT_LINEAGE..=FORMAT).in_file(&file.path)
    }

    /// Reads it, and checks that its backbone takes faces of its size.
    fn read(file: &WeightsFile) -> Result<Self> {
        let Some(metadata) = Self::find(file)? else {
            return Err(Error::in_file(&file.path, NO_METADATA));
        };
        let recipe = Recipe {
            backbone: metadata.backbone,
            size: Some(metadata.size),
            train: Layers::Head,
            ..Recipe::default()
        };
        recipe.check().in_file(&file.path)?;
        Ok(metadata)
    }

    fn take_lineage(&mut self) -> Lineage {
        let by_names = || Lineage::of_names(self.sources.clone());
        self.lineage.take().unwrap_or_else(by_names)
    }

    fn scaling(&self) -> Scaling {
        Scaling {
            mean: self.mean,
            deviation: self.deviation,
        }
    }

    /// The trunk that it describes. `tensors` are those of the file at `path`.
    fn trunk(&self, tensors: &Tensors, path: &Path) -> Result<Trunk> {
        if self.backbone.transformer().is_none() {
            return Ok(Trunk::Convolutional(self.backbone.architecture(self.size)));
        }
        let Some(config) = self.config.clone() else {
            return Err(Error::in_file(path, ALTERED));
        };
        let transformer =
            Transformer::new(config, tensors.clone(), self.size, self.scaling()).in_file(path)?;
        Ok(transformer.into())
    }
}

/// What a file of weights records that they learned from. It is empty unless `fer-audit export` wrote the file.
pub(super) fn lineage_of(file: &WeightsFile) -> Result<Lineage> {
    let metadata = Metadata::find(file)?;
    Ok(metadata.map_or_else(Lineage::default, |mut metadata| metadata.take_lineage()))
}

/// The keys of a candidate's file that are a checkpoint's own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    weights: String,
}

/// A network that is already trained, read from a file that `fer-audit export` wrote.
pub struct Checkpoint {
    /// The candidate's file.
    pub path: PathBuf,
    /// The network that the metadata describes.
    pub trunk: Trunk,
    /// The numbers of the trunk's architecture, classifier included.
    pub state: State,
    /// The digest of the file of weights.
    pub weights: Digest,
    /// What that file records that they learned from.
    pub lineage: Lineage,
    /// Where on the hub that file is from, if it is.
    pub source: Option<HubSource>,
    metadata: Metadata,
}

impl Checkpoint {
    /// The file of a fit, whose `state` has both trunk and classifier.
    pub fn export(learner: &Learner, sources: Sources, lineage: Lineage, state: &State) -> Vec<u8> {
        let Scaling { mean, deviation } = learner.trunk.scaling();
        let metadata = Metadata {
            format: FORMAT,
            backbone: learner.settings.backbone,
            size: learner.settings.size(),
            mean,
            deviation,
            classes: Emotion::ALL.into(),
            sources,
            lineage: Some(lineage),
            config: learner.trunk.config().cloned(),
        };
        let json = serde_json::to_string(&metadata).expect("metadata is plain data");
        let header = HashMap::from([(METADATA_KEY.to_owned(), json)]);
        safetensors::serialize(learner.trunk.export(state), Some(header))
            .expect("every tensor is whole")
    }

    /// Reads the file of weights that a candidate's file names.
    pub(super) fn load(keys: TomlTable, hub: &Hub) -> Result<Self> {
        let path = keys.path.to_owned();
        let folder = keys.folder();
        let settings: Settings = keys.rest()?;
        let file = WeightsFile::open(&settings.weights, &folder, hub)?;
        let tensors = file.tensors().in_file(&file.path)?;
        let mut metadata = Metadata::read(&file)?;
        let trunk = metadata.trunk(&tensors, &file.path)?;
        let state = trunk.import(&tensors).in_file(&file.path)?;
        // A convolutional trunk has its own scaling. A transformer takes the one that the file gives.
        let is_rescaled = trunk.is_convolutional() && metadata.scaling() != trunk.scaling();
        if metadata.classes != Emotion::ALL || is_rescaled {
            return Err(Error::in_file(&file.path, ALTERED));
        }
        let state = state
            .with_head_from(trunk.architecture(), &tensors)
            .in_file(&file.path)?;
        Ok(Self {
            path,
            trunk,
            state,
            weights: file.digest,
            source: file.source,
            lineage: metadata.take_lineage(),
            metadata,
        })
    }

    /// The width and height of the faces that it reads, in pixels.
    pub fn size(&self) -> usize {
        self.metadata.size
    }

    /// What identifies it in an audit.
    pub(super) fn settings(&self) -> serde_json::Value {
        serde_json::json!({
            "backbone": self.metadata.backbone,
            "size": self.metadata.size,
            "weights": format!("sha256:{}", self.weights),
        })
    }
}
