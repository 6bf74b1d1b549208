//! A fit as a safetensors file that PyTorch loads, and the candidate that audits such a file.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Learner;
use crate::nn::model::transformer::{Config, Transformer};
use crate::nn::model::{Architecture, Backbone, Scaling, State};
use crate::nn::training::Recipe;
use crate::nn::training::recipe::Layers;
use crate::nn::weights::{Hub, WeightsFile};
use crate::record::emotion::Emotion;
use crate::record::protocol::Sources;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;
use crate::util::toml_table::TomlTable;

const FORMAT: u32 = 1;
/// The one key of the file's metadata. Its value is JSON.
const METADATA_KEY: &str = "fer-audit";

/// What it takes to use the weights. Channel `c` of the input is `(grey - mean[c]) / deviation[c]`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Card {
    format: u32,
    backbone: Backbone,
    size: usize,
    mean: [f32; 3],
    deviation: [f32; 3],
    /// In the order of the classifier's outputs.
    classes: Vec<Emotion>,
    sources: Sources,
    /// For a transformer, the part of its `config.json` that bears on the features.
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Config>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    weights: String,
}

pub struct Checkpoint {
    pub path: PathBuf,
    /// With a transformer, only the classifier on its features.
    pub architecture: Architecture,
    pub transformer: Option<Transformer>,
    pub state: State,
    /// The digest of its file.
    pub weights: Digest,
    card: Card,
}

impl Checkpoint {
    /// The file of a fit, whose `state` has both trunk and classifier.
    pub fn export(learner: &Learner, sources: Sources, state: &State) -> Vec<u8> {
        let Learner {
            architecture,
            transformer,
            settings,
            ..
        } = learner;
        let Scaling { mean, deviation } = transformer
            .as_ref()
            .map_or(architecture.scaling(), |trunk| trunk.scaling);
        let (backbone, size, classes) = (settings.backbone, settings.side(), Emotion::ALL.into());
        let config = transformer.as_ref().map(|trunk| trunk.config.clone());
        let card = Card {
            format: FORMAT,
            backbone,
            size,
            mean,
            deviation,
            classes,
            sources,
            config,
        };
        let metadata = HashMap::from([(
            METADATA_KEY.to_owned(),
            serde_json::to_string(&card).expect("a card is plain data"),
        )]);
        let mut tensors = state
            .export(architecture)
            .expect("a state fits its own architecture");
        tensors.extend(transformer.iter().flat_map(|trunk| trunk.tensors.clone()));
        safetensors::serialize(tensors, Some(metadata)).expect("every tensor is whole")
    }

    pub(super) fn load(keys: TomlTable, hub: &Hub) -> Result<Self> {
        let (path, folder) = (keys.path.to_owned(), keys.folder());
        let file = WeightsFile::open(&keys.rest::<Settings>()?.weights, &folder, hub)?;
        let (tensors, fault) = (file.tensors().in_file(&file.path)?, |cause: &str| {
            Error::in_file(&file.path, cause)
        });
        let card = file.metadata(METADATA_KEY).ok_or_else(|| {
            fault("it does not say how to use its weights; make it with `fer-audit export`")
        })?;
        let card: Card = files::versioned_json(card.as_bytes(), FORMAT).in_file(&file.path)?;
        Recipe {
            backbone: card.backbone,
            size: Some(card.size),
            train: Layers::Head,
            ..Recipe::default()
        }
        .check()
        .in_file(&file.path)?;
        let scaling = Scaling {
            mean: card.mean,
            deviation: card.deviation,
        };
        let altered = || {
            fault(
                "its scaling or its order of classes is not what `fer-audit export` writes for it",
            )
        };
        let (architecture, transformer, trunk) = if card.backbone.transformer().is_some() {
            let transformer = Transformer::new(
                card.config.clone().ok_or_else(altered)?,
                tensors.clone(),
                card.size,
                scaling,
            )
            .in_file(&file.path)?;
            let head = Architecture::head_only(transformer.width());
            let zeros = State::zeros(&head);
            (head, Some(transformer), zeros)
        } else {
            let architecture = card.backbone.architecture(card.size);
            let trunk = State::import(&architecture, &tensors).in_file(&file.path)?;
            (architecture, None, trunk)
        };
        if card.classes != Emotion::ALL
            || (transformer.is_none() && scaling != architecture.scaling())
        {
            return Err(altered());
        }
        let state = trunk
            .with_head_from(&architecture, &tensors)
            .in_file(&file.path)?;
        Ok(Self {
            path,
            architecture,
            transformer,
            state,
            weights: file.digest,
            card,
        })
    }

    pub fn side(&self) -> usize {
        self.card.size
    }

    pub(super) fn sources(&self) -> &Sources {
        &self.card.sources
    }

    pub(super) fn settings(&self) -> serde_json::Value {
        let weights = format!("sha256:{}", self.weights);
        serde_json::json!({"backbone": self.card.backbone, "size": self.card.size, "weights": weights})
    }
}
