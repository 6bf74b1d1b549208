//! A recipe, which the tool trains itself.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Kind, own_keys};
use crate::digest::Digest;
use crate::engine::Device;
use crate::error::{Error, InFile, Result};
use crate::evidence::Identity;
use crate::files;
use crate::model::{Architecture, State};
use crate::train::Recipe;
use crate::train::recipe::RANDOM_WEIGHTS;
use crate::weights::WeightsFile;

const MOST_SEEDS: u32 = 1000;

/// The keys that are not about one fit.
#[derive(Deserialize)]
struct Common {
    name: String,
    kind: Kind,
    #[serde(default = "papers_seeds")]
    seeds: u32,
}

fn papers_seeds() -> u32 {
    5
}

/// A candidate's file, before any weights are fetched.
pub struct RecipeFile {
    pub path: PathBuf,
    pub name: String,
    pub seeds: u32,
    pub recipe: Recipe,
}

impl RecipeFile {
    pub fn load(path: &Path) -> Result<Self> {
        let Common { name, kind, seeds } = files::read_toml(path)?;
        if kind != Kind::Recipe {
            return Err(Error::in_file(path, "this needs `kind = \"recipe\"`"));
        }
        if !(1..=MOST_SEEDS).contains(&seeds) {
            return Err(Error::in_file(path, format!("`seeds` is a count, from 1 to {MOST_SEEDS}")));
        }
        let recipe: Recipe = own_keys(path, &["name", "kind", "seeds"])?;
        recipe.check().in_file(path)?;
        Ok(Self { path: path.to_owned(), name, seeds, recipe })
    }
}

/// A recipe with its weights: given sources and a seed, it makes a predictor.
pub struct Learner {
    pub file: RecipeFile,
    pub architecture: Architecture,
    /// The recipe with its defaults filled in, and its weights named by their digest.
    pub settings: Recipe,
    /// `None` for random weights.
    pretrained: Option<State>,
}

impl Learner {
    pub fn load(path: &Path) -> Result<Self> {
        let file = RecipeFile::load(path)?;
        let recipe = &file.recipe;
        let weights = match recipe.weights.as_deref() {
            None => {
                return Err(Error::in_file(path, "`weights` is missing; give a file, \"hf:OWNER/NAME\" or \"random\""));
            }
            Some(RANDOM_WEIGHTS) => None,
            Some(source) => Some(WeightsFile::open(source, &files::folder_of(path)).map_err(|error| match error {
                Error::Input(cause) => Error::in_file(path, format!("`weights`: {cause}")),
                other => other,
            })?),
        };
        let named = weights.as_ref().map_or(RANDOM_WEIGHTS.into(), |weights| format!("sha256:{}", weights.digest));
        let settings = Recipe { weights: Some(named), ..recipe.resolved() };
        let architecture = recipe.backbone.architecture(recipe.side());
        let import = |weights: WeightsFile| {
            let fault = |cause| format!("it does not fit the `backbone` of {}: {cause}", path.display());
            weights
                .tensors()
                .and_then(|tensors| State::import(&architecture, &tensors).map_err(fault))
                .in_file(&weights.path)
        };
        let pretrained = weights.map(import).transpose()?;
        Ok(Self { file, architecture, settings, pretrained })
    }

    /// Covers everything that a fit depends on, besides its data, seed and device.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&self.settings)
    }

    pub fn identity(&self, device: &Device) -> Identity {
        Identity {
            name: self.file.name.clone(),
            kind: "recipe".into(),
            digest: self.digest(),
            settings: serde_json::to_value(&self.settings).expect("a recipe is plain data"),
            seeds: self.file.seeds,
            device: device.kind().into(),
            precision: device.precision().into(),
        }
    }

    /// The seed that the trunk depends on, which is always 0 for pretrained weights.
    pub fn trunk_seed(&self, seed: u32) -> u32 {
        if self.pretrained.is_some() { 0 } else { seed }
    }

    /// The network before training, with a classifier of zeros.
    pub fn trunk(&self, seed: u32) -> State {
        self.pretrained.clone().unwrap_or_else(|| State::random(&self.architecture, seed))
    }
}
