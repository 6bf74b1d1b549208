//! The pod that does one task: what it asks for, where it may run, and as whom.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::Settings;
use crate::audit::cluster::job::Request;
use crate::util::events;

/// The name of its one container.
pub const CONTAINER: &str = "work";
/// The resource of NVIDIA's device plugin, and the usual taint of its nodes.
const GPU: &str = "nvidia.com/gpu";

/// The user that the pods run as, since only its owner can enter the cache.
pub struct User {
    uid: u32,
    gid: u32,
    /// A corpus may be readable by one of these alone.
    groups: Vec<u32>,
}

impl User {
    /// This process's user, where the system numbers them.
    pub fn current() -> Option<Self> {
        let user = Self::of_process()?;
        if user.is_root() {
            events::note(
                "note: the pods run as root, as you do, so a namespace of the `restricted` level will refuse them",
            );
        }
        Some(user)
    }

    #[cfg(unix)]
    fn of_process() -> Option<Self> {
        use rustix::process::{getgid, getgroups, getuid};
        let groups = getgroups().ok()?;
        let groups = groups.iter().map(|group| group.as_raw());
        Some(Self {
            uid: getuid().as_raw(),
            gid: getgid().as_raw(),
            // Kubernetes refuses larger numbers.
            groups: groups
                .filter(|&group| i32::try_from(group).is_ok())
                .collect(),
        })
    }

    #[cfg(not(unix))]
    fn of_process() -> Option<Self> {
        None
    }

    fn is_root(&self) -> bool {
        self.uid == 0
    }
}

/// What all of a launch's pods have in common.
pub struct Pods<'a> {
    pub settings: &'a Settings,
    pub mount: &'a Path,
    pub user: Option<User>,
}

impl Pods<'_> {
    /// The spec of a pod that runs the tool with these arguments.
    pub fn spec(&self, request: &Request, arguments: &[String]) -> Value {
        let settings = self.settings;
        let mut spec = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "securityContext": self.security_context(),
            "containers": [self.container(request, arguments)],
            "volumes": [{"name": "workspace", "persistentVolumeClaim": {"claimName": settings.claim}}],
        });
        let mut selector = BTreeMap::from_iter(settings.node_selector.clone());
        let mut taints: Vec<_> = settings.tolerate.iter().map(String::as_str).collect();
        if request.gpu {
            selector.extend(settings.gpu_node_selector.clone());
            taints.push(GPU);
        }
        if !selector.is_empty() {
            spec["nodeSelector"] = json!(selector);
        }
        if !taints.is_empty() {
            spec["tolerations"] = taints.into_iter().map(toleration).collect();
        }
        if request.uses_cuda {
            spec["affinity"] = away_from_old_gpus();
        }
        spec
    }

    fn container(&self, request: &Request, arguments: &[String]) -> Value {
        let mut limits = json!({
            "cpu": request.cpus.to_string(),
            "memory": format!("{}Gi", request.memory_gib),
        });
        if request.gpu {
            limits[GPU] = json!("1");
        }
        let mut capabilities = json!({"drop": ["ALL"]});
        if self.user.as_ref().is_some_and(User::is_root) {
            // Root reads other users' corpora by this alone.
            capabilities["add"] = json!(["DAC_OVERRIDE"]);
        }
        let mut container = json!({
            "name": CONTAINER,
            "image": self.settings.image,
            "command": ["fer-audit"],
            "args": arguments,
            "resources": {"limits": limits},
            "volumeMounts": [{"name": "workspace", "mountPath": self.mount.to_string_lossy()}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": capabilities},
        });
        if request.reads_variables {
            // Were it required, a pod without it would wait for ever. This way, the task says what it lacks.
            let secret = json!({"name": self.settings.secret, "optional": true});
            container["envFrom"] = json!([{"secretRef": secret}]);
        }
        container
    }

    fn security_context(&self) -> Value {
        let mut context = json!({"seccompProfile": {"type": "RuntimeDefault"}});
        if let Some(user) = &self.user {
            context["runAsUser"] = json!(user.uid);
            context["runAsGroup"] = json!(user.gid);
            context["supplementalGroups"] = json!(user.groups);
            context["runAsNonRoot"] = json!(!user.is_root());
        }
        context
    }
}

/// Tolerates the taint `KEY=VALUE`, or `KEY` with any value.
fn toleration(taint: &str) -> Value {
    match taint.split_once('=') {
        Some((key, value)) => json!({"key": key, "operator": "Equal", "value": value}),
        None => json!({"key": taint, "operator": "Exists"}),
    }
}

/// Keeps a pod off the nodes that NVIDIA's feature discovery labels as older than Ampere or than CUDA 13. A node
/// without those labels is allowed.
fn away_from_old_gpus() -> Value {
    let below = |label: &str, least: u32| {
        let older: Vec<_> = (1..least).map(|major| major.to_string()).collect();
        json!({"key": label, "operator": "NotIn", "values": older})
    };
    let expressions = [
        below("nvidia.com/gpu.compute.major", 8),
        below("nvidia.com/cuda.runtime-version.major", 13),
        below("nvidia.com/cuda.runtime.major", 13),
    ];
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": expressions}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
}
