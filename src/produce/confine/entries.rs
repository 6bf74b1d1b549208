//! Lists a folder, and tells what its entries are by their names.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

/// One entry of a folder.
pub(super) struct Entry {
    pub path: PathBuf,
    pub kind: fs::FileType,
}

/// The entries of a folder that can be read, in the order of their names.
pub(super) fn entries(folder: &Path) -> Vec<Entry> {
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
    entries.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    entries
}

/// A path's last component, in lower case.
pub(super) fn name_of(path: &Path) -> String {
    lowercase(path.file_name())
}

/// A path's extension, in lower case.
pub(super) fn extension_of(path: &Path) -> String {
    lowercase(path.extension())
}

fn lowercase(text: Option<&OsStr>) -> String {
    text.unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a folder holds installed packages, of Node, venv or conda.
pub fn is_environment(path: &Path) -> bool {
    name_of(path) == "node_modules"
        || path.join("pyvenv.cfg").exists()
        || path.join("conda-meta").exists()
}

pub(super) fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}
