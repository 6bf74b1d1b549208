//! What the tool writes, read by other people's programs.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fer_audit::internals::{Emotion, Style, draw};
use serde_json::json;

use crate::mock::{Mock, answer};
use crate::support::{Sandbox, finish, repository};
use crate::{peer, python};

const ENVELOPE: &str = "attestation.dsse.json";
/// A recipe that trains only a head, on a random trunk.
const HEAD: &str = r#"name = "head"
kind = "recipe"
backbone = "small"
weights = "random"
train = "head"
seeds = 2
epochs = 8
learning_rate = 0.01
"#;

/// Asserts that a browser shows an audit's page with no fault and fetches nothing else. Returns the number of charts.
pub fn check_page(sandbox: &Sandbox, audit: &str) -> u64 {
    let found = python(sandbox, "browser.py", &[audit]);
    assert_eq!(found["faults"], json!([]), "{audit}");
    assert_eq!(found["requests"], json!(1), "{audit}");
    assert_eq!(found["is_sensitive"], json!(true), "{audit}");
    found["charts"].as_u64().unwrap()
}

/// Drawn corpora with these names, and `head.toml`, a recipe that takes a moment. `people` gives the size of
/// the corpus with each number.
pub fn drawn(names: &[&str], people: impl Fn(u32) -> u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut suite = "name = \"drawn\"\nbaseline = \"head.toml\"\n".to_owned();
    for (number, name) in (0..).zip(names) {
        let style = &Style::ALL[number as usize % 4];
        suite += &format!(
            "[[corpus]]\nname = \"{name}\"\nroot = \"{name}\"\nsetting = \"{}\"\nframing = \"cropped\"\n",
            style.setting
        );
        suite +=
            "layout = \"pattern\"\npattern = \"{subject}_{side}_{label}.png\"\nupload = true\n";
        let first_person = 1000 * number;
        for person in first_person..first_person + people(number) {
            let side = if person % 2 == 0 { "left" } else { "right" };
            for emotion in Emotion::ALL {
                let image = draw(style, person, emotion).png();
                sandbox.write(&format!("{name}/p{person}_{side}_{emotion}.png"), image);
            }
        }
    }
    sandbox.write("fer-audit.toml", suite);
    sandbox.write("head.toml", HEAD);
    sandbox
}

#[test]
#[ignore = "needs Chromium"]
fn nothing_in_a_report_is_clipped_or_overlaps_on_a_desk_a_phone_or_paper() {
    let names: Vec<_> = fer_audit::internals::vendors().into_keys().collect();
    let sandbox = drawn(
        &Vec::from_iter(names.iter().map(String::as_str)),
        |number| 10 + number * number,
    );
    sandbox
        .run("certify --candidate head.toml --out twelve")
        .judged()
        .says("240 cells");
    assert_eq!(check_page(&sandbox, "twelve"), 2);

    let long = "a_corpus_whose_makers_gave_it_a_very_long_name_with_nowhere_to_break_it";
    let sandbox = drawn(&[long, "b", "c", "d"], |_| 12);
    sandbox.edit(
        "head.toml",
        "\"head\"\nkind",
        &format!("\"<script>{long}</script>\"\nkind"),
    );
    sandbox
        .run("certify --candidate head.toml --out long")
        .judged();
    assert_eq!(check_page(&sandbox, "long"), 2);
}

/// Runs a verifier whose last argument is the public key, and tells whether it succeeded.
fn succeeds(sandbox: &Sandbox, command: &mut Command, key: &Path) -> bool {
    finish(command.arg(key).current_dir(sandbox.path(""))).code == 0
}

/// The bytes of one base64 field of the envelope.
fn decoded(sandbox: &Sandbox, pointer: &str) -> Vec<u8> {
    let envelope = sandbox.json(ENVELOPE);
    let text = envelope.pointer(pointer).unwrap().as_str().unwrap();
    BASE64_STANDARD.decode(text).unwrap()
}

fn cosign_accepts(sandbox: &Sandbox, key: &Path) -> bool {
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--net"])
        .arg(peer("conda/bin/cosign"))
        .args(["verify-blob-attestation", "report.json"])
        .args(["--signature", ENVELOPE])
        .args(["--type", "urn:fer-audit:audit:v1"])
        .args(["--insecure-ignore-tlog", "--key"]);
    // It must look for no root of trust elsewhere.
    let workspace = sandbox.path("");
    command
        .env("TUF_MIRROR", format!("file://{}", workspace.display()))
        .env("HOME", &workspace);
    succeeds(sandbox, &mut command, key)
}

fn openssl_accepts(sandbox: &Sandbox, key: &Path) -> bool {
    let payload = decoded(sandbox, "/payload");
    let prefix = format!("DSSEv1 28 application/vnd.in-toto+json {} ", payload.len());
    sandbox.write("signed", [prefix.as_bytes(), &payload].concat());
    sandbox.write("signature", decoded(sandbox, "/signatures/0/sig"));
    let mut command = Command::new("openssl");
    command.args("pkeyutl -verify -pubin -rawin -in signed -sigfile signature -inkey".split(' '));
    succeeds(sandbox, &mut command, key)
}

fn securesystemslib_accepts(sandbox: &Sandbox, key: &Path) -> bool {
    let arguments = ["dsse", ENVELOPE, key.to_str().unwrap()];
    python(sandbox, "interfaces.py", &arguments) == true
}

#[test]
#[ignore = "needs cosign, OpenSSL and securesystemslib"]
fn three_other_verifiers_accept_a_real_audit_and_reject_an_altered_one() {
    const FAIL: &str = "\"verdict\": \"fail\"";
    const PASS: &str = "\"verdict\": \"pass\"";
    let sandbox = Sandbox::new();
    let key = repository("audits/face-api.pub.pem");
    for name in [ENVELOPE, "report.json"] {
        let original = repository("audits/face-api").join(name);
        sandbox.write(name, std::fs::read(original).unwrap());
    }
    assert!(cosign_accepts(&sandbox, &key));
    assert!(openssl_accepts(&sandbox, &key));
    assert!(securesystemslib_accepts(&sandbox, &key));

    sandbox.edit("report.json", FAIL, PASS);
    assert!(
        !cosign_accepts(&sandbox, &key),
        "it alone checks a file against the statement"
    );
    sandbox.edit("report.json", PASS, FAIL);

    let statement = String::from_utf8(decoded(&sandbox, "/payload")).unwrap();
    let altered = statement.replace("\"fail\"", "\"pass\"");
    let mut envelope = sandbox.json(ENVELOPE);
    envelope["payload"] = BASE64_STANDARD.encode(altered).into();
    sandbox.write(ENVELOPE, envelope.to_string());
    assert!(!cosign_accepts(&sandbox, &key));
    assert!(!openssl_accepts(&sandbox, &key));
    assert!(!securesystemslib_accepts(&sandbox, &key));
}

#[test]
#[ignore = "needs botocore"]
fn requests_are_signed_as_botocore_signs_them() {
    let sandbox = drawn(&["a"], |_| 3);
    let mock = Mock::new(|_| answer(200, "{\"FaceDetails\": []}"));
    let example =
        std::fs::read_to_string(repository("audits/candidates/rekognition.toml")).unwrap();
    sandbox.write(
        "it.toml",
        format!(
            "endpoint = \"{}\"\nrate = 100\n{example}session_token = {{ env = \"TOKEN\" }}",
            mock.address
        ),
    );
    let variables =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "TOKEN"].map(|name| (name, "dummy"));
    finish(
        sandbox
            .command("certify --candidate it.toml")
            .envs(variables),
    )
    .judged();
    let calls = mock.calls();
    assert_eq!(calls.len(), 21);
    let mut requests = Vec::new();
    let mut signatures = Vec::new();
    for call in calls.iter() {
        requests.push(json!({
            "url": mock.address.clone() + &call.url,
            "headers": call.headers,
            "body": String::from_utf8_lossy(&call.body),
        }));
        let authorization = call
            .headers
            .iter()
            .find(|(name, _)| name == "authorization");
        signatures.push(&authorization.unwrap().1);
    }
    sandbox.write("calls.json", json!(requests).to_string());
    assert_eq!(
        python(&sandbox, "interfaces.py", &["sigv4"]),
        json!(signatures)
    );
}

#[test]
#[ignore = "needs Kubernetes' schemas and Python"]
fn jobs_pass_the_official_schema_and_junit_parses() {
    let sandbox = drawn(&["a", "b"], |_| 60);
    sandbox
        .run("plan --candidate head.toml --out plan.json")
        .exits(0);
    sandbox
        .run("launch kubernetes plan.json --image fer-audit --claim faces")
        .exits(0);
    for job in [
        "plan.json.kubernetes/prepare.json",
        "plan.json.kubernetes/tasks.json",
    ] {
        assert_eq!(
            python(&sandbox, "interfaces.py", &["kubernetes", job]),
            json!([true, false])
        );
    }
    sandbox
        .run("certify --candidate head.toml --conditions round-robin --out old")
        .judged();
    sandbox.write(
        "idle.toml",
        sandbox
            .read("head.toml")
            .replace("0.01", "1e-9\nbatch_size = 4096")
            .replace("train = \"head\"", ""),
    );
    sandbox
        .run("certify --candidate idle.toml --conditions round-robin --out new")
        .judged();
    sandbox
        .run("diff old new --junit diff.xml --tolerance 0.05")
        .exits(1);
    let failures = python(&sandbox, "interfaces.py", &["junit", "diff.xml"]);
    assert_eq!(failures.as_array().unwrap().len(), 4, "{failures}");
    assert_eq!(failures[0], true, "{failures}");
}
