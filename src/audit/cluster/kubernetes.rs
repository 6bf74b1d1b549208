//! Kubernetes Jobs for a plan: one to prepare, and an Indexed Job of its tasks, on one shared volume.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::PlanFile;
use super::slurm::Resources;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const BAD_INPUT: u8 = 2;
const RETRIES: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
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

/// Returns each Job's name and file, in the order to run them.
pub fn write(
    frozen: &PlanFile,
    resources: &Resources,
    options: &Options,
    folder: &Path,
) -> Result<Vec<(String, PathBuf)>> {
    let absolute = |path: &Path| std::path::absolute(path).in_file(path);
    let mount = absolute(
        options
            .mount
            .as_deref()
            .unwrap_or(files::parent(&frozen.path)),
    )?;
    for path in [&frozen.path, &frozen.order.suite, &frozen.order.candidate] {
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
    // Only its owner can enter the cache.
    #[cfg(unix)]
    let user = json!({"runAsUser": rustix::process::getuid().as_raw(), "runAsGroup": rustix::process::getgid().as_raw()});
    #[cfg(not(unix))]
    let user = json!({});
    let job = |(kind, completions): (&str, usize)| {
        let (name, is_preparing) = (
            format!("fer-audit-{}-{kind}", frozen.digest.short()),
            kind == "prepare",
        );
        let (words, has_gpu) = resources.work(frozen, is_preparing)?;
        // Kubernetes expands `$(NAME)` in arguments, and `$$` is a plain `$`.
        let words = words.iter().map(|word| word.replace('$', "$$"));
        let arguments: Vec<_> = words
            .chain((!is_preparing).then(|| "$(JOB_COMPLETION_INDEX)".into()))
            .collect();
        let mut limits =
            json!({"cpu": resources.cpus.to_string(), "memory": format!("{}Gi", resources.memory)});
        if has_gpu {
            limits["nvidia.com/gpu"] = json!("1");
        }
        let container = json!({
            "name": "work", "image": options.image, "command": ["fer-audit"], "args": arguments,
            "resources": {"limits": limits},
            "volumeMounts": [{"name": "workspace", "mountPath": mount.to_string_lossy()}],
            "securityContext": {"allowPrivilegeEscalation": false},
        });
        let pod = json!({
            "restartPolicy": "Never", "automountServiceAccountToken": false, "securityContext": user,
            "containers": [container],
            "volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": options.claim}}],
        });
        // A pre-empted pod costs no retry, and bad input gets none.
        let rules = json!([
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailIndex", "onExitCodes": {"containerName": "work", "operator": "In", "values": [BAD_INPUT]}},
        ]);
        let spec = json!({
            "completionMode": "Indexed", "completions": completions,
            "parallelism": completions.min(options.parallelism.into()),
            "backoffLimitPerIndex": RETRIES, "podFailurePolicy": {"rules": rules},
            "template": {"spec": pod},
        });
        let (job, path) = (
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}),
            folder.join(format!("{kind}.json")),
        );
        files::publish(&path, &files::pretty_json(&job)).map(|()| (name, path))
    };
    [("prepare", 1), ("tasks", frozen.tasks.len())]
        .into_iter()
        .map(job)
        .collect()
}
