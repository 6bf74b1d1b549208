//! The tool's part: it starts a supervisor, and holds the process group.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStderr, ChildStdin, ChildStdout, Stdio};

use serde::{Deserialize, Serialize};

use crate::util::error::{Error, Result};

/// The hidden command that runs the supervisor.
pub const COMMAND: &str = "supervise";

/// What the supervisor is to start, and how.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The program's full path, and its arguments.
    pub command_line: Vec<OsString>,
    /// Its working folder.
    pub folder: PathBuf,
    /// `None` runs it unconfined.
    pub rights: Option<Rights>,
    /// A folder that holds images, and so is removed if the tool dies.
    pub scratch: PathBuf,
}

/// All that a confined program may reach. A folder counts with all that is beneath it.
#[derive(Serialize, Deserialize)]
pub struct Rights {
    /// The paths that it may read and run.
    pub read: Vec<OsString>,
    /// The paths that it may also write.
    pub write: Vec<OsString>,
    /// Whether it may open sockets other than Unix ones.
    pub network: bool,
}

impl Launch {
    /// Starts the program with only these variables. `launch_file` is a new file that the program cannot reach, by
    /// which the supervisor is told what to start.
    pub fn start(
        &self,
        launch_file: &Path,
        environment: &[(OsString, OsString)],
    ) -> Result<ProcessGroup> {
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::writing(launch_file, cause))?;
        std::fs::write(launch_file, bytes).map_err(|cause| Error::writing(launch_file, cause))?;
        let supervisor = spawn_supervisor(launch_file, environment)
            .map_err(|cause| Error::Incomplete(format!("cannot start a process: {cause}")))?;
        Ok(ProcessGroup { supervisor })
    }
}

fn spawn_supervisor(launch_file: &Path, environment: &[(OsString, OsString)]) -> io::Result<Child> {
    let mut command = process::Command::new(std::env::current_exe()?);
    command
        .arg(COMMAND)
        .arg(launch_file)
        .arg(process::id().to_string())
        .env_clear()
        .envs(environment.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.spawn()
}

/// A running program. Dropping it ends the program and all that it started.
pub struct ProcessGroup {
    supervisor: Child,
}

/// The pipes to and from a program.
pub struct Streams {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl ProcessGroup {
    /// Takes the program's pipes, which can be done once.
    pub fn take_streams(&mut self) -> Streams {
        Streams {
            stdin: self.supervisor.stdin.take().expect("it is piped"),
            stdout: self.supervisor.stdout.take().expect("it is piped"),
            stderr: self.supervisor.stderr.take().expect("it is piped"),
        }
    }

    /// Whether the program has ended. What it started may still run.
    pub fn has_exited(&mut self) -> bool {
        matches!(self.supervisor.try_wait(), Ok(Some(_)))
    }

    /// Waits for the program to end, and gives its exit code if it has one.
    pub fn wait(&mut self) -> Option<i32> {
        self.supervisor.wait().ok()?.code()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Each of these may find nothing left to end.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.supervisor),
            rustix::process::Signal::KILL,
        );
        let _ = self.supervisor.kill();
        let _ = self.supervisor.wait();
    }
}
