//! Runs a program that has reason to cheat: it reads only what it is granted, and leaves no process behind.
//!
//! The tool starts itself as a supervisor, at the head of a new process group. The supervisor confines one
//! thread, starts the program from it, and ends the whole group if the tool dies.

mod grants;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
mod secrets;
mod supervisor;

pub use self::grants::Grants;
pub use self::launch::{COMMAND, Launch, ProcessGroup, Rights};
pub use self::secrets::Secrets;
pub use self::supervisor::{NOT_STARTED, supervise};
