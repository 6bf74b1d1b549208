//! Runs a program that has reason to cheat: it reads only what it is granted, and leaves no process behind.
//!
//! The tool starts itself as a supervisor, at the head of a new process group. The supervisor confines one
//! thread, starts the program from it, and ends the whole group if the tool dies.

mod grants;
#[cfg(target_os = "linux")]
mod linux;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use serde::{Deserialize, Serialize};

pub use self::grants::{Grants, Secrets};
use crate::util::error::{Error, Result};
use crate::util::events;
use crate::util::files;

/// The hidden command that runs the supervisor.
pub const COMMAND: &str = "supervise";
/// The supervisor's exit code when the program could not be started or confined.
pub const NOT_STARTED: u8 = 125;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub words: Vec<OsString>,
    pub folder: PathBuf,
    /// `None` runs it unconfined.
    pub rights: Option<Rights>,
    /// Holds images, so it is removed if the tool dies.
    pub scratch: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Rights {
    pub read: Vec<OsString>,
    pub write: Vec<OsString>,
    pub network: bool,
}

/// A running program. Dropping it ends the program and all that it started.
pub struct Group(pub Child);

impl Launch {
    /// `orders` is a new file that the program cannot reach.
    pub fn start(&self, orders: &Path, environment: &[(OsString, OsString)]) -> Result<Group> {
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::writing(orders, cause))?;
        std::fs::write(orders, bytes).map_err(|cause| Error::writing(orders, cause))?;
        let start = || {
            let mut command = process::Command::new(std::env::current_exe()?);
            command
                .arg(COMMAND)
                .arg(orders)
                .arg(process::id().to_string())
                .env_clear()
                .envs(environment.to_vec());
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
        };
        start()
            .map(Group)
            .map_err(|cause| Error::Incomplete(format!("cannot start a process: {cause}")))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Each may find nothing left to end.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::KILL,
        );
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The supervisor's whole life. Returns the program's exit code.
pub fn supervise(orders: &Path, tool: u32) -> u8 {
    let run = || {
        let launch: Launch = serde_json::from_slice(&files::read(orders, u64::MAX)?)?;
        let start = || {
            launch
                .rights
                .as_ref()
                .map(confine_this_thread)
                .transpose()?;
            let program = Path::new(&launch.words[0]);
            let started = process::Command::new(program)
                .args(&launch.words[1..])
                .current_dir(&launch.folder)
                .spawn();
            started.map_err(|cause| format!("cannot start {}: {cause}", program.display()))
        };
        let mut child = std::thread::scope(|scope| {
            scope.spawn(start).join().expect("starting does not panic")
        })?;
        #[cfg(unix)]
        std::thread::spawn(move || {
            while std::os::unix::process::parent_id() == tool {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            let _ = std::fs::remove_dir_all(&launch.scratch);
            let _ = rustix::process::kill_current_process_group(rustix::process::Signal::KILL);
        });
        let status = child.wait()?;
        #[cfg(unix)]
        if std::os::unix::process::parent_id() != tool {
            // The watcher above cleans up, and ends this process.
            std::thread::park();
        }
        Ok::<_, Box<dyn std::error::Error>>(status)
    };
    let (complaint, code) = match run() {
        Ok(status) => status
            .code()
            .map_or((Some(status.to_string()), 1), |code| (None, code as u8)),
        Err(cause) => (Some(cause.to_string()), NOT_STARTED),
    };
    complaint.into_iter().for_each(events::note);
    code
}

fn confine_this_thread(rights: &Rights) -> std::result::Result<(), String> {
    #[cfg(target_os = "linux")]
    let confined = linux::confine(rights).map_err(|cause| cause.to_string());
    #[cfg(not(target_os = "linux"))]
    let confined = Err(format!(
        "keeping it to {} paths takes Linux",
        rights.read.len()
    ));
    confined.map_err(|cause| {
        format!("it cannot be confined here ({cause}); if you trust it, set `confine = false`")
    })
}
