//! Whole audits of real faces.

use std::collections::BTreeSet;
use std::process::Command;

use fer_audit::internals::Manifest;

use crate::support::{Sandbox, finish, repository};
use crate::{detector, python, real_faces};

/// A recipe that trains only a head, on a pretrained trunk.
const HEAD: &str = r#"name = "head"
kind = "recipe"
backbone = "resnet18"
weights = "hf:timm/resnet18.a1_in1k"
size = 48
train = "head"
"#;

#[test]
#[ignore = "needs real faces, the hub, OpenSSL and scikit-learn"]
fn a_head_recipe_is_certified_on_found_and_on_cropped_faces() {
    let sandbox = real_faces(&format!(
        "baseline = \"head.toml\"\ndetector = {:?}",
        detector()
    ));
    sandbox.write("head.toml", HEAD);
    sandbox
        .run("certify --candidate head.toml --out found --device cpu")
        .judged();
    sandbox.verify("found").exits(0);
    let report = sandbox.json("found/report.json");
    let misses = report["corpora"][2]["misses"].as_object().unwrap();
    let misses: u64 = misses.values().filter_map(|count| count.as_u64()).sum();
    assert_eq!(misses, 51);

    sandbox.edit("fer-audit.toml", "\"scene\"", "\"cropped\"");
    sandbox
        .run("certify --candidate head.toml --out out --device cpu")
        .judged()
        .says("8 source sets, 40 fits, 32 cells");
    sandbox.verify("out").exits(0);
    assert!(python(&sandbox, "scores.py", &["out"]).as_f64().unwrap() < 1e-12);
    let report = sandbox.json("out/report.json");
    assert!(
        report["cells"][0]["accuracy"].as_f64().unwrap() > 0.3,
        "the majority class gives 0.24"
    );
    let from_training = report["leakage"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|leak| leak["a"] == "fer2013/train" && leak["b"] != "fer2013/train");
    let exact_copies: u64 = from_training
        .map(|leak| leak["exact"].as_u64().unwrap())
        .sum();
    assert_eq!(exact_copies, 62);

    sandbox
        .run("export --candidate head.toml --sources fer2013 --out fit.safetensors --device cpu")
        .exits(0);
    let repeated = python(&sandbox, "exported.py", &[]);
    println!("PyTorch repeats {repeated} of an exported fit's answers, from Pillow's own decoding");
    // FER-2013's faces need no resizing, so there both sides have the same pixels.
    assert_eq!(repeated["fer2013"], 1.0);
    assert!(repeated["facial_expressions"].as_f64().unwrap() > 0.9);

    check_keys_go_both_ways(&sandbox);
}

/// OpenSSL reads the key that the tool made, and the tool signs with one that OpenSSL made.
fn check_keys_go_both_ways(sandbox: &Sandbox) {
    finish(
        Command::new("openssl")
            .args(["pkey", "-noout", "-in"])
            .arg(sandbox.public_key().with_file_name("key.pem")),
    )
    .exits(0);
    for arguments in [
        "genpkey -algorithm ed25519 -out ../theirs.pem",
        "pkey -in ../theirs.pem -pubout -out ../theirs.pub.pem",
    ] {
        finish(
            Command::new("openssl")
                .args(arguments.split(' '))
                .current_dir(sandbox.path("")),
        )
        .exits(0);
    }
    sandbox
        .run("certify --candidate head.toml --out out --key ../theirs.pem --device cpu")
        .judged();
    sandbox.run("verify out --key ../theirs.pub.pem").exits(0);
}

#[test]
#[ignore = "needs real faces and the hub"]
fn all_layers_learn_as_in_pytorch() {
    // PyTorch's figures are of all the training images. Without the copies, each epoch would end in a batch of two.
    let sandbox = real_faces("splits = \"paper\"");
    let suite = sandbox.read("fer-audit.toml");
    let head_and_first_corpus: Vec<_> = suite.split("[[corpus]]").take(2).collect();
    sandbox.write("fer-audit.toml", head_and_first_corpus.join("[[corpus]]"));
    finish(
        sandbox
            .command("certify --out out --device cpu --candidate")
            .arg(repository("benchmarks/peers/recipe.toml")),
    )
    .exits(3);
    let report = sandbox.json("out/report.json");
    let cell = &report["cells"][0];
    let losses = report["fits"][0]["history"]["losses"].as_array().unwrap();
    println!("accuracy {}, losses {losses:?}", cell["accuracy"]);
    assert_eq!(cell["images"], 1033);
    assert!(cell["accuracy"].as_f64().unwrap() >= 0.42);
    // The mean losses of the same recipe in PyTorch 2.13, over three seeds.
    let wanted = [1.75, 1.51, 1.39, 1.30];
    assert_eq!(losses.len(), wanted.len());
    for (loss, wanted) in losses.iter().zip(wanted) {
        assert!((loss.as_f64().unwrap() - wanted).abs() <= 0.06);
    }
}

#[test]
#[ignore = "needs real faces"]
fn init_makes_a_usable_suite_of_the_real_folders() {
    let sandbox = real_faces("");
    sandbox
        .run("--suite found.toml init data/fer2013 data/facial_expressions data/cmu-faces data/london")
        .exits(0)
        .says("FER-2013");
    println!("{}", sandbox.read("found.toml"));
    sandbox.run("--suite found.toml lock").exits(0);
    // Each must agree with the table that was derived from the corpus's own names and label files.
    for name in ["facial_expressions", "cmu-faces", "london"] {
        let manifest = sandbox.read(&format!("manifests/found.toml/{name}.jsonl"));
        let mut found = BTreeSet::new();
        for entry in Manifest::parse(manifest.as_bytes()).unwrap().entries {
            let person = entry.facts.person.as_ref().unwrap();
            found.insert(format!(
                "{} {} {person}",
                after_last_slash(&entry.path),
                entry.label
            ));
        }
        let mut wanted = BTreeSet::new();
        for row in sandbox.read(&format!("tables/{name}.csv")).lines().skip(1) {
            let path_label_and_person: Vec<_> = row.split(',').take(3).collect();
            wanted.insert(after_last_slash(&path_label_and_person.join(" ")).to_owned());
        }
        assert_eq!(found, wanted, "{name}");
    }
}

fn after_last_slash(text: &str) -> &str {
    text.rsplit('/').next().unwrap()
}
