//! The suite file, which names a workspace's corpora.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::labels::Labels;
use crate::record::protocol::Member;
use crate::record::suite::{Framing, MAX_CORPORA, Setting, Splits};
use crate::util::error::{Error, Result};
use crate::util::{files, text};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub name: String,
    /// The recipe whose within-corpus results are the baselines.
    pub baseline: Option<PathBuf>,
    pub policy: Option<PathBuf>,
    #[serde(default)]
    pub splits: Splits,
    /// MTCNN's weights: a folder, or the facenet-pytorch wheel.
    pub detector: Option<PathBuf>,
    #[serde(default, rename = "corpus")]
    pub corpora: Vec<CorpusSpec>,
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CorpusSpec {
    pub name: String,
    pub root: PathBuf,
    pub layout: Layout,
    pub setting: Setting,
    pub framing: Framing,
    pub table: Option<PathBuf>,
    pub pattern: Option<String>,
    #[serde(default)]
    pub columns: Columns,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub split: Role,
    /// Whether its images may leave this machine.
    #[serde(default)]
    pub upload: bool,
    /// Whether it is secret, so that an audit publishes only its aggregates.
    #[serde(default)]
    pub sealed: bool,
    pub licence: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Folders,
    Table,
    Pattern,
    Jaffe,
    Gemep,
    Ckplus,
    OuluCasia,
    Kdef,
    Iaslab,
    Emotionet,
    Sfew,
    RafDb,
    AffWild2,
    Fer2013,
    Ferplus,
    Affectnet,
}

/// What a corpus's images are used for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Its official split, or else one of ours.
    #[default]
    Auto,
    /// A target only.
    Test,
    /// Every image is a test image, in folds by person.
    CrossValidate,
}

/// A table's own names for the columns that have a meaning.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Columns {
    pub path: Option<String>,
    pub label: Option<String>,
    pub subject: Option<String>,
    pub video: Option<String>,
    pub split: Option<String>,
}

impl Suite {
    /// Reads the file, and makes its paths start at its folder.
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::in_file(
                path,
                "no suite file here; write one with `fer-audit init DIR...`, or name one with --suite",
            ));
        }
        let mut suite = Self {
            path: path.to_owned(),
            ..files::read_toml(path)?
        };
        suite.check().map_err(|cause| Error::in_file(path, cause))?;
        let folder = suite.folder();
        let corpus_paths = suite
            .corpora
            .iter_mut()
            .flat_map(|corpus| corpus.table.iter_mut().chain([&mut corpus.root]));
        for path in [&mut suite.baseline, &mut suite.policy, &mut suite.detector]
            .into_iter()
            .flatten()
            .chain(corpus_paths)
        {
            *path = folder.join(&*path);
        }
        Ok(suite)
    }

    /// The workspace.
    pub fn folder(&self) -> PathBuf {
        files::folder_of(&self.path)
    }

    /// Refuses a use by which images leave the machine, unless every corpus allows that.
    pub fn check_upload(&self, purpose: &str) -> Result<()> {
        let kept: Vec<_> = self
            .corpora
            .iter()
            .filter(|corpus| !corpus.upload)
            .map(|corpus| &corpus.name)
            .collect();
        if kept.is_empty() {
            return Ok(());
        }
        let remedy = "set `upload = true` on each corpus whose licence allows that, and take the others out of the suite";
        Err(Error::in_file(
            &self.path,
            format!(
                "{purpose} gives away the images of {}; {remedy}",
                text::some(&kept, 12)
            ),
        ))
    }

    fn check(&self) -> std::result::Result<(), String> {
        if !(1..=MAX_CORPORA).contains(&self.corpora.len()) {
            return Err(format!(
                "a suite has from 1 to {MAX_CORPORA} `[[corpus]]` tables, and this has {}",
                self.corpora.len()
            ));
        }
        for (index, corpus) in self.corpora.iter().enumerate() {
            corpus
                .check()
                .map_err(|cause| format!("corpus `{}`: {cause}", corpus.name))?;
            if self.corpora[..index]
                .iter()
                .any(|other| other.name.to_lowercase() == corpus.name.to_lowercase())
            {
                return Err(format!(
                    "two corpora are named `{}`; rename one",
                    corpus.name
                ));
            }
        }
        Ok(())
    }
}

/// Whether a name is safe as a file's name, and between the `+` that joins sources.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|character| character.is_alphanumeric() || "._-".contains(character))
}

impl CorpusSpec {
    fn check(&self) -> std::result::Result<(), String> {
        let is_table = self.layout == Layout::Table;
        let Columns {
            path,
            label,
            subject,
            video,
            split,
        } = &self.columns;
        let faults = [
            (
                !is_plain_name(&self.name),
                "a name is up to 100 letters, digits, `.`, `_` and `-`, and starts with a letter or digit",
            ),
            (
                is_table && self.table.is_none(),
                "the `table` layout needs `table`, the file that lists the images",
            ),
            (
                !is_table && self.table.is_some(),
                "`table` is only for `layout = \"table\"`",
            ),
            (
                !is_table
                    && [path, label, subject, video, split]
                        .iter()
                        .any(|name| name.is_some()),
                "`columns` is only for `layout = \"table\"`",
            ),
            (
                self.layout == Layout::Pattern && self.pattern.is_none(),
                "the `pattern` layout needs `pattern`, such as \"{subject}_{label}.jpg\"",
            ),
            (
                self.pattern.is_some()
                    && !matches!(self.layout, Layout::Pattern | Layout::Table | Layout::Gemep),
                "`pattern` is only for the layouts `pattern`, `table` and `gemep`",
            ),
            (
                !self.labels.0.is_empty()
                    && !matches!(
                        self.layout,
                        Layout::Folders
                            | Layout::Table
                            | Layout::Pattern
                            | Layout::Gemep
                            | Layout::Iaslab
                    ),
                "this layout has fixed labels, so remove `labels`",
            ),
        ];
        faults
            .into_iter()
            .find(|(found, _)| *found)
            .map_or(Ok(()), |(_, message)| Err(message.to_owned()))
    }
}

impl From<&CorpusSpec> for Member {
    fn from(spec: &CorpusSpec) -> Self {
        Self {
            name: spec.name.clone(),
            setting: spec.setting,
            target_only: spec.split == Role::Test,
        }
    }
}
