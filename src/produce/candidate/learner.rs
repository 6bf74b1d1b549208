//! A recipe, which the tool trains itself.

use std::path::PathBuf;

use crate::nn::model::transformer::{Config, Transformer};
use crate::nn::model::{Architecture, Scaling, State};
use crate::nn::training::Recipe;
use crate::nn::training::recipe::RANDOM_WEIGHTS;
use crate::nn::weights::{Hub, Published, WeightsFile};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

pub(super) fn recipe(keys: TomlTable) -> Result<Recipe> {
    let path = keys.path;
    let recipe: Recipe = keys.rest()?;
    recipe.check().in_file(path).map(|()| recipe)
}

/// A recipe with its weights: given sources and a seed, it makes a predictor.
pub struct Learner {
    pub path: PathBuf,
    /// With a transformer, only the classifier on its features.
    pub architecture: Architecture,
    pub transformer: Option<Transformer>,
    /// The recipe with its defaults filled in, and its weights named by their digest.
    pub settings: Recipe,
    /// `None` for random weights.
    pretrained: Option<State>,
}

impl Learner {
    pub(super) fn load(keys: TomlTable, hub: &Hub) -> Result<Self> {
        let (path, folder) = (keys.path, keys.folder());
        let recipe = recipe(keys)?;
        let Some(source) = recipe.weights.as_deref() else {
            return Err(Error::in_file(
                path,
                "`weights` is missing; give a file, \"hf:OWNER/NAME\" or \"random\"",
            ));
        };
        let of_weights = |error| match error {
            Error::Input(_) | Error::File { .. } => {
                Error::in_file(path, format!("`weights`: {error}"))
            }
            other => other,
        };
        let misfit = |weights: &WeightsFile, cause: String| {
            Error::in_file(
                &weights.path,
                format!(
                    "it does not fit the `backbone` of {}: {cause}",
                    path.display()
                ),
            )
        };
        let learner = |architecture, transformer, pretrained, digest: Option<Digest>| {
            let weights =
                Some(digest.map_or(RANDOM_WEIGHTS.into(), |digest| format!("sha256:{digest}")));
            let settings = Recipe {
                weights,
                ..recipe.resolved()
            };
            Ok(Self {
                path: path.to_owned(),
                architecture,
                transformer,
                settings,
                pretrained,
            })
        };
        if let Some(model_type) = recipe.backbone.transformer() {
            let published = Published::open(source, &folder, hub).map_err(of_weights)?;
            let (config, [mean, deviation]): (Config, _) =
                (published.config()?, published.scaling()?);
            let weights = &published.weights;
            if config.model_type != model_type {
                return Err(misfit(
                    weights,
                    format!("its `model_type` is `{}`", config.model_type),
                ));
            }
            let digest = Digest::of_value(&(weights.digest, &config, mean, deviation));
            let tensors = weights.tensors().in_file(&weights.path)?;
            let transformer =
                Transformer::new(config, tensors, recipe.side(), Scaling { mean, deviation })
                    .map_err(|cause| misfit(weights, cause.to_string()))?;
            let head = Architecture::head_only(transformer.width());
            let zeros = State::zeros(&head);
            return learner(head, Some(transformer), Some(zeros), Some(digest));
        }
        let architecture = recipe.backbone.architecture(recipe.side());
        if source == RANDOM_WEIGHTS {
            return learner(architecture, None, None, None);
        }
        let weights = WeightsFile::open(source, &folder, hub).map_err(of_weights)?;
        let state = State::import(&architecture, &weights.tensors().in_file(&weights.path)?);
        learner(
            architecture,
            None,
            Some(state.map_err(|cause| misfit(&weights, cause))?),
            Some(weights.digest),
        )
    }

    /// Covers everything that a fit depends on, besides its data, seed and device.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&self.settings)
    }

    /// The seed that the trunk depends on, which is always 0 for pretrained weights.
    pub fn trunk_seed(&self, seed: u32) -> u32 {
        if self.pretrained.is_some() { 0 } else { seed }
    }

    /// The network before training, with a classifier of zeros.
    pub fn trunk(&self, seed: u32) -> State {
        self.pretrained
            .clone()
            .unwrap_or_else(|| State::random(&self.architecture, seed))
    }
}
