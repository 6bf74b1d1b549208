//! Hashes a folder of installed packages, such as a virtual environment, that is a program's own.

use std::path::Path;

use super::entries::name_of;
use super::own::{GrantError, Search, plain};
use super::recognise::Content;
use crate::util::digest::Digest;

/// What installers and interpreters write about where and when the packages were installed. It is not hashed, so
/// that the same packages have one identity everywhere.
const BOOKKEEPING: [&str; 6] = [
    "__pycache__",
    ".cache",
    "conda-meta",
    "direct_url.json",
    "pyvenv.cfg",
    "record",
];
/// A Python environment's launchers, each of which holds its path.
const LAUNCHERS: &str = "bin";

impl Search<'_> {
    /// Adds the digest of every file of an environment.
    pub(super) fn hash_environment(&mut self, root: &Path, name: &Path) -> Result<(), GrantError> {
        let launchers = root.join(LAUNCHERS);
        let mut folders = vec![(root.to_owned(), name.to_owned())];
        while let Some((folder, name)) = folders.pop() {
            for entry in self.list(&folder)? {
                let path = entry.path;
                if BOOKKEEPING.contains(&name_of(&path).as_str())
                    || path == launchers
                    || self.found.grants.secrets.cover(&path)
                {
                    continue;
                }
                let name = name.join(path.file_name().unwrap_or_default());
                if entry.kind.is_dir() {
                    folders.push((path, name));
                } else if let Some(digest) =
                    self.digest_of_installed(&path, entry.kind.is_symlink())?
                {
                    self.found.digests.insert(plain(&name), digest);
                }
            }
        }
        Ok(())
    }

    /// A file counts by its content, also through a link. A link to a folder counts by where it leads.
    fn digest_of_installed(
        &mut self,
        path: &Path,
        is_link: bool,
    ) -> Result<Option<Digest>, GrantError> {
        if is_link && path.is_dir() {
            let target = path.read_link().ok().filter(|target| target.is_relative());
            return Ok(target.map(|target| Digest::of(plain(&target).as_bytes())));
        }
        let content = self.cache.get(path, Content::read).ok();
        content
            .map(|content| content.digest_of_granted(path))
            .transpose()
    }
}
