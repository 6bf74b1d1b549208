//! A recipe, which the tool trains itself.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::checkpoint::lineage_of;
use crate::data::lineage::Lineage;
use crate::nn::model::transformer::{Config, Transformer};
use crate::nn::model::{Scaling, State, Trunk};
use crate::nn::training::Recipe;
use crate::nn::training::recipe::{Layers, RANDOM_WEIGHTS};
use crate::nn::weights::{Hub, Published, WeightsFile};
use crate::record::evidence::HubSource;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

/// Reads and checks the recipe in a candidate's file, without opening its weights.
pub(super) fn recipe(keys: TomlTable) -> Result<Recipe> {
    let path = keys.path;
    let recipe: Recipe = keys.rest()?;
    recipe.check().in_file(path)?;
    Ok(recipe)
}

/// A recipe with its weights: given sources and a seed, it makes a predictor.
pub struct Learner {
    /// The candidate's file.
    pub path: PathBuf,
    /// The network that the recipe's `backbone` names.
    pub trunk: Trunk,
    /// The recipe with its defaults filled in, and its weights named by their digest.
    pub settings: Recipe,
    /// What the file of its first weights records that they learned from.
    pub lineage: Lineage,
    /// Where on the hub those weights are from, if they are.
    pub source: Option<HubSource>,
    /// `None` for random weights.
    pretrained: Option<State>,
}

impl Learner {
    /// Reads a recipe and its weights.
    pub(super) fn load(keys: TomlTable, hub: &Hub) -> Result<Self> {
        let path = keys.path;
        let folder = keys.folder();
        let recipe = recipe(keys)?;
        let Some(source) = recipe.weights.as_deref() else {
            return Err(Error::in_file(
                path,
                "`weights` is missing; give a file, \"hf:OWNER/NAME\" or \"random\"",
            ));
        };
        let cannot_open = |error| blame_weights_key(path, error);
        if let Some(model_type) = recipe.backbone.transformer() {
            let published = Published::open(source, &folder, hub).map_err(cannot_open)?;
            return Self::with_transformer(path, &recipe, model_type, published);
        }

        let trunk = Trunk::Convolutional(recipe.backbone.architecture(recipe.size()));
        if source == RANDOM_WEIGHTS {
            return Ok(Self::new(path, &recipe, trunk));
        }
        let file = WeightsFile::open(source, &folder, hub).map_err(cannot_open)?;
        let tensors = file.tensors().in_file(&file.path)?;
        let state = trunk
            .import(&tensors)
            .map_err(|cause| wrong_backbone(path, &file.path, cause))?;
        Self::new(path, &recipe, trunk).with_weights(state, &file, file.digest)
    }

    fn with_transformer(
        path: &Path,
        recipe: &Recipe,
        model_type: &str,
        published: Published,
    ) -> Result<Self> {
        let config: Config = published.config()?;
        if config.model_type != model_type {
            let cause = format!("its `model_type` is `{}`", config.model_type);
            return Err(wrong_backbone(path, &published.config_path, cause));
        }
        let cannot_open = |error| blame_weights_key(path, error);
        let [mean, deviation] = published.preprocessor().map_err(cannot_open)?.scaling()?;
        let file = &published.into_weights().map_err(cannot_open)?;
        let digest = Digest::of_value(&(file.digest, &config, mean, deviation));
        let tensors = file.tensors().in_file(&file.path)?;
        let transformer =
            Transformer::new(config, tensors, recipe.size(), Scaling { mean, deviation })
                .map_err(|cause| wrong_backbone(path, &file.path, cause))?;
        let trunk = Trunk::from(transformer);
        let state = State::zeros(trunk.architecture());
        Self::new(path, recipe, trunk).with_weights(state, file, digest)
    }

    /// A learner that starts from random weights.
    fn new(path: &Path, recipe: &Recipe, trunk: Trunk) -> Self {
        Self {
            path: path.to_owned(),
            trunk,
            settings: recipe.resolved(),
            lineage: Lineage::default(),
            source: None,
            pretrained: None,
        }
    }

    fn with_weights(mut self, state: State, file: &WeightsFile, digest: Digest) -> Result<Self> {
        self.settings.weights = Some(format!("sha256:{digest}"));
        self.lineage = lineage_of(file)?;
        self.source = file.source.clone();
        self.pretrained = Some(state);
        Ok(self)
    }

    /// Covers everything that a fit depends on, besides its data, seed and device.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&self.settings)
    }

    /// Whether only the classifier is trained, over features that are computed once.
    pub fn is_frozen(&self) -> bool {
        self.settings.train == Layers::Head
    }

    /// The seed that the trunk depends on, which is always 0 for pretrained weights.
    pub fn trunk_seed(&self, seed: u32) -> u32 {
        if self.pretrained.is_some() { 0 } else { seed }
    }

    /// The network before training, with a classifier of zeros.
    pub fn initial_state(&self, seed: u32) -> State {
        match &self.pretrained {
            Some(state) => state.clone(),
            None => State::random(self.trunk.architecture(), seed),
        }
    }
}

/// Points bad input at the recipe's `weights` key. Other failures, such as an outage, stay as they are.
fn blame_weights_key(recipe: &Path, error: Error) -> Error {
    if error.is_bad_input() {
        Error::in_file(recipe, format!("`weights`: {error}"))
    } else {
        error
    }
}

fn wrong_backbone(recipe: &Path, file: &Path, cause: impl Display) -> Error {
    let recipe = recipe.display();
    let cause = format!("it does not fit the `backbone` of {recipe}: {cause}");
    Error::in_file(file, cause)
}
