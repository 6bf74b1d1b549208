//! What a program is: all of its own that it may read, and the variables that it is given.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use regex::Regex;
use serde_json::{Value, json};

use super::settings::Settings;
use crate::cache::digests::DigestCache;
use crate::data::private;
use crate::produce::confine::{
    self, Content, GrantError, Grants, OwnFiles, Search, Secrets, Surroundings,
};
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

/// The names of programs that only run others. They are the machine's, and differ from one to the next.
static RUNNERS: LazyLock<Regex> = LazyLock::new(|| {
    let names = "python|pypy|node|nodejs|deno|bun|ruby|perl|php|lua|java|dotnet|julia|Rscript|sh|bash|dash|zsh|sed|awk\
                 |env|nice|stdbuf|taskset|timeout|uv|poetry|conda|npx|docker|podman";
    Regex::new(&format!(r"^({names})[0-9.]*(\.exe)?$")).expect("a valid pattern")
});
/// What a program that is found on the search path goes by, among the files.
const PROGRAM_NAME: &str = "(program)";

/// A program's files and variables, as they were when its candidate's file was read.
pub(super) struct Identity {
    /// The real path of the candidate's folder.
    pub folder: PathBuf,
    /// The candidate's file.
    path: PathBuf,
    surroundings: Surroundings,
    cache: Mutex<DigestCache<Content>>,
    /// Of each of its files.
    pub digests: BTreeMap<String, Digest>,
    /// Covers those digests and `env` together, so that `env` cannot be guessed at by itself.
    contents: Digest,
    /// Covers the values of `pass_env`, if any is set.
    passed: Option<Digest>,
}

impl Identity {
    /// Hashes the program that these settings describe, in the candidate's file at `path`.
    pub fn new(path: &Path, settings: &Settings, surroundings: &Surroundings) -> Result<Self> {
        let folder = files::parent(path).canonicalize().in_file(path)?;
        let mut identity = Self {
            cache: Mutex::new(confine::content_cache(surroundings.suite.as_ref(), &folder)),
            folder,
            path: path.to_owned(),
            surroundings: surroundings.clone(),
            digests: BTreeMap::new(),
            contents: Digest::of_value(&settings.env),
            passed: passed_digest(path, settings, surroundings)?,
        };
        identity.digests = identity.search(settings, None)?.digests;
        // No name holds a zero byte.
        let files = identity.digests.iter();
        let parts = files.flat_map(|(name, digest)| [name.as_bytes(), &[0], &digest.0]);
        identity.contents = Digest::of_parts(parts.chain([&identity.contents.0[..]]));
        Ok(identity)
    }

    /// What is published.
    pub fn settings(&self, settings: &Settings) -> Value {
        let mut published = json!({
            "files": self.digests.len(),
            "files_and_env": format!("sha256:{}", self.contents),
        });
        if !settings.pass_env.is_empty() {
            published["pass_env"] = json!(settings.pass_env);
        }
        if let Some(passed) = self.passed {
            published["pass_env_values"] = json!(format!("salted sha256:{passed}"));
        }
        published
    }

    /// The program's files as they are now. A `scratch` folder is one more secret.
    pub fn search(&self, settings: &Settings, scratch: Option<&Path>) -> Result<OwnFiles> {
        let program = self.find_program(settings);
        let mut secrets = Secrets::of(&self.surroundings);
        if let Some(scratch) = scratch {
            secrets.add(scratch);
        }
        let mut grants = Grants::new(secrets);
        let named = settings.named_files(&self.folder);
        let runners = named.iter().filter(|word| is_runner(word));
        for program in runners
            .map(|word| self.folder.join(word))
            .chain(program.as_ref().ok().cloned())
        {
            grants.add_program(&program);
        }
        let mut cache = self.cache.lock().expect("no holder panics");
        let mut search = Search::new(grants, &self.folder, settings.confine, &mut cache);
        let first_word = Path::new(&settings.command[0]);
        if !is_runner(first_word) {
            search
                .add_as(Path::new(PROGRAM_NAME), &program?)
                .in_file(&self.path)?;
        }
        self.add_own(&mut search, settings, &named)
            .in_file(&self.path)?;
        let found = search.finish().in_file(&self.path)?;
        cache.save();
        Ok(found)
    }

    /// Adds its folder, its script's folder, what its command line names, and what it declares.
    fn add_own(
        &self,
        search: &mut Search,
        settings: &Settings,
        named: &[PathBuf],
    ) -> std::result::Result<(), GrantError> {
        search.add_unless_secret(Path::new(""))?;
        let first_word = Path::new(&settings.command[0]);
        let own: Vec<_> = named.iter().filter(|word| !is_runner(word)).collect();
        if let Some(script) = own.iter().find(|word| **word != first_word)
            && let Some(folder) = script.parent()
            && let Ok(real) = self.folder.join(folder).canonicalize()
            && !real.starts_with(&self.folder)
        {
            search.add_unless_secret(folder)?;
        }
        for name in own.into_iter().chain(&settings.files).chain(&settings.read) {
            search.add(name)?;
        }
        for environment in self.named_environments(settings) {
            search.add_unless_secret(&environment)?;
        }
        // A file of the system's is the program's own if an option or a variable points to it.
        let options = settings
            .command
            .iter()
            .filter_map(|word| word.split_once('='));
        let values = options.map(|(_, value)| value);
        for name in values.chain(settings.env.values().map(String::as_str)) {
            if self.folder.join(name).is_file() {
                search.add_link(Path::new(name));
            }
        }
        Ok(())
    }

    /// The environments that the candidate's file chooses, by its program's path or by `PATH`.
    fn named_environments(&self, settings: &Settings) -> Vec<PathBuf> {
        let mut folders = vec![files::folder_of(Path::new(&settings.command[0]))];
        folders.extend(
            settings
                .env
                .get("PATH")
                .into_iter()
                .flat_map(env::split_paths),
        );
        folders.retain(|folder| folder.ends_with("bin"));
        let roots = folders.iter().map(|folder| files::folder_of(folder));
        roots
            .filter(|root| confine::is_environment(&self.folder.join(root)))
            .collect()
    }

    /// The names of the files that are no longer as they were hashed, or are new.
    pub fn changes(&self, now: &OwnFiles) -> Vec<String> {
        if now.digests == self.digests {
            return Vec::new();
        }
        let changed = self
            .digests
            .iter()
            .filter(|&(name, digest)| now.digests.get(name) != Some(digest));
        let new = now
            .digests
            .iter()
            .filter(|(name, _)| !self.digests.contains_key(*name));
        changed.chain(new).map(|(name, _)| name.clone()).collect()
    }

    /// Those changes, without the new files that these grants do not reach.
    pub fn changes_within(&self, now: &OwnFiles, grants: &Grants) -> Vec<String> {
        let mut changes = self.changes(now);
        changes.retain(|name| {
            let real = self.folder.join(name).canonicalize();
            self.digests.contains_key(name) || real.is_ok_and(|real| grants.cover(&real))
        });
        changes
    }

    /// The file that the command line's first word names, on the `PATH` that the program itself will have.
    pub fn find_program(&self, settings: &Settings) -> Result<PathBuf> {
        let name = &settings.command[0];
        let folders = match settings.env.get("PATH") {
            _ if name.contains('/') => OsString::new(),
            Some(folders) => folders.into(),
            None => env::var_os("PATH").unwrap_or_default(),
        };
        env::split_paths(&folders)
            .map(|folder| self.folder.join(folder).join(name))
            .find(|path| path.is_file())
            .ok_or_else(|| {
                Error::in_file(&self.path, format!("the program `{name}` was not found"))
            })
    }
}

/// Whether a word of a command line is an interpreter or a wrapper, and none of the candidate's own. One that lies in
/// the candidate's folder is hashed with the rest of that.
fn is_runner(word: &Path) -> bool {
    RUNNERS.is_match(&word.file_name().unwrap_or_default().to_string_lossy())
}

/// The values of `pass_env` may be secrets, so their digest takes a salt that only the workspace has.
fn passed_digest(
    path: &Path,
    settings: &Settings,
    surroundings: &Surroundings,
) -> Result<Option<Digest>> {
    let mut values = BTreeMap::new();
    for name in &settings.pass_env {
        if let Some(value) = env::var_os(name) {
            values.insert(name, value.into_encoded_bytes());
        }
    }
    if values.is_empty() {
        return Ok(None);
    }
    let Some(suite) = &surroundings.suite else {
        let cause = "its digest covers the values of `pass_env`, under the salt of the audit's workspace; \
                     name that workspace's suite with --suite, or give the digest itself";
        return Err(Error::in_file(path, cause));
    };
    let salt = private::salt(&suite.folder(), "pass_env")?;
    Ok(Some(Digest::of_value(&(salt, values))))
}
