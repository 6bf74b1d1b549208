//! What a confined program may read: the system, its interpreter and its own files, with every secret left out.
//!
//! Landlock grants a folder with all that is beneath it. So a folder that holds a secret is granted entry by entry.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::secrets::{LABEL_FOLDERS, Secrets};
use crate::data::corpus::lock;
use crate::record::suite::SUITE_FILE;

/// `resolv.conf` is named apart from `/etc`, as it is often a link that leads out of there.
const SYSTEM_PATHS: [&str; 13] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/etc",
    "/opt",
    "/nix/store",
    "/snap",
    "/proc",
    "/sys",
    "/etc/resolv.conf",
];
/// How the names of the devices that a program may use start.
const DEVICE_PREFIXES: [&str; 10] = [
    "null", "zero", "full", "random", "urandom", "shm", "nvidia", "dri", "kfd", "dxg",
];
/// What an interpreter needs of the folder that it is installed in, by venv, conda, pyenv, nvm or asdf.
const INSTALLATION_ENTRIES: [&str; 14] = [
    "bin",
    "shims",
    "lib",
    "lib64",
    "libexec",
    "include",
    "ssl",
    "versions",
    "version",
    "installs",
    "plugins",
    "pyenv.d",
    "pyvenv.cfg",
    "conda-meta",
];
/// The extensions of files that may be a copy of a corpus or of its labels, when they lie in a workspace.
const TABLES_AND_ARCHIVES: [&str; 15] = [
    "csv", "tsv", "xlsx", "xls", "jsonl", "parquet", "mat", "zip", "tar", "gz", "tgz", "bz2", "xz",
    "7z", "rar",
];
/// The file that marks a folder as an audit.
const ATTESTATION_FILE: &str = "attestation.dsse.json";
const MAX_ENTRIES: usize = 1_000_000;
/// As many symbolic links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// Why a candidate's own file or folder cannot be granted.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("{}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is a secret of the audit, or lies within one; move it", .0.display())]
    Secret(PathBuf),
    #[error("over {MAX_ENTRIES} files lie beside it; move it to a folder of its own")]
    TooManyFiles,
}

/// The paths that a program may read, as they are gathered.
pub struct Grants<'a> {
    secrets: &'a Secrets,
    /// Real paths.
    readable: BTreeSet<PathBuf>,
    entries_searched: usize,
}

/// Where a folder lies that is being searched.
#[derive(Clone, Copy)]
struct Context {
    /// Whether it is where the search began.
    is_top: bool,
    /// Whether the search began at or above a workspace. Images, tables and archives may then give labels away.
    near_workspace: bool,
}

impl<'a> Grants<'a> {
    /// Grants the system's own folders, and every interpreter that the search paths lead to.
    pub fn new(secrets: &'a Secrets) -> Self {
        let mut grants = Self {
            secrets,
            readable: BTreeSet::new(),
            entries_searched: 0,
        };
        for path in SYSTEM_PATHS {
            grants.add_software(Path::new(path));
        }
        for folder in absolute_folders_in("PATH") {
            grants.add_installation_of(&folder);
        }
        for folder in absolute_folders_in("LD_LIBRARY_PATH") {
            grants.add_software(&folder);
        }
        if let Some(home) = dirs::home_dir() {
            grants.add_software(&home.join(".local/lib"));
        }
        grants
    }

    /// The devices that a program may read and write.
    pub fn devices() -> Vec<PathBuf> {
        let is_allowed = |name: String| {
            DEVICE_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
        };
        entries(Path::new("/dev"))
            .into_iter()
            .map(|entry| entry.path)
            .filter(|path| is_allowed(name_of(path)))
            .collect()
    }

    /// Grants a program, and what is installed with it and with each link on the way to it.
    pub fn add_program(&mut self, program: &Path) {
        let links = std::iter::successors(Some(program.to_owned()), |link| link_target(link));
        for link in links.take(MAX_LINKS) {
            if let Some(folder) = link.parent() {
                self.add_installation_of(folder);
            }
        }
        self.add_software(program);
    }

    /// Grants a file, or a folder without its hidden entries, keys, audits and other workspaces.
    pub fn add_own(&mut self, path: &Path) -> Result<(), GrantError> {
        let real = path
            .canonicalize()
            .map_err(|cause| GrantError::Unreadable {
                path: path.to_owned(),
                cause,
            })?;
        if self.secrets.cover(&real) {
            return Err(GrantError::Secret(path.to_owned()));
        }
        let context = Context {
            is_top: true,
            near_workspace: self.secrets.workspace.starts_with(&real),
        };
        if real.is_file() || self.search(&real, context)? {
            self.readable.insert(real);
        }
        Ok(())
    }

    /// The entries of a folder of which anything is granted.
    pub fn granted_entries(&self, folder: &Path) -> Vec<PathBuf> {
        entries(folder)
            .into_iter()
            .map(|entry| entry.path)
            .filter(|path| {
                path.canonicalize()
                    .is_ok_and(|real| self.grants_any_of(&real))
            })
            .collect()
    }

    /// All that has been granted.
    pub fn into_paths(self) -> Vec<PathBuf> {
        self.readable.into_iter().collect()
    }

    fn grants_any_of(&self, real: &Path) -> bool {
        if real.ancestors().any(|above| self.readable.contains(above)) {
            return true;
        }
        // Paths sort by their components, so anything beneath it comes next.
        let next = self.readable.range(real.to_owned()..).next();
        next.is_some_and(|next| next.starts_with(real))
    }

    /// If a folder holds an installation's programs, grants that installation.
    fn add_installation_of(&mut self, programs: &Path) {
        let Some(prefix) = programs.parent() else {
            return;
        };
        if !["bin", "shims"].contains(&name_of(programs).as_str()) {
            return;
        }
        self.add_installation(prefix);
        // A virtual environment leans on the Python that made it.
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        for line in settings.lines() {
            if let Some(base_programs) = line.strip_prefix("home = ")
                && let Some(base_prefix) = Path::new(base_programs).parent()
            {
                self.add_installation(base_prefix);
            }
        }
    }

    fn add_installation(&mut self, prefix: &Path) {
        for entry in INSTALLATION_ENTRIES {
            self.add_software(&prefix.join(entry));
        }
    }

    fn add_environment(&mut self, folder: &Path) {
        self.add_software(folder);
        self.add_installation_of(&folder.join("bin"));
    }

    /// Grants software, which is not searched: only the known secrets and the workspace are left out.
    fn add_software(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else {
            return;
        };
        if self.secrets.cover(&real) || real == self.secrets.workspace {
            return;
        }
        if !self.secrets.lie_within(&real) {
            self.readable.insert(real);
            return;
        }
        for entry in entries(&real) {
            if !entry.kind.is_symlink() {
                self.add_software(&entry.path);
            }
        }
    }

    /// Returns whether a folder is safe as a whole, for the caller to grant. If it is not, grants what is safe in it.
    fn search(&mut self, folder: &Path, context: Context) -> Result<bool, GrantError> {
        if is_environment(folder) {
            self.add_environment(folder);
            return Ok(self.readable.contains(folder));
        }
        let entries = entries(folder);
        self.entries_searched += entries.len();
        if self.entries_searched > MAX_ENTRIES {
            return Err(GrantError::TooManyFiles);
        }

        let holds = |name: &str| entries.iter().any(|entry| name_of(&entry.path) == name);
        if holds(ATTESTATION_FILE) {
            return Ok(false);
        }
        let is_own_workspace = folder == self.secrets.workspace;
        let is_other_workspace = !is_own_workspace && (holds(SUITE_FILE) || holds(lock::FILE_NAME));
        let may_be_corpus = context.near_workspace
            && !is_own_workspace
            && entries.iter().any(|entry| is_image(&entry.path));
        if !context.is_top && (is_other_workspace || may_be_corpus) {
            return Ok(false);
        }

        let inner = Context {
            is_top: false,
            near_workspace: context.near_workspace || is_other_workspace,
        };
        let mut safe = Vec::new();
        for entry in &entries {
            let holds_labels =
                is_other_workspace && LABEL_FOLDERS.contains(&name_of(&entry.path).as_str());
            if !holds_labels && self.search_entry(entry, inner)? {
                safe.push(entry);
            }
        }
        if safe.len() == entries.len() {
            return Ok(true);
        }
        for entry in safe {
            if !entry.kind.is_symlink() {
                self.readable.insert(entry.path.clone());
            }
        }
        Ok(false)
    }

    /// As [`Self::search`], for an entry of any kind.
    fn search_entry(&mut self, entry: &Entry, context: Context) -> Result<bool, GrantError> {
        if self.may_be_secret(&entry.path, context) {
            return Ok(false);
        }
        if entry.kind.is_dir() {
            return self.search(&entry.path, context);
        }
        // A link gives nothing by itself. It is followed only to an environment, since it could lead anywhere.
        if entry.kind.is_symlink() && is_environment(&entry.path) {
            self.add_environment(&entry.path);
        }
        Ok(true)
    }

    fn may_be_secret(&self, path: &Path, context: Context) -> bool {
        let extension = lowercase(path.extension());
        let is_hidden = name_of(path).starts_with('.') && !is_environment(path);
        let is_key = extension == "pem";
        let may_be_data = context.near_workspace
            && (is_image(path) || TABLES_AND_ARCHIVES.contains(&extension.as_str()));
        self.secrets.cover(path) || is_hidden || is_key || may_be_data
    }
}

/// One entry of a folder.
struct Entry {
    path: PathBuf,
    kind: fs::FileType,
}

/// The entries of a folder that can be read.
fn entries(folder: &Path) -> Vec<Entry> {
    let Ok(listing) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    for entry in listing.flatten() {
        if let Ok(kind) = entry.file_type() {
            let path = entry.path();
            entries.push(Entry { path, kind });
        }
    }
    entries
}

/// The absolute folders that a variable such as `PATH` lists.
fn absolute_folders_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list)
        .filter(|folder| folder.is_absolute())
        .collect()
}

/// Where a symbolic link leads, or `None` for anything else.
fn link_target(link: &Path) -> Option<PathBuf> {
    Some(link.parent()?.join(link.read_link().ok()?))
}

/// A path's last component, in lower case.
fn name_of(path: &Path) -> String {
    lowercase(path.file_name())
}

fn lowercase(text: Option<&OsStr>) -> String {
    text.unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a folder holds installed packages, of Node, venv or conda.
fn is_environment(path: &Path) -> bool {
    name_of(path) == "node_modules"
        || path.join("pyvenv.cfg").exists()
        || path.join("conda-meta").exists()
}

fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}
