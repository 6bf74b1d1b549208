//! Slurm's job arrays for a plan: one to prepare, and then the long and the short tasks.

use std::path::{Path, PathBuf};

use super::PlanFile;
use crate::cache::store::Store;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const TASK: &str = include_str!("task.sh");
/// A task is long if it has more than this share of the longest one's passes.
const LONG: f64 = 0.1;
/// Slurm's usual `MaxArraySize` allows no more.
const MAX_ARRAY: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// The time limit of preparing and of a long task; at the limit, a task is requeued and resumes
    #[arg(long, value_name = "TIME", default_value = "12:00:00")]
    long_time: String,
    /// The time limit of a task with at most a tenth of the longest one's work
    #[arg(long, value_name = "TIME", default_value = "2:00:00")]
    short_time: String,
    /// One more option for sbatch, such as --sbatch=--partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

/// What each task asks of a scheduler.
#[derive(clap::Args)]
pub struct Resources {
    /// Run on CPUs, and ask for no GPU
    #[arg(long)]
    pub no_gpu: bool,
    /// Cores for each task
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub cpus: u16,
    /// Memory for each task, in GiB
    #[arg(long, value_name = "GIB", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    pub memory: u16,
}

impl Resources {
    /// The words after the program's name, and whether they need a GPU. A task's index follows them.
    pub(super) fn work(
        &self,
        frozen: &PlanFile,
        is_preparing: bool,
    ) -> Result<(Vec<String>, bool)> {
        let plan = std::path::absolute(&frozen.path).in_file(&frozen.path)?;
        let plan = plan
            .to_str()
            .ok_or_else(|| Error::in_file(&plan, "its path is not UTF-8; move it"))?;
        let has_gpu = !self.no_gpu && (frozen.prepares_features || !is_preparing);
        let (device, threads) = (if has_gpu { "cuda" } else { "cpu" }, self.cpus.to_string());
        let words = [
            "work",
            plan,
            "--device",
            device,
            "--threads",
            &threads,
            if is_preparing { "--prepare" } else { "--index" },
        ];
        Ok((words.map(String::from).into(), has_gpu))
    }
}

/// Writes the scripts for the tasks that are not done, and returns the one that submits them, if there are any.
pub fn write(
    frozen: &PlanFile,
    resources: &Resources,
    options: &Options,
    folder: &Path,
) -> Result<Option<PathBuf>> {
    let left = frozen.left(&Store::open(&frozen.workspace())?)?;
    let longest = frozen.tasks.first().map_or(0, |task| task.passes) as f64;
    // A predictor's one task trains on nothing, and may still take long.
    let is_long = |&index: &usize| {
        frozen.tasks[index].passes == 0 || frozen.tasks[index].passes as f64 > LONG * longest
    };
    let (long, short): (Vec<_>, Vec<_>) = left.iter().copied().partition(is_long);
    if left.is_empty() {
        return Ok(None);
    }
    let program = std::env::current_exe()
        .in_file(Path::new("fer-audit"))?
        .to_string_lossy()
        .into_owned();
    let quoted =
        |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).in_file(&frozen.path);
    let mut submit =
        "#!/usr/bin/env bash\n# Written by `fer-audit launch slurm`.\nset -euo pipefail\ncd \"$(dirname \"$0\")\"\n"
            .to_owned();
    let kinds = [
        ("prepare", &[0][..], &options.long_time),
        ("long", &long, &options.long_time),
        ("short", &short, &options.short_time),
    ];
    for (kind, indices, time) in kinds {
        let is_preparing = kind == "prepare";
        let (words, has_gpu) = resources.work(frozen, is_preparing)?;
        let index = if is_preparing {
            ""
        } else {
            " \"${indices[SLURM_ARRAY_TASK_ID]}\""
        };
        let command = quoted(&[vec![program.clone()], words].concat())? + index;
        for (number, indices) in indices.chunks(MAX_ARRAY).enumerate() {
            let (name, list) = (
                format!("{kind}-{number}"),
                Vec::from_iter(indices.iter().map(usize::to_string)).join(" "),
            );
            let start = if is_preparing {
                String::new()
            } else {
                format!("indices=({list})\n")
            };
            files::publish(
                &folder.join(format!("{name}.sh")),
                TASK.replace("WORK", &(start + &command)).as_bytes(),
            )?;
            let (last, cpus, memory) = (indices.len() - 1, resources.cpus, resources.memory);
            let own = format!(
                "--job-name=fer-audit-{name} --output={name}.%a.log --array=0-{last} --cpus-per-task={cpus} --mem={memory}G"
            );
            let own = own
                .split(' ')
                .chain(has_gpu.then_some("--gres=gpu:1"))
                .map(String::from)
                .chain([format!("--time={time}")]);
            let all = quoted(
                &own.chain(options.sbatch.iter().cloned())
                    .collect::<Vec<_>>(),
            )?;
            submit += &match is_preparing {
                true => {
                    format!(
                        "prepare=$(sbatch --parsable {all} {name}.sh)\necho \"Submitted batch job $prepare\"\n"
                    )
                }
                false => format!(
                    "sbatch --dependency=\"afterok:${{prepare%%;*}}\" --kill-on-invalid-dep=yes {all} {name}.sh\n"
                ),
            };
        }
    }
    let path = folder.join("submit.sh");
    files::publish(&path, submit.as_bytes()).map(|()| Some(path))
}
