//! Wires the command line to the library.

mod arguments;
mod auditing;
mod cluster;
mod data;
mod judging;
mod measure;
mod terminal;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command};
use crate::audit;
use crate::data::suite::Suite;
use crate::judge::attest::keys;
use crate::produce::confine;
use crate::util::error::{Error, Result};

pub fn main() -> ExitCode {
    crate::util::events::set_listener(terminal::show);
    let arguments = Arguments::parse();
    let threads = if let Command::Supervise { .. } = arguments.command {
        Some(1)
    } else {
        arguments.threads
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads.map_or(0, usize::from))
        .build();
    let pool = pool.map_err(|cause| Error::Incomplete(format!("cannot start threads: {cause}")));
    ExitCode::from(
        pool.and_then(|pool| pool.install(|| run(&arguments)))
            .unwrap_or_else(|error| {
                terminal::note(format_args!("error: {error}"));
                error.exit_code()
            }),
    )
}

fn run(Arguments { command, suite, .. }: &Arguments) -> Result<u8> {
    match command {
        Command::Demo { dir, signing, on } => auditing::demo(dir, signing, on)?,
        Command::Init { paper: true, .. } => data::init_paper(suite)?,
        Command::Init { dirs, .. } => data::init(suite, dirs)?,
        Command::Lock { check } => data::lock(suite, *check)?,
        Command::Prepare { csv, sheets } => data::prepare(suite, csv.as_deref(), *sheets)?,
        Command::Baseline { on } => {
            let paths = audit::build_baselines(Suite::load(suite)?, &on.device.devices()?)?;
            paths
                .iter()
                .for_each(|path| terminal::print(path.display()));
        }
        Command::Certify(certify) => return certify.run(suite),
        Command::Blind { out } => data::blind(suite, out)?,
        Command::Export(export) => export.run(suite)?,
        Command::Verify(verify) => return verify.run(),
        Command::CoSign(co_sign) => co_sign.run()?,
        Command::Diff(diff) => return diff.run(),
        Command::Compare(compare) => compare.run()?,
        Command::Analyse(analyse) => analyse.run()?,
        Command::Plan(plan) => plan.run(suite)?,
        Command::Work(work) => work.run()?,
        Command::Launch(launch) => launch.run()?,
        Command::Status(status) => status.run(suite)?,
        Command::Clean { dry_run, abandon } => data::clean(suite, *abandon, *dry_run)?,
        Command::Keygen { out } => {
            let private = keys::generate(out.as_deref())?;
            terminal::print(format_args!(
                "private key: {}\npublic key: {}",
                private.display(),
                keys::public_path(&private).display()
            ));
        }
        Command::Doctor { candidate, on } => {
            return measure::doctor(&on.device, candidate.as_deref());
        }
        Command::Bench(bench) => measure::bench(bench)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "fer-audit", &mut script);
            // A closed pipe is no fault of ours.
            let _ = std::io::Write::write_all(&mut std::io::stdout(), &script);
        }
        Command::Supervise { orders, tool } => return Ok(confine::supervise(orders, *tool)),
    }
    Ok(0)
}
