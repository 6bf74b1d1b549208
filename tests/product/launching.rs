//! What `launch` asks of a scheduler for each kind of task, and plans of many seeds.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::fixtures::RECIPE;
use crate::support::{Sandbox, finish};

const SERVICE: &str = r#"kind = "facepp"
endpoint = "http://127.0.0.1:9"
credentials = { api_key = { env = "KEY" }, api_secret = { env = "SECRET" } }"#;
const COMMAND: &str = "kind = \"command\"\ncommand = [\"true\"]\nconfine = false";
const KUBERNETES: &str = "launch kubernetes plan.json --image fer-audit --claim faces";

/// Two corpora whose baselines are still to be trained, and a plan for a candidate with these keys.
fn planned(keys: &str) -> Sandbox {
    let sandbox = Sandbox::drawn(&[0, 1], 3);
    sandbox.edit("fer-audit.toml", "framing", "upload = true\nframing");
    plan(&sandbox, keys);
    sandbox
}

fn plan(sandbox: &Sandbox, keys: &str) {
    sandbox.write("it.toml", format!("name = \"it\"\n{keys}"));
    sandbox
        .run("plan --candidate it.toml --out plan.json")
        .exits(0);
}

/// For each array, its name, its device, and the options that follow its time limit.
fn arrays(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let arguments = format!("launch slurm plan.json --no-submit {options}");
    sandbox.run(arguments.trim()).exits(0);
    let submit = sandbox.read("plan.json.slurm/submit.sh");
    let calls = submit.lines().filter(|line| line.contains("--job-name"));
    let describe = |call: &str| {
        let words = shlex::split(call.trim_end_matches("); then")).unwrap();
        let time = words.iter().position(|word| word.starts_with("--time"));
        let (script, options) = words[time.unwrap() + 1..].split_last().unwrap();
        let text = sandbox.read(&format!("plan.json.slurm/{script}"));
        let device = text.split("--device ").nth(1).unwrap().split(' ').next();
        format!("{script} {} {}", device.unwrap(), options.join(" "))
    };
    calls.map(describe).collect()
}

fn pod(sandbox: &Sandbox, job: &str) -> Value {
    sandbox.json(&format!("plan.json.kubernetes/{job}.json"))["spec"]["template"]["spec"].take()
}

#[test]
fn only_the_tasks_that_use_a_gpu_ask_for_one() {
    const CORES: &str = "cpu --cpus-per-task=8 --mem=32G";
    const GPU: &str = "cuda --cpus-per-task=8 --mem=32G --gres=gpu:1";
    const PROGRAMS_GPU: &str = "cpu --cpus-per-task=8 --mem=32G --gres=gpu:1";
    const LIGHT: &str = "cpu --cpus-per-task=2 --mem=4G";
    let sandbox = planned(SERVICE);
    let asks = |options: &str, wanted: &[&str]| {
        let arrays = arrays(&sandbox, options);
        let found: Vec<_> = arrays
            .iter()
            .map(|array| array.split_once(' ').unwrap().1)
            .collect();
        assert_eq!(found, wanted, "{}", sandbox.read("it.toml"));
    };
    asks("", &[CORES, GPU, LIGHT]);
    asks("--no-gpu", &[CORES, CORES, LIGHT]);
    plan(&sandbox, COMMAND);
    asks("", &[CORES, GPU, CORES]);
    asks("--candidate-gpu yes", &[CORES, GPU, PROGRAMS_GPU]);

    // With the baselines stored, a service's task is all there is, and nothing needs preparing without them.
    plan(&sandbox, SERVICE);
    sandbox.run("baseline --device cpu").exits(0);
    asks("", &[CORES, LIGHT]);
    assert!(!sandbox.path("plan.json.slurm/long-1.sh").exists());
    sandbox.edit("fer-audit.toml", "baseline = \"quick.toml\"\n", "");
    sandbox
        .run(KUBERNETES)
        .exits(2)
        .says("the baseline has changed");
    plan(&sandbox, SERVICE);
    asks("", &[LIGHT]);

    plan(&sandbox, &format!("{COMMAND}\nlearns = true\nseeds = 1"));
    asks("", &[PROGRAMS_GPU]);
    asks("--candidate-gpu no", &[CORES]);
    let head = RECIPE.replace("name = \"quick\"", "train = \"head\"");
    plan(&sandbox, &head);
    asks("", &[GPU, CORES]);
}

#[test]
fn the_users_sbatch_options_take_the_place_of_their_rivals() {
    let sandbox = planned(SERVICE);
    let mut text = String::new();
    for options in [
        "--sbatch=--mem-per-cpu=4G --sbatch=-c3",
        "--sbatch=--gpus-per-node --sbatch=2 --sbatch=--mem-per-gpu=9G --sbatch=--cpus-per-gpu=5",
        "--sbatch=--gres=gpu:a100:1,tmp:9G --no-memory",
        "--sbatch=--gres=tmp:9G --sbatch=--exclusive --sbatch=--mem=1G --gpu-sbatch=--mem-per-gpu=9G",
        "--sbatch=--account=lab --gpu-sbatch=--partition=gpu --cpu-sbatch=-p --cpu-sbatch=cpu",
    ] {
        text += &format!("{options}\n  {}\n", arrays(&sandbox, options).join("\n  "));
    }
    crate::snapshot!("sbatch_options", text);
}

/// Runs a script of the launch, with a stand-in for one of Slurm's programs.
fn run_with(sandbox: &Sandbox, script: &str, [program, body]: [&str; 2]) -> Command {
    let name = format!("../bin/{program}");
    sandbox.write(&name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(sandbox.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", sandbox.path("../bin").display());
    let mut command = Command::new("bash");
    command
        .arg(script)
        .current_dir(sandbox.path("plan.json.slurm"))
        .env("PATH", path);
    command
}

#[test]
fn slurms_scripts_outlast_a_refused_job_and_many_pre_emptions() {
    let sandbox =
        planned("kind = \"command\"\ncommand = [\"false\"]\nconfine = false\nrestarts = 0");
    arrays(&sandbox, "--sbatch=--partition=gpu");
    let only_gpus = [
        "sbatch",
        r#"case "$*" in *prepare*) exit 1;; *) echo "$*";; esac"#,
    ];
    let ran = finish(&mut run_with(&sandbox, "submit.sh", only_gpus)).exits(0);
    assert!(ran.out.contains("long-0.sh") && !ran.out.contains("--dependency"));
    finish(&mut run_with(&sandbox, "submit.sh", ["sbatch", "exit 1"])).exits(1);

    let mut requeues = 0;
    for restarts in 20..27 {
        let mut task = run_with(&sandbox, "long-1.sh", ["scontrol", "echo \"$*\""]);
        task.env("SLURM_ARRAY_JOB_ID", "7")
            .env("SLURM_ARRAY_TASK_ID", "0");
        let ran = finish(task.env("SLURM_RESTART_COUNT", restarts.to_string())).exits(4);
        requeues += ran.out.matches("requeue 7_0").count();
    }
    assert_eq!(requeues, 5);
}

#[test]
fn each_kubernetes_job_has_only_what_its_tasks_need() {
    let sandbox = planned(SERVICE);
    let options =
        "--secret keys --node-selector zone=a --gpu-node-selector gpu=h100 --tolerate spot";
    sandbox.run(&format!("{KUBERNETES} {options}")).exits(0);
    let [prepare, fits, service] = ["prepare", "tasks", "tasks-2"].map(|job| pod(&sandbox, job));
    let limits = |pod: &Value| pod["containers"][0]["resources"]["limits"].clone();
    assert_eq!(limits(&prepare), json!({"cpu": "8", "memory": "32Gi"}));
    assert_eq!(limits(&fits)["nvidia.com/gpu"], "1");
    assert_eq!(limits(&service), json!({"cpu": "2", "memory": "4Gi"}));
    assert_eq!(fits["nodeSelector"], json!({"zone": "a", "gpu": "h100"}));
    assert_eq!(service["nodeSelector"], json!({"zone": "a"}));
    assert_eq!(fits["tolerations"][1]["key"], "nvidia.com/gpu");
    assert_eq!(
        service["tolerations"],
        json!([{"key": "spot", "operator": "Exists"}])
    );
    assert_eq!(
        service["containers"][0]["envFrom"][0]["secretRef"]["name"],
        "keys"
    );
    assert!(fits["containers"][0]["envFrom"].is_null());

    // A second launch holds only what is left.
    sandbox
        .run("work plan.json --device cpu --among 2,0-1 --index 1")
        .exits(0);
    sandbox
        .run("work plan.json --among 2,0-1 --index 3")
        .exits(2);
    sandbox.run(KUBERNETES).exits(0).says("1 task with a GPU");
    let arguments = pod(&sandbox, "tasks")["containers"][0]["args"].to_string();
    assert!(
        arguments.contains(r#""--among","1","--index""#),
        "{arguments}"
    );
    // Another node may have the GPU that this one lacks.
    #[cfg(feature = "cuda")]
    sandbox
        .run("work plan.json --index 1 --device cuda:999")
        .exits(4);
}

#[test]
fn a_corpus_that_the_pods_would_not_see_is_refused() {
    let sandbox = planned(SERVICE);
    fs::rename(sandbox.path("b"), sandbox.path("../b")).unwrap();
    std::os::unix::fs::symlink("../b", sandbox.path("b")).unwrap();
    sandbox
        .run(KUBERNETES)
        .exits(2)
        .says("b: the pods would not see it");
    sandbox.edit("fer-audit.toml", "root = \"b\"", "root = \"../b\"");
    sandbox
        .run(KUBERNETES)
        .exits(2)
        .says("../b: the pods would not see it");
    let mut launch = sandbox.command(&format!("{KUBERNETES} --mount"));
    finish(launch.arg(sandbox.path("").parent().unwrap())).exits(0);
}

#[test]
fn a_plan_of_the_most_seeds_lists_each_shared_fit_once() {
    let sandbox = Sandbox::drawn(&[0, 1], 3);
    sandbox.edit("quick.toml", "seeds = 1", "seeds = 1000");
    sandbox
        .run("plan --candidate quick.toml --out plan.json")
        .exits(0)
        .says("2000 tasks");
    let arrays = arrays(&sandbox, "");
    assert_eq!(arrays.len(), 3, "{arrays:?}");
    sandbox
        .run("work plan.json --index 1999 --device cpu")
        .exits(0)
        .says("seed 999");
    sandbox
        .run("certify --plan plan.json")
        .exits(4)
        .says("1999 tasks not done");
}
