//! The commands that run an audit in pieces.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::arguments::{Conditions, On, example};
use super::terminal;
use crate::audit::Scope;
use crate::audit::cluster::slurm::Resources;
use crate::audit::cluster::{self, PlanFile, kubernetes, slurm};
use crate::cache::claims;
use crate::cache::store::Store;
use crate::cache::tasks::TaskStatus;
use crate::data::suite::Suite;
use crate::produce::candidate::CandidateFile;
use crate::record::protocol::Member;
use crate::util::error::{Error, Result};
use crate::util::text;

#[derive(Args)]
pub struct Plan {
    /// The candidate's file
    #[arg(long, value_name = "FILE")]
    candidate: PathBuf,
    #[command(flatten)]
    scope: Conditions,
    /// Print every cell as JSON
    #[arg(long)]
    json: bool,
    /// Lock the data, fetch the weights, and freeze the tasks into this file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Set aside a service's or a command's earlier replies
    #[arg(long, requires = "out")]
    afresh: bool,
}

impl Plan {
    pub fn run(&self, suite: &Path) -> Result<()> {
        let (members, conditions): (Vec<_>, _) = (
            Suite::load(suite)?
                .corpora
                .iter()
                .map(Member::from)
                .collect(),
            &self.scope.experiments(),
        );
        let file = CandidateFile::load(&self.candidate)?;
        let plan = file
            .design(&members, conditions)?
            .plan(&members, file.seeds());
        if let Some(out) = &self.out {
            let order = Scope {
                suite: suite.to_owned(),
                candidate: self.candidate.clone(),
                conditions: conditions.clone(),
            };
            let PlanFile { digest, tasks, .. } = cluster::freeze(&order, self.afresh, out)?;
            let (count, passes) = (
                text::count(tasks.len(), "task"),
                tasks.iter().map(|task| task.passes).sum::<u64>(),
            );
            terminal::print(format_args!(
                "{plan}\nwrote {}: plan {}, {count}, {passes} training passes",
                out.display(),
                digest.short()
            ));
        } else if self.json {
            let (sets, fits) = (plan.source_sets().len(), plan.fits());
            terminal::print_json(
                &json!({"source_sets": sets, "fits": fits, "seeds": plan.seeds, "cells": plan.cells}),
            );
        } else {
            terminal::print(&plan);
            for (sources, targets) in plan
                .source_sets()
                .into_iter()
                .filter(|(sources, _)| !sources.is_empty())
            {
                terminal::print(format_args!(
                    "  {} -> {}",
                    sources.join("+"),
                    Vec::from_iter(targets).join(", ")
                ));
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Work {
    /// A file that `plan --out` wrote
    plan: PathBuf,
    /// The task, counted from 0
    #[arg(long, value_name = "N", required_unless_present = "prepare")]
    index: Option<usize>,
    /// Make the faces and features that all tasks share
    #[arg(long, conflicts_with = "index")]
    prepare: bool,
    #[command(flatten)]
    on: On,
}

impl Work {
    pub fn run(&self) -> Result<()> {
        cluster::work(&PlanFile::load(&self.plan)?, self.index, &self.on.device)
    }
}

#[derive(Args)]
pub struct Launched {
    /// A file that `plan --out` wrote
    plan: PathBuf,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Subcommand)]
pub enum Launch {
    /// Write job arrays for the tasks that are not done, beside the plan, and submit them
    #[command(after_help = example("launch slurm plan.json --sbatch=--partition=gpu --long-time 8:00:00"))]
    Slurm {
        #[command(flatten)]
        launched: Launched,
        #[command(flatten)]
        options: slurm::Options,
        /// Only write the scripts
        #[arg(long)]
        no_submit: bool,
    },
    /// Write an Indexed Job, and one that prepares for it, beside the plan
    #[command(after_help = example("launch kubernetes plan.json --image fer-audit:0.2 --claim faces"))]
    Kubernetes {
        #[command(flatten)]
        launched: Launched,
        #[command(flatten)]
        options: kubernetes::Options,
    },
}

impl Launch {
    pub fn run(&self) -> Result<()> {
        let (Self::Slurm {
            launched: Launched { plan, resources },
            ..
        }
        | Self::Kubernetes {
            launched: Launched { plan, resources },
            ..
        }) = self;
        let frozen = PlanFile::load(plan)?;
        let quoted = |path: &Path| {
            shlex::try_quote(&path.to_string_lossy())
                .unwrap_or_default()
                .into_owned()
        };
        match self {
            Self::Slurm {
                options, no_submit, ..
            } => {
                match slurm::write(
                    &frozen,
                    resources,
                    options,
                    &plan.with_added_extension("slurm"),
                )? {
                    None => terminal::print("every task is done"),
                    Some(script) if *no_submit => terminal::print(format_args!(
                        "to submit them, run:\n  bash {}",
                        quoted(&script)
                    )),
                    Some(script) => {
                        if !std::process::Command::new("bash")
                            .arg(&script)
                            .status()
                            .is_ok_and(|status| status.success())
                        {
                            return Err(Error::in_file(
                                &script,
                                "sbatch is missing or refused a job; its own message is above",
                            ));
                        }
                    }
                }
            }
            Self::Kubernetes { options, .. } => {
                terminal::print("run these in turn:");
                for (name, path) in kubernetes::write(
                    &frozen,
                    resources,
                    options,
                    &plan.with_added_extension("kubernetes"),
                )? {
                    terminal::print(format_args!("  kubectl apply -f {}", quoted(&path)));
                    terminal::print(format_args!(
                        "  kubectl wait --for=condition=complete --timeout=-1s job/{name}"
                    ));
                }
            }
        }
        terminal::print(format_args!(
            "when all are done, run:\n  fer-audit certify --plan {}",
            quoted(plan)
        ));
        Ok(())
    }
}

#[derive(Args)]
pub struct Status {
    /// A file that `plan --out` wrote [default: every unfinished audit of the workspace]
    plan: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(&self, suite: &Path) -> Result<()> {
        let named = self.plan.as_deref().map(PlanFile::load).transpose()?;
        let store = Store::open(&match &named {
            Some(frozen) => frozen.workspace(),
            None => Suite::load(suite)?.folder(),
        })?;
        let unfinished = || {
            claims::plans(&store.root)
                .iter()
                .map(|path| PlanFile::load(path))
                .collect::<Result<Vec<_>>>()
        };
        let (plans, mut all) = (
            named.map_or_else(unfinished, |frozen| Ok(vec![frozen]))?,
            Vec::new(),
        );
        for frozen in &plans {
            let standings = frozen.standings(&store)?;
            let of = |word: &str| {
                Vec::from_iter(
                    (0..standings.len()).filter(|&index| standings[index].word() == word),
                )
            };
            let [done, running, failed, left] = ["done", "running", "failed", "left"].map(of);
            all.push(json!({"candidate": frozen.name, "plan": frozen.digest, "done": done, "running": running, "failed": failed, "left": left}));
            if self.json {
                continue;
            }
            let [done, running, failed, left] =
                [done, running, failed, left].map(|indices| indices.len());
            let (name, plan) = (&frozen.name, frozen.digest.short());
            terminal::print(format_args!(
                "{name}, plan {plan}: {done} done, {running} running, {failed} failed, {left} left"
            ));
            for (index, (task, status)) in frozen.tasks.iter().zip(&standings).enumerate() {
                match status {
                    TaskStatus::Running => {
                        terminal::print(format_args!("  {index} is running: {}", task.name))
                    }
                    TaskStatus::Failed(cause) => {
                        terminal::print(format_args!("  {index} failed: {}: {cause}", task.name))
                    }
                    TaskStatus::Done | TaskStatus::Left => {}
                }
            }
        }
        if self.json {
            terminal::print_json(&all);
        } else if all.is_empty() {
            terminal::print("no audit is unfinished");
        }
        Ok(())
    }
}
