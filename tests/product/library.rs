//! The exported library, used as another program would use it.

#[expect(dead_code, reason = "its `main` runs only in the built example")]
#[path = "../../examples/audit.rs"]
mod example;

use std::path::PathBuf;

use fer_audit::{Error, Options};

use crate::support::Sandbox;

const PRIVATE_KEY: &str = "../auditor.pem";
const PUBLIC_KEY: &str = "../auditor.pub.pem";

/// Makes a key beside the workspace, so that nothing is written to the real configuration folder.
fn make_key(sandbox: &Sandbox) -> PathBuf {
    sandbox.run(&format!("keygen --out {PRIVATE_KEY}")).exits(0);
    sandbox.path(PRIVATE_KEY)
}

/// A workspace whose `it.toml` is a command that sees fear in every face.
fn with_a_command() -> Sandbox {
    let sandbox = Sandbox::targets(1);
    sandbox.write(
        "it.sh",
        r#"while IFS='"' read -r _ _ _ id _; do echo "{\"id\": \"$id\", \"label\": \"fear\"}"; done"#,
    );
    sandbox.candidate(
        "command",
        "command = [\"bash\", \"it.sh\"]\ntrained_on = []",
    );
    sandbox
}

#[test]
fn the_example_certifies_verifies_and_reads_the_report() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    let key = make_key(&sandbox);
    let suite = sandbox.path("fer-audit.toml");
    let report = example::audit(&suite, &sandbox.path("quick.toml"), &key).unwrap();

    let json = sandbox.json("audits/quick/report.json");
    assert_eq!(report.json, json);
    assert_eq!(report.candidate, "quick");
    assert_eq!(report.verdict.to_string(), json["verdict"]);
    let cells = json["cells"].as_array().unwrap();
    assert_eq!(report.cells.len(), cells.len());
    for (cell, stated) in report.cells.iter().zip(cells) {
        assert_eq!(cell.condition.to_string(), stated["condition"]);
        assert_eq!(cell.target, stated["target"]);
        assert_eq!(cell.accuracy, stated["accuracy"]);
    }
    sandbox
        .run(&format!("verify audits/quick --key {PUBLIC_KEY}"))
        .exits(0)
        .says(&report.candidate_digest);

    let folder = sandbox.path("audits/quick");
    sandbox.run("keygen --out ../other.pem").exits(0);
    let by_another_key = fer_audit::verify(&folder, sandbox.path("../other.pub.pem"));
    assert!(matches!(by_another_key, Err(Error::NotAuthentic(_))));
    sandbox.edit("audits/quick/report.json", "quick", "quack");
    let after_an_edit = fer_audit::verify(&folder, sandbox.path(PUBLIC_KEY));
    assert!(matches!(after_an_edit, Err(Error::NotAuthentic(_))));
}

#[test]
fn a_program_that_cannot_supervise_is_refused_a_command_before_any_work() {
    let sandbox = with_a_command();
    let mut options = Options::new(sandbox.path("fer-audit.toml"), sandbox.path("it.toml"));
    options.key = Some(make_key(&sandbox));
    let error = fer_audit::certify(&options).err().unwrap();
    assert!(error.is_bad_input());
    assert!(error.to_string().contains("supervise_if_asked"), "{error}");
    assert!(!sandbox.path(".fer-audit").exists());

    options.rejudge = true;
    options.afresh = true;
    let error = fer_audit::certify(&options).err().unwrap();
    assert!(error.to_string().contains("choose one"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the example, which a plain `cargo test` builds"]
fn the_built_example_supervises_a_confined_command() {
    let sandbox = with_a_command();
    let key = make_key(&sandbox);
    let program = PathBuf::from(env!("CARGO_BIN_EXE_fer-audit")).with_file_name("examples/audit");
    let mut command = std::process::Command::new(program);
    command
        .args(["fer-audit.toml", "it.toml"])
        .arg(key)
        .current_dir(sandbox.path(""))
        .env("XDG_CONFIG_HOME", sandbox.path("../config"));
    crate::support::finish(&mut command)
        .judged()
        .says("-> a: 14.3% of 7 images");
    assert_eq!(sandbox.report()["provenance"]["confined"], true);
}
