//! Damaged caches and hostile files: each is named, and none is scored or followed.

use std::fs;

use fer_audit::internals::{Attested, Envelope, Files, Trust, keys};

use crate::fixtures::{AUDIT, CERTIFY};
use crate::support::Sandbox;
use crate::verifying::sign_again;

/// Where a record of the cache holds the number of its format.
const FORMAT_OFFSET: usize = 20;

#[test]
fn a_record_that_is_cut_short_is_made_again_and_a_newer_one_is_left_alone() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    sandbox.run(CERTIFY).judged();
    let wanted = sandbox.read("audits/quick/predictions.csv");
    let record = &sandbox.files_in(".fer-audit/answers")[0];
    let mut bytes = fs::read(record).unwrap();
    for len in [0, 30, bytes.len() - 1] {
        fs::write(record, &bytes[..len]).unwrap();
        sandbox
            .run(CERTIFY)
            .judged()
            .says("is damaged, and will be made again");
        assert!(sandbox.read("audits/quick/predictions.csv") == wanted);
    }
    bytes[FORMAT_OFFSET] = 9;
    fs::write(record, &bytes).unwrap();
    sandbox.run(CERTIFY).exits(2).says("it has format 9");
    assert!(fs::read(record).unwrap() == bytes);
}

#[test]
fn hostile_files_are_refused_and_not_blamed_on_the_candidate() {
    let sandbox = Sandbox::targets(1);
    let png = sandbox.test_images().remove(0).png;
    sandbox.write("a/p9_left_fear.pgm", &png[..png.len() / 2]);
    sandbox.record(|_, test_image| test_image.label.to_string());
    sandbox
        .run(AUDIT)
        .judged()
        .says("p9_left_fear.pgm is unreadable");
    let report = sandbox.report();
    assert_eq!(report["cells"][0]["accuracy"], 1.0);
    assert_eq!(report["corpora"][0]["ledger"]["unreadable"], 1.0);

    let deep = "[".repeat(100_000);
    sandbox.write(
        "deep.json",
        format!("{{\"format\": 1, \"path\": \"a\", \"reply\": {deep}"),
    );
    sandbox.candidate("recorded", "azure = \"deep.json\"");
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("deep.json: it has these faults:\n  row 1: recursion limit");
    sandbox.run("status deep.json").exits(2).says("deep.json");
    sandbox.candidate("recorded", &format!("predictions = {deep}"));
    sandbox.run(AUDIT).exits(2).says("it.toml");
    sign_again(&sandbox, "audits/it", "evidence.json", |text| {
        text.replacen("\"settings\": ", &format!("\"settings\": {deep}"), 1)
    });
    sandbox.verify("audits/it").exits(5).says("evidence.json");

    // It takes no room on the disk, and is refused before it is read.
    fs::File::create(sandbox.path("huge.csv"))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    sandbox.candidate("recorded", "predictions = \"huge.csv\"");
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("larger than the limit of 1024 MiB");
    sandbox.write("a/p9_left_fear.pgm", "P5\n60000 60000\n255\n");
    sandbox
        .run("lock")
        .exits(2)
        .says("past the limit of 64 million");
}

#[test]
fn an_audit_that_claims_a_billion_seeds_is_refused_at_once() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    sandbox.run(CERTIFY).judged();
    sign_again(&sandbox, "audits/quick", "evidence.json", |text| {
        text.replace("\"seeds\": 1", "\"seeds\": 1000000000")
    });
    sandbox.verify("audits/quick").exits(5).says("seeds");
}

#[cfg(unix)]
#[test]
fn nothing_outside_an_audits_folder_is_read() {
    let sandbox = Sandbox::targets(1);
    sandbox.record(|_, test_image| test_image.label.to_string());
    sandbox.run(AUDIT).judged();
    let attestation = "audits/it/attestation.dsse.json";
    let key_path = sandbox.public_key().with_file_name("key.pem");
    let key = keys::signing_key(Some(&key_path)).unwrap();
    let honest = sandbox.read(attestation);
    let envelope: Envelope = serde_json::from_str(&honest).unwrap();
    let (subjects, predicate) = envelope.open(Attested::Audit, &Trust::anyone()).unwrap();
    for outside in ["../../it.csv", sandbox.path("it.csv").to_str().unwrap()] {
        let mut files = Files::new();
        for name in subjects.keys() {
            files.insert(
                name.clone(),
                sandbox.read(&format!("audits/it/{name}")).into(),
            );
        }
        files.insert(outside.into(), sandbox.read("it.csv").into());
        sandbox.write(
            attestation,
            serde_json::to_vec(&Envelope::sign(Attested::Audit, &files, &predicate, &key)).unwrap(),
        );
        sandbox
            .verify("audits/it")
            .exits(5)
            .says("it.csv is missing");
    }
    sandbox.write(attestation, honest);

    let report = sandbox.path("audits/it/report.md");
    fs::rename(&report, sandbox.path("report.md")).unwrap();
    std::os::unix::fs::symlink(sandbox.path("report.md"), &report).unwrap();
    sandbox
        .verify("audits/it")
        .exits(5)
        .says("report.md is not a regular file");

    fs::remove_file(&report).unwrap();
    let made_a_pipe = std::process::Command::new("mkfifo").arg(&report).status();
    assert!(made_a_pipe.unwrap().success());
    sandbox
        .verify("audits/it")
        .exits(5)
        .says("report.md is not a regular file");
}

#[test]
fn a_candidates_own_words_stay_text() {
    let sandbox = Sandbox::targets(1);
    let label = "=1+1<script>\u{1b}[31m";
    sandbox.record(|_, _| label.into());
    let ran = sandbox
        .run(AUDIT)
        .exits(2)
        .says("one of them was: =1+1<script>");
    assert!(!ran.err.contains('\u{1b}'));

    sandbox.write(
        "it.toml",
        sandbox.read("it.toml") + "[labels]\n\"=1+1<script>\\u001b[31m\" = \"fear\"",
    );
    sandbox.edit(
        "fer-audit.toml",
        "upload = true",
        "licence = \"<img src=x> | ![a](b) <!-- chart: gaps -->\"",
    );
    sandbox.run(AUDIT).judged();
    let page = sandbox.read("audits/it/report.html");
    assert!(page.contains("=1+1&lt;script&gt;"));
    assert!(page.contains("&lt;img src=x&gt; | ![a](b)"));
    for harmful in ["<script", "<img", "\u{1b}"] {
        assert!(!page.contains(harmful), "{harmful:?}");
    }
    assert!(!sandbox.read("audits/it/predictions.csv").contains("=1"));
}
