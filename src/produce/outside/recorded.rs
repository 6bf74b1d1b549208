//! Answers that someone recorded elsewhere: a table, or an archive of Azure's replies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::exam::opaque_id;
use super::{Outside, azure, blind};
use crate::data::workspace::Workspace;
use crate::record::evidence::{Origin, Provenance, Reply};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::table::{self, Row, Table};
use crate::util::toml_table::TomlTable;
use crate::util::{files, text};

/// The columns that are not scores.
const NAMED: [&str; 6] = ["id", "corpus", "path", "sha256", "status", ""];
const NO_NUMBER: [&str; 5] = ["", "na", "n/a", "null", "none"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    predictions: Option<PathBuf>,
    azure: Option<PathBuf>,
}

pub struct Recorded {
    path: PathBuf,
    is_azure: bool,
    digest: Digest,
}

/// One row, with whichever of the ways to name an image it has.
#[derive(Deserialize)]
struct Recording<Said> {
    #[serde(skip)]
    line: usize,
    id: Option<String>,
    corpus: Option<String>,
    path: Option<String>,
    sha256: Option<String>,
    reply: Said,
}

impl Recorded {
    pub fn load(keys: TomlTable) -> Result<Self> {
        let (file, folder) = (keys.path, keys.folder());
        let (path, is_azure) = match keys.rest()? {
            Settings {
                predictions: Some(path),
                azure: None,
            } => (folder.join(path), false),
            Settings {
                predictions: None,
                azure: Some(path),
            } => (folder.join(path), true),
            _ => {
                return Err(Error::in_file(
                    file,
                    "give either `predictions`, a table, or `azure`, an archive",
                ));
            }
        };
        Ok(Self {
            digest: digest(&path)?,
            path,
            is_azure,
        })
    }

    pub(super) fn settings(&self) -> Value {
        json!({if self.is_azure { "azure" } else { "predictions" }: format!("sha256:{}", self.digest)})
    }

    /// Each corpus's replies, in the order of the suite and of its test images. Every one must have exactly one row.
    pub fn read(
        &self,
        workspace: &Workspace,
        outside: &Outside,
    ) -> Result<(Vec<Vec<Reply>>, Provenance)> {
        let rows = if self.is_azure {
            self.archive()?
        } else {
            self.table(outside)?
        };
        if digest(&self.path)? != self.digest {
            return Err(Error::Incomplete(format!(
                "{} was changed during the audit",
                self.path.display()
            )));
        }
        // Whoever had one path could have had them all.
        let salt = rows
            .iter()
            .all(|row| row.path.is_none())
            .then(|| blind::salt(&workspace.suite))
            .transpose()?;
        let (mut found, total) = (HashMap::new(), rows.len());
        for row in rows {
            let fault =
                |cause: String| Error::in_file(&self.path, format!("row {}: {cause}", row.line));
            let key = match (&row.corpus, &row.path, &row.id, &workspace.corpora[..]) {
                (_, None, Some(id), _) if salt.is_some() => {
                    (String::new(), id.to_lowercase().replace(".png", ""))
                }
                (Some(corpus), Some(path), ..) => (corpus.to_lowercase(), plain(path)),
                (None, Some(path), _, [only]) => (only.name().to_lowercase(), plain(path)),
                _ => {
                    return Err(fault(
                        "it names no image; give `corpus` and `path`, or the `id` from `blind`"
                            .into(),
                    ));
                }
            };
            if let Some(Recording { line, .. }) = found.get(&key) {
                return Err(fault(format!("row {line} is for the same image; keep one")));
            }
            found.insert(key, row);
        }

        let (mut all, mut missing, mut used) =
            (Vec::new(), Vec::new(), std::collections::HashSet::new());
        for corpus in &workspace.corpora {
            let mut replies = Vec::new();
            for entry in corpus.manifest.tests() {
                let key = match salt {
                    Some(salt) => (String::new(), opaque_id(salt, entry.sha256)),
                    None => (corpus.name().to_lowercase(), plain(&entry.path)),
                };
                let Some(row) = found.get(&key) else {
                    missing.push(if salt.is_some() {
                        key.1
                    } else {
                        format!("{}/{}", corpus.name(), entry.path)
                    });
                    continue;
                };
                let fault =
                    |cause: &str| Error::in_file(&self.path, format!("row {}: {cause}", row.line));
                if row
                    .sha256
                    .as_ref()
                    .is_some_and(|sum| sum.parse() != Ok(entry.sha256))
                {
                    return Err(fault("its `sha256` is not that of the corpus's image"));
                }
                replies.push(row.reply.clone().map_err(|cause| fault(&cause))?);
                used.insert(row.line);
            }
            outside.check_labels(replies.iter().flat_map(Reply::labels))?;
            all.push(replies);
        }
        if !missing.is_empty() {
            let (count, some) = (
                text::count(missing.len(), "test image"),
                text::some(&missing, 5),
            );
            let remedy =
                "give each a row, with the `status` no_face or refused if it got no answer";
            return Err(Error::in_file(
                &self.path,
                format!("it has no row for {count} ({some}); {remedy}"),
            ));
        }
        let origin = if salt.is_some() {
            Origin::ImportedBlind
        } else {
            Origin::ImportedByPath
        };
        Ok((
            all,
            Provenance {
                origin,
                other_rows: total - used.len(),
                ..Provenance::default()
            },
        ))
    }

    /// A faulty reply is an error only if it is for a test image.
    fn table(
        &self,
        outside: &Outside,
    ) -> Result<Vec<Recording<std::result::Result<Reply, String>>>> {
        let names_images = |names: &[String]| {
            names.len() > 1 && names.iter().any(|name| name == "id" || name == "path")
        };
        let table = Table::read_by(&self.path, "the column `path` or `id`", names_images)?;
        let [id, corpus, path, sha256, status, predicted] =
            ["id", "corpus", "path", "sha256", "status", "predicted"]
                .map(|name| table.column(name));
        let mut scores = Vec::new();
        for (column, name) in table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, name)| !NAMED.contains(&name.as_str()))
        {
            match outside.rules.labels.class(name) {
                _ if predicted.is_some() => {}
                Ok(class) => scores.push((column, name, class.is_some())),
                Err(cause) => {
                    let hint = format!(
                        "in {}; a column of single labels is named `predicted`",
                        outside.path.display()
                    );
                    return Err(Error::in_file(
                        &self.path,
                        format!("a column of scores has the {cause} {hint}"),
                    ));
                }
            }
        }
        if predicted.is_none() && scores.iter().all(|&(.., counts)| !counts) {
            return Err(Error::in_file(
                &self.path,
                "it has neither a column `predicted` nor columns of scores",
            ));
        }
        let reply = |row: &Row| {
            let status = status.map_or("", |column| row.cell(column));
            let is_blank = predicted
                .into_iter()
                .chain(scores.iter().map(|score| score.0))
                .all(|at| row.cell(at).is_empty());
            match status.to_lowercase().replace([' ', '-'], "_").as_str() {
                "" if is_blank => {
                    return Err("it has no answer and no `status`; fill in one of them".to_owned());
                }
                "" | "ok" => {}
                "no_face" => return Ok(Reply::NoFace),
                "refused" => return Ok(Reply::Refused("declined".into())),
                "invalid" => return Ok(Reply::Invalid("marked as invalid".into())),
                _ => {
                    return Err(format!(
                        "the `status` `{status}` is no answer; use ok, no_face, refused or invalid"
                    ));
                }
            }
            if let Some(column) = predicted.filter(|_| !is_blank) {
                return Ok(Reply::Label(row.cell(column).to_lowercase()));
            }
            let mut given = Vec::new();
            for &(column, name, counts) in &scores {
                let cell = row.cell(column);
                match cell.trim_end_matches('%').replace(',', ".").parse::<f64>() {
                    Ok(score) if counts || score >= 0.0 && score.is_finite() => {
                        given.push((name.clone(), Some(score)))
                    }
                    _ if !counts => {}
                    _ if NO_NUMBER.contains(&cell.to_lowercase().as_str()) => {
                        given.push((name.clone(), None))
                    }
                    _ => return Err(format!("`{cell}` in column `{name}` is not a number")),
                }
            }
            Ok(Reply::scores(given))
        };
        let recording = |row: &Row| {
            let [id, corpus, path, sha256] = [id, corpus, path, sha256]
                .map(|column| Some(row.cell(column?).to_owned()).filter(|cell| !cell.is_empty()));
            Recording {
                line: row.line,
                id,
                corpus,
                path,
                sha256,
                reply: reply(row),
            }
        };
        Ok(table.rows.iter().map(recording).collect())
    }

    fn archive(&self) -> Result<Vec<Recording<std::result::Result<Reply, String>>>> {
        let text = files::read_text(&self.path, table::BYTE_LIMIT)?;
        let parse = |(line, text): (usize, &str)| {
            let Recording::<Value> {
                id,
                corpus,
                path,
                sha256,
                reply,
                ..
            } = serde_json::from_str(text)
                .map_err(|cause| Error::in_file(&self.path, format!("row {line}: {cause}")))?;
            Ok(Recording {
                line,
                id,
                corpus,
                path,
                sha256,
                reply: azure::read(&reply),
            })
        };
        (1..)
            .zip(text.lines())
            .filter(|(_, text)| !text.trim().is_empty())
            .map(parse)
            .collect()
    }
}

fn digest(path: &Path) -> Result<Digest> {
    files::open(path, table::BYTE_LIMIT)
        .and_then(|(file, _)| Digest::of_reader(file))
        .in_file(path)
}

/// A path as any system writes it, without the mark that keeps a spreadsheet from running it.
fn plain(path: &str) -> String {
    path.trim_start_matches('\'')
        .replace('\\', "/")
        .trim_start_matches("./")
        .to_lowercase()
}
