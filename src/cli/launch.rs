//! The `launch` command, which hands a plan's tasks to Slurm or Kubernetes.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::arguments::example;
use super::terminal;
use crate::audit::cluster::{PlanFile, Resources, kubernetes, slurm};
use crate::util::error::{Error, Result};

/// The schedulers.
#[derive(Subcommand)]
pub enum Launch {
    /// Write job arrays for the tasks that are not done, beside the plan, and submit them
    #[command(after_help = example("launch slurm plan.json --sbatch=--partition=gpu --long-time 8:00:00"))]
    Slurm(Slurm),
    /// Write an Indexed Job, and one that prepares for it, beside the plan
    #[command(after_help = example("launch kubernetes plan.json --image fer-audit:0.2 --claim faces"))]
    Kubernetes(Kubernetes),
}

impl Launch {
    /// Writes the scheduler's files, and says what to run next.
    pub fn run(&self) -> Result<()> {
        let shared = match self {
            Self::Slurm(slurm) => {
                slurm.run()?;
                &slurm.shared
            }
            Self::Kubernetes(kubernetes) => {
                kubernetes.run()?;
                &kubernetes.shared
            }
        };
        terminal::print(format_args!(
            "when all are done, run:\n  fer-audit certify --plan {}",
            quoted(&shared.plan)
        ));
        Ok(())
    }
}

/// The arguments that every scheduler takes.
#[derive(Args)]
struct Shared {
    /// A file that `plan --out` wrote
    plan: PathBuf,
    /// Run on CPUs, and ask for no GPU
    #[arg(long)]
    no_gpu: bool,
    /// Cores for each task
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=4096))]
    cpus: u16,
    /// Memory for each task, in GiB
    #[arg(long, value_name = "GIB", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    memory: u16,
}

impl Shared {
    fn resources(&self) -> Resources {
        Resources {
            gpu: !self.no_gpu,
            cpus: self.cpus,
            memory_gib: self.memory,
        }
    }
}

/// The arguments of `launch slurm`.
#[derive(Args)]
pub struct Slurm {
    #[command(flatten)]
    shared: Shared,
    /// The time limit of preparing and of a long task; at the limit, a task is requeued and resumes
    #[arg(long, value_name = "TIME", default_value = "12:00:00")]
    long_time: String,
    /// The time limit of a task with at most a tenth of the longest one's work
    #[arg(long, value_name = "TIME", default_value = "2:00:00")]
    short_time: String,
    /// One more option for sbatch, such as --sbatch=--partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Only write the scripts
    #[arg(long)]
    no_submit: bool,
}

impl Slurm {
    fn run(&self) -> Result<()> {
        let plan_file = PlanFile::load(&self.shared.plan)?;
        let settings = slurm::Settings {
            long_time: self.long_time.clone(),
            short_time: self.short_time.clone(),
            sbatch: self.sbatch.clone(),
        };
        let folder = self.shared.plan.with_added_extension("slurm");
        match slurm::write(&plan_file, &self.shared.resources(), &settings, &folder)? {
            None => terminal::print("every task is done"),
            Some(script) if self.no_submit => {
                terminal::print(format_args!(
                    "to submit them, run:\n  bash {}",
                    quoted(&script)
                ));
            }
            Some(script) => submit(&script)?,
        }
        Ok(())
    }
}

/// Runs the script that calls `sbatch`.
fn submit(script: &Path) -> Result<()> {
    let status = std::process::Command::new("bash").arg(script).status();
    if status.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    Err(Error::in_file(
        script,
        "sbatch is missing or refused a job; its own message is above",
    ))
}

/// The arguments of `launch kubernetes`.
#[derive(Args)]
pub struct Kubernetes {
    #[command(flatten)]
    shared: Shared,
    /// The container image, built from the Containerfile
    #[arg(long)]
    image: String,
    /// The PersistentVolumeClaim that holds the workspace and the corpora
    #[arg(long, value_name = "NAME")]
    claim: String,
    /// Where that volume is mounted here, and so in the pods [default: the plan's folder]
    #[arg(long, value_name = "DIR")]
    mount: Option<PathBuf>,
    /// The most tasks at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: u16,
}

impl Kubernetes {
    fn run(&self) -> Result<()> {
        let plan_file = PlanFile::load(&self.shared.plan)?;
        let settings = kubernetes::Settings {
            image: self.image.clone(),
            claim: self.claim.clone(),
            mount: self.mount.clone(),
            parallelism: self.parallelism,
        };
        let folder = self.shared.plan.with_added_extension("kubernetes");
        terminal::print("run these in turn:");
        for job in kubernetes::write(&plan_file, &self.shared.resources(), &settings, &folder)? {
            terminal::print(format_args!("  kubectl apply -f {}", quoted(&job.path)));
            terminal::print(format_args!(
                "  kubectl wait --for=condition=complete --timeout=-1s job/{}",
                job.name
            ));
        }
        Ok(())
    }
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}
