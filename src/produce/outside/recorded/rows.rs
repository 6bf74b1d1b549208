//! Matches the rows of a file of recorded replies to a suite's test images.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::Imported;
use super::faults::Faults;
use crate::data::workspace::Workspace;
use crate::produce::outside::images::opaque_id;
use crate::produce::outside::replies::Received;
use crate::produce::outside::{Outside, Tally, blind};
use crate::record::evidence::{Origin, Provenance};
use crate::record::labels::Labels;
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

const OTHER_IDS: &str = "none of its ids is one that `blind` gives here; the ids are made from private/salt.json, so restore \
    that file from the workspace that made the export, or else export and ask again";

/// One row, with whichever of the ways to name an image it has.
pub struct RecordedRow {
    /// Its line in the file, counted from 1.
    pub line: usize,
    /// The image's id in a `blind` export.
    pub id: Option<String>,
    pub corpus: Option<String>,
    pub path: Option<String>,
    pub sha256: Option<String>,
    /// A faulty reply is an error only if the row is for a test image.
    pub reply: std::result::Result<Received, RowError>,
}

/// Why a row holds no reply.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error("it has no answer and no `status` that says why; fill in one of them")]
    Blank,
    #[error("the `status` `{0}` is no answer; use ok, enlarged, no_face, refused or invalid")]
    UnknownStatus(String),
    #[error("`{cell}` in column `{column}` is not a number")]
    NotANumber { cell: String, column: String },
    #[error(
        "the service's error `{0}` is no answer; supply one, or leave the image out of the corpus"
    )]
    ServiceError(String),
    #[error("its `reply` is neither a list of faces nor an error")]
    UnknownReply,
    #[error("its face has no `emotion`, which that call did not ask for")]
    NoEmotion,
    #[error("{0}")]
    Unparsed(String),
}

/// How a row names its image, in one spelling.
#[derive(PartialEq, Eq, Hash)]
enum ImageName {
    Blind(String),
    Path { corpus: String, path: String },
}

impl ImageName {
    /// Takes a path as any system writes it, without the mark that keeps a spreadsheet from running it.
    fn of_path(corpus: &str, path: &str) -> Self {
        let path = path.trim_start_matches('\'').replace('\\', "/");
        Self::Path {
            corpus: corpus.to_lowercase(),
            path: path.trim_start_matches("./").to_lowercase(),
        }
    }

    fn of_row(row: &RecordedRow, workspace: &Workspace, is_blind: bool) -> Option<Self> {
        if is_blind {
            let id = row.id.as_ref()?;
            return Some(Self::Blind(id.to_lowercase().replace(".png", "")));
        }
        let path = row.path.as_ref()?;
        match (&row.corpus, &workspace.corpora[..]) {
            (Some(corpus), _) => Some(Self::of_path(corpus, path)),
            (None, [only]) => Some(Self::of_path(only.name(), path)),
            (None, _) => None,
        }
    }
}

/// A file's rows, by the image that each is for.
pub struct RowIndex<'a> {
    file: &'a Path,
    /// The salt of the ids, if the rows name their images by id alone.
    blind_salt: Option<Digest>,
    rows: HashMap<ImageName, RecordedRow>,
    faults: Faults,
}

impl<'a> RowIndex<'a> {
    /// Refuses a file in which no row is filled in. Other faults are noted, to be listed together.
    pub fn new(file: &'a Path, workspace: &Workspace, rows: Vec<RecordedRow>) -> Result<Self> {
        if rows
            .iter()
            .all(|row| matches!(row.reply, Err(RowError::Blank)))
        {
            let cause = "no row of it is filled in; put the file with the answers in its place";
            return Err(Error::in_file(file, cause));
        }
        // Whoever had one path could have had them all.
        let is_blind = rows.iter().all(|row| row.path.is_none());
        let blind_salt = if is_blind {
            Some(blind::salt(&workspace.suite)?)
        } else {
            None
        };
        let mut by_name: HashMap<ImageName, RecordedRow> = HashMap::new();
        let mut faults = Faults::default();
        for row in rows {
            if let Err(cause @ RowError::Unparsed(_)) = &row.reply {
                faults.add(row.line, cause);
                continue;
            }
            let Some(name) = ImageName::of_row(&row, workspace, is_blind) else {
                let cause = "it names no image; give `corpus` and `path`, or the `id` from `blind`";
                faults.add(row.line, cause);
                continue;
            };
            if let Some(earlier) = by_name.get(&name) {
                let cause = format!("row {} is for the same image; keep one", earlier.line);
                faults.add(row.line, cause);
                continue;
            }
            by_name.insert(name, row);
        }
        Ok(Self {
            file,
            blind_salt,
            rows: by_name,
            faults,
        })
    }

    /// Takes the reply to each test image of the suite.
    pub fn import(mut self, workspace: &Workspace, candidate: &Outside) -> Result<Imported> {
        let mut by_corpus = Vec::new();
        let mut tallies = Vec::new();
        let mut used_lines = HashSet::new();
        for corpus in &workspace.corpora {
            let mut replies = Vec::new();
            let mut tally = Tally::default();
            for entry in corpus.manifest.tests() {
                let name = match self.blind_salt {
                    Some(salt) => ImageName::Blind(opaque_id(salt, entry.sha256)),
                    None => ImageName::of_path(corpus.name(), &entry.path),
                };
                let Some(row) = self.rows.get(&name) else {
                    self.faults.missing.push(match name {
                        ImageName::Blind(id) => id,
                        ImageName::Path { .. } => format!("{}/{}", corpus.name(), entry.path),
                    });
                    continue;
                };
                used_lines.insert(row.line);
                if let Some(received) =
                    row.checked(entry, &candidate.rules.labels, &mut self.faults)
                {
                    let received = received.clone().checked(&candidate.rules);
                    tally.add(Some(&received));
                    replies.push(received.reply);
                }
            }
            by_corpus.push(replies);
            tallies.push((corpus.name(), tally));
        }
        if self.blind_salt.is_some() && used_lines.is_empty() && !self.rows.is_empty() {
            return Err(Error::in_file(self.file, OTHER_IDS));
        }
        self.faults.check(self.file)?;
        for (corpus, tally) in tallies {
            tally.check_corpus(&candidate.path, corpus)?;
        }
        let origin = match self.blind_salt {
            Some(_) => Origin::ImportedBlind,
            None => Origin::ImportedByPath,
        };
        Ok(Imported {
            replies: by_corpus,
            provenance: Provenance {
                origin,
                other_rows: self.rows.len() - used_lines.len(),
                ..Provenance::default()
            },
        })
    }
}

impl RecordedRow {
    /// Its reply to the image of `entry`, if it has one. Whatever is wrong with it is added to `faults`.
    fn checked(&self, entry: &Entry, labels: &Labels, faults: &mut Faults) -> Option<&Received> {
        if let Some(sha256) = &self.sha256
            && sha256.parse().ok() != Some(entry.sha256)
        {
            faults.add(self.line, "its `sha256` is not that of the corpus's image");
        }
        let received = self.reply.as_ref();
        let received = received
            .inspect_err(|cause| faults.add(self.line, cause))
            .ok()?;
        for label in received.reply.labels() {
            if let Err(cause) = labels.class(label) {
                faults.add(self.line, cause);
            }
        }
        Some(received)
    }
}
