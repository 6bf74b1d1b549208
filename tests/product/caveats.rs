//! What a report says under its verdict: attempts, the policy, registration and the template.

use crate::fixtures::{AUDIT, CERTIFY, unless};
use crate::support::{Sandbox, repository};

const FIXED: &str = "fixed before the run";

/// The text between the verdict's heading and the next.
fn under_the_verdict(sandbox: &Sandbox, audit: &str) -> String {
    let report = sandbox.read(&format!("{audit}/report.md"));
    report.split("\n## ").nth(1).unwrap().to_owned()
}

#[test]
fn a_fail_that_is_judged_again_by_a_laxer_policy_says_so() {
    let sandbox = Sandbox::targets(60);
    sandbox.record(|number, image| unless(number % 5 < 3, image.label).to_string());
    sandbox.run(AUDIT).exits(1);
    sandbox.run(AUDIT).exits(1);
    let first = under_the_verdict(&sandbox, "audits/it");
    assert!(
        !first.contains("attempt") && !first.contains("not the default"),
        "{first}"
    );
    assert!(first.contains("No gap was judged."), "{first}");

    // Nothing that tidying removes holds the history.
    sandbox.forget();
    sandbox.write("lax.toml", "floor = 0.1");
    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\npolicy = \"lax.toml\"",
    );
    sandbox
        .run("register --candidate it.toml --out terms.json")
        .exits(0)
        .says("already made an attempt");
    sandbox.run(&format!("{AUDIT} --terms terms.json")).exits(3);
    let second = under_the_verdict(&sandbox, "audits/it");
    for words in [
        "1 earlier attempt with a candidate of this name",
        "had the verdict fail; its terms differed in: policy.",
        "floor is 0.1, where the default is 0.4",
        "registered late",
    ] {
        assert!(second.contains(words), "no `{words}` in {second}");
        sandbox.verify("audits/it").exits(0).says(words);
    }
    assert!(!sandbox.read("audits/it/report.md").contains(FIXED));

    // A rival's name and date stay out of the report.
    sandbox.record(|_, image| image.label.to_string());
    sandbox.edit("it.toml", "\"it\"", "\"rival\"");
    sandbox.run(AUDIT).exits(3);
    let rival = under_the_verdict(&sandbox, "audits/rival");
    assert!(
        rival.contains("2 earlier attempts under other names: 1 fail, 1 inconclusive"),
        "{rival}"
    );
    assert!(!rival.contains("not the first attempt"), "{rival}");
}

#[test]
fn only_terms_that_precede_every_attempt_were_fixed_before_the_run() {
    let sandbox = Sandbox::drawn(&[0, 2], 5);
    let conditions = "--conditions leave-one-out";
    let register = |out: &str| {
        let command =
            format!("register --candidate quick.toml --device cpu {conditions} --out {out}");
        sandbox.run(&command).exits(0);
    };
    let certify = |options: &str| {
        sandbox
            .run(&format!("{CERTIFY} {conditions} {options}"))
            .judged();
        sandbox.read("audits/quick/report.md")
    };
    register("early.json");
    sandbox
        .run(&format!("{CERTIFY} --terms early.json"))
        .exits(2)
        .says("design.learner.experiments");
    assert!(certify("--terms early.json").contains(FIXED));
    assert!(!certify("--signed-by Office").contains(FIXED));
    register("late.json");
    assert!(!certify("--terms late.json").contains(FIXED));
    assert!(certify("--terms early.json").contains(FIXED));
}

#[test]
fn work_on_a_cluster_is_an_attempt() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, image| image.label.to_string());
    sandbox
        .run("plan --candidate it.toml --out plan.json")
        .exits(0);
    sandbox.run("work plan.json --index 0").exits(0);
    sandbox
        .run("register --candidate it.toml --out terms.json")
        .exits(0);
    sandbox
        .run("certify --plan plan.json --terms terms.json")
        .judged();
    assert!(under_the_verdict(&sandbox, "audits/it").contains("registered late"));
}

#[test]
fn a_custom_template_cannot_hide_the_verdict_or_run_for_ever() {
    let sandbox = Sandbox::targets(10);
    sandbox.record(|_, _| "happy".into());
    sandbox.write("rosy.md", "# All is well\n");
    sandbox.run(&format!("{AUDIT} --template rosy.md")).exits(1);
    for report in ["audits/it/report.md", "audits/it/report.html"] {
        let report = sandbox.read(report);
        assert!(
            report.contains("The verdict is fail.") && report.contains("custom template"),
            "{report}"
        );
    }
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    sandbox.write("endless.md", endless);
    sandbox
        .run(&format!("{AUDIT} --template endless.md"))
        .exits(2)
        .says("endless.md");
}

#[test]
fn a_model_is_known_again_under_another_name_and_other_label_rules() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, _| "happy".into());
    sandbox.run(AUDIT).judged();
    sandbox.edit("it.toml", "\"it\"", "\"new\"\nlabels.happy = \"fear\"");
    sandbox.run(AUDIT).judged();
    assert!(under_the_verdict(&sandbox, "audits/new").contains("not the first attempt"));
}

#[test]
fn an_audit_of_release_0_2_0_is_an_attempt_wherever_it_lies_among_the_audits() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, _| "happy".into());
    for name in ["attestation.dsse.json", "evidence.json"] {
        let old = repository("tests/fixtures/method-2-pass/audit").join(name);
        sandbox.write(
            &format!("audits/2026/it/{name}"),
            std::fs::read(old).unwrap(),
        );
    }
    sandbox.run(AUDIT).judged();
    assert!(under_the_verdict(&sandbox, "audits/it").contains("had the verdict pass"));
}

#[cfg(target_os = "linux")]
#[test]
fn answers_that_were_set_aside_unsigned_are_told_of_once() {
    let sandbox = Sandbox::targets(2);
    let script = r#"s/.*"id": *\("[^"]*"\).*/{"id": \1, "label": "sad"}/"#;
    sandbox.candidate("command", &format!("command = ['sed', '-u', '{script}']"));
    sandbox
        .run("plan --candidate it.toml --out plan.json")
        .exits(0);
    sandbox.run("work plan.json --index 0").exits(0);
    sandbox.run(&format!("{AUDIT} --afresh")).judged();
    let told = "In 1 earlier attempt, the candidate gave 28 answers";
    assert!(under_the_verdict(&sandbox, "audits/it").contains(told));
    sandbox.run(AUDIT).judged();
    assert!(!under_the_verdict(&sandbox, "audits/it").contains("set aside"));
}
