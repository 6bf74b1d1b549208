//! Slurm's job arrays for a plan: one to prepare, and then the long and the short tasks of each group.

mod options;

use std::path::{Path, PathBuf};

use super::PlanFile;
use super::job::{self, Remaining, Request};
use crate::util::error::{InFile, Result};
use crate::util::files;

/// The script of every job, in which `WORK` stands for its command.
const JOB_SCRIPT: &str = include_str!("task.sh");
/// The start of `submit.sh`.
const SUBMIT_HEAD: &str = r#"#!/usr/bin/env bash
# Written by `fer-audit launch slurm`.
set -euo pipefail
cd "$(dirname "$0")"
after=
"#;
/// What follows the call that submits the job that prepares. A partition of GPUs may refuse that job alone.
const AFTER_PREPARE: &str = r#"  echo "Submitted batch job $prepare"
  after="--dependency=afterok:${prepare%%;*} --kill-on-invalid-dep=yes"
else
  echo "sbatch refused the job that prepares, so each task is to prepare what it needs, on its own device" >&2
fi
"#;
/// A task is long if it has more than this share of the longest one's passes.
const LONG_SHARE: f64 = 0.1;
/// Slurm's usual `MaxArraySize` allows no more.
const MAX_ARRAY: usize = 1000;

/// What only Slurm is told.
pub struct Settings {
    /// The time limit of preparing and of a long task, in Slurm's notation.
    pub long_time: String,
    /// The time limit of a short task.
    pub short_time: String,
    /// Some sites forbid that, and give memory by the core.
    pub asks_for_memory: bool,
    /// More options for `sbatch`.
    pub sbatch: Vec<String>,
    /// Those for the jobs that have a GPU.
    pub gpu_sbatch: Vec<String>,
    /// Those for the jobs that have none.
    pub cpu_sbatch: Vec<String>,
}

/// One call of `sbatch`.
struct JobArray<'a> {
    /// Such as `long-0`. Its script and its logs are named after it.
    name: String,
    request: Request,
    /// The task of each of its jobs. The job that prepares has none.
    indices: Vec<usize>,
    time_limit: &'a str,
}

/// Writes the scripts, and returns the one that submits the others.
pub fn write(remaining: &Remaining, settings: &Settings, folder: &Path) -> Result<PathBuf> {
    job::remove_earlier(folder, ".sh")?;
    let program = std::env::current_exe().in_file(Path::new("fer-audit"))?;
    let mut submit = SUBMIT_HEAD.to_owned();
    for array in arrays(remaining, settings) {
        let mut words = vec![program.to_string_lossy().into_owned()];
        words.extend(remaining.work_arguments(&array.request)?);
        let script = array.script(&remaining.quote(&words)?);
        files::publish(
            &folder.join(format!("{}.sh", array.name)),
            script.as_bytes(),
        )?;
        submit += &array.submission(&remaining.quote(&array.sbatch_options(settings))?);
    }
    let path = folder.join("submit.sh");
    files::publish(&path, submit.as_bytes())?;
    Ok(path)
}

/// Every array, in the order to submit them.
fn arrays<'a>(remaining: &Remaining, settings: &'a Settings) -> Vec<JobArray<'a>> {
    let mut arrays = Vec::new();
    if let Some(request) = remaining.prepare {
        arrays.push(JobArray {
            name: "prepare-0".into(),
            request,
            indices: Vec::new(),
            time_limit: &settings.long_time,
        });
    }
    for (kind, long, time_limit) in [
        ("long", true, &settings.long_time),
        ("short", false, &settings.short_time),
    ] {
        let earlier = arrays.len();
        for group in &remaining.groups {
            let mut indices = group.indices.clone();
            indices.retain(|&index| is_long(remaining.plan_file, index) == long);
            for chunk in indices.chunks(MAX_ARRAY) {
                arrays.push(JobArray {
                    name: format!("{kind}-{}", arrays.len() - earlier),
                    request: group.request,
                    indices: chunk.to_vec(),
                    time_limit,
                });
            }
        }
    }
    arrays
}

fn is_long(plan_file: &PlanFile, index: usize) -> bool {
    let longest = plan_file.tasks[0].passes;
    let passes = plan_file.tasks[index].passes;
    // A predictor's one task trains on nothing, and may still take long.
    passes == 0 || passes as f64 > LONG_SHARE * longest as f64
}

impl JobArray<'_> {
    /// The script that each of its jobs runs. `command` is quoted already.
    fn script(&self, command: &str) -> String {
        // The user's options may have asked for other cores than the tool would.
        let threads = format!(
            "\"${{SLURM_CPUS_PER_TASK:-${{SLURM_CPUS_ON_NODE:-{}}}}}\"",
            self.request.cpus
        );
        let command = format!("{command} --threads {threads}");
        let work = if self.indices.is_empty() {
            format!("{command} --prepare")
        } else {
            let indices: Vec<_> = self.indices.iter().map(usize::to_string).collect();
            let indices = indices.join(" ");
            format!("indices=({indices})\n{command} --index \"${{indices[SLURM_ARRAY_TASK_ID]}}\"")
        };
        JOB_SCRIPT.replace("WORK", &work)
    }

    fn sbatch_options(&self, settings: &Settings) -> Vec<String> {
        let mut words = vec![
            format!("--job-name=fer-audit-{}", self.name),
            format!("--output={}.%a.log", self.name),
            format!("--array=0-{}", self.indices.len().saturating_sub(1)),
            format!("--time={}", self.time_limit),
        ];
        words.extend(options::for_request(&self.request, settings));
        words
    }

    /// Its lines of `submit.sh`, in which the tasks wait for the job that prepares. `options` are quoted already.
    fn submission(&self, options: &str) -> String {
        let name = &self.name;
        if self.indices.is_empty() {
            format!("if prepare=$(sbatch --parsable {options} {name}.sh); then\n{AFTER_PREPARE}")
        } else {
            format!("sbatch $after {options} {name}.sh\n")
        }
    }
}
