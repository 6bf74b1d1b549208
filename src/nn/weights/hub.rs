//! Files from the Hugging Face hub, kept in the user's cache folder.
//!
//! A branch moves, so each run asks which commit it is at. Files are kept in `OWNER/NAME/COMMIT`, and the commit that
//! a revision last had is noted in `OWNER/NAME/REVISION/commit`, for runs that have no network.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::hub_client::{self, HubError};
use crate::record::evidence::HubSource;
use crate::util::error::{Error, InFile, Result};
use crate::util::{events, files};

/// The file that notes a revision's commit.
const COMMIT_FILE: &str = "commit";

/// Where the files of an `hf:` model come from.
#[derive(Clone, Default)]
pub enum Hub {
    /// Downloads each file once for each commit, into the cache folder.
    #[default]
    Online,
    /// Also copies each file into this folder, for workers that share no home folder and have no network.
    Mirrored(PathBuf),
    /// Reads only those copies.
    Offline(PathBuf),
}

/// One model at one commit.
pub struct Snapshot<'a> {
    hub: &'a Hub,
    /// What the user wrote after `hf:`.
    model: &'a str,
    revision: &'a str,
    /// The folder that holds the models of all owners.
    root: PathBuf,
    /// What an audit records of it.
    pub source: HubSource,
}

impl Hub {
    /// Finds out which commit a model is at, by asking about one `file` that it must have. `model` is `OWNER/NAME`,
    /// with `@REVISION` to pin one.
    pub fn open<'a>(&'a self, model: &'a str, file: &str) -> Result<Snapshot<'a>> {
        let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
        if !name.split('/').chain(revision.split('/')).all(is_plain) {
            return Err(Error::Input(format!(
                "`hf:{model}` is not a model's name; write it as `hf:OWNER/NAME`"
            )));
        }
        let root = match self {
            Self::Offline(mirror) => mirror.clone(),
            _ => cache_folder()?,
        };
        let mut snapshot = Snapshot {
            hub: self,
            model,
            revision,
            root,
            source: HubSource {
                repository: name.to_owned(),
                commit: None,
                is_current: true,
            },
        };
        snapshot.resolve(file)?;
        Ok(snapshot)
    }
}

impl Snapshot<'_> {
    fn resolve(&mut self, file: &str) -> Result<()> {
        if hub_client::is_commit(self.revision) {
            self.source.commit = Some(self.revision.to_owned());
            return Ok(());
        }
        if matches!(self.hub, Hub::Offline(_)) {
            self.use_noted_commit();
            return Ok(());
        }
        match hub_client::commit_of(&self.source.repository, self.revision, file) {
            Ok(commit) => self.source.commit = commit,
            Err(cause) => {
                self.use_noted_commit();
                if cause.is_refusal() || !self.root.join(self.place(file)).is_file() {
                    return Err(self.error(&cause, file));
                }
                events::note(format_args!(
                    "warning: the hub cannot be asked whether `hf:{}` has changed ({cause}), so the last download is used",
                    self.model
                ));
            }
        }
        Ok(())
    }

    fn use_noted_commit(&mut self) {
        let noted = fs::read_to_string(self.root.join(self.note()));
        self.source.commit = noted.ok().filter(|commit| hub_client::is_commit(commit));
        self.source.is_current = false;
    }

    /// The local copy of one of the model's files.
    pub fn fetch(&self, file: &str) -> Result<PathBuf> {
        let path = self.root.join(self.place(file));
        if matches!(self.hub, Hub::Offline(_)) {
            return Ok(path);
        }
        // A server that names no commit may have changed any file.
        let may_be_stale = self.source.is_current && self.source.commit.is_none();
        if may_be_stale || !path.is_file() {
            self.download(file, &path)?;
        }
        if let Hub::Mirrored(mirror) = self.hub {
            let (mut original, _) = files::open(&path, super::LIMIT).in_file(&path)?;
            files::publish_with(&mirror.join(self.place(file)), |writer| {
                io::copy(&mut original, writer)?;
                writer.flush()?;
                writer.get_ref().sync_data()
            })?;
        }
        Ok(path)
    }

    /// Notes the commit for runs that have no network, once all that they need of it has been fetched.
    pub fn finish(self) -> Result<HubSource> {
        let commit = self.source.commit.as_deref().unwrap_or_default();
        let roots = match self.hub {
            Hub::Online => vec![&self.root],
            Hub::Mirrored(mirror) => vec![&self.root, mirror],
            Hub::Offline(_) => Vec::new(),
        };
        for root in roots {
            let path = root.join(self.note());
            // The cache may be read-only, so nothing is written that is there already.
            if commit != self.revision && fs::read_to_string(&path).unwrap_or_default() != commit {
                files::publish(&path, commit.as_bytes())?;
            }
        }
        Ok(self.source)
    }

    /// Whether a file has been downloaded for this commit already.
    pub fn has(&self, file: &str) -> bool {
        self.root.join(self.place(file)).is_file()
    }

    fn download(&self, file: &str, path: &Path) -> Result<()> {
        let name = &self.source.repository;
        events::note(format_args!(
            "downloading {file} of {name} to {}",
            path.display()
        ));
        let commit = self.source.commit.as_deref();
        remove_abandoned_drafts(files::parent(path));
        let mut hub_error = None;
        let published = files::publish_with(path, |writer| {
            match hub_client::download(name, self.revision, commit, file, writer) {
                Ok(()) => writer.flush().and_then(|()| writer.get_ref().sync_data()),
                Err(HubError::Writing(cause)) => Err(cause),
                Err(cause) => Err(io::Error::other(hub_error.insert(cause).to_string())),
            }
        });
        match hub_error {
            Some(cause) => Err(self.error(&cause, file)),
            None => published,
        }
    }

    /// Where a file lies below a root. With no commit it goes by its revision, as all did in release 0.2.0.
    fn place(&self, file: &str) -> PathBuf {
        let version = self.source.commit.as_deref().unwrap_or(self.revision);
        Path::new(&self.source.repository).join(version).join(file)
    }

    fn note(&self) -> PathBuf {
        Path::new(&self.source.repository)
            .join(self.revision)
            .join(COMMIT_FILE)
    }

    /// A refusal is the user's to mend. Any other failure may pass.
    fn error(&self, cause: &HubError, file: &str) -> Error {
        let model = self.model;
        if matches!(cause, HubError::TooLarge) {
            return Error::Input(format!("cannot use {file} of `hf:{model}`: {cause}"));
        }
        if !cause.is_refusal() {
            return Error::Incomplete(format!("cannot download {file} of `hf:{model}`: {cause}"));
        }
        if self.source.commit.is_some()
            && self.source.is_current
            && matches!(cause, HubError::Status(404))
        {
            return Error::Input(format!("`hf:{model}` has no {file}"));
        }
        Error::Input(format!(
            "the hub has no {file} for `hf:{model}` ({cause}); check the name, or set HF_TOKEN for a gated model"
        ))
    }
}

/// Frees the room that killed downloads took. A draft that is older than any download may last has no writer.
fn remove_abandoned_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft = entry
            .file_name()
            .to_string_lossy()
            .starts_with(files::DRAFT_PREFIX);
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        let age = modified.ok().and_then(|time| time.elapsed().ok());
        if is_draft && age.is_some_and(|age| age > hub_client::DOWNLOAD_TIMEOUT) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn cache_folder() -> Result<PathBuf> {
    let cache = dirs::cache_dir()
        .ok_or_else(|| Error::Input("there is no cache folder for downloads; set HOME".into()))?;
    Ok(cache.join("fer-audit/hub"))
}

/// Whether a part of a name is safe in both a path and an address.
fn is_plain(part: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    part.starts_with(|first: char| first.is_ascii_alphanumeric()) && part.chars().all(is_allowed)
}
