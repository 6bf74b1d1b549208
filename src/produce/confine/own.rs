//! Finds a program's own files. One search both grants and hashes them, so it reads nothing of its own unhashed.
//!
//! Landlock grants a folder with all that is beneath it. So a folder that holds anything else is granted entry by entry.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Component, Path, PathBuf};

use super::entries::{Entry, entries, extension_of, is_environment, is_image, name_of};
use super::grants::Grants;
use super::recognise::{self, Content, Foreign};
use super::scratch;
use crate::cache::digests::DigestCache;
use crate::data::corpus::lock;
use crate::record::suite::SUITE_FILE;
use crate::util::digest::Digest;

/// The extensions of files that may be a copy of a corpus or of its labels, when they lie in a workspace.
const TABLES_AND_ARCHIVES: [&str; 15] = [
    "csv", "tsv", "xlsx", "xls", "jsonl", "parquet", "mat", "zip", "tar", "gz", "tgz", "bz2", "xz",
    "7z", "rar",
];
/// Folders that other tools keep. They are left out, but no name in them can spell a label.
const TOOL_FOLDERS: [&str; 9] = [
    "__pycache__",
    ".git",
    ".github",
    ".idea",
    ".vscode",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
];
const MAX_ENTRIES: usize = 1_000_000;

/// Why a candidate's own file or folder cannot be granted.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("{}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is a secret of the audit, or lies within one; move it", .0.display())]
    Secret(PathBuf),
    #[error("{} tells an audit's labels, and lies where the program could read it; remove it", .0.display())]
    Labels(PathBuf),
    #[error("over {MAX_ENTRIES} files lie beside it; move it to a folder of its own")]
    TooManyFiles,
}

type Result<T> = std::result::Result<T, GrantError>;

/// A program's own files. Their names start at the candidate's folder, so they are the same wherever that lies.
pub struct OwnFiles {
    /// The digest of each.
    pub digests: BTreeMap<String, Digest>,
    /// What lies among them and was left out, which the candidate's file could name.
    pub left_out: BTreeMap<String, Foreign>,
    /// All that the program may read, if it is confined.
    pub grants: Grants,
}

/// How much of a file or folder a program may have. A folder allows the least of what its entries do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    /// Even its names may spell labels.
    None,
    Names,
    Whole,
}

/// Where a folder lies that is being searched.
#[derive(Clone, Copy, Default)]
struct Context {
    /// Whether it is where the search began.
    is_top: bool,
    /// Whether the search began at or above a workspace. Images, tables and archives may then give labels away.
    near_workspace: bool,
}

/// A search under way.
pub struct Search<'a> {
    pub(super) found: OwnFiles,
    pub(super) cache: &'a mut DigestCache<Content>,
    /// The real path of the candidate's folder.
    folder: &'a Path,
    is_confined: bool,
    /// The name of each real folder that has been searched.
    searched: HashMap<PathBuf, PathBuf>,
    /// Names that lead elsewhere. Where to, and whether the program can follow, is known only at the end.
    links: Vec<PathBuf>,
    entries_searched: usize,
}

impl<'a> Search<'a> {
    /// A search that has found nothing yet. `folder` is the real path of the candidate's.
    pub fn new(
        grants: Grants,
        folder: &'a Path,
        is_confined: bool,
        cache: &'a mut DigestCache<Content>,
    ) -> Self {
        Self {
            found: OwnFiles {
                digests: BTreeMap::new(),
                left_out: BTreeMap::new(),
                grants,
            },
            cache,
            folder,
            is_confined,
            searched: HashMap::new(),
            links: Vec::new(),
            entries_searched: 0,
        }
    }

    /// Adds a folder that nobody asked for by name, unless it is a secret.
    pub fn add_unless_secret(&mut self, name: &Path) -> Result<()> {
        match self.add(name) {
            Err(GrantError::Secret(_)) => Ok(()),
            result => result,
        }
    }

    /// Adds a file, or all that is the program's own in a folder.
    pub fn add(&mut self, name: &Path) -> Result<()> {
        self.add_as(name, &self.folder.join(name))
    }

    /// As [`Self::add`], for a path that is not the same on every machine, and so goes by another name.
    pub fn add_as(&mut self, name: &Path, path: &Path) -> Result<()> {
        let unreadable = |cause| GrantError::Unreadable {
            path: path.to_owned(),
            cause,
        };
        let real = path.canonicalize().map_err(unreadable)?;
        let secrets = &self.found.grants.secrets;
        if secrets.cover(&real) || real.ancestors().any(recognise::is_audit) {
            return Err(GrantError::Secret(path.to_owned()));
        }
        let context = Context {
            is_top: true,
            near_workspace: secrets.has_workspace_within(&real),
        };
        if real.is_file() {
            let content = self.cache.get(&real, Content::read).map_err(unreadable)?;
            if content
                .foreign
                .is_some_and(|foreign| !foreign.can_be_named())
            {
                return Err(GrantError::Secret(path.to_owned()));
            }
            self.found.digests.insert(plain(name), content.digest);
        } else if self.search_folder(&real, name, context)? != Access::Whole {
            return Ok(());
        }
        self.found.grants.readable.insert(real);
        Ok(())
    }

    /// Hashes what a name leads to, if the program can read that. It grants nothing.
    pub fn add_link(&mut self, name: &Path) {
        self.links.push(name.to_owned());
    }

    /// Follows the links, and gives all that was found.
    pub fn finish(mut self) -> Result<OwnFiles> {
        while let Some(name) = self.links.pop() {
            let Ok(real) = self.folder.join(&name).canonicalize() else {
                continue;
            };
            let grants = &self.found.grants;
            if let Some(target) = self.searched.get(&real) {
                let digest = Digest::of(plain(target).as_bytes());
                self.found.digests.insert(plain(&name), digest);
            } else if grants.secrets.cover(&real) || (self.is_confined && !grants.cover(&real)) {
                continue;
            } else if real.is_dir() {
                self.search_folder(&real, &name, Context::default())?;
            } else if let Ok(content) = self.cache.get(&real, Content::read)
                && (self.is_confined || content.foreign.is_none())
            {
                let digest = content.digest_of_granted(&real)?;
                self.found.digests.insert(plain(&name), digest);
            }
        }
        let OwnFiles {
            digests, left_out, ..
        } = &mut self.found;
        left_out.retain(|name, _| !digests.contains_key(name));
        Ok(self.found)
    }

    /// Lists a folder, within the limit of the whole search.
    pub(super) fn list(&mut self, folder: &Path) -> Result<Vec<Entry>> {
        let entries = entries(folder);
        self.entries_searched += entries.len();
        if self.entries_searched > MAX_ENTRIES {
            return Err(GrantError::TooManyFiles);
        }
        Ok(entries)
    }

    /// A folder that is safe as a whole is for the caller to grant. Of any other, this grants what is safe.
    fn search_folder(&mut self, folder: &Path, name: &Path, context: Context) -> Result<Access> {
        if folder != self.folder && is_environment(folder) {
            return self.search_environment(folder, name);
        }
        let is_output = !context.is_top && recognise::is_output_folder(folder);
        if is_output || recognise::is_audit(folder) || scratch::is_scratch(folder) {
            return Ok(Access::None);
        }
        let entries = self.list(folder)?;
        let suites = self.suites_among(&entries);
        let holds = |name: &str| entries.iter().any(|entry| entry.path.ends_with(name));
        let is_own_workspace = self.found.grants.secrets.is_workspace(folder);
        let is_workspace =
            is_own_workspace || !suites.is_empty() || holds(SUITE_FILE) || holds(lock::FILE_NAME);
        let may_be_corpus =
            context.near_workspace && entries.iter().any(|entry| is_image(&entry.path));
        if !context.is_top && !is_own_workspace && (is_workspace || may_be_corpus) {
            return Ok(Access::None);
        }
        self.searched.insert(folder.to_owned(), name.to_owned());

        let mut access = Access::Whole;
        if is_workspace {
            self.found.grants.secrets.add_workspace(folder, &suites);
            access = Access::None;
        }
        let inner = Context {
            is_top: false,
            near_workspace: context.near_workspace || is_workspace,
        };
        let mut safe = Vec::new();
        for entry in entries {
            let name = name.join(entry.path.file_name().unwrap_or_default());
            let allowed = self.search_entry(&entry, &name, inner)?;
            access = access.min(allowed);
            if allowed == Access::Whole && !entry.kind.is_symlink() {
                safe.push(entry.path);
            }
        }
        if access != Access::Whole {
            self.found.grants.readable.extend(safe);
        }
        // Python finds a package's modules by listing it.
        if access == Access::Names {
            self.found.grants.listable.insert(folder.to_owned());
        }
        Ok(access)
    }

    fn search_environment(&mut self, folder: &Path, name: &Path) -> Result<Access> {
        self.found.grants.add_environment(folder);
        if self
            .searched
            .insert(folder.to_owned(), name.to_owned())
            .is_none()
        {
            self.hash_environment(folder, name)?;
        }
        let is_whole = self.found.grants.cover(folder);
        Ok(if is_whole {
            Access::Whole
        } else {
            Access::None
        })
    }

    fn suites_among(&mut self, entries: &[Entry]) -> Vec<PathBuf> {
        let mut suites = Vec::new();
        for entry in entries {
            if entry
                .path
                .extension()
                .is_some_and(|ending| ending == "toml")
                && let Ok(content) = self.cache.get(&entry.path, Content::read)
                && content.foreign == Some(Foreign::Suite)
            {
                suites.push(entry.path.clone());
            }
        }
        suites
    }

    fn search_entry(&mut self, entry: &Entry, name: &Path, context: Context) -> Result<Access> {
        let path = &entry.path;
        let left_out = if entry.kind.is_dir() {
            Access::None
        } else {
            Access::Names
        };
        if self.found.grants.secrets.cover(path) {
            return Ok(left_out);
        }
        if !entry.kind.is_file() && TOOL_FOLDERS.contains(&name_of(path).as_str()) {
            return Ok(Access::Names);
        }
        if !entry.kind.is_file() && is_environment(path) {
            // A link is followed only to an environment, since it could lead anywhere.
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            return self.search_environment(&real, name);
        }
        if let Some(foreign) = recognise::by_name(path) {
            return Ok(self.leave_out(name, foreign, left_out));
        }
        if context.near_workspace
            && (is_image(path) || TABLES_AND_ARCHIVES.contains(&extension_of(path).as_str()))
        {
            return Ok(self.leave_out(name, Foreign::Data, Access::None));
        }
        if entry.kind.is_dir() {
            return self.search_folder(path, name, context);
        }
        if entry.kind.is_symlink() {
            self.add_link(name);
            return Ok(Access::Whole);
        }
        // What cannot be hashed, such as a pipe or another user's file, is not granted.
        let Ok(content) = self.cache.get(path, Content::read) else {
            return Ok(Access::Names);
        };
        if let Some(foreign) = content.foreign {
            return Ok(self.leave_out(name, foreign, Access::Names));
        }
        self.found.digests.insert(plain(name), content.digest);
        Ok(Access::Whole)
    }

    fn leave_out(&mut self, name: &Path, foreign: Foreign, access: Access) -> Access {
        if foreign.can_be_named() {
            self.found.left_out.insert(plain(name), foreign);
        }
        access
    }
}

/// A name as text, with `/` between its parts and no `.` among them.
pub(super) fn plain(name: &Path) -> String {
    let mut text = String::new();
    for part in name.components().filter(|part| *part != Component::CurDir) {
        if !text.is_empty() && !text.ends_with('/') {
            text.push('/');
        }
        text += &part.as_os_str().to_string_lossy();
    }
    text
}
