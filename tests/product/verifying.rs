//! `verify` and `keygen`.

use std::fs;

use fer_audit::attest::{self, Envelope, keys};
use fer_audit::evidence::Files;

use crate::fixtures::CERTIFY;
use crate::support::{Sandbox, repository};

const SIGNED: [&str; 9] = [
    "baselines.csv",
    "evidence.json",
    "manifests/a.jsonl",
    "manifests/b.jsonl",
    "policy.json",
    "predictions.csv",
    "report.html",
    "report.json",
    "report.md",
];

fn audited() -> Sandbox {
    let sandbox = Sandbox::drawn(&[0, 2], 5);
    sandbox.run(&format!("{CERTIFY} --out out")).judged();
    sandbox.verify("out").exits(0);
    sandbox
}

#[test]
fn any_change_to_an_audit_is_named() {
    let sandbox = audited();
    for name in SIGNED.map(|name| format!("out/{name}")) {
        let original = sandbox.read(&name);
        sandbox.write(&name, format!("{original} "));
        sandbox.verify("out").exits(5).says(&format!("{} was changed", &name[4..]));
        fs::remove_file(sandbox.path(&name)).unwrap();
        sandbox.verify("out").exits(5).says(&format!("{} is missing", &name[4..]));
        sandbox.write(&name, original);
    }
    sandbox.run("keygen --out ../other.pem").exits(0);
    sandbox.run("verify out --key ../other.pub.pem").exits(5).says("no valid signature");
    sandbox.run("verify out --key ../other.pem").exits(2).says("not an Ed25519 public key");
    sandbox.verify("a").exits(5);
    sandbox.verify("nowhere").exits(5);
    sandbox.write("out/note.txt", "all is well");
    sandbox.verify("out").exits(5).says("note.txt was added");
}

#[test]
fn a_true_signature_over_false_figures_is_refused() {
    let sandbox = audited();
    let key = keys::signing_key(Some(&sandbox.public_key().with_file_name("key.pem"))).unwrap();
    let honest: Files = SIGNED.map(|name| (name.to_owned(), sandbox.read(&format!("out/{name}")).into_bytes())).into();
    let envelope: Envelope = serde_json::from_value(sandbox.json("out/attestation.dsse.json")).unwrap();
    let (_, predicate): (_, serde_json::Value) = envelope.open(&key.verifying_key()).unwrap();
    let verdict = format!("\"verdict\": {}", predicate["verdict"]);
    let last_row = format!("{}\n", sandbox.read("out/predictions.csv").lines().last().unwrap());
    let lies = [
        (
            "report.json",
            &verdict[..],
            "\"verdict\": \"pass\"".to_owned(),
            "does not follow from the evidence at `verdict`",
        ),
        ("report.json", &verdict, format!("\"verdict\": \"pass\",\n  {verdict}"), "may repeat a key"),
        ("report.json", "\"images\": 7", "\"images\": 8".into(), "at `cells[0].images`"),
        ("report.json", "\"method\": 1", "\"method\": 2".into(), "upgrade fer-audit"),
        ("evidence.json", "\"format\": 1", "\"format\": 2".into(), "upgrade fer-audit"),
        ("predictions.csv", &last_row, String::new(), "is not an answer for"),
        ("predictions.csv", &last_row, last_row.repeat(2), "rows that the plan does not call for"),
        ("manifests/a.jsonl", "\"test\"", "\"train\"".into(), "is not the manifest"),
    ];
    for (name, from, to, complaint) in lies {
        let mut files = honest.clone();
        files.insert(name.into(), String::from_utf8_lossy(&honest[name]).replacen(from, &to, 1).into());
        files.iter().for_each(|(name, bytes)| sandbox.write(&format!("out/{name}"), bytes));
        sandbox.write(
            &format!("out/{}", attest::FILE_NAME),
            serde_json::to_vec(&Envelope::sign(&files, &predicate, &key)).unwrap(),
        );
        sandbox.verify("out").exits(5).says(complaint);
    }
}

#[test]
fn a_key_is_private_never_replaced_and_never_made_in_a_workspace() {
    let sandbox = Sandbox::new();
    sandbox.suite_of("folders", "");
    sandbox.run("keygen --out keys/mine.pem").exits(2).says("must not be kept in the workspace");
    sandbox.run("keygen --out ../mine.pem").exits(0).says("mine.pub.pem");
    let first = sandbox.read("../mine.pem");
    sandbox.run("keygen --out ../mine.pem").exits(2).says("never replaced");
    assert_eq!(sandbox.read("../mine.pem"), first);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(sandbox.path("../mine.pem")).unwrap()) & 0o077, 0);
}

/// These were signed by earlier builds, so this is what keeps released formats readable.
#[test]
fn the_finished_audits_in_the_repository_verify() {
    let mut command = Sandbox::new().command("verify audits/demo --key audits/signer.pub.pem");
    crate::support::finish(command.current_dir(repository(""))).exits(0).says("the audit of demo");
}
