//! The `launch` command, which hands a plan's tasks to Slurm or Kubernetes.

use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{Args, Subcommand};

use super::arguments::example;
use super::terminal;
use crate::audit::cluster::{PlanFile, Remaining, Resources, kubernetes, slurm};
use crate::util::error::{Error, Result};
use crate::util::text;

/// The schedulers.
#[derive(Subcommand)]
pub enum Launch {
    /// Write job arrays for the tasks that are not done, beside the plan, and submit them
    #[command(after_help = example("launch slurm plan.json --gpu-sbatch=--partition=gpu --long-time 8:00:00"))]
    Slurm(Slurm),
    /// Write Jobs for the tasks that are not done, and a script that runs them, beside the plan
    #[command(after_help = example("launch kubernetes plan.json --image fer-audit:0.2 --claim faces"))]
    Kubernetes(Kubernetes),
}

impl Launch {
    /// Writes the scheduler's files, and says what to run next.
    pub fn run(&self) -> Result<()> {
        let shared = match self {
            Self::Slurm(slurm) => &slurm.shared,
            Self::Kubernetes(kubernetes) => &kubernetes.shared,
        };
        let plan_file = PlanFile::load(&shared.plan)?;
        let remaining = Remaining::of(&plan_file, &shared.resources())?;
        print_requests(&remaining);
        match self {
            _ if remaining.groups.is_empty() => terminal::print("every task is done"),
            Self::Slurm(slurm) => slurm.run(&remaining)?,
            Self::Kubernetes(kubernetes) => kubernetes.run(&remaining)?,
        }
        terminal::print(format_args!(
            "when all are done, run:\n  fer-audit certify --plan {}",
            quoted(&shared.plan)
        ));
        Ok(())
    }
}

/// Says which tasks get a GPU.
fn print_requests(remaining: &Remaining) {
    for group in &remaining.groups {
        let tasks = text::count(group.indices.len(), "task");
        let gpu = if group.request.gpu { "a" } else { "no" };
        terminal::print(format_args!("{tasks} with {gpu} GPU"));
    }
    if remaining.may_want_gpu && !remaining.groups.is_empty() {
        terminal::note(
            "note: the candidate gets no GPU; if it uses one, give `--candidate-gpu yes`",
        );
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
    /// Whether a command or an ONNX model uses a GPU [default: only a command that learns does]
    #[arg(long, value_name = "yes|no", conflicts_with = "no_gpu", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    candidate_gpu: Option<bool>,
    /// Cores for each task that computes
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=4096))]
    cpus: u16,
    /// Memory for each task that computes, in GiB
    #[arg(long, value_name = "GIB", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    memory: u16,
    /// Memory for a task that only calls a service or reads recorded answers, in GiB
    #[arg(long, value_name = "GIB", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    light_memory: u16,
}

impl Shared {
    fn resources(&self) -> Resources {
        Resources {
            gpu: !self.no_gpu,
            candidate_gpu: self.candidate_gpu,
            cpus: self.cpus,
            memory_gib: self.memory,
            light_memory_gib: self.light_memory,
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
    /// One more option for every job, such as --sbatch=--account=lab, in place of any of the tool's own for the same
    /// resource; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The same, for the jobs that have a GPU, such as --gpu-sbatch=--partition=gpu
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    gpu_sbatch: Vec<String>,
    /// The same, for the jobs that have none
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    cpu_sbatch: Vec<String>,
    /// Do not ask for memory, for a site that forbids --mem
    #[arg(long, conflicts_with_all = ["memory", "light_memory"])]
    no_memory: bool,
    /// Only write the scripts
    #[arg(long)]
    no_submit: bool,
}

impl Slurm {
    fn run(&self, remaining: &Remaining) -> Result<()> {
        let settings = slurm::Settings {
            long_time: self.long_time.clone(),
            short_time: self.short_time.clone(),
            asks_for_memory: !self.no_memory,
            sbatch: self.sbatch.clone(),
            gpu_sbatch: self.gpu_sbatch.clone(),
            cpu_sbatch: self.cpu_sbatch.clone(),
        };
        let folder = self.shared.plan.with_added_extension("slurm");
        let script = slurm::write(remaining, &settings, &folder)?;
        if !self.no_submit {
            return submit(&script);
        }
        terminal::print(format_args!(
            "to submit them, run:\n  bash {}",
            quoted(&script)
        ));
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
        "sbatch is missing or refused a job; its own message is above, and any job that it took stays queued",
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
    /// The most tasks at once, in each Job
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: u16,
    /// The Secret whose keys are the variables that a service's credentials or a command's `pass_env` name
    #[arg(long, value_name = "NAME", default_value = "fer-audit")]
    secret: String,
    /// A label that each pod's node must have; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    node_selector: Vec<(String, String)>,
    /// The same, for the pods that have a GPU
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    gpu_node_selector: Vec<(String, String)>,
    /// A taint that the pods tolerate; may be repeated
    #[arg(long, value_name = "KEY[=VALUE]", value_parser = NonEmptyStringValueParser::new())]
    tolerate: Vec<String>,
}

impl Kubernetes {
    fn run(&self, remaining: &Remaining) -> Result<()> {
        let settings = kubernetes::Settings {
            image: self.image.clone(),
            claim: self.claim.clone(),
            mount: self.mount.clone(),
            parallelism: self.parallelism,
            secret: self.secret.clone(),
            node_selector: self.node_selector.clone(),
            gpu_node_selector: self.gpu_node_selector.clone(),
            tolerate: self.tolerate.clone(),
        };
        let folder = self.shared.plan.with_added_extension("kubernetes");
        let script = kubernetes::write(remaining, &settings, &folder)?;
        if remaining
            .groups
            .iter()
            .any(|group| group.request.reads_variables)
        {
            terminal::print(format_args!(
                "if the candidate reads variables, put them in a Secret first:\n  \
                 kubectl create secret generic {} --from-env-file=FILE",
                quoted(Path::new(&self.secret))
            ));
        }
        terminal::print(format_args!(
            "to replace this plan's earlier Jobs, and wait until the new ones are complete or have failed, run:\n  \
             bash {}",
            quoted(&script)
        ));
        Ok(())
    }
}

/// Reads a node's label.
fn label(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}
