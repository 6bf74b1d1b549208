//! What a confined program may read: the system, its interpreter and its own files, with every secret carved out.
//!
//! Landlock grants a folder with all that is beneath it. So a folder that holds a secret is granted entry by entry.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::store;
use crate::data::corpus::lock;
use crate::data::private;
use crate::data::suite::Suite;
use crate::util::files;

const SYSTEM: [&str; 12] = [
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
];
const SYSTEM_SECRETS: [&str; 7] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/munge",
];
/// How the names of the devices that it may use start.
const DEVICES: [&str; 10] = [
    "null", "zero", "full", "random", "urandom", "shm", "nvidia", "dri", "kfd", "dxg",
];
/// What an interpreter needs of the folder that it is installed in, by venv, conda, pyenv, nvm or asdf.
const INSTALLED: [&str; 14] = [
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
/// Files that may be a copy of a corpus or of its labels, when they lie in a workspace.
const TABLES_AND_ARCHIVES: &str = "csv tsv xlsx xls jsonl parquet mat zip tar gz tgz bz2 xz 7z rar";
const MAX_ENTRIES: usize = 1_000_000;

/// What no program may read. All are real paths.
pub struct Secrets {
    paths: Vec<PathBuf>,
    workspace: PathBuf,
    pub(crate) may_upload: bool,
}

impl Secrets {
    pub fn of(suite: &Suite, more: &[PathBuf]) -> Self {
        let workspace = files::parent(&suite.path);
        let own = [
            store::FOLDER,
            private::FOLDER,
            lock::FILE_NAME,
            "manifests",
            "baselines",
        ]
        .map(|name| workspace.join(name));
        let corpora = suite
            .corpora
            .iter()
            .flat_map(|corpus| corpus.table.iter().chain([&corpus.root]));
        let named = corpora
            .chain(more)
            .chain(&own)
            .chain([&suite.path])
            .map(PathBuf::as_path);
        Self {
            paths: named
                .chain(SYSTEM_SECRETS.map(Path::new))
                .filter_map(|path| path.canonicalize().ok())
                .collect(),
            workspace: workspace.canonicalize().unwrap_or_default(),
            may_upload: suite.corpora.iter().all(|corpus| corpus.upload),
        }
    }

    pub fn and(mut self, path: &Path) -> Self {
        self.paths.extend(path.canonicalize());
        self
    }

    pub fn cover(&self, real: &Path) -> bool {
        self.paths.iter().any(|secret| real.starts_with(secret))
    }
}

pub struct Grants<'a> {
    secrets: &'a Secrets,
    pub read: BTreeSet<PathBuf>,
    entries: usize,
}

fn entries(folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    found
        .filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
        .collect()
}

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

fn is_environment(path: &Path) -> bool {
    name(path) == "node_modules"
        || ["pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|mark| path.join(mark).exists())
}

fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}

impl<'a> Grants<'a> {
    /// The system's own folders, and every interpreter that the search paths lead to.
    pub fn new(secrets: &'a Secrets) -> Self {
        let mut grants = Self {
            secrets,
            read: BTreeSet::new(),
            entries: 0,
        };
        SYSTEM
            .into_iter()
            .chain(["/etc/resolv.conf"])
            .for_each(|path| grants.installed(Path::new(path)));
        let listed = |variable| {
            Vec::from_iter(
                std::env::var_os(variable)
                    .iter()
                    .flat_map(std::env::split_paths),
            )
        };
        listed("PATH")
            .iter()
            .filter(|folder| folder.is_absolute())
            .for_each(|folder| grants.programs(folder));
        listed("LD_LIBRARY_PATH")
            .iter()
            .filter(|folder| folder.is_absolute())
            .for_each(|folder| grants.installed(folder));
        dirs::home_dir()
            .into_iter()
            .for_each(|home| grants.installed(&home.join(".local/lib")));
        grants
    }

    pub fn devices() -> Vec<PathBuf> {
        let all = entries(Path::new("/dev")).into_iter().map(|(path, _)| path);
        all.filter(|path| DEVICES.iter().any(|start| name(path).starts_with(start)))
            .collect()
    }

    /// A program, and what is installed with it and with each link on the way to it.
    pub fn program(&mut self, path: &Path) {
        let links = std::iter::successors(Some(path.to_owned()), |link| {
            Some(link.parent()?.join(link.read_link().ok()?))
        });
        links
            .take(40)
            .filter_map(|link| Some(link.parent()?.to_owned()))
            .for_each(|folder| self.programs(&folder));
        self.installed(path);
    }

    fn programs(&mut self, folder: &Path) {
        let Some(prefix) = folder
            .parent()
            .filter(|_| ["bin", "shims"].contains(&name(folder).as_str()))
        else {
            return;
        };
        INSTALLED
            .into_iter()
            .for_each(|part| self.installed(&prefix.join(part)));
        // A virtual environment leans on the Python that made it.
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        let homes = settings
            .lines()
            .filter_map(|line| Path::new(line.strip_prefix("home = ")?).parent());
        homes.for_each(|home| {
            INSTALLED
                .into_iter()
                .for_each(|part| self.installed(&home.join(part)))
        });
    }

    /// Software, which is not searched: only the secrets that are known, and the workspace, are carved out.
    fn installed(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else {
            return;
        };
        let Secrets {
            paths, workspace, ..
        } = self.secrets;
        if self.secrets.cover(&real) || real == *workspace {
            return;
        }
        if paths
            .iter()
            .chain([workspace])
            .any(|secret| secret.starts_with(&real))
        {
            entries(&real)
                .iter()
                .filter(|(_, kind)| !kind.is_symlink())
                .for_each(|(path, _)| self.installed(path));
        } else {
            self.read.insert(real);
        }
    }

    /// A file, or a folder without its hidden entries, keys, audits and other workspaces.
    pub fn own(&mut self, path: &Path) -> Result<(), String> {
        let real = path
            .canonicalize()
            .map_err(|cause| format!("{}: {cause}", path.display()))?;
        if self.secrets.cover(&real) {
            return Err(format!(
                "{} is a secret of the audit, or lies within one; move it",
                path.display()
            ));
        }
        if real.is_file() || self.search(&real, self.secrets.workspace.starts_with(&real), true)? {
            self.read.insert(real);
        }
        Ok(())
    }

    /// Whether the folder is safe as a whole. If not, what is safe in it is granted.
    fn search(&mut self, folder: &Path, is_workspace: bool, is_top: bool) -> Result<bool, String> {
        if is_environment(folder) {
            self.installed(folder);
            self.programs(&folder.join("bin"));
            return Ok(self.read.contains(folder));
        }
        let found = entries(folder);
        self.entries += found.len();
        if self.entries > MAX_ENTRIES {
            return Err(format!(
                "over {MAX_ENTRIES} files lie beside it; move it to a folder of its own"
            ));
        }
        let holds = |names: &[&str]| {
            found
                .iter()
                .any(|(path, _)| names.contains(&name(path).as_str()))
        };
        let is_other = folder != self.secrets.workspace
            && holds(&[crate::record::suite::SUITE_FILE, lock::FILE_NAME]);
        let is_data = is_workspace && found.iter().any(|(path, _)| is_image(path));
        if holds(&["attestation.dsse.json"])
            || (!is_top && (is_other || is_data && folder != self.secrets.workspace))
        {
            return Ok(false);
        }
        let (is_workspace, mut safe) = (is_workspace || is_other, Vec::new());
        for (path, kind) in &found {
            let (name, ending) = (
                name(path),
                path.extension()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .to_lowercase(),
            );
            let is_secret = self.secrets.cover(path)
                || (name.starts_with('.') && !is_environment(path))
                || ending == "pem"
                || (is_other
                    && [private::FOLDER, "manifests", "baselines"].contains(&name.as_str()))
                || (is_workspace
                    && (is_image(path)
                        || TABLES_AND_ARCHIVES.split(' ').any(|table| table == ending)));
            // A link gives nothing by itself. It is followed only to an environment, since it could lead anywhere.
            if !is_secret && kind.is_symlink() && is_environment(path) {
                self.installed(path);
                self.programs(&path.join("bin"));
            }
            if !is_secret && (!kind.is_dir() || self.search(path, is_workspace, false)?) {
                safe.push((path.clone(), kind.is_symlink()));
            }
        }
        if safe.len() == found.len() {
            return Ok(true);
        }
        self.read.extend(
            safe.into_iter()
                .filter(|(_, is_link)| !is_link)
                .map(|(path, _)| path),
        );
        Ok(false)
    }

    /// The entries of a folder of which anything is granted.
    pub fn within(&self, folder: &Path) -> Vec<PathBuf> {
        let is_granted = |real: PathBuf| {
            real.ancestors().any(|above| self.read.contains(above))
                || self
                    .read
                    .range(real.clone()..)
                    .next()
                    .is_some_and(|next| next.starts_with(&real))
        };
        entries(folder)
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| path.canonicalize().is_ok_and(is_granted))
            .collect()
    }
}
