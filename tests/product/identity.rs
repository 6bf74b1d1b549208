//! A command is known by all of its own that it may read, and by nothing of the auditor's.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use fer_audit::internals::{Candidate, Digest, Hub, POLICY_KEYS};

use crate::commands::{UNCONFINED, line_count, script, write_keeping_time};
use crate::fixtures::{AUDIT, RECIPE};
use crate::support::{Sandbox, finish};

/// Gives every image the label in a file.
fn says(file: &str) -> String {
    format!(r#"each 'say "\"label\": \"$(<{file})\""'"#)
}

/// The digest of a candidate's file, as one who has no suite finds it.
fn digest(sandbox: &Sandbox, name: &str) -> Digest {
    let candidate = Candidate::load(&sandbox.path(name), &Hub::Online);
    candidate.unwrap().digest()
}

fn copy(sandbox: &Sandbox, from: &str, to: &str) {
    let mut command = Command::new("cp");
    finish(command.args(["-a", from, to]).current_dir(sandbox.path(""))).exits(0);
}

#[test]
fn twins_with_one_script_never_share_replies() {
    let sandbox = Sandbox::targets(1);
    script(&sandbox, &says("weights.txt"), "");
    for label in ["fear", "anger"] {
        sandbox.write(&format!("{label}/weights.txt"), label);
        copy(&sandbox, "it.sh", label);
        copy(&sandbox, "it.toml", label);
        sandbox
            .run(&format!(
                "plan --candidate {label}/it.toml --out {label}.json"
            ))
            .exits(0);
        sandbox
            .run(&format!("work {label}.json --index 0 --device cpu"))
            .exits(0);
    }
    sandbox.run("certify --plan anger.json").judged();
    assert_eq!(sandbox.answers(), ["ok anger"; 14]);
    assert!(sandbox.report()["provenance"]["earlier"].is_null());
    sandbox
        .verify("audits/it --candidate anger/it.toml")
        .exits(0);
    sandbox
        .verify("audits/it --candidate fear/it.toml")
        .exits(5);
    sandbox
        .run("certify --candidate fear/it.toml --rejudge")
        .judged();
    assert_eq!(sandbox.answers(), ["ok fear"; 14]);

    // The same replies are signed again only with that said, and working the plan again is a new audit.
    sandbox.run("certify --plan anger.json").judged();
    assert_eq!(sandbox.report()["provenance"]["reused"], true);
    sandbox
        .run("work anger.json --index 0 --device cpu")
        .exits(0)
        .says("asked it about 14 images");
    sandbox.run("certify --plan anger.json").judged();
    assert_eq!(sandbox.report()["provenance"]["reused"], false);
}

#[test]
fn every_file_of_its_own_counts_and_where_it_lies_does_not() {
    let sandbox = Sandbox::new();
    let file = "name = \"it\"\nkind = \"command\"\ncommand = [\"python3\", \"../code/serve.py\"]\n\
                read = [\"../shared\"]\nenv = { SIZE = \"1\" }\n";
    let own = [
        "code/serve.py",
        "code/package/module.py",
        "model/weights.bin",
        "model/empty.flag",
        "model/labels.csv",
        "model/node_modules/net/weights.bin",
        "model/.venv/lib/net.py",
        "shared/table.bin",
    ];
    sandbox.write("here/model/it.toml", file);
    sandbox.write("here/model/.venv/pyvenv.cfg", "home = /here");
    for name in own {
        sandbox.write(&format!("here/{name}"), "");
    }
    let link = sandbox.path("here/model/current");
    symlink("weights.bin", &link).unwrap();

    let mut digests = vec![digest(&sandbox, "here/model/it.toml")];
    let mut assert_is_new = |what: &str| {
        let now = digest(&sandbox, "here/model/it.toml");
        assert!(!digests.contains(&now), "{what}");
        digests.push(now);
    };
    for name in own {
        write_keeping_time(&sandbox, &format!("here/{name}"), name.as_bytes());
        assert_is_new(name);
    }
    fs::remove_file(&link).unwrap();
    symlink("labels.csv", &link).unwrap();
    assert_is_new("a link");
    sandbox.edit("here/model/it.toml", "\"1\"", "\"2\"");
    assert_is_new("a variable");

    copy(&sandbox, "here", "there");
    sandbox.edit(
        "there/model/it.toml",
        "name = \"it\"",
        "name = \"other\"\ntimeout = 5",
    );
    for name in [
        "code/package/__pycache__/module.pyc",
        "model/.git/HEAD",
        "model/run.log",
        "model/slurm-1.out",
        "model/.venv/pyvenv.cfg",
        "model/.venv/bin/activate",
    ] {
        sandbox.write(&format!("there/{name}"), "there");
    }
    assert_eq!(
        digest(&sandbox, "there/model/it.toml"),
        digest(&sandbox, "here/model/it.toml")
    );
}

#[test]
fn nothing_of_the_auditors_is_read_by_a_program_or_changes_it() {
    let sandbox = Sandbox::noisy(3, &["upload = true"; 2]);
    sandbox.run("keygen --out ../signing").exits(0);
    let auditors = [
        ("signing", sandbox.read("../signing")),
        ("rules.toml", "floor = 0.3".to_owned()),
        ("second.toml", sandbox.read("fer-audit.toml")),
        ("quick.toml", RECIPE.replace("epochs = 3", "epochs = 1")),
        ("page.md", "# {{ report.verdict }}".into()),
    ];
    let outputs = [
        (
            "registered",
            "register --candidate it.toml --out registered",
        ),
        ("plan", "plan --candidate it.toml --out plan"),
        ("plan.slurm/submit.sh", "launch slurm plan --no-submit"),
        ("kit/answers.csv", "blind --out kit"),
        (
            "fit",
            "export --candidate quick.toml --sources a --out fit --device cpu",
        ),
        (
            "deep/one/report.json",
            "certify --candidate it.toml --terms registered --out deep/one",
        ),
        (
            "junit",
            "diff deep/one deep/one --junit junit --markdown summary",
        ),
    ];
    let mut names: Vec<_> = auditors.iter().map(|(name, _)| *name).collect();
    names.extend(outputs.map(|(name, _)| name));
    names.extend(["summary", "it.toml", "said.txt"]);
    let names = names.join(" ");
    let folder = sandbox.path("").display().to_string();
    let reads = format!("for name in {names}; do cat {folder}$name && exit 1; done");
    script(
        &sandbox,
        &format!("{reads}\neach 'say \"$happy\"'"),
        "restarts = 0",
    );

    let before = digest(&sandbox, "it.toml");
    for (name, text) in auditors {
        sandbox.write(name, text);
        assert_eq!(digest(&sandbox, "it.toml"), before, "{name}");
    }
    for (name, command) in outputs {
        let ran = sandbox.run(command).judged();
        assert!(sandbox.path(name).exists(), "{name}");
        assert_eq!(digest(&sandbox, "it.toml"), before, "{name}");
        if command.starts_with("certify") {
            sandbox.write("said.txt", ran.out);
        }
    }
    sandbox
        .run(&format!("{AUDIT} --terms registered --template page.md"))
        .judged();
    assert_eq!(sandbox.report()["candidate"]["digest"], before.to_string());

    for name in ["registered", "signing", "deep/one/report.json"] {
        script(&sandbox, "", &format!("read = [\"{name}\"]"));
        sandbox.run(AUDIT).exits(2).says("is a secret of the audit");
    }
    script(&sandbox, "cat fit", "restarts = 0");
    sandbox
        .run(AUDIT)
        .exits(4)
        .says("fit is an exported fit, and is kept from it");
    script(
        &sandbox,
        "cat fit >/dev/null && each 'say \"$happy\"'",
        "files = [\"fit\"]",
    );
    sandbox.run(AUDIT).judged();
}

#[test]
fn copies_of_labels_and_saved_outputs_are_no_part_of_a_program() {
    let sandbox = Sandbox::targets(1);
    let reads = "for name in deep/*; do cat $name && exit 1; done";
    script(
        &sandbox,
        &format!("{reads}\neach 'say \"$happy\"'"),
        "restarts = 0",
    );
    let mut texts = Vec::new();
    for command in [
        "lock",
        "register --candidate it.toml --out terms",
        "plan --candidate it.toml",
        "plan --candidate it.toml --json",
        "plan --candidate it.toml --out plan",
        "status plan",
        "status plan --json",
        "certify --candidate it.toml --dry-run",
        AUDIT,
        "diff audits/it audits/it --json",
        "compare audits/it audits/it",
        "compare audits/it audits/it --json",
        "analyse",
        "analyse audits/it --json",
    ] {
        texts.push(sandbox.run(command).judged().out);
    }
    texts.push(sandbox.verify("audits/it").out);
    for name in [
        "report.html",
        "report.md",
        "report.json",
        "evidence.json",
        "policy.json",
    ] {
        texts.push(sandbox.read(&format!("audits/it/{name}")));
    }
    let manifest = sandbox.read("manifests/a.jsonl");
    let labels = [
        manifest.lines().last().unwrap().to_owned(),
        manifest,
        sandbox.read("audits/it/predictions.csv"),
        sandbox.read("audits/it/images/a.jsonl"),
    ];

    let before = digest(&sandbox, "it.toml");
    for (number, text) in labels.iter().chain(&texts).enumerate() {
        sandbox.write(&format!("deep/{number}"), text);
        assert_eq!(digest(&sandbox, "it.toml"), before, "{text}");
    }
    let on_terms = format!("{AUDIT} --terms terms");
    sandbox.run(&on_terms).judged();

    sandbox.write("deep/notes", "to do");
    sandbox.run(&on_terms).exits(2).says("deep/notes is new");

    for number in 0..labels.len() {
        script(&sandbox, "", &format!("read = [\"deep/{number}\"]"));
        sandbox.run(AUDIT).exits(2).says("is a secret of the audit");
    }
    script(&sandbox, "", "");
    sandbox.write("node_modules/net/weights", &labels[1]);
    sandbox.run(AUDIT).exits(2).says("tells an audit's labels");
}

#[test]
fn a_policy_is_recognised_by_every_key_that_it_may_have() {
    let sandbox = Sandbox::targets(1);
    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\npolicy = \"p.toml\"",
    );
    sandbox.write("p.toml", "unknown = 1");
    script(&sandbox, "", "");
    let keys = POLICY_KEYS.map(|key| format!("`{key}`")).join(", ");
    sandbox
        .run(AUDIT)
        .exits(2)
        .says(&format!("expected one of {keys}\n"));
}

#[test]
fn a_passed_variable_counts_and_cannot_be_guessed_from_the_audit() {
    let published = [(); 2].map(|()| {
        let mut sandbox = Sandbox::targets(1);
        script(
            &sandbox,
            r#"each 'say "\"label\": \"${MODEL#secret-}\""'"#,
            "pass_env = [\"MODEL\"]",
        );
        sandbox.environment.insert("MODEL", "secret-fear".into());
        sandbox.run(AUDIT).judged();
        assert!(!sandbox.contents("audits").contains("secret-fear"));
        sandbox.verify("audits/it --candidate it.toml").exits(0);
        sandbox.environment.insert("MODEL", "secret-anger".into());
        sandbox.verify("audits/it --candidate it.toml").exits(5);
        sandbox.run(&format!("{AUDIT} --rejudge")).exits(2);
        sandbox.report()["candidate"]["digest"].clone()
    });
    assert_ne!(
        published[0], published[1],
        "one who has the program and the value cannot make the digest"
    );
}

#[test]
fn resuming_first_checks_that_the_program_answers_alike() {
    let sandbox = Sandbox::targets(1);
    let body = format!(
        "[[ -e ../crash ]] && exec < <(head -5)\n{}",
        says("../remote")
    );
    script(&sandbox, &body, &format!("{UNCONFINED}\nrestarts = 0"));
    for label in ["fear", "anger"] {
        sandbox.write("../remote", "fear");
        sandbox.write("../crash", "");
        sandbox.run(AUDIT).exits(4);
        fs::remove_file(sandbox.path("../crash")).unwrap();
        sandbox.write("../remote", label);
        let ran = sandbox.run(AUDIT).judged();
        assert_eq!(sandbox.answers(), vec![format!("ok {label}"); 14]);
        let earlier = &sandbox.report()["provenance"]["earlier"];
        if label == "fear" {
            assert_eq!(earlier["replies"], 5);
            let since = earlier["asked"][0].as_str().unwrap();
            let sentence =
                format!("reused 5 of the replies from an earlier run, which came between {since}");
            assert!(sandbox.read("audits/it/report.md").contains(&sentence));
        } else {
            ran.says("no longer answers as it did");
            assert!(earlier.is_null());
        }
    }
}

#[test]
fn files_that_change_during_the_run_are_not_signed_for() {
    let sandbox = Sandbox::targets(1);
    let swap =
        r#"each '((n == 7)) && echo anger >weights.txt; say "\"label\": \"$(<weights.txt)\""'"#;
    for keys in ["", "files = [\"weights.txt\"]"] {
        sandbox.write("weights.txt", "fear");
        script(&sandbox, swap, &format!("{UNCONFINED}\n{keys}"));
        sandbox
            .run(AUDIT)
            .exits(2)
            .says("its files changed during the audit: weights.txt");
    }
    assert!(!sandbox.path("audits").exists());

    // A log is no part of it, and other notes only make it another candidate next time.
    script(&sandbox, "each 'echo >>it.log; say \"$happy\"'", UNCONFINED);
    sandbox.run(AUDIT).judged();
    sandbox.run(&format!("{AUDIT} --rejudge")).judged();
    assert_eq!(line_count(&sandbox, "it.log"), 14);
    script(&sandbox, "each 'echo >>notes; say \"$happy\"'", UNCONFINED);
    for _ in 0..2 {
        sandbox
            .run(AUDIT)
            .judged()
            .says("notes changed while the command ran");
    }
}

#[test]
fn a_program_with_a_network_is_probed_when_it_has_finished() {
    let sandbox = Sandbox::targets(1);
    sandbox.write("../remote", "fear");
    let swap = r#"each '((n == 10)) && echo anger >../remote; say "\"label\": \"$(<../remote)\""'"#;
    script(&sandbox, swap, &format!("{UNCONFINED}\nnetwork = true"));
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("other labels to 10 of the first images");
    sandbox.run(AUDIT).judged();
    assert_eq!(sandbox.answers(), ["ok anger"; 14]);
}
