//! The options of one call of `sbatch`. The user's take the place of the tool's own, since Slurm refuses a job that
//! asks for one resource in two ways.

use super::Settings;
use crate::audit::cluster::job::Request;

const CORES: [&str; 3] = ["--cpus-per-task", "-c", "--cpus-per-gpu"];
const MEMORY: [&str; 3] = ["--mem", "--mem-per-cpu", "--mem-per-gpu"];
const GPUS: [&str; 5] = [
    "--gpus",
    "-G",
    "--gpus-per-node",
    "--gpus-per-socket",
    "--gpus-per-task",
];
/// These mean nothing, or are refused, for a job that has no GPU.
const BESIDE_GPUS: [&str; 5] = [
    "--cpus-per-gpu",
    "--mem-per-gpu",
    "--ntasks-per-gpu",
    "--gpu-bind",
    "--gpu-freq",
];
/// These take a list of generic resources, of which a GPU may be one.
const LISTS: [&str; 2] = [GRES, "--tres-per-task"];
const GRES: &str = "--gres";
const ONE_GPU: &str = "gpu:1";

/// One option, however it was written.
struct SbatchOption {
    name: String,
    value: Option<String>,
}

impl SbatchOption {
    fn new(name: &str, value: impl ToString) -> Self {
        Self {
            name: name.to_owned(),
            value: Some(value.to_string()),
        }
    }

    /// Reads `--name=value`, `-nvalue`, and a name with its value after a space or in the next word.
    fn parse_all<'a>(words: impl Iterator<Item = &'a String>) -> Vec<Self> {
        let mut options = Vec::<Self>::new();
        for word in words {
            if !word.starts_with('-')
                && let Some(last) = options.last_mut().filter(|last| last.value.is_none())
            {
                last.value = Some(word.clone());
                continue;
            }
            let parts = if word.starts_with("--") {
                word.split_once(['=', ' '])
            } else {
                let parts = word.split_at_checked(2).filter(|_| word.starts_with('-'));
                parts.filter(|(_, value)| !value.is_empty())
            };
            options.push(match parts {
                Some((name, value)) => Self::new(name, value.trim_start()),
                None => Self {
                    name: word.clone(),
                    value: None,
                },
            });
        }
        options
    }

    fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    /// The generic resources that it lists.
    fn resources(&self) -> impl Iterator<Item = &str> {
        let list = self.value.iter().filter(|_| self.is_one_of(&LISTS));
        list.flat_map(|list| list.split(','))
    }

    fn asks_for_gpus(&self) -> bool {
        self.is_one_of(&GPUS) || self.resources().any(is_gpu)
    }

    /// What is left of it for a job that has no GPU.
    fn without_gpus(self) -> Option<Self> {
        if !self.asks_for_gpus() && !self.is_one_of(&BESIDE_GPUS) {
            return Some(self);
        }
        let others: Vec<_> = self.resources().filter(|item| !is_gpu(item)).collect();
        (!others.is_empty()).then(|| Self::new(&self.name, others.join(",")))
    }

    fn word(&self) -> String {
        let separator = if self.name.starts_with("--") { "=" } else { "" };
        let name = &self.name;
        match &self.value {
            Some(value) => format!("{name}{separator}{value}"),
            None => name.clone(),
        }
    }
}

/// Whether a generic resource, such as `gpu:a100:1` or `gres/gpu=1`, is a GPU.
fn is_gpu(resource: &str) -> bool {
    let resource = resource
        .trim_start_matches("gres/")
        .trim_start_matches("gres:");
    resource.split([':', '=']).next() == Some("gpu")
}

/// The options for a job's cores, memory and GPU, and then the user's.
pub fn for_request(request: &Request, settings: &Settings) -> Vec<String> {
    let mut given = SbatchOption::parse_all(settings.sbatch.iter());
    if request.gpu {
        given.extend(SbatchOption::parse_all(settings.gpu_sbatch.iter()));
    } else {
        given = given
            .into_iter()
            .filter_map(SbatchOption::without_gpus)
            .collect();
        given.extend(SbatchOption::parse_all(settings.cpu_sbatch.iter()));
    }
    keep_last(&mut given, |option| option.is_one_of(&CORES));
    keep_last(&mut given, |option| option.is_one_of(&MEMORY));

    let is_given = |names: &[&str]| given.iter().any(|option| option.is_one_of(names));
    let mut options = Vec::new();
    if !is_given(&CORES) {
        options.push(SbatchOption::new(CORES[0], request.cpus));
    }
    if settings.asks_for_memory && !is_given(&MEMORY) {
        options.push(SbatchOption::new(
            MEMORY[0],
            format!("{}G", request.memory_gib),
        ));
    }
    if request.gpu && !given.iter().any(SbatchOption::asks_for_gpus) {
        // Slurm heeds only the last `--gres`.
        let last = given.iter_mut().rfind(|option| option.name == GRES);
        match last.and_then(|option| option.value.as_mut()) {
            Some(list) => *list += &format!(",{ONE_GPU}"),
            None => options.push(SbatchOption::new(GRES, ONE_GPU)),
        }
    }
    options.extend(given);
    options.iter().map(SbatchOption::word).collect()
}

/// Of options that exclude each other, keeps only the last.
fn keep_last(options: &mut Vec<SbatchOption>, is_rival: impl Fn(&SbatchOption) -> bool) {
    let mut rivals = options.iter().filter(|option| is_rival(option)).count();
    options.retain(|option| {
        if !is_rival(option) {
            return true;
        }
        rivals -= 1;
        rivals == 0
    });
}
