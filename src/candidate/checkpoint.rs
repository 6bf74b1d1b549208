//! A fit as a safetensors file that PyTorch loads, and the candidate that audits such a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Learner, own_keys};
use crate::digest::Digest;
use crate::emotion::Emotion;
use crate::engine::Device;
use crate::error::{Error, InFile, Result};
use crate::evidence::Identity;
use crate::files;
use crate::model::{Architecture, Backbone, State};
use crate::protocol::Sources;
use crate::train::Recipe;
use crate::weights::WeightsFile;

const FORMAT: u32 = 1;
/// The one key of the file's metadata. Its value is JSON.
const METADATA_KEY: &str = "fer-audit";

/// What it takes to use the weights. Channel `c` of the input is `(grey - mean[c]) / deviation[c]`.
#[derive(PartialEq, Serialize, Deserialize)]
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
}

impl Card {
    fn new(backbone: Backbone, architecture: &Architecture, sources: Sources) -> Self {
        let (size, scaling) = (architecture.side(), architecture.scaling());
        Self {
            format: FORMAT,
            backbone,
            size,
            mean: scaling.mean,
            deviation: scaling.deviation,
            classes: Emotion::ALL.into(),
            sources,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    weights: String,
    trained_on: Option<Sources>,
}

pub struct Checkpoint {
    pub path: PathBuf,
    pub name: String,
    pub architecture: Architecture,
    pub state: State,
    /// The digest of its file.
    pub weights: Digest,
    declared: Option<Sources>,
    card: Card,
}

impl Checkpoint {
    /// The file of a fit, whose `state` has both trunk and classifier.
    pub fn export(learner: &Learner, sources: Sources, state: &State) -> Vec<u8> {
        let card = Card::new(learner.settings.backbone, &learner.architecture, sources);
        let metadata =
            HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&card).expect("a card is plain data"))]);
        let tensors = state.export(&learner.architecture).expect("a state fits its own architecture");
        safetensors::serialize(tensors, Some(metadata)).expect("every tensor is whole")
    }

    pub(super) fn load(path: &Path, name: String) -> Result<Self> {
        let Keys { weights, trained_on } = own_keys(path, &["name", "kind"])?;
        let file = WeightsFile::open(&weights, &files::folder_of(path))?;
        let (tensors, fault) = (file.tensors().in_file(&file.path)?, |cause: &str| Error::in_file(&file.path, cause));
        let card = file
            .metadata(METADATA_KEY)
            .ok_or_else(|| fault("it does not say how to use its weights; make it with `fer-audit export`"))?;
        let card: Card = files::versioned_json(card.as_bytes(), FORMAT).in_file(&file.path)?;
        Recipe { backbone: card.backbone, size: Some(card.size), ..Recipe::default() }.check().in_file(&file.path)?;
        let architecture = card.backbone.architecture(card.size);
        if card != Card::new(card.backbone, &architecture, card.sources.clone()) {
            return Err(fault(
                "its scaling or its order of classes is not the one that `fer-audit export` writes for this backbone",
            ));
        }
        let state = State::import(&architecture, &tensors)
            .and_then(|trunk| trunk.with_head_from(&architecture, &tensors))
            .in_file(&file.path)?;
        Ok(Self { path: path.to_owned(), name, architecture, state, weights: file.digest, declared: trained_on, card })
    }

    /// The corpora of a suite that it was trained on, or `None` if that is not declared. A corpus that its own
    /// file names counts, whatever is declared.
    pub fn trained_on(&self, corpora: &[&str]) -> Result<Option<Sources>> {
        let Some(declared) = &self.declared else { return Ok(None) };
        if let Some(unknown) = declared.iter().find(|name| !corpora.contains(&name.as_str())) {
            return Err(Error::in_file(
                &self.path,
                format!(
                    "`trained_on` names `{unknown}`; list only corpora of the suite, which are {}",
                    corpora.join(", ")
                ),
            ));
        }
        let was_seen = |name: &&&str| declared.iter().chain(&self.card.sources).any(|seen| seen == **name);
        Ok(Some(corpora.iter().filter(was_seen).map(|&name| name.to_owned()).collect()))
    }

    pub fn identity(&self, device: &Device) -> Identity {
        let settings = serde_json::json!({"backbone": self.card.backbone, "size": self.card.size, "weights": format!("sha256:{}", self.weights)});
        let (device, precision) = (device.kind().into(), device.precision().into());
        Identity {
            name: self.name.clone(),
            kind: "checkpoint".into(),
            digest: Digest::of_value(&settings),
            settings,
            seeds: 1,
            device,
            precision,
        }
    }
}
