//! Sealed corpora: what is published of them, and what is not.

use fer_audit::util::digest::Digest;
use serde_json::json;

use crate::fixtures::{AUDIT, CERTIFY, unless};
use crate::support::{Sandbox, finish};

fn private_part(said: &str) -> &str {
    said.split_once("not to be published: ").unwrap().1.trim()
}

#[test]
fn only_aggregates_are_published_and_the_private_part_recomputes_them() {
    let sandbox = Sandbox::noisy(30, &["split = \"test\"", "split = \"test\"\nsealed = true"]);
    sandbox.images(["b/secret1_rare_fear.pgm", "b/secret2_rare_fear.pgm"]);
    let run = |wrong: usize| {
        sandbox.record(|n, shot| unless(n % 5 == 0 || n == wrong, shot.label).to_string());
        sandbox.edit("it.toml", "trained_on = []", "");
        sandbox.run(AUDIT).judged().out
    };
    let said = run(0);
    let public = sandbox.contents("audits/it")
        + &sandbox.contents("manifests")
        + &sandbox.read("fer-audit.lock");
    let manifest = sandbox.read("private/manifests/b.jsonl");
    let entry = &fer_audit::record::manifest::Manifest::parse(manifest.as_bytes())
        .unwrap()
        .entries[0];
    for secret in [
        "secret1",
        "rare",
        ",b,",
        &entry.sha256.to_string(),
        &entry.pixels.to_string(),
        &Digest::of(manifest.as_bytes()).short(),
    ] {
        assert!(!public.contains(secret), "{secret}");
    }
    assert_eq!(
        (
            sandbox.read("audits/it/replies.jsonl").lines().count(),
            &*sandbox.read("private/.gitignore")
        ),
        (210, "*\n")
    );
    let report = sandbox.report();
    let (cell, detail) = (&report["cells"][1], &report["cells"][1]["detail"]);
    assert_eq!(
        [&cell["images"], &cell["exposure"], &detail["confusion"]],
        [&json!(212), &json!("held-out"), &json!(null)]
    );
    // The rare group would follow from the other two, so one of those goes with it.
    assert_eq!(
        (
            detail["attributes"]["side"].as_array().unwrap().len(),
            &detail["hidden"]
        ),
        (1, &json!(2))
    );

    sandbox
        .verify("audits/it")
        .exits(0)
        .says("not recomputed: the corpus `b` is sealed");
    let unseal = |part: &str| {
        finish(
            sandbox
                .command(&format!("verify audits/it --private {part} --key"))
                .arg(sandbox.public_key()),
        )
    };
    assert!(
        !unseal(private_part(&said))
            .exits(0)
            .out
            .contains("not recomputed")
    );
    // A lie about the sealed corpus needs the private part to be found out.
    crate::verifying::sign_again(&sandbox, "audits/it", "report.json", |text| {
        text.replace("\"hidden\": 2", "\"hidden\": 3")
    });
    sandbox.verify("audits/it").exits(0);
    unseal(private_part(&said))
        .exits(5)
        .says("at `cells[1].detail.hidden`");

    let attempts = |wrong| {
        (
            run(wrong),
            sandbox.report()["corpora"][1]["attempts"].clone(),
        )
            .1
    };
    assert_eq!([0, 301, 302, 301].map(attempts), [1, 2, 3, 3]);
    unseal(private_part(&said))
        .exits(5)
        .says("not the one that the audit names");
    sandbox
        .run("diff audits/it.earlier-1 audits/it")
        .exits(0)
        .says("sealed");
}

#[test]
fn a_sealed_corpus_keeps_its_baseline_private_and_no_earlier_manifest_is_left_out() {
    let sandbox = Sandbox::drawn(&[0, 2], 10);
    sandbox.run("lock").exits(0);
    sandbox.edit(
        "fer-audit.toml",
        "root = \"b\"",
        "root = \"b\"\nsealed = true",
    );
    sandbox
        .run("lock")
        .exits(2)
        .says("its corpus is sealed, so delete it");
    std::fs::remove_file(sandbox.path("manifests/b.jsonl")).unwrap();
    sandbox.run("lock").exits(0);
    let said = sandbox.run(CERTIFY).judged().out;
    assert_eq!(
        [
            sandbox.files_in("baselines").len(),
            sandbox.files_in("private/baselines").len()
        ],
        [1, 1]
    );
    assert!(!sandbox.contents("audits").contains("p100"));
    sandbox.verify("audits/quick").exits(0);
    finish(
        sandbox
            .command(&format!(
                "verify audits/quick --private {} --key",
                private_part(&said)
            ))
            .arg(sandbox.public_key()),
    )
    .exits(0);
}
