//! What is audited, read from its file.

mod checkpoint;
mod learner;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::checkpoint::Checkpoint;
pub use self::learner::Learner;
use crate::nn::training::Recipe;
use crate::nn::weights::Hub;
use crate::produce::outside::{Command, Outside, Source, hub, onnx, recorded};
use crate::produce::service::{Vendor, facepp, google, openai, rekognition};
use crate::record::evidence::{DeviceKind, Identity};
use crate::record::protocol::{Design, Experiment, MAX_SEEDS, Member, Sources};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::toml_table::TomlTable;

const PAPERS_SEEDS: u32 = 5;

pub struct Candidate {
    pub file: CandidateFile,
    pub model: Model,
}

pub enum Model {
    /// Trained by the tool, under the whole protocol.
    Learner(Box<Learner>),
    /// A fit that the tool exported.
    Checkpoint(Box<Checkpoint>),
    /// Anyone else's, which replies in labels of its own.
    Outside(Box<Outside>),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Recipe,
    Checkpoint,
    Recorded,
    Command,
    Onnx,
    Hub,
    Rekognition,
    Facepp,
    GoogleVision,
    Openai,
}

/// The keys that say what a candidate is put through. Reading them fetches no weights.
#[derive(Deserialize)]
pub struct CandidateFile {
    #[serde(skip)]
    pub path: PathBuf,
    pub name: String,
    kind: Kind,
    #[serde(default)]
    learns: bool,
    seeds: Option<u32>,
    trained_on: Option<Sources>,
}

impl CandidateFile {
    pub fn load(path: &Path) -> Result<Self> {
        TomlTable::read(path, |mut keys| {
            let file = Self::take(&mut keys)?;
            (file.kind == Kind::Recipe)
                .then(|| learner::recipe(keys))
                .transpose()?;
            Ok(file)
        })
    }

    /// The recipe in a file, without its weights.
    pub fn recipe(path: &Path) -> Result<Recipe> {
        TomlTable::read(path, |mut keys| {
            Self::take(&mut keys)?
                .must_be_a_recipe()
                .and_then(|()| learner::recipe(keys))
        })
    }

    fn take(keys: &mut TomlTable) -> Result<Self> {
        let file = Self {
            path: keys.path.to_owned(),
            ..keys.part(&["name", "kind", "learns", "seeds", "trained_on"])?
        };
        let faults = [
            (
                file.learns && file.kind != Kind::Command,
                "`learns` is only for a `command`".into(),
            ),
            (
                file.is_learner() && file.trained_on.is_some(),
                "`trained_on` is not for a candidate that learns".into(),
            ),
            (
                !file.is_learner() && file.seeds.is_some(),
                "`seeds` is only for a candidate that learns".into(),
            ),
            (
                !(1..=MAX_SEEDS).contains(&file.seeds()),
                format!("`seeds` is a count, from 1 to {MAX_SEEDS}"),
            ),
        ];
        faults
            .into_iter()
            .find(|(found, _)| *found)
            .map_or(Ok(file), |(_, cause)| Err(Error::in_file(keys.path, cause)))
    }

    fn must_be_a_recipe(&self) -> Result<()> {
        if self.kind == Kind::Recipe {
            Ok(())
        } else {
            Err(Error::in_file(&self.path, "this needs `kind = \"recipe\"`"))
        }
    }

    fn is_learner(&self) -> bool {
        self.kind == Kind::Recipe || self.learns
    }

    pub fn seeds(&self) -> u32 {
        self.seeds
            .unwrap_or(if self.is_learner() { PAPERS_SEEDS } else { 1 })
    }

    pub fn design(&self, members: &[Member], wanted: &[Experiment]) -> Result<Design> {
        if self.is_learner() {
            let experiments = Experiment::ALL
                .into_iter()
                .filter(|experiment| wanted.contains(experiment))
                .collect();
            return Ok(Design::Learner { experiments });
        }
        let corpora: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
        if let Some(unknown) = self
            .trained_on
            .iter()
            .flatten()
            .find(|name| !corpora.contains(name))
        {
            let remedy = format!(
                "list only corpora of the suite, which are {}",
                corpora.join(", ")
            );
            return Err(Error::in_file(
                &self.path,
                format!("`trained_on` names `{unknown}`; {remedy}"),
            ));
        }
        let seen = |declared: &Sources| {
            corpora
                .into_iter()
                .filter(|name| declared.contains(name))
                .collect()
        };
        Ok(Design::Predictor {
            trained_on: self.trained_on.as_ref().map(seen),
        })
    }
}

impl Candidate {
    pub fn load(path: &Path, hub: &Hub) -> Result<Self> {
        TomlTable::read(path, |mut keys| {
            let file = CandidateFile::take(&mut keys)?;
            let outside = |keys, source: &dyn Fn(TomlTable) -> Result<Source>| {
                Ok::<_, Error>(Model::Outside(Outside::load(keys, source)?.into()))
            };
            let model = match file.kind {
                Kind::Recipe => Model::Learner(Learner::load(keys, hub)?.into()),
                Kind::Checkpoint => Model::Checkpoint(Checkpoint::load(keys, hub)?.into()),
                Kind::Recorded => outside(keys, &|keys| {
                    recorded::Recorded::load(keys).map(Source::Recorded)
                })?,
                Kind::Command => outside(keys, &|keys| {
                    Command::load(keys, file.learns).map(Source::Command)
                })?,
                Kind::Onnx => outside(keys, &|keys| onnx::load(keys).map(Source::Classifier))?,
                Kind::Hub => outside(keys, &|keys| hub::load(keys, hub).map(Source::Classifier))?,
                Kind::Rekognition => outside(keys, &Vendor::load::<rekognition::Rekognition>)?,
                Kind::Facepp => outside(keys, &Vendor::load::<facepp::FacePlusPlus>)?,
                Kind::GoogleVision => outside(keys, &Vendor::load::<google::Vision>)?,
                Kind::Openai => outside(keys, &Vendor::load::<openai::Chat>)?,
            };
            Ok(Self { file, model })
        })
    }

    pub fn load_recipe(path: &Path, hub: &Hub) -> Result<Self> {
        CandidateFile::recipe(path).and_then(|_| Self::load(path, hub))
    }

    pub fn learner(&self) -> Option<&Learner> {
        if let Model::Learner(learner) = &self.model {
            Some(learner)
        } else {
            None
        }
    }

    pub fn outside(&self) -> Option<&Outside> {
        if let Model::Outside(outside) = &self.model {
            Some(outside)
        } else {
            None
        }
    }

    /// A corpus that a checkpoint's own file names counts as trained on, whatever is declared.
    pub fn design(&self, members: &[Member], wanted: &[Experiment]) -> Result<Design> {
        let mut design = self.file.design(members, wanted)?;
        if let (
            Model::Checkpoint(checkpoint),
            Design::Predictor {
                trained_on: Some(seen),
            },
        ) = (&self.model, &mut design)
        {
            let names = members.iter().map(|member| member.name.clone());
            *seen = names
                .filter(|name| seen.contains(name) || checkpoint.sources().contains(name))
                .collect();
        }
        Ok(design)
    }

    /// Whether it is shown prepared faces, and not whole pictures.
    pub fn needs_faces(&self) -> bool {
        self.outside().is_none_or(Outside::needs_faces)
    }

    pub fn identity(&self, device_kinds: &BTreeSet<DeviceKind>) -> Identity {
        let settings = match &self.model {
            Model::Learner(learner) => serde_json::json!(learner.settings),
            Model::Checkpoint(checkpoint) => checkpoint.settings(),
            Model::Outside(outside) => outside.settings(),
        };
        let kind = serde_json::json!(self.file.kind);
        Identity::new(
            &self.file.name,
            kind.as_str().unwrap_or_default(),
            &settings,
            self.file.seeds(),
            device_kinds,
        )
    }

    /// The digest that a report shows.
    pub fn digest(&self) -> Digest {
        self.identity(&BTreeSet::new()).digest
    }
}
