//! What every scheduler is told: the resources of a job, and the arguments of its `fer-audit work`.

use super::plan::{PlanFile, absolute};
use crate::util::error::{Error, Result};

/// What each task asks of a scheduler.
pub struct Resources {
    /// Whether to ask for a GPU, for the jobs that can use one.
    pub gpu: bool,
    pub cpus: u16,
    pub memory_gib: u16,
}

/// The two steps of a plan, in their order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// One job makes the faces and features that all tasks share.
    Prepare,
    /// One job runs each task.
    Tasks,
}

/// How a worker is started for one step.
pub struct Invocation {
    /// The words after the program's name. For a task, its index must follow them.
    pub arguments: Vec<String>,
    pub needs_gpu: bool,
}

impl Invocation {
    /// The invocation for `step`, which holds in any working folder.
    pub fn new(plan_file: &PlanFile, resources: &Resources, step: Step) -> Result<Self> {
        let path = absolute(&plan_file.path)?;
        let Some(path) = path.to_str() else {
            return Err(Error::in_file(&path, "its path is not UTF-8; move it"));
        };
        let needs_gpu = resources.gpu && (step == Step::Tasks || plan_file.prepares_features);
        let device = if needs_gpu { "cuda" } else { "cpu" };
        let threads = resources.cpus.to_string();
        let last = match step {
            Step::Prepare => "--prepare",
            Step::Tasks => "--index",
        };
        let arguments = [
            "work",
            path,
            "--device",
            device,
            "--threads",
            &threads,
            last,
        ];
        Ok(Self {
            arguments: arguments.map(String::from).into(),
            needs_gpu,
        })
    }
}
