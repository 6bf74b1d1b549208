//! `register`, and holding an audit to its terms.

use fer_audit::internals::{Attested, Envelope, Files, Trust, keys};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::fixtures::{AUDIT, RECIPE, seeded};
use crate::support::{Ran, Sandbox, finish};
use crate::verifying::sign_again;

const REGISTER: &str = "register --candidate it.toml --out terms.json --device cpu";

fn verify(sandbox: &Sandbox, arguments: &str) -> Ran {
    let mut command = sandbox.command(&format!("verify {arguments} --key"));
    finish(command.arg(sandbox.public_key()))
}

fn certify_on_terms(sandbox: &Sandbox) -> Ran {
    sandbox.run(&format!("{AUDIT} --terms terms.json"))
}

/// Recorded answers on a cross-validated corpus and a sealed one, with a baseline, whose terms are registered.
fn registered() -> Sandbox {
    let sandbox = Sandbox::noisy(
        6,
        &[
            "split = \"cross-validate\"",
            "split = \"test\"\nsealed = true",
        ],
    );
    sandbox.write("quick.toml", RECIPE.replace("epochs = 3", "epochs = 1"));
    sandbox.write("policy.toml", "floor = 0.5");
    let top = "name = \"test\"\nbaseline = \"quick.toml\"\npolicy = \"policy.toml\"";
    sandbox.edit("fer-audit.toml", "name = \"test\"", top);
    sandbox.record(|_, image| image.label.to_string());
    sandbox.edit(
        "it.toml",
        "trained_on",
        "vendor = \"Acme\"\nversion = \"7\"\ntrained_on",
    );
    // The answers do not exist yet.
    let answers = sandbox.read("it.csv");
    std::fs::remove_file(sandbox.path("it.csv")).unwrap();
    sandbox
        .run(REGISTER)
        .exits(0)
        .says("candidate.vendor = \"Acme\"");
    certify_on_terms(&sandbox).exits(2).says("it.csv");
    sandbox.write("it.csv", answers);
    sandbox
}

#[test]
fn certify_refuses_whatever_differs_from_the_terms() {
    let sandbox = registered();
    for (file, from, to, term) in [
        ("it.toml", "[]", "[\"a\"]", "trained_on"),
        ("it.toml", "trained_on = []", "", "trained_on"),
        ("it.toml", "\"7\"", "\"8\"", "candidate.version"),
        (
            "it.toml",
            "vendor",
            "labels.joy = \"fear\"\nvendor",
            "label_rules",
        ),
        (
            "policy.toml",
            "0.5",
            "0.1",
            "policy.floor was 0.5 and is 0.1",
        ),
        ("quick.toml", "seeds = 1", "seeds = 2", "baseline.seeds"),
        (
            "quick.toml",
            "0.05",
            "0.0001",
            "baseline.settings.learning_rate",
        ),
        (
            "fer-audit.toml",
            "\"cross-validate\"",
            "\"test\"",
            "baseline was given",
        ),
        (
            "fer-audit.toml",
            "sealed",
            "independent = true\nsealed",
            "corpora.b.independent",
        ),
    ] {
        let agreed = sandbox.read(file);
        sandbox.edit(file, from, to);
        certify_on_terms(&sandbox).exits(2).says(term);
        sandbox.run(REGISTER).exits(2).says("never replaced");
        sandbox.write(file, agreed);
    }
    assert!(!sandbox.path("audits").exists());
    certify_on_terms(&sandbox).judged();
    let report = sandbox.read("audits/it/report.md");
    assert!(
        report.contains("cannot tell whether they were known by then"),
        "{report}"
    );
    assert!(!report.contains("before the run"), "{report}");
    verify(
        &sandbox,
        "audits/it --terms terms.json --manifests fer-audit.lock",
    )
    .exits(0);

    sign_again(&sandbox, "audits/it", "terms.dsse.json", |_| "{}".into());
    sandbox.verify("audits/it").exits(5).says("terms.dsse.json");
}

/// The JSON pointer of each value that holds no other.
fn leaves(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value.as_object() {
        Some(table) if !table.is_empty() => {
            for (key, inner) in table {
                leaves(inner, format!("{pointer}/{key}"), found);
            }
        }
        _ => found.push(pointer),
    }
}

/// Another value of the same type, chosen by `choice`.
fn another(pointer: &str, value: &Value, choice: u32) -> Value {
    let digest = format!("{choice:064x}");
    let field = pointer.rsplit('/').next().unwrap();
    match (field, value) {
        ("role", _) => json!("auto"),
        ("setting", _) => json!("wild"),
        ("framing", _) => json!("scene"),
        ("splits", _) => json!("paper"),
        ("declared" | "trained_on", _) | (_, Value::Array(_)) => json!([digest]),
        (_, Value::Bool(flag)) => json!(!flag),
        (_, Value::Number(number)) if number.is_u64() => {
            json!(number.as_u64().unwrap() + u64::from(choice))
        }
        (_, Value::Number(number)) => json!(number.as_f64().unwrap() + f64::from(choice) * 1e-9),
        _ => json!(digest),
    }
}

#[test]
fn verify_refuses_terms_that_differ_in_any_one_field() {
    let sandbox = registered();
    sandbox.run(AUDIT).judged();
    let key = keys::signing_key(Some(&sandbox.public_key().with_file_name("key.pem"))).unwrap();
    let envelope: Envelope = serde_json::from_value(sandbox.json("terms.json")).unwrap();
    let (_, terms) = envelope.open(Attested::Terms, &Trust::anyone()).unwrap();
    let verify_against = |terms: &Value| {
        let mut envelope = Envelope::sign(Attested::Terms, &Files::new(), terms, &key);
        envelope.add_signer(&key, None).unwrap();
        sandbox.write("other.json", serde_json::to_vec(&envelope).unwrap());
        verify(&sandbox, "audits/it --terms other.json")
    };
    verify_against(&terms).exits(0);

    let mut pointers = Vec::new();
    leaves(&terms, String::new(), &mut pointers);
    assert!(pointers.len() > 40, "{pointers:?}");
    let property = |choice| {
        for pointer in &pointers {
            let mut changed = terms.clone();
            let field = changed.pointer_mut(pointer).unwrap();
            *field = another(pointer, field, choice);
            let path = pointer[1..].replace('/', ".");
            verify_against(&changed)
                .exits(5)
                .says(&format!("{path} was"));
        }
        Ok::<_, TestCaseError>(())
    };
    TestRunner::new(seeded(2))
        .run(&(1..1000u32), property)
        .unwrap();
}

#[test]
fn a_vendor_reads_and_co_signs_the_terms() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, image| image.label.to_string());
    sandbox
        .run(&format!("{REGISTER} --signed-by Office"))
        .exits(0);
    sandbox.run("keygen --out ../vendor.pem").exits(0);
    let co_sign = "co-sign terms.json --key ../vendor.pem --signed-by Acme --signer";
    sandbox
        .run(&format!("{co_sign} ../vendor.pub.pem"))
        .exits(5);
    finish(sandbox.command(co_sign).arg(sandbox.public_key()))
        .exits(0)
        .says("policy.floor = 0.4");
    verify(&sandbox, "terms.json --key ../vendor.pub.pem")
        .exits(0)
        .says("as Acme");
    finish(sandbox.command(co_sign).arg(sandbox.public_key()))
        .exits(0)
        .says("has signed this already");
    verify(&sandbox, "terms.json --require-pass").exits(2);

    certify_on_terms(&sandbox).judged();
    let report = sandbox.read("audits/it/report.md");
    assert!(
        report.contains("as Office, and on") && report.contains("as Acme."),
        "{report}"
    );
    sandbox
        .verify("audits/it")
        .exits(0)
        .says("terms registered with");

    sandbox.edit("terms.json", "Acme", "Globex");
    certify_on_terms(&sandbox)
        .exits(2)
        .says("changed after signing");
    verify(&sandbox, "audits/it --terms terms.json").exits(5);
    sandbox
        .run("register --candidate it.toml --out it.csv")
        .exits(2);
}

#[test]
fn a_candidates_file_pins_what_it_declares() {
    let sandbox = Sandbox::targets(3);
    sandbox.record(|_, image| image.label.to_string());
    sandbox.run(AUDIT).judged();
    verify(&sandbox, "audits/it --candidate it.toml").exits(0);
    for declared in [
        "trained_on = [\"a\"]",
        "",
        "trained_on = []\nversion = \"2\"",
    ] {
        let agreed = sandbox.read("it.toml").replace("trained_on = []", declared);
        sandbox.write("agreed.toml", agreed);
        verify(&sandbox, "audits/it --candidate agreed.toml")
            .exits(5)
            .says("than that file gives");
    }
    verify(&sandbox, "audits/it --candidate 0123abcd")
        .exits(2)
        .says("64 hex digits");
}
