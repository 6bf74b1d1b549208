//! What the tool writes, read by other people's programs.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fer_audit::audit::demo::{Style, draw};
use fer_audit::record::emotion::Emotion;
use serde_json::json;

use crate::mock::{Mock, answer};
use crate::support::{Sandbox, finish, repository};
use crate::{peer, python};

const ENVELOPE: &str = "attestation.dsse.json";

/// Returns the number of charts.
pub fn check_page(sandbox: &Sandbox, audit: &str) -> u64 {
    let found = python(sandbox, "browser.py", &[audit]);
    assert_eq!(
        [&found["faults"], &found["requests"], &found["is_sensitive"]],
        [&json!([]), &json!(1), &json!(true)],
        "{audit}"
    );
    found["charts"].as_u64().unwrap()
}

/// Drawn corpora with these names, and `head.toml`, a recipe that takes a moment.
pub fn drawn(names: &[&str], people: impl Fn(u32) -> u32) -> Sandbox {
    let (sandbox, mut suite) = (
        Sandbox::new(),
        "name = \"drawn\"\nbaseline = \"head.toml\"\n".to_owned(),
    );
    for (number, name) in (0..).zip(names) {
        let style = &Style::ALL[number as usize % 4];
        suite += &format!(
            "[[corpus]]\nname = \"{name}\"\nroot = \"{name}\"\nsetting = \"{}\"\nframing = \"cropped\"\n",
            style.setting
        );
        suite +=
            "layout = \"pattern\"\npattern = \"{subject}_{side}_{label}.png\"\nupload = true\n";
        for (person, emotion) in (0..people(number))
            .flat_map(|person| Emotion::ALL.map(|emotion| (1000 * number + person, emotion)))
        {
            sandbox.write(
                &format!(
                    "{name}/p{person}_{}_{emotion}.png",
                    ["left", "right"][person as usize % 2]
                ),
                draw(style, person, emotion).png(),
            );
        }
    }
    sandbox.write("fer-audit.toml", suite);
    sandbox.write("head.toml", "name = \"head\"\nkind = \"recipe\"\nbackbone = \"small\"\nweights = \"random\"\ntrain = \"head\"\nseeds = 2\nepochs = 8\nlearning_rate = 0.01\n");
    sandbox
}

#[test]
#[ignore = "needs Chromium"]
fn nothing_in_a_report_is_clipped_or_overlaps_on_a_desk_a_phone_or_paper() {
    let names: Vec<_> = fer_audit::judge::study::published::vendors()
        .into_keys()
        .collect();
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

#[test]
#[ignore = "needs cosign, OpenSSL and securesystemslib"]
fn three_other_verifiers_accept_a_real_audit_and_reject_an_altered_one() {
    let (sandbox, key) = (Sandbox::new(), repository("audits/face-api.pub.pem"));
    for name in [ENVELOPE, "report.json"] {
        sandbox.write(
            name,
            std::fs::read(repository("audits/face-api").join(name)).unwrap(),
        );
    }
    let run =
        |command: &mut Command| finish(command.arg(&key).current_dir(sandbox.path(""))).code == 0;
    let cosign = || {
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--net"])
            .arg(peer("conda/bin/cosign"));
        command.args([
            "verify-blob-attestation",
            "report.json",
            "--signature",
            ENVELOPE,
            "--type",
            "urn:fer-audit:audit:v1",
        ]);
        // It must look for no root of trust elsewhere.
        command
            .env(
                "TUF_MIRROR",
                format!("file://{}", sandbox.path("").display()),
            )
            .env("HOME", sandbox.path(""));
        run(command.args(["--insecure-ignore-tlog", "--key"]))
    };
    let decoded = |place: &str| {
        BASE64_STANDARD
            .decode(
                sandbox
                    .json(ENVELOPE)
                    .pointer(place)
                    .unwrap()
                    .as_str()
                    .unwrap(),
            )
            .unwrap()
    };
    let verdicts = || {
        let payload = decoded("/payload");
        sandbox.write(
            "signed",
            [
                format!("DSSEv1 28 application/vnd.in-toto+json {} ", payload.len()).as_bytes(),
                &payload,
            ]
            .concat(),
        );
        sandbox.write("signature", decoded("/signatures/0/sig"));
        let openssl = run(Command::new("openssl")
            .args("pkeyutl -verify -pubin -rawin -in signed -sigfile signature -inkey".split(' ')));
        [
            cosign(),
            openssl,
            python(
                &sandbox,
                "interfaces.py",
                &["dsse", ENVELOPE, key.to_str().unwrap()],
            ) == true,
        ]
    };
    assert_eq!(verdicts(), [true; 3]);
    sandbox.edit(
        "report.json",
        "\"verdict\": \"fail\"",
        "\"verdict\": \"pass\"",
    );
    assert!(!cosign(), "it alone checks a file against the statement");
    sandbox.edit(
        "report.json",
        "\"verdict\": \"pass\"",
        "\"verdict\": \"fail\"",
    );
    let (mut envelope, statement) = (
        sandbox.json(ENVELOPE),
        String::from_utf8(decoded("/payload")).unwrap(),
    );
    envelope["payload"] = BASE64_STANDARD
        .encode(statement.replace("\"fail\"", "\"pass\""))
        .into();
    sandbox.write(ENVELOPE, envelope.to_string());
    assert_eq!(verdicts(), [false; 3]);
}

#[test]
#[ignore = "needs botocore"]
fn requests_are_signed_as_botocore_signs_them() {
    let (sandbox, mock) = (
        drawn(&["a"], |_| 3),
        Mock::new(|_| answer(200, "{\"FaceDetails\": []}")),
    );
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
    let described = calls.iter().map(|call| {
        json!({"url": mock.address.clone() + &call.url, "headers": call.headers, "body": String::from_utf8_lossy(&call.body)})
    });
    sandbox.write("calls.json", json!(Vec::from_iter(described)).to_string());
    let ours = calls.iter().map(|call| {
        &call
            .headers
            .iter()
            .find(|(name, _)| name == "authorization")
            .unwrap()
            .1
    });
    assert_eq!(
        (python(&sandbox, "interfaces.py", &["sigv4"]), calls.len()),
        (json!(Vec::from_iter(ours)), 21)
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
    assert!(
        failures.as_array().unwrap().len() == 4 && failures[0] == true,
        "{failures}"
    );
}
