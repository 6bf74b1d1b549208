//! Kubernetes Jobs for a plan: one to prepare, and an Indexed Job for each group of tasks, on one shared volume.

mod pod;
mod volume;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::pod::{Pods, User};
use super::Indices;
use super::job::{self, Remaining, Request};
use super::plan::absolute;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::files;

/// The start of `run.sh`, in which `LAUNCH` stands for the label of its Jobs.
const RUN_HEAD: &str = include_str!("run.sh");
/// The exit code after which trying again cannot help.
const BAD_INPUT: u8 = 2;
const RETRIES: u8 = 3;
/// A Job's list of tasks is one argument, and Linux allows an argument 128 KiB.
const MAX_TASKS: usize = 10_000;

/// What only Kubernetes is told.
pub struct Settings {
    /// The container image.
    pub image: String,
    /// The PersistentVolumeClaim that holds the workspace and the corpora.
    pub claim: String,
    /// Where that volume is mounted, both here and in the pods. By default, at the plan's folder.
    pub mount: Option<PathBuf>,
    /// The most tasks at once, in each Job.
    pub parallelism: u16,
    /// The Secret whose keys become the variables of a service or a command.
    pub secret: String,
    /// The labels that every pod's node must have.
    pub node_selector: Vec<(String, String)>,
    /// Those that a node must also have, for a pod with a GPU.
    pub gpu_node_selector: Vec<(String, String)>,
    /// The taints that every pod tolerates.
    pub tolerate: Vec<String>,
}

/// Writes the Jobs into `folder`, and returns the script that runs them.
pub fn write(remaining: &Remaining, settings: &Settings, folder: &Path) -> Result<PathBuf> {
    let plan_file = remaining.plan_file;
    let mount = volume::mount_point(remaining, settings.mount.as_deref())?;
    // Two workspaces with equal plans may share a namespace.
    let place = absolute(&plan_file.path)?;
    let launch = Digest::of_value(&(plan_file.digest, &settings.claim, place.to_string_lossy()));
    let writer = JobWriter {
        remaining,
        pods: Pods {
            settings,
            mount: &mount,
            user: User::current(),
        },
        launch: launch.short(),
        folder,
    };

    job::remove_earlier(folder, ".json")?;
    let mut script = RUN_HEAD.replace("LAUNCH", &writer.launch);
    if let Some(request) = &remaining.prepare {
        let file = writer.write("prepare", request, 1, vec!["--prepare".into()])?;
        script += &format!("run {file}\n");
    }
    let mut task_files = Vec::new();
    for group in &remaining.groups {
        for indices in group.indices.chunks(MAX_TASKS) {
            let kind = match task_files.len() {
                0 => "tasks".to_owned(),
                earlier => format!("tasks-{}", earlier + 1),
            };
            task_files.push(writer.write(
                &kind,
                &group.request,
                indices.len(),
                task_arguments(indices),
            )?);
        }
    }
    script += &format!("run {}\n", task_files.join(" "));
    let path = folder.join("run.sh");
    files::publish(&path, script.as_bytes())?;
    Ok(path)
}

/// The arguments by which each pod of a Job finds its own among these tasks.
fn task_arguments(indices: &[usize]) -> Vec<String> {
    let mut arguments = Vec::new();
    if !indices.iter().copied().eq(0..indices.len()) {
        arguments.extend(["--among".into(), Indices::new(indices).to_string()]);
    }
    arguments.extend(["--index".into(), "$(JOB_COMPLETION_INDEX)".into()]);
    arguments
}

struct JobWriter<'a> {
    remaining: &'a Remaining<'a>,
    pods: Pods<'a>,
    /// Names and labels the Jobs of this plan in this place.
    launch: String,
    folder: &'a Path,
}

impl JobWriter<'_> {
    /// Writes a Job of so many pods, whose arguments end in `last`, and returns its file's name.
    fn write(
        &self,
        kind: &str,
        request: &Request,
        completions: usize,
        last: Vec<String>,
    ) -> Result<String> {
        let words = self.remaining.work_arguments(request)?;
        // Kubernetes expands `$(NAME)` in arguments, and `$$` is a plain `$`.
        let mut arguments: Vec<_> = words.iter().map(|word| word.replace('$', "$$")).collect();
        arguments.extend(["--threads".into(), request.cpus.to_string()]);
        arguments.extend(last);

        let job = self.indexed_job(kind, completions, &self.pods.spec(request, &arguments));
        let name = format!("{kind}.json");
        files::publish(&self.folder.join(&name), &files::pretty_json(&job))?;
        Ok(name)
    }

    /// A Job that runs `pod` once for each index below `completions`.
    fn indexed_job(&self, kind: &str, completions: usize, pod: &Value) -> Value {
        // A pre-empted pod costs no retry, and bad input gets none.
        let bad_input =
            json!({"containerName": pod::CONTAINER, "operator": "In", "values": [BAD_INPUT]});
        let failure_rules = json!([
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailIndex", "onExitCodes": bad_input},
        ]);
        let spec = json!({
            "completionMode": "Indexed",
            "completions": completions,
            "parallelism": completions.min(self.pods.settings.parallelism.into()),
            "backoffLimitPerIndex": RETRIES,
            "podFailurePolicy": {"rules": failure_rules},
            "template": {"spec": pod},
        });
        let metadata = json!({
            "name": format!("fer-audit-{}-{kind}", self.launch),
            "labels": {"fer-audit/launch": self.launch},
        });
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    }
}
