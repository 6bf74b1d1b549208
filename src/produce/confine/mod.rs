//! Runs a program that has reason to cheat: it reads only what it is granted, and leaves no process behind.
//!
//! The tool starts itself as a supervisor, at the head of a new process group. The supervisor confines one
//! thread, starts the program from it, and ends the whole group if the tool dies.

mod entries;
mod grants;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod namespaces;
mod own;
mod packages;
mod recognise;
mod scratch;
mod secrets;
mod supervisor;

pub use self::entries::is_environment;
pub use self::grants::Grants;
pub use self::launch::{COMMAND, Launch, ProcessGroup, Rights};
pub use self::own::{GrantError, OwnFiles, Search};
pub use self::recognise::{Content, POLICY_KEYS, content_cache};
pub use self::scratch::{Scratch, private_folder, remove_abandoned_scratch};
pub use self::secrets::{Secrets, Surroundings};
pub use self::supervisor::{NOT_STARTED, supervise};
