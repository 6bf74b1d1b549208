//! What no confined program may read: the corpora, their labels, the cache and the keys.

use std::path::{Path, PathBuf};

use crate::cache::store;
use crate::data::corpus::lock;
use crate::data::private;
use crate::data::suite::Suite;
use crate::util::files;

const SYSTEM_SECRETS: [&str; 7] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/munge",
];
/// The folders of any workspace that hold labels.
pub(super) const LABEL_FOLDERS: [&str; 3] = [private::FOLDER, "manifests", "baselines"];

/// The secrets of one audit, as real paths.
pub struct Secrets {
    paths: Vec<PathBuf>,
    /// The suite's folder.
    pub(super) workspace: PathBuf,
}

impl Secrets {
    /// The secrets of a suite's workspace and of the system, and `more`.
    pub fn of(suite: &Suite, more: &[PathBuf]) -> Self {
        let workspace = files::parent(&suite.path);
        let mut secrets = Self {
            paths: Vec::new(),
            workspace: workspace.canonicalize().unwrap_or_default(),
        };
        secrets.add(&suite.path);
        secrets.add(&workspace.join(store::FOLDER));
        secrets.add(&workspace.join(lock::FILE_NAME));
        for folder in LABEL_FOLDERS {
            secrets.add(&workspace.join(folder));
        }
        for corpus in &suite.corpora {
            secrets.add(&corpus.root);
            if let Some(table) = &corpus.table {
                secrets.add(table);
            }
        }
        for path in more {
            secrets.add(path);
        }
        for path in SYSTEM_SECRETS {
            secrets.add(Path::new(path));
        }
        secrets
    }

    /// Adds a file or a folder, if it exists.
    pub fn add(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.paths.push(real);
        }
    }

    /// Whether a real path is a secret, or lies within one.
    pub fn cover(&self, real: &Path) -> bool {
        self.paths.iter().any(|secret| real.starts_with(secret))
    }

    /// Whether any secret, or the workspace, lies within a real path.
    pub(super) fn lie_within(&self, real: &Path) -> bool {
        self.workspace.starts_with(real) || self.paths.iter().any(|secret| secret.starts_with(real))
    }
}
