//! What is audited, read from its file.

mod checkpoint;
mod learner;

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::checkpoint::Checkpoint;
pub use self::learner::{Learner, RecipeFile};
use crate::engine::Device;
use crate::error::{Error, InFile, Result};
use crate::evidence::Identity;
use crate::files;

pub enum Candidate {
    /// Trained by the tool, under the whole protocol.
    Learner(Box<Learner>),
    /// Already trained, and scored once on each corpus.
    Checkpoint(Box<Checkpoint>),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Recipe,
    Checkpoint,
}

/// The keys that every candidate's file has.
#[derive(Deserialize)]
struct Common {
    name: String,
    kind: Kind,
}

impl Candidate {
    pub fn load(path: &Path) -> Result<Self> {
        let Common { name, kind } = files::read_toml(path)?;
        Ok(match kind {
            Kind::Recipe => Self::Learner(Learner::load(path)?.into()),
            Kind::Checkpoint => Self::Checkpoint(Checkpoint::load(path, name)?.into()),
        })
    }

    pub fn identity(&self, device: &Device) -> Identity {
        match self {
            Self::Learner(learner) => learner.identity(device),
            Self::Checkpoint(checkpoint) => checkpoint.identity(device),
        }
    }
}

/// Reads a file's keys but for those in `common`. They are taken out of the parsed document, so that an error
/// still points at its line.
fn own_keys<T: DeserializeOwned>(path: &Path, common: &[&str]) -> Result<T> {
    let text = files::read_text(path, files::SETTINGS_LIMIT)?;
    let mut table = toml::de::DeTable::parse(&text).in_file(path)?;
    for &key in common {
        table.get_mut().remove(key);
    }
    T::deserialize(toml::de::Deserializer::from(table)).map_err(|mut cause| {
        cause.set_input(Some(&text));
        Error::in_file(path, cause.to_string().trim_end())
    })
}
