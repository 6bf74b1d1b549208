//! Errors met while walking through folders. Their own text gives no reason.

use std::path::Path;

use crate::util::error::Error;

/// Names the folder or file below `root` that could not be read, and says why.
pub fn fault(root: &Path, error: &walkdir::Error) -> Error {
    let cause = match (error.io_error(), error.loop_ancestor()) {
        (Some(cause), _) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            format!("{cause}; give this user leave to read it, or move it away")
        }
        (Some(cause), _) => cause.to_string(),
        (None, Some(ancestor)) => format!("it is a link back to {}; remove it", ancestor.display()),
        (None, None) => error.to_string(),
    };
    Error::in_file(error.path().unwrap_or(root), cause)
}
