//! The supervisor's part: it confines and starts the program, and cleans up if the tool dies.

use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use super::launch::{Launch, Rights};
use crate::util::error::{Error, Result};
use crate::util::{events, files};

/// The supervisor's exit code when the program could not be started or confined.
pub const NOT_STARTED: u8 = 125;
/// Its exit code when a signal ended the program.
const KILLED: u8 = 1;

/// Runs the program that `launch_file` describes, for the process with the id `tool`. Returns its exit code.
pub fn supervise(launch_file: &Path, tool: u32) -> u8 {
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
    // Only the thread that starts the program is confined, so the supervisor can still clean up.
    let mut program = std::thread::scope(|scope| {
        let starting = scope.spawn(|| start(&launch));
        starting.join().expect("starting does not panic")
    })?;
    #[cfg(unix)]
    std::thread::spawn(move || clean_up_when_tool_dies(tool, &launch.scratch));
    let status = program.wait()?;
    #[cfg(unix)]
    if !is_alive(tool) {
        // The thread above cleans up, and ends this process.
        std::thread::park();
    }
    Ok(status)
}

/// Confines this thread, and starts the program from it.
fn start(launch: &Launch) -> Result<Child> {
    if let Some(rights) = &launch.rights {
        confine_this_thread(rights).map_err(|cause| {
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

fn confine_this_thread(rights: &Rights) -> std::result::Result<(), Box<dyn std::error::Error>> {
    #[cfg(target_os = "linux")]
    let confined = super::linux::confine(rights);
    #[cfg(not(target_os = "linux"))]
    let confined = Err(format!("keeping it to {} paths takes Linux", rights.read.len()).into());
    confined
}

/// A process whose parent dies is given another.
#[cfg(unix)]
fn is_alive(tool: u32) -> bool {
    std::os::unix::process::parent_id() == tool
}

/// Waits for the tool to die. Then it removes the images and ends the whole group, this process included.
#[cfg(unix)]
fn clean_up_when_tool_dies(tool: u32, scratch: &Path) {
    const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);
    while is_alive(tool) {
        std::thread::sleep(POLL_INTERVAL);
    }
    let _ = std::fs::remove_dir_all(scratch);
    let _ = rustix::process::kill_current_process_group(rustix::process::Signal::KILL);
}
