//! Whether this program can supervise a `command` candidate.
//!
//! A command runs under a supervisor, which is the running program started again. A program that does not expect
//! that would run its own `main` a second time, so no command is started until the program has said that it does.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::produce::candidate::Candidate;
use crate::util::error::{Error, Result};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Notes that this program acts as a supervisor when it is started as one.
pub fn mark_available() {
    IS_AVAILABLE.store(true, Ordering::Relaxed);
}

/// Refuses a `command` candidate in a program that cannot supervise it.
pub(super) fn check(candidate: &Candidate) -> Result<()> {
    if IS_AVAILABLE.load(Ordering::Relaxed)
        || candidate.identity(&BTreeSet::new()).kind != "command"
    {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{}: a command runs under a second copy of this program; \
         call `fer_audit::supervise_if_asked()` at the top of `main`",
        candidate.file.path.display()
    )))
}
