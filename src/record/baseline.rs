//! Stored baselines: a recipe's within-corpus answers, image by image, bound to the data that they are of.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::evidence::{Answer, Identity};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const FORMAT: u32 = 1;
const LIMIT: u64 = 1 << 30;

/// What a baseline is the baseline of. The device is not part of it: one made on a GPU serves any machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub corpus: String,
    pub manifest: Digest,
    /// The training and validation images, once copies are left out, and how faces are prepared.
    pub training: Digest,
    pub recipe: Digest,
    pub seeds: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    pub binding: Binding,
    pub identity: Identity,
    /// For each seed, in the order of the manifest's test images.
    pub answers: Vec<Vec<Answer>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    /// Of the canonical JSON of `baseline`.
    sha256: Digest,
    baseline: serde_json::Value,
}

impl Binding {
    /// A changed recipe or corpus gets a new name, so no stored baseline is ever overwritten.
    pub fn path(&self, workspace: &Path) -> PathBuf {
        workspace.join("baselines").join(format!(
            "{}.{}.json",
            self.corpus,
            Digest::of_value(self).short()
        ))
    }
}

impl Baseline {
    pub fn load(workspace: &Path, binding: &Binding, test_images: usize) -> Result<Option<Self>> {
        let path = binding.path(workspace);
        if !path.exists() {
            return Ok(None);
        }
        let refuse = |cause: String| {
            Error::in_file(
                &path,
                format!("{cause}; restore it, or delete it to have it made again"),
            )
        };
        let stored: Stored =
            files::versioned_json(&files::read(&path, LIMIT).in_file(&path)?, FORMAT)
                .map_err(refuse)?;
        let is_intact = Digest::of_value(&stored.baseline) == stored.sha256;
        let baseline: Self =
            serde_json::from_value(stored.baseline).map_err(|cause| refuse(cause.to_string()))?;
        let is_whole = baseline.answers.len() == binding.seeds as usize
            && baseline
                .answers
                .iter()
                .all(|answers| answers.len() == test_images);
        if is_intact && is_whole && baseline.binding == *binding {
            return Ok(Some(baseline));
        }
        Err(refuse("it was changed after it was stored".into()))
    }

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
        files::publish(
            &self.binding.path(workspace),
            &[
                serde_json::to_vec(&stored).expect("a baseline is plain data"),
                vec![b'\n'],
            ]
            .concat(),
        )
    }
}
