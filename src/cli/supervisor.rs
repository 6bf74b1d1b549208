//! The hidden command by which a program becomes the supervisor of a `command` candidate.

use std::ffi::OsString;
use std::path::Path;

use super::terminal;
use crate::audit;
use crate::produce::confine;
use crate::util::events;

/// Lets this program audit `command` candidates. Call it first in `main`, before any argument is read.
///
/// A command runs under a supervisor, which confines it and leaves none of its processes behind. The supervisor is
/// the running program, started again as `PROGRAM supervise FILE PID`. In that process, this function does the
/// supervising and never returns. In any other, it returns at once.
///
/// Without this call, [`certify`](crate::audit::certify()) refuses a `command` before it starts anything. No other kind
/// of candidate needs it.
pub fn supervise_if_asked() {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let [command, launch_file, parent] = arguments.as_slice()
        && command == confine::COMMAND
        && let Ok(parent) = parent.to_string_lossy().parse()
    {
        // The parent reads the supervisor's complaints from its standard error.
        events::set_listener(terminal::show);
        let code = confine::supervise(Path::new(launch_file), parent);
        std::process::exit(code.into());
    }
    audit::supervisor::mark_available();
}
