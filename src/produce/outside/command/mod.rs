//! Any program that speaks JSON Lines, as a predictor or as a learner.

mod listener;
mod message;
mod pipes;
mod probes;
mod sandbox;
mod session;
mod settings;
mod slot;
mod training;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use walkdir::WalkDir;

pub use self::sandbox::LazySandbox;
use self::session::Failure;
use self::settings::Settings;
use self::training::TrainingFiles;
use super::{Batch, Event, ImageInput, Location, OutsideModel};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;
use crate::util::{events, files, text};

/// Words on a program's standard error which suggest that its confinement stopped it.
const DENIAL_WORDS: [&str; 4] = ["denied", "not permitted", "EACCES", "EPERM"];
const CONFINEMENT_HINT: &str =
    "(it is confined: name what else it reads under `read`; a network needs `network = true`)";

/// A candidate that is a program.
pub struct Command {
    /// The candidate's file.
    path: PathBuf,
    /// The real path of that file's folder.
    folder: PathBuf,
    settings: Settings,
    learns: bool,
    /// Of each declared file, and of each file that the command line names.
    digests: BTreeMap<String, String>,
}

impl Command {
    /// Reads the keys of `kind = "command"`, and hashes the files that they name.
    pub fn load(keys: TomlTable, learns: bool) -> Result<Self> {
        let path = keys.path;
        let folder = files::parent(path).canonicalize().in_file(path)?;
        let settings: Settings = keys.rest()?;
        settings.check(path)?;

        let mut digests = BTreeMap::new();
        for file in settings.named_files(&folder).iter().chain(&settings.files) {
            let digest = digest_of(&folder.join(file))?;
            let name = file.to_string_lossy().into_owned();
            digests.insert(name, format!("sha256:{digest}"));
        }
        Ok(Self {
            path: path.to_owned(),
            folder,
            settings,
            learns,
            digests,
        })
    }

    /// The error for a program that has used up its restarts.
    fn gave_up(&self, failure: &Failure, images_left: usize) -> Error {
        let mut message = format!(
            "{}: it {}, with {} left after {}",
            self.path.display(),
            failure.cause,
            text::count(images_left, "image"),
            text::count(self.settings.restarts + 1, "start")
        );
        let stderr_tail = &failure.stderr_tail;
        if !stderr_tail.is_empty() {
            message += &format!("; its last words were:\n{stderr_tail}\n");
        }
        if self.settings.confine && DENIAL_WORDS.iter().any(|word| stderr_tail.contains(word)) {
            message += CONFINEMENT_HINT;
        }
        Error::Incomplete(message)
    }
}

impl OutsideModel for Command {
    fn location(&self) -> Location<'_> {
        Location::Subprocess {
            is_confined: self.settings.confine,
            has_network: self.settings.network,
        }
    }

    fn settings(&self) -> Value {
        let mut settings = json!({
            "command": self.settings.command,
            "files": self.digests,
            "confine": self.settings.confine,
            "learns": self.learns,
        });
        if self.settings.network {
            settings["network"] = json!(true);
        }
        if !self.settings.env.is_empty() {
            // A value may be a secret, and settings are published.
            settings["env"] = json!(format!("sha256:{}", Digest::of_value(&self.settings.env)));
        }
        if !self.settings.pass_env.is_empty() {
            settings["pass_env"] = json!(self.settings.pass_env);
        }
        settings
    }

    /// A program also depends on the system, the time and perhaps the network, which no digest covers.
    fn is_hashed(&self) -> bool {
        false
    }

    /// A learner cannot be asked again without being trained again, which would make it another model.
    fn check_earlier_replies(&self, batch: &Batch) -> Result<()> {
        if self.learns || probes::answers_alike(self, batch)? {
            return Ok(());
        }
        events::note(
            "warning: the command no longer answers as it did, so every image is asked about again",
        );
        batch.journal.add(Event::Forget)
    }

    fn default_input(&self) -> ImageInput {
        ImageInput::Original
    }

    /// Starts the program again after a crash or a silence, a bounded number of times. It is also started
    /// once more for the crops in which it found no face, since its input had to close for it to answer them all.
    fn predict(&self, batch: &Batch) -> Result<()> {
        let sandbox = batch.sandbox.get(self)?;
        let training = match &batch.training {
            Some(set) => Some(TrainingFiles::write(sandbox, batch.images, set)?),
            None => None,
        };
        let mut restarts = 0;
        loop {
            // A learner that starts again is another model, so one start must answer everything.
            if training.is_some() && !batch.journal.state().replies.is_empty() {
                batch.journal.add(Event::Forget)?;
            }
            let Some(failure) = session::run(self, batch, sandbox, training.as_ref())? else {
                if batch.pending().is_empty() {
                    return Ok(());
                }
                continue;
            };
            if !failure.has_started {
                return Err(Error::in_file(&self.path, failure.stderr_tail));
            }
            if restarts == self.settings.restarts {
                return Err(self.gave_up(&failure, batch.pending().len()));
            }
            let cause = failure.cause;
            events::note(format_args!(
                "warning: the command {cause}, and is started again"
            ));
            batch.journal.add(Event::Restart)?;
            restarts += 1;
        }
    }
}

/// The digest of a file, or of a folder's names and contents.
fn digest_of(path: &Path) -> Result<Digest> {
    if !path.is_dir() {
        return digest_of_file(path);
    }
    let entries = WalkDir::new(path).follow_links(true).into_iter();
    let mut digests = BTreeMap::new();
    for entry in entries.filter_entry(|entry| entry.file_name() != "__pycache__") {
        let entry = entry.in_file(path)?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(path).unwrap_or(entry.path());
            let name = name.to_string_lossy().into_owned();
            digests.insert(name, digest_of_file(entry.path())?);
        }
    }
    Ok(Digest::of_value(&digests))
}

fn digest_of_file(path: &Path) -> Result<Digest> {
    let (file, _) = files::open(path, u64::MAX).in_file(path)?;
    Digest::of_reader(file).in_file(path)
}
