//! Slurm's job arrays for a plan: one to prepare, and then the long and the short tasks.

use std::path::{Path, PathBuf};

use super::PlanFile;
use super::job::{Invocation, Resources, Step};
use crate::cache::store::Store;
use crate::util::error::{InFile, Result};
use crate::util::files;

/// The script of every job, in which `WORK` stands for its command.
const JOB_SCRIPT: &str = include_str!("task.sh");
/// The start of `submit.sh`.
const SUBMIT_HEAD: &str = r#"#!/usr/bin/env bash
# Written by `fer-audit launch slurm`.
set -euo pipefail
cd "$(dirname "$0")"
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
    /// More options for `sbatch`.
    pub sbatch: Vec<String>,
}

/// One call of `sbatch`.
struct JobArray<'a> {
    /// Such as `long-0`. Its script and its logs are named after it.
    name: String,
    step: Step,
    /// The task of each of its jobs.
    indices: &'a [usize],
    time_limit: &'a str,
}

/// Writes the scripts for the tasks that are not done, and returns the one that submits them, if there are any.
pub fn write(
    plan_file: &PlanFile,
    resources: &Resources,
    settings: &Settings,
    folder: &Path,
) -> Result<Option<PathBuf>> {
    let unfinished = plan_file.unfinished(&Store::open(&plan_file.workspace())?)?;
    if unfinished.is_empty() {
        return Ok(None);
    }
    let (long, short): (Vec<_>, Vec<_>) = unfinished
        .into_iter()
        .partition(|&index| is_long(plan_file, index));
    let mut arrays = JobArray::split("prepare", Step::Prepare, &[0], &settings.long_time);
    arrays.extend(JobArray::split(
        "long",
        Step::Tasks,
        &long,
        &settings.long_time,
    ));
    arrays.extend(JobArray::split(
        "short",
        Step::Tasks,
        &short,
        &settings.short_time,
    ));

    let program = std::env::current_exe().in_file(Path::new("fer-audit"))?;
    let mut submit = SUBMIT_HEAD.to_owned();
    for array in &arrays {
        let invocation = Invocation::new(plan_file, resources, array.step)?;
        let mut words = vec![program.to_string_lossy().into_owned()];
        words.extend(invocation.arguments);
        let script = array.script(&quote(plan_file, &words)?);
        files::publish(
            &folder.join(format!("{}.sh", array.name)),
            script.as_bytes(),
        )?;

        let mut options = array.sbatch_options(resources, invocation.needs_gpu);
        options.extend_from_slice(&settings.sbatch);
        submit += &array.submission(&quote(plan_file, &options)?);
    }
    let path = folder.join("submit.sh");
    files::publish(&path, submit.as_bytes())?;
    Ok(Some(path))
}

fn is_long(plan_file: &PlanFile, index: usize) -> bool {
    let longest = plan_file.tasks[0].passes;
    let passes = plan_file.tasks[index].passes;
    // A predictor's one task trains on nothing, and may still take long.
    passes == 0 || passes as f64 > LONG_SHARE * longest as f64
}

/// Joins words so that a shell reads them as they are.
fn quote(plan_file: &PlanFile, words: &[String]) -> Result<String> {
    shlex::try_join(words.iter().map(String::as_str)).in_file(&plan_file.path)
}

impl<'a> JobArray<'a> {
    /// As many arrays as these tasks need.
    fn split(kind: &str, step: Step, indices: &'a [usize], time_limit: &'a str) -> Vec<Self> {
        let chunks = indices.chunks(MAX_ARRAY).enumerate();
        chunks
            .map(|(number, indices)| Self {
                name: format!("{kind}-{number}"),
                step,
                indices,
                time_limit,
            })
            .collect()
    }

    /// The script that each of its jobs runs. `command` is quoted already.
    fn script(&self, command: &str) -> String {
        let work = match self.step {
            Step::Prepare => command.to_owned(),
            Step::Tasks => {
                let indices: Vec<_> = self.indices.iter().map(usize::to_string).collect();
                let indices = indices.join(" ");
                format!("indices=({indices})\n{command} \"${{indices[SLURM_ARRAY_TASK_ID]}}\"")
            }
        };
        JOB_SCRIPT.replace("WORK", &work)
    }

    fn sbatch_options(&self, resources: &Resources, needs_gpu: bool) -> Vec<String> {
        let mut options = vec![
            format!("--job-name=fer-audit-{}", self.name),
            format!("--output={}.%a.log", self.name),
            format!("--array=0-{}", self.indices.len() - 1),
            format!("--cpus-per-task={}", resources.cpus),
            format!("--mem={}G", resources.memory_gib),
        ];
        if needs_gpu {
            options.push("--gres=gpu:1".into());
        }
        options.push(format!("--time={}", self.time_limit));
        options
    }

    /// Its lines of `submit.sh`, in which the tasks wait for the job that prepares. `options` are quoted already.
    fn submission(&self, options: &str) -> String {
        let name = &self.name;
        match self.step {
            Step::Prepare => format!(
                "prepare=$(sbatch --parsable {options} {name}.sh)\necho \"Submitted batch job $prepare\"\n"
            ),
            Step::Tasks => format!(
                "sbatch --dependency=\"afterok:${{prepare%%;*}}\" --kill-on-invalid-dep=yes {options} {name}.sh\n"
            ),
        }
    }
}
