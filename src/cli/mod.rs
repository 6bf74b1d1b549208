//! Wires the command line to the library.

mod arguments;
mod data;
mod measure;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command, Scope};
use crate::attest::keys;
use crate::audit::{self, Certified, Request};
use crate::candidate::RecipeFile;
use crate::error::{Error, Result};
use crate::protocol::{Experiment, Member, Plan};
use crate::suite::{self, Suite};
use crate::{demo, doctor, text};

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.map_or(0, usize::from)).build();
    let pool = pool.map_err(|cause| Error::Incomplete(format!("cannot start threads: {cause}")));
    ExitCode::from(pool.and_then(|pool| pool.install(|| run(&arguments))).unwrap_or_else(|error| {
        text::note(format_args!("error: {error}"));
        error.exit_code()
    }))
}

fn run(Arguments { command, suite, .. }: &Arguments) -> Result<u8> {
    match command {
        Command::Demo { dir, signing, on } => {
            let devices = &doctor::trusted(&on.device)?;
            demo::write(dir)?;
            let (suite, candidate) = (&dir.join(suite::FILE_NAME), &dir.join(demo::RECIPE_FILE));
            certify(&Request {
                suite,
                candidate,
                experiments: &Experiment::ALL,
                devices,
                key: signing.key.as_deref(),
                out: None,
                template: None,
            })?;
        }
        Command::Init { dirs } => data::init(suite, dirs)?,
        Command::Lock { check } => data::lock(suite, *check)?,
        Command::Prepare { csv, sheets } => data::prepare(suite, csv.as_deref(), *sheets)?,
        Command::Plan { scope, json } => plan(suite, scope, *json)?,
        Command::Baseline { on } => {
            audit::build_baselines(Suite::load(suite)?, &doctor::trusted(&on.device)?)?
                .iter()
                .for_each(|path| text::print(path.display()));
        }
        Command::Certify { scope, signing, out, template, on } => {
            let (key, out, template) = (signing.key.as_deref(), out.as_deref(), template.as_deref());
            let devices = &doctor::trusted(&on.device)?;
            return certify(&Request {
                suite,
                candidate: &scope.candidate,
                experiments: &scope.conditions,
                devices,
                key,
                out,
                template,
            });
        }
        Command::Export { candidate, sources, seed, out, on } => {
            audit::export(Suite::load(suite)?, candidate, sources.clone(), *seed, &doctor::trusted(&on.device)?, out)?;
        }
        Command::Verify { dir, key } => {
            let summary = audit::verify(dir, &keys::read_public(key)?)?;
            text::print(format_args!(
                "authentic: the audit of {}, issued {}, has the verdict {}",
                summary.candidate, summary.issued, summary.verdict
            ));
        }
        Command::Keygen { out } => {
            let private = keys::generate(out.as_deref())?;
            text::print(format_args!(
                "private key: {}\npublic key: {}",
                private.display(),
                keys::public_path(&private).display()
            ));
        }
        Command::Doctor { on } => return measure::doctor(&on.device),
        Command::Bench(bench) => measure::bench(bench)?,
    }
    Ok(0)
}

fn certify(request: &Request) -> Result<u8> {
    let Certified { verdict, conditions, folder } = audit::certify(request)?;
    for row in conditions {
        text::print(format_args!(
            "{:<15} {:5.1}% over {}",
            row.condition.to_string(),
            100.0 * row.accuracy,
            text::count(row.cells, "cell")
        ));
    }
    text::print(format_args!("verdict: {verdict}\nreport: {}", folder.join("report.html").display()));
    Ok(verdict.exit_code())
}

fn plan(suite: &Path, scope: &Scope, json: bool) -> Result<()> {
    let members: Vec<_> = Suite::load(suite)?.corpora.iter().map(Member::from).collect();
    let plan = Plan::new(&members, &scope.conditions, RecipeFile::load(&scope.candidate)?.seeds);
    if json {
        text::print(
            serde_json::json!({"source_sets": plan.source_sets().len(), "fits": plan.fits(), "seeds": plan.seeds, "cells": plan.cells}),
        );
        return Ok(());
    }
    text::print(&plan);
    for (sources, targets) in plan.source_sets() {
        text::print(format_args!("  {} -> {}", sources.join("+"), Vec::from_iter(targets).join(", ")));
    }
    Ok(())
}
