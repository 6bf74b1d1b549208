//! A real scheduler, failing writes and a full disk. After each, a rerun gives the same predictions.

use std::process::Command;

use crate::mock::{Mock, answer};
use crate::reading::drawn;
use crate::support::{Sandbox, finish, repository};

const PROGRAM: &str = env!("CARGO_BIN_EXE_fer-audit");
const CERTIFY: &str = "certify --candidate head.toml --device cpu --threads 1";
const PREDICTIONS: &str = "audits/head/predictions.csv";

/// A workspace in which nothing has run.
struct Fresh {
    sandbox: Sandbox,
    /// The predictions that an undisturbed local audit of it gives.
    wanted: String,
}

/// Two corpora of so many people, and `head.toml` with these further keys.
fn fresh(people: u32, recipe: &str) -> Fresh {
    let mut sandbox = drawn(&["a", "b"], |_| people);
    sandbox
        .environment
        .insert("FER_AUDIT_CHECKPOINT_SECONDS", "0".into());
    sandbox.write(
        "head.toml",
        format!("name = \"head\"\nkind = \"recipe\"\nbackbone = \"small\"\nweights = \"random\"\nseeds = 1\n{recipe}"),
    );
    sandbox
        .run("certify --candidate head.toml --device cpu")
        .judged();
    let wanted = sandbox.read(PREDICTIONS);
    sandbox.forget();
    Fresh { sandbox, wanted }
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_runs_an_audit_in_which_a_task_is_requeued_midway() {
    let Fresh { sandbox, wanted } = fresh(40, "epochs = 30\nsize = 64");
    sandbox
        .run("plan --candidate head.toml --out plan.json")
        .exits(0)
        .says("2 tasks");
    let mut command = Command::new("bash");
    command
        .arg(repository("tests/peers/slurm.sh"))
        .arg(PROGRAM)
        .current_dir(sandbox.path(""));
    let log = finish(&mut command).exits(0).out;
    assert_eq!(log.matches("1 fit to run").count(), 3, "{log}");
    assert_eq!(log.matches("scored head").count(), 2, "{log}");
    sandbox.run("certify --plan plan.json").judged();
    assert!(sandbox.read(PREDICTIONS) == wanted);
}

/// Runs a command with its nth write failing, for each n in turn, and calls `after` after each such run. Returns the
/// number of writes.
fn fail_each_write(sandbox: &Sandbox, arguments: &str, mut after: impl FnMut()) -> usize {
    let mut compiler = Command::new("cc");
    compiler
        .args([
            "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-include", "stdio.h", "-o",
        ])
        .arg(sandbox.path("../fail.so"));
    finish(compiler.arg(repository("tests/peers/fail_write.c"))).exits(0);
    let mut writes = 0;
    loop {
        sandbox.forget();
        std::fs::remove_dir_all(sandbox.path("manifests")).unwrap();
        std::fs::remove_file(sandbox.path("fer-audit.lock")).unwrap();
        let mut command = sandbox.command(arguments);
        command
            .env("LD_PRELOAD", sandbox.path("../fail.so"))
            .env("FAIL_AT", (writes + 1).to_string());
        let ran = finish(&mut command);
        if !ran.err.contains("injected") {
            return writes;
        }
        ran.exits(4).says("cannot write");
        after();
        writes += 1;
    }
}

#[test]
#[ignore = "needs a C compiler and Linux"]
fn a_failure_at_each_write_in_turn_loses_nothing() {
    let Fresh { sandbox, wanted } = fresh(3, "epochs = 2\nsize = 16");
    let writes = fail_each_write(&sandbox, CERTIFY, || {
        sandbox.check_no_partial_audit_verifies(&wanted);
        sandbox.run(CERTIFY).judged();
        assert!(sandbox.read(PREDICTIONS) == wanted);
    });
    println!("a recipe's audit came through a failure at each of {writes} writes");
    assert!(writes > 60);

    let mock = Mock::new(|_| answer(200, "{\"faces\": []}"));
    let credentials =
        "[credentials]\napi_key = { file = \"key\" }\napi_secret = { file = \"key\" }";
    sandbox.write("key", "dummy");
    let endpoint = &mock.address;
    let limits = "rate = 5000\nconcurrency = 1\nprobes = 0";
    let candidate = format!(
        "name = \"head\"\nkind = \"facepp\"\nendpoint = \"{endpoint}\"\n{limits}\n{credentials}"
    );
    sandbox.write("it.toml", candidate);
    sandbox.edit("fer-audit.toml", "baseline = \"head.toml\"", "");
    let certify = "certify --candidate it.toml --threads 1";
    let mut earlier_calls = 0;
    let writes = fail_each_write(&sandbox, certify, || {
        // The last write notes that the audit is signed. Without that note, the next run only signs it again.
        sandbox.run(certify).judged();
        assert_eq!(sandbox.read(PREDICTIONS).matches("no_face").count(), 14);
        let calls = mock.calls().len() - earlier_calls;
        earlier_calls += calls;
        assert!(
            calls <= 15,
            "only the call whose reply could not be written is repeated, and there were {calls}"
        );
    });
    println!("a service's audit came through a failure at each of {writes} writes");
    assert!(writes > 60);
}

#[test]
#[ignore = "needs Linux's namespaces"]
fn a_full_disk_loses_nothing() {
    let Fresh { sandbox, wanted } = fresh(5, "epochs = 2\nsize = 32");
    // The cache and the audits go to a small disk of their own, which grows until the audit fits.
    let script = format!(
        "mkdir ../disk && mount -t tmpfs -o size=16k tmpfs ../disk && mkdir ../disk/cache ../disk/audits || exit 9
        ln -s ../disk/cache .fer-audit && ln -s ../disk/audits audits
        for size in $(seq 32 48 9000); do
          \"$0\" {CERTIFY}; [ $? = 4 ] || break
          [ -e audits/head ] && exit 8
          mount -o remount,size=${{size}}k ../disk
        done
        cp {PREDICTIONS} found.csv"
    );
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--mount", "sh", "-c", &script, PROGRAM])
        .envs(&sandbox.environment)
        .env("XDG_CONFIG_HOME", sandbox.path("../config"));
    let ran = finish(command.current_dir(sandbox.path(""))).exits(0);
    let stops = ran.err.matches("No space left on device").count();
    println!("the disk was full {stops} times");
    assert!(stops > 5);
    assert!(sandbox.read("found.csv") == wanted);
}
