//! Matches the rows of a file of recorded replies to a suite's test images.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;

use super::Imported;
use crate::data::workspace::Workspace;
use crate::produce::outside::images::opaque_id;
use crate::produce::outside::{Outside, blind};
use crate::record::evidence::{Origin, Provenance, Reply};
use crate::record::manifest::Entry;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::text;

/// How many of the images without a row a message names.
const MAX_NAMED: usize = 5;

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
    pub reply: std::result::Result<Reply, RowError>,
}

/// Why a row holds no reply.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error("it has no answer and no `status`; fill in one of them")]
    Blank,
    #[error("the `status` `{0}` is no answer; use ok, no_face, refused or invalid")]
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
}

/// An error in one row of a file.
pub fn error_in_row(file: &Path, line: usize, cause: impl Display) -> Error {
    Error::in_file(file, format!("row {line}: {cause}"))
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
}

impl<'a> RowIndex<'a> {
    /// Refuses a row that names no image, or the same image as another.
    pub fn new(file: &'a Path, workspace: &Workspace, rows: Vec<RecordedRow>) -> Result<Self> {
        // Whoever had one path could have had them all.
        let is_blind = rows.iter().all(|row| row.path.is_none());
        let blind_salt = if is_blind {
            Some(blind::salt(&workspace.suite)?)
        } else {
            None
        };
        let mut by_name: HashMap<ImageName, RecordedRow> = HashMap::new();
        for row in rows {
            let Some(name) = ImageName::of_row(&row, workspace, is_blind) else {
                let cause = "it names no image; give `corpus` and `path`, or the `id` from `blind`";
                return Err(error_in_row(file, row.line, cause));
            };
            if let Some(earlier) = by_name.get(&name) {
                let cause = format!("row {} is for the same image; keep one", earlier.line);
                return Err(error_in_row(file, row.line, cause));
            }
            by_name.insert(name, row);
        }
        Ok(Self {
            file,
            blind_salt,
            rows: by_name,
        })
    }

    /// Takes the reply to each test image of the suite.
    pub fn import(&self, workspace: &Workspace, candidate: &Outside) -> Result<Imported> {
        let mut by_corpus = Vec::new();
        let mut missing = Vec::new();
        let mut used_lines = HashSet::new();
        for corpus in &workspace.corpora {
            let mut replies = Vec::new();
            for entry in corpus.manifest.tests() {
                let name = match self.blind_salt {
                    Some(salt) => ImageName::Blind(opaque_id(salt, entry.sha256)),
                    None => ImageName::of_path(corpus.name(), &entry.path),
                };
                if let Some(row) = self.rows.get(&name) {
                    replies.push(self.reply_of(row, entry)?);
                    used_lines.insert(row.line);
                } else if let ImageName::Blind(id) = name {
                    missing.push(id);
                } else {
                    missing.push(format!("{}/{}", corpus.name(), entry.path));
                }
            }
            candidate.check_labels(replies.iter().flat_map(Reply::labels))?;
            by_corpus.push(replies);
        }
        if !missing.is_empty() {
            return Err(self.missing_rows(&missing));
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

    fn reply_of(&self, row: &RecordedRow, entry: &Entry) -> Result<Reply> {
        if let Some(sha256) = &row.sha256
            && sha256.parse().ok() != Some(entry.sha256)
        {
            let cause = "its `sha256` is not that of the corpus's image";
            return Err(error_in_row(self.file, row.line, cause));
        }
        match &row.reply {
            Ok(reply) => Ok(reply.clone()),
            Err(cause) => Err(error_in_row(self.file, row.line, cause)),
        }
    }

    fn missing_rows(&self, images: &[String]) -> Error {
        let count = text::count(images.len(), "test image");
        let some = text::list_some(images, MAX_NAMED);
        let remedy = "give each a row, with the `status` no_face or refused if it got no answer";
        let cause = format!("it has no row for {count} ({some}); {remedy}");
        Error::in_file(self.file, cause)
    }
}
