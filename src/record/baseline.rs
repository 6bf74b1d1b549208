//! Stored baselines: a recipe's within-corpus answers, image by image, bound to the data that they are of.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::evidence::{Answer, Identity};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 30;

/// All that a baseline depends on. The device is not part of it: one made on a GPU serves any machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// The corpus's name.
    pub corpus: String,
    /// The digest of its manifest.
    pub manifest: Digest,
    /// The digest of the training and validation images, once copies are left out, and of how faces are prepared.
    pub training: Digest,
    /// The digest of the recipe's settings.
    pub recipe: Digest,
    /// The number of seeds.
    pub seeds: u32,
}

/// One corpus's baseline.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// What it was made from.
    pub binding: Binding,
    /// The recipe, and the device that ran it.
    pub identity: Identity,
    /// Each seed's answers, in the order of the manifest's test images.
    pub answers: Vec<Vec<Answer>>,
}

/// A baseline's file.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    /// Of the canonical JSON of `baseline`.
    sha256: Digest,
    baseline: serde_json::Value,
}

impl Binding {
    /// Where the baseline is stored. A changed recipe or corpus gets a new name, so none is ever overwritten.
    pub fn path(&self, workspace: &Path) -> PathBuf {
        let name = format!("{}.{}.json", self.corpus, Digest::of_value(self).short());
        workspace.join("baselines").join(name)
    }
}

impl Baseline {
    /// The stored baseline with this binding, if there is one. `test_images` counts the corpus's test images.
    pub fn load(workspace: &Path, binding: &Binding, test_images: usize) -> Result<Option<Self>> {
        let path = binding.path(workspace);
        if !path.exists() {
            return Ok(None);
        }
        let bytes = files::read(&path, MAX_BYTES).in_file(&path)?;
        let stored: Stored =
            files::versioned_json(&bytes, FORMAT).map_err(|cause| damaged(&path, cause))?;
        let is_intact = Digest::of_value(&stored.baseline) == stored.sha256;
        let baseline: Self =
            serde_json::from_value(stored.baseline).map_err(|cause| damaged(&path, cause))?;
        if !is_intact || baseline.binding != *binding || !baseline.is_whole(test_images) {
            return Err(damaged(&path, "it was changed after it was stored"));
        }
        Ok(Some(baseline))
    }

    /// Whether every seed has answered every test image.
    fn is_whole(&self, test_images: usize) -> bool {
        self.answers.len() == self.binding.seeds as usize
            && self.answers.iter().all(|seed| seed.len() == test_images)
    }

    /// Stores it in the workspace, at the path that its binding gives.
    pub fn save(&self, workspace: &Path) -> Result<()> {
        // By way of text, which keeps an f32 as short as it was.
        let baseline = serde_json::to_vec(self)
            .and_then(|text| serde_json::from_slice(&text))
            .expect("a baseline is plain data");
        let stored = Stored {
            format: FORMAT,
            sha256: Digest::of_value(&baseline),
            baseline,
        };
        let mut bytes = serde_json::to_vec(&stored).expect("a baseline is plain data");
        bytes.push(b'\n');
        files::publish(&self.binding.path(workspace), &bytes)
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let advice = "restore it, or delete it to have it made again";
    Error::in_file(path, format!("{cause}; {advice}"))
}
