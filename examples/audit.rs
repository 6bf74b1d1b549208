//! Audits a candidate through the library, verifies the audit, and prints its cells.
//!
//! ```sh
//! fer-audit keygen --out auditor.pem
//! cargo run --example audit -- fer-audit.toml candidate.toml auditor.pem
//! ```

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fer_audit::{Event, Options, Report, Result};

const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    // This comes first: to run a `command` candidate, the library starts this very program again.
    fer_audit::supervise_if_asked();
    fer_audit::set_listener(show);

    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [suite, candidate, key] = arguments.as_slice() else {
        eprintln!("usage: audit SUITE CANDIDATE PRIVATE_KEY");
        return ExitCode::from(BAD_INPUT);
    };
    match audit(suite, candidate, key) {
        Ok(report) => {
            print(&report);
            ExitCode::from(report.verdict.exit_code())
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(error.exit_code())
        }
    }
}

/// Certifies the candidate, and then reads the audit as anyone with the public key would.
pub fn audit(suite: &Path, candidate: &Path, key: &Path) -> Result<Report> {
    let mut options = Options::new(suite, candidate);
    options.key = Some(key.to_owned());
    let certified = fer_audit::certify(&options)?;

    // `fer-audit keygen` puts the public key beside the private one.
    let public_key = key.with_extension("pub.pem");
    fer_audit::verify(certified.folder, public_key)
}

fn print(report: &Report) {
    for cell in &report.cells {
        println!(
            "{}: {} -> {}: {:.1}% of {} images",
            cell.condition,
            cell.sources.join("+"),
            cell.target,
            100.0 * cell.accuracy,
            cell.images
        );
    }
    println!("verdict on {:?}: {}", report.candidate, report.verdict);
}

/// Shows warnings and notes. They may quote the user's files, so they are escaped.
fn show(event: &Event) {
    if let Event::Note(note) = event {
        eprintln!("{}", note.escape_debug());
    }
}
