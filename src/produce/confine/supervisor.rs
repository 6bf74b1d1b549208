//! The supervisor's part: it confines and starts the program, and ends it if the tool dies.

use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use super::launch::{Launch, Rights};
use super::scratch;
use crate::util::error::{Error, Result};
use crate::util::{events, files};

/// The supervisor's exit code when the program could not be started or confined.
pub const NOT_STARTED: u8 = 125;
/// Its exit code when a signal ended the program.
const KILLED: u8 = 1;

/// Runs the program that `launch_file` describes, for the process with the id `tool`. Returns its exit code.
///
/// Given a scratch folder in place of that file, it is that folder's janitor.
pub fn supervise(launch_file: &Path, tool: u32) -> u8 {
    if scratch::is_scratch(launch_file) {
        scratch::remove_when_tool_ends(launch_file);
        return 0;
    }
    let status = match run(launch_file, tool) {
        Ok(status) => status,
        Err(cause) => {
            events::note(cause);
            return NOT_STARTED;
        }
    };
    let Some(code) = status.code() else {
        events::note(status);
        return KILLED;
    };
    code as u8
}

fn run(
    launch_file: &Path,
    tool: u32,
) -> std::result::Result<ExitStatus, Box<dyn std::error::Error>> {
    let launch: Launch = serde_json::from_slice(&files::read(launch_file, u64::MAX)?)?;
    let is_isolated = match &launch.rights {
        #[cfg(target_os = "linux")]
        Some(rights) => super::namespaces::isolate(rights, files::parent(launch_file))?,
        _ => false,
    };
    // Only the thread that starts the program is confined, so the program cannot signal the supervisor.
    let mut program = std::thread::scope(|scope| {
        let starting = scope.spawn(|| start(&launch, is_isolated));
        starting.join().expect("starting does not panic")
    })?;
    #[cfg(unix)]
    std::thread::spawn(move || end_group_when_tool_dies(tool));
    let status = program.wait()?;
    #[cfg(unix)]
    if !is_alive(tool) {
        // The thread above ends the group, and this process with it.
        std::thread::park();
    }
    Ok(status)
}

/// Confines this thread, and starts the program from it.
fn start(launch: &Launch, is_isolated: bool) -> Result<Child> {
    if let Some(rights) = &launch.rights {
        confine_this_thread(rights, is_isolated).map_err(|cause| {
            Error::Input(format!(
                "it cannot be confined here ({cause}); if you trust it, set `confine = false`"
            ))
        })?;
    }
    let program = Path::new(&launch.command_line[0]);
    Command::new(program)
        .args(&launch.command_line[1..])
        .current_dir(&launch.folder)
        .spawn()
        .map_err(|cause| Error::Input(format!("cannot start {}: {cause}", program.display())))
}

fn confine_this_thread(
    rights: &Rights,
    is_isolated: bool,
) -> std::result::Result<(), Box<dyn std::error::Error>> {
    #[cfg(target_os = "linux")]
    let confined = super::linux::confine(rights, is_isolated);
    #[cfg(not(target_os = "linux"))]
    let confined = {
        let _ = (rights, is_isolated);
        Err("that takes Linux".into())
    };
    confined
}

/// A process whose parent dies is given another.
#[cfg(unix)]
fn is_alive(tool: u32) -> bool {
    std::os::unix::process::parent_id() == tool
}

/// Waits for the tool to die. Then it ends the whole group, this process included.
#[cfg(unix)]
fn end_group_when_tool_dies(tool: u32) {
    const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);
    while is_alive(tool) {
        std::thread::sleep(POLL_INTERVAL);
    }
    let _ = rustix::process::kill_current_process_group(rustix::process::Signal::KILL);
}
