//! The temporary folder that holds the images written for a program. No way of ending the tool leaves it for long.
//!
//! The tool removes it when it ends by itself. A janitor, in a process group of its own, removes it if the tool is
//! interrupted or killed. If both are killed, the next command's audit or `clean` does.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::entries::{entries, name_of};
use super::launch;
use crate::util::error::{Error, Result};

const PREFIX: &str = "fer-audit-";
/// The file that marks such a folder. The tool holds a lock on it.
const MARKER: &str = "in-use";
const REMOVAL_TRIES: usize = 20;
const REMOVAL_PAUSE: Duration = Duration::from_millis(50);

/// A folder that other users cannot enter. Dropping it removes it.
pub struct Scratch {
    folder: TempDir,
    janitor: Child,
    _lock: File,
}

impl Scratch {
    /// Makes one in the system's temporary folder.
    pub fn new() -> Result<Self> {
        remove_abandoned_scratch();
        let folder = private_folder(&std::env::temp_dir())?;
        let lock = mark(folder.path()).map_err(|cause| Error::writing(folder.path(), cause))?;
        // A program that embeds the library may need its variables in order to start.
        let environment: Vec<_> = std::env::vars_os().collect();
        let janitor = launch::start_helper(folder.path(), &environment, Stdio::null)?;
        Ok(Self {
            folder,
            janitor,
            _lock: lock,
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the janitor's input, which is its signal.
        let _ = self.janitor.wait();
    }
}

/// A new folder that other users cannot enter.
pub fn private_folder(parent: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder
        .prefix(PREFIX)
        .tempdir_in(parent)
        .map_err(|cause| Error::writing(parent, cause))
}

/// The marker is locked before it has its name, so that a new folder never looks abandoned.
fn mark(folder: &Path) -> io::Result<File> {
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    // Where a file system has no locks, no folder counts as abandoned.
    let _ = draft.as_file().try_lock();
    Ok(draft.persist(folder.join(MARKER))?)
}

/// Whether a folder is one of these, of any run.
pub(super) fn is_scratch(folder: &Path) -> bool {
    name_of(folder).starts_with(PREFIX) && folder.join(MARKER).is_file()
}

/// Removes the folders of this user's runs that have died with their janitors.
pub fn remove_abandoned_scratch() {
    for entry in entries(&std::env::temp_dir()) {
        if entry.kind.is_dir()
            && is_scratch(&entry.path)
            && let Ok(marker) = File::options().write(true).open(entry.path.join(MARKER))
            && marker.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(&entry.path);
        }
    }
}

/// The janitor's part: it waits for its input to close, as that does when the tool ends, and removes the folder.
pub(super) fn remove_when_tool_ends(folder: &Path) {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    // The program may go on writing there for a moment.
    for _ in 0..REMOVAL_TRIES {
        if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(REMOVAL_PAUSE);
    }
}
