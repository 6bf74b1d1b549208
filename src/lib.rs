//! Repeatable, signed cross-corpus audits of facial expression recognition models.
//!
//! This library does what `fer-audit certify` and `fer-audit verify` do. [`certify`] runs a candidate on a suite of
//! corpora and signs the audit. [`verify`] checks an audit's signature, recomputes its figures, and gives its
//! [`Report`]. The suite's and the candidate's files are those of the command line, which the manual describes.
//!
//! ```no_run
//! fn main() -> fer_audit::Result<()> {
//!     fer_audit::supervise_if_asked();
//!
//!     let mut options = fer_audit::Options::new("fer-audit.toml", "acme.toml");
//!     options.key = Some("auditor.pem".into());
//!     let certified = fer_audit::certify(&options)?;
//!
//!     let report = fer_audit::verify(&certified.folder, "auditor.pub.pem")?;
//!     for cell in &report.cells {
//!         println!("{}: {:.3}", cell.target, cell.accuracy);
//!     }
//!     println!("verdict: {}", report.verdict);
//!     Ok(())
//! }
//! ```
//!
//! The library prints nothing: use [`set_listener`] for its warnings and progress. It works on the current `rayon`
//! thread pool. A program that audits `command` candidates must begin with [`supervise_if_asked`].
//!
//! `docs/architecture.md` has the map of the code behind these names.

#![deny(unsafe_code)]
#![warn(missing_docs)]

// From the top down: each folder imports only those below it.
mod cli;

mod audit;

mod judge;

mod produce;

mod nn;

mod engine;

mod data;

mod cache;

mod record;

mod util;

#[doc(hidden)]
pub mod internals;

#[doc(hidden)]
pub use crate::cli::main as run_command_line;

pub use crate::audit::report::{Cell, Report, verify};
pub use crate::audit::{Certified, Options, certify};
pub use crate::cli::supervise_if_asked;
pub use crate::engine::DeviceChoice;
pub use crate::judge::policy::Verdict;
pub use crate::judge::report::ConditionSummary;
pub use crate::record::protocol::{Condition, Experiment};
pub use crate::util::error::{Error, Result};
pub use crate::util::events::{Event, set_listener};
