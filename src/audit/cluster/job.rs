//! What every scheduler is told: which tasks are left, and what each of them asks for.

use std::path::Path;

use super::plan::{PlanFile, absolute};
use crate::audit::session::Session;
use crate::audit::setup::Setup;
use crate::cache::tasks::results_of;
use crate::data::corpus::lock::Mode;
use crate::data::suite::Suite;
use crate::nn::weights::Hub;
use crate::produce::candidate::Need;
use crate::util::error::{Error, InFile, Result};

/// The most cores for a task that only waits for a service or reads answers.
const LIGHT_CPUS: u16 = 2;

/// What the user allows a task.
pub struct Resources {
    /// Whether any job may ask for a GPU.
    pub gpu: bool,
    /// Whether a command or an ONNX model uses a GPU. By default, only a command that learns does.
    pub candidate_gpu: Option<bool>,
    pub cpus: u16,
    pub memory_gib: u16,
    /// The memory of a task that only waits for a service or reads answers.
    pub light_memory_gib: u16,
}

/// What one job asks of a scheduler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub gpu: bool,
    pub cpus: u16,
    pub memory_gib: u16,
    /// Whether the tool itself runs on that GPU, and so needs one that its engine supports.
    pub(super) uses_cuda: bool,
    /// Whether it runs a service or a command, which may read credentials from its environment.
    pub reads_variables: bool,
}

impl Resources {
    fn request(&self, need: Need) -> Request {
        let uses_gpu = match need {
            Need::Gpu => true,
            Need::Runtime => self.candidate_gpu.unwrap_or(false),
            Need::Program { learns } => self.candidate_gpu.unwrap_or(learns),
            Need::Cores | Need::Calls | Need::Reading => false,
        };
        let gpu = self.gpu && uses_gpu;
        let is_program = matches!(need, Need::Program { .. });
        let mut request = Request {
            gpu,
            cpus: self.cpus,
            memory_gib: self.memory_gib,
            uses_cuda: gpu && !is_program,
            reads_variables: is_program || need == Need::Calls,
        };
        if matches!(need, Need::Calls | Need::Reading) {
            request.cpus = self.cpus.min(LIGHT_CPUS);
            request.memory_gib = self.memory_gib.min(self.light_memory_gib);
        }
        request
    }
}

/// Tasks that all ask for the same.
pub struct Group {
    pub request: Request,
    /// Their places in the plan, in order.
    pub indices: Vec<usize>,
}

/// What is left to do of a plan.
pub struct Remaining<'a> {
    pub(super) plan_file: &'a PlanFile,
    pub(super) suite: Suite,
    /// The job that makes the faces and features that tasks share, unless they share none.
    pub prepare: Option<Request>,
    pub groups: Vec<Group>,
    /// Whether the candidate may be able to use a GPU, gets none, and the user has not said which is right.
    pub may_want_gpu: bool,
}

impl<'a> Remaining<'a> {
    /// Opens the plan's audit as a worker would, so a plan that they would all refuse is refused here.
    pub fn of(plan_file: &'a PlanFile, resources: &Resources) -> Result<Self> {
        let setup = Setup::load(&plan_file.options(), &Hub::Offline(plan_file.mirror()))?;
        let workspace = setup.workspace(Mode::Trust)?;
        let session = Session::for_listing(&setup, &workspace)?;
        plan_file.check_inputs(&session)?;

        let planned = results_of(&plan_file.tasks);
        let mut unfinished = plan_file.unfinished(&workspace.store)?;
        let mut groups = Vec::<Group>::new();
        for candidate_fits in session.all_fits().into_iter().rev() {
            let tasks = candidate_fits.tasks();
            if let Some(task) = tasks.iter().find(|task| !task.is_among(&planned)) {
                let cause = format!("it has no task for {}; plan again", task.name);
                return Err(Error::in_file(&plan_file.path, cause));
            }
            let results = results_of(&tasks);
            let is_its_own = |index: &mut usize| plan_file.tasks[*index].is_among(&results);
            let indices: Vec<_> = unfinished.extract_if(.., is_its_own).collect();
            let request = resources.request(candidate_fits.candidate.need());
            if let Some(group) = groups.iter_mut().find(|group| group.request == request) {
                group.indices.extend(indices);
                group.indices.sort_unstable();
            } else if !indices.is_empty() {
                groups.push(Group { request, indices });
            }
        }
        groups.sort_by_key(|group| group.indices[0]);

        let to_prepare = if plan_file.prepares_features {
            Need::Gpu
        } else {
            Need::Cores
        };
        let need = setup.candidate.need();
        Ok(Self {
            plan_file,
            prepare: setup.needs_faces().then(|| resources.request(to_prepare)),
            groups,
            may_want_gpu: resources.gpu
                && resources.candidate_gpu.is_none()
                && matches!(need, Need::Runtime | Need::Program { learns: false }),
            suite: setup.suite.clone(),
        })
    }

    /// The words that start a worker in any working folder, up to the choice of its threads and its task.
    pub(super) fn work_arguments(&self, request: &Request) -> Result<Vec<String>> {
        let path = absolute(&self.plan_file.path)?;
        let Some(path) = path.to_str() else {
            return Err(Error::in_file(&path, "its path is not UTF-8; move it"));
        };
        let device = if request.uses_cuda { "cuda" } else { "cpu" };
        Ok(["work", path, "--device", device].map(String::from).into())
    }

    /// Joins words so that a shell reads them as they are.
    pub(super) fn quote(&self, words: &[String]) -> Result<String> {
        shlex::try_join(words.iter().map(String::as_str)).in_file(&self.plan_file.path)
    }
}

/// Deletes the files with this ending that an earlier launch wrote, so that none is run by mistake.
pub(super) fn remove_earlier(folder: &Path, ending: &str) -> Result<()> {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        let kinds = ["prepare", "tasks", "long-", "short-"];
        if name.ends_with(ending) && kinds.iter().any(|kind| name.starts_with(kind)) {
            std::fs::remove_file(&path).map_err(|cause| Error::writing(&path, cause))?;
        }
    }
    Ok(())
}
