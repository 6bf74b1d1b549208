//! Any program that speaks JSON Lines, as a predictor or as a learner.

mod session;
mod stage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use walkdir::WalkDir;

use self::session::Ending;
use self::stage::{Lesson, Stage};
use super::exam::Exam;
use super::journal::Event;
use crate::produce::confine::Secrets;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::events;
use crate::util::toml_table::TomlTable;
use crate::util::{files, text};

const LONGEST_WAIT: f64 = 1e8;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    command: Vec<String>,
    /// All that its answers depend on. They are hashed, so its replies can serve later audits.
    files: Vec<PathBuf>,
    /// More that it may read, which is not hashed.
    read: Vec<PathBuf>,
    env: BTreeMap<String, String>,
    /// Variables that it gets from the tool's own environment.
    pass_env: Vec<String>,
    confine: bool,
    /// Seconds that it may be silent, while starting or answering.
    timeout: f64,
    training_timeout: f64,
    restarts: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let (command, files, read, env, pass_env) = Default::default();
        Self {
            command,
            files,
            read,
            env,
            pass_env,
            confine: true,
            timeout: 300.0,
            training_timeout: 86_400.0,
            restarts: 3,
        }
    }
}

pub struct Command {
    path: PathBuf,
    /// The real path of its file's folder.
    folder: PathBuf,
    settings: Settings,
    learns: bool,
    /// Of each declared file, and of each file that its words name.
    digests: BTreeMap<String, String>,
}

impl Command {
    pub fn load(keys: TomlTable, learns: bool) -> Result<Self> {
        let path = keys.path.to_owned();
        let (folder, settings): (_, Settings) = (
            files::parent(&path).canonicalize().in_file(&path)?,
            keys.rest()?,
        );
        if settings.command.is_empty() {
            return Err(Error::in_file(
                &path,
                "`command` is missing; give its words, as [\"python3\", \"serve.py\"]",
            ));
        }
        if ![settings.timeout, settings.training_timeout]
            .iter()
            .all(|wait| *wait > 0.0 && *wait <= LONGEST_WAIT)
        {
            return Err(Error::in_file(
                &path,
                "`timeout` and `training_timeout` are seconds, above 0",
            ));
        }
        let mut command = Self {
            path,
            folder,
            settings,
            learns,
            digests: BTreeMap::new(),
        };
        for named in command
            .named_files()
            .into_iter()
            .chain(command.settings.files.clone())
        {
            let digest = digest_of(&command.folder.join(&named))?;
            command.digests.insert(
                named.to_string_lossy().into_owned(),
                format!("sha256:{digest}"),
            );
        }
        Ok(command)
    }

    /// The words that are files, such as a script.
    fn named_files(&self) -> Vec<PathBuf> {
        self.settings
            .command
            .iter()
            .map(PathBuf::from)
            .filter(|word| self.folder.join(word).is_file())
            .collect()
    }

    pub(super) fn declares_files(&self) -> bool {
        !self.settings.files.is_empty()
    }

    pub(super) fn is_confined(&self) -> bool {
        self.settings.confine
    }

    pub(super) fn settings(&self) -> Value {
        let Settings {
            command,
            env,
            pass_env,
            confine,
            ..
        } = &self.settings;
        // A value may be a secret, and settings are published.
        let env = (!env.is_empty()).then(|| format!("sha256:{}", Digest::of_value(env)));
        let pass_env = Some(pass_env).filter(|names| !names.is_empty());
        json!({"command": command, "files": self.digests, "env": env, "pass_env": pass_env, "confine": confine, "learns": self.learns})
    }

    pub fn stage(&self, secrets: Secrets) -> Result<Stage> {
        Stage::new(self, secrets)
    }

    /// Starts the program again after a crash or a silence, a bounded number of times.
    pub fn sit(&self, exam: &Exam, stage: &Stage, lesson: Option<&Lesson>) -> Result<()> {
        let mut restarts = 0;
        loop {
            // A learner that starts again is another model, so one start must answer everything.
            if lesson.is_some() && !exam.journal.state().replies.is_empty() {
                exam.journal.add(Event::Forget)?;
            }
            let Ending {
                fault: Some(fault),
                stderr_tail,
                has_started,
            } = session::run(self, exam, stage, lesson)?
            else {
                return Ok(());
            };
            let said = if stderr_tail.is_empty() {
                String::new()
            } else {
                format!("; its last words were:\n{stderr_tail}\n")
            };
            if !has_started {
                return Err(Error::in_file(&self.path, stderr_tail));
            }
            if restarts == self.settings.restarts {
                let denied = ["denied", "not permitted", "EACCES", "EPERM"]
                    .iter()
                    .any(|word| stderr_tail.contains(word));
                let hint = match denied && self.is_confined() {
                    true => {
                        "(it is confined: name what else it reads under `read`; a network needs `upload = true` on every corpus)"
                    }
                    false => "",
                };
                let (left, starts) = (
                    text::count(exam.pending().len(), "image"),
                    text::count(restarts + 1, "start"),
                );
                let path = self.path.display();
                return Err(Error::Incomplete(format!(
                    "{path}: it {fault}, with {left} left after {starts}{said}{hint}"
                )));
            }
            events::note(format_args!(
                "warning: the command {fault}, and is started again"
            ));
            exam.journal.add(Event::Restart)?;
            restarts += 1;
        }
    }
}

/// Of a file, or of a folder's names and contents.
fn digest_of(path: &Path) -> Result<Digest> {
    let of_file = |path: &Path| {
        files::open(path, u64::MAX)
            .and_then(|(file, _)| Digest::of_reader(file))
            .in_file(path)
    };
    if !path.is_dir() {
        return of_file(path);
    }
    let mut digests = BTreeMap::new();
    for entry in WalkDir::new(path)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "__pycache__")
    {
        let entry = entry.in_file(path)?;
        if entry.file_type().is_file() {
            let name = entry
                .path()
                .strip_prefix(path)
                .unwrap_or(entry.path())
                .to_string_lossy()
                .into_owned();
            digests.insert(name, of_file(entry.path())?);
        }
    }
    Ok(Digest::of_value(&digests))
}
