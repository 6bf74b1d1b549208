//! Kubernetes Jobs for a plan: one to prepare, and an Indexed Job of its tasks, on one shared volume.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::job::{Invocation, Resources, Step};
use super::plan::{PlanFile, absolute};
use crate::util::error::{Error, Result};
use crate::util::files;

/// The exit code after which trying again cannot help.
const BAD_INPUT: u8 = 2;
const RETRIES: u8 = 3;

/// What only Kubernetes is told.
pub struct Settings {
    /// The container image.
    pub image: String,
    /// The PersistentVolumeClaim that holds the workspace and the corpora.
    pub claim: String,
    /// Where that volume is mounted, both here and in the pods. By default, at the plan's folder.
    pub mount: Option<PathBuf>,
    /// The most tasks at once.
    pub parallelism: u16,
}

/// A Job that has been written to a file.
pub struct JobFile {
    /// The Job's name in the cluster.
    pub name: String,
    pub path: PathBuf,
}

/// Writes the Jobs into `folder`, and returns them in the order to run them.
pub fn write(
    plan_file: &PlanFile,
    resources: &Resources,
    settings: &Settings,
    folder: &Path,
) -> Result<Vec<JobFile>> {
    let mount = mount_point(plan_file, settings)?;
    let mut written = Vec::new();
    for step in [Step::Prepare, Step::Tasks] {
        let (kind, completions) = match step {
            Step::Prepare => ("prepare", 1),
            Step::Tasks => ("tasks", plan_file.tasks.len()),
        };
        let invocation = Invocation::new(plan_file, resources, step)?;
        let container = json!({
            "name": "work",
            "image": settings.image,
            "command": ["fer-audit"],
            "args": arguments(&invocation, step),
            "resources": {"limits": limits(resources, invocation.needs_gpu)},
            "volumeMounts": [{"name": "workspace", "mountPath": mount.to_string_lossy()}],
            "securityContext": {"allowPrivilegeEscalation": false},
        });
        let name = format!("fer-audit-{}-{kind}", plan_file.digest.short());
        let path = folder.join(format!("{kind}.json"));
        let job = indexed_job(&name, completions, &container, settings);
        files::publish(&path, &files::pretty_json(&job))?;
        written.push(JobFile { name, path });
    }
    Ok(written)
}

/// The volume's absolute path. The plan, the suite and the candidate must all lie below it.
fn mount_point(plan_file: &PlanFile, settings: &Settings) -> Result<PathBuf> {
    let default = files::parent(&plan_file.path);
    let mount = absolute(settings.mount.as_deref().unwrap_or(default))?;
    let options = plan_file.options();
    for path in [&plan_file.path, &options.suite, &options.candidate] {
        if !absolute(path)?.starts_with(&mount) {
            return Err(Error::in_file(
                path,
                format!(
                    "the pods would not see it in {}; correct --mount",
                    mount.display()
                ),
            ));
        }
    }
    Ok(mount)
}

fn arguments(invocation: &Invocation, step: Step) -> Vec<String> {
    // Kubernetes expands `$(NAME)` in arguments, and `$$` is a plain `$`.
    let escaped = invocation
        .arguments
        .iter()
        .map(|word| word.replace('$', "$$"));
    let mut arguments: Vec<_> = escaped.collect();
    if step == Step::Tasks {
        arguments.push("$(JOB_COMPLETION_INDEX)".into());
    }
    arguments
}

fn limits(resources: &Resources, needs_gpu: bool) -> Value {
    let mut limits = json!({
        "cpu": resources.cpus.to_string(),
        "memory": format!("{}Gi", resources.memory_gib),
    });
    if needs_gpu {
        limits["nvidia.com/gpu"] = json!("1");
    }
    limits
}

/// A Job that runs `container` once for each index below `completions`.
fn indexed_job(name: &str, completions: usize, container: &Value, settings: &Settings) -> Value {
    let pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "securityContext": current_user(),
        "containers": [container],
        "volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": settings.claim}}],
    });
    // A pre-empted pod costs no retry, and bad input gets none.
    let failure_rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailIndex", "onExitCodes": {"containerName": "work", "operator": "In", "values": [BAD_INPUT]}},
    ]);
    let spec = json!({
        "completionMode": "Indexed",
        "completions": completions,
        "parallelism": completions.min(settings.parallelism.into()),
        "backoffLimitPerIndex": RETRIES,
        "podFailurePolicy": {"rules": failure_rules},
        "template": {"spec": pod},
    });
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// The pods run as this user, since only its owner can enter the cache.
#[cfg(unix)]
fn current_user() -> Value {
    json!({
        "runAsUser": rustix::process::getuid().as_raw(),
        "runAsGroup": rustix::process::getgid().as_raw(),
    })
}

#[cfg(not(unix))]
fn current_user() -> Value {
    json!({})
}
