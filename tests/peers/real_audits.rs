//! Whole audits of real faces.

use std::process::Command;

use crate::support::{finish, repository};
use crate::{detector, python, real_faces};

const HEAD: &str = "name = \"head\"\nkind = \"recipe\"\nbackbone = \"resnet18\"\nweights = \"hf:timm/resnet18.a1_in1k\"\nsize = 48\ntrain = \"head\"\n";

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
    assert_eq!(
        sandbox.json("found/report.json")["corpora"][2]["misses"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(|count| count.as_u64())
            .sum::<u64>(),
        51
    );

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
    assert_eq!(
        from_training
            .map(|leak| leak["exact"].as_u64().unwrap())
            .sum::<u64>(),
        62
    );

    sandbox
        .run("export --candidate head.toml --sources fer2013 --out fit.safetensors --device cpu")
        .exits(0);
    let repeated = python(&sandbox, "exported.py", &[]);
    println!("PyTorch repeats {repeated} of an exported fit's answers, from Pillow's own decoding");
    // FER-2013's faces need no resizing, so there both sides have the same pixels.
    assert!(repeated["fer2013"] == 1.0 && repeated["facial_expressions"].as_f64().unwrap() > 0.9);

    // Keys go both ways.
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
    let sandbox = real_faces("");
    let suite = sandbox.read("fer-audit.toml");
    sandbox.write(
        "fer-audit.toml",
        suite
            .split("[[corpus]]")
            .take(2)
            .collect::<Vec<_>>()
            .join("[[corpus]]"),
    );
    finish(
        sandbox
            .command("certify --out out --device cpu --candidate")
            .arg(repository("benchmarks/peers/recipe.toml")),
    )
    .exits(3);
    let report = sandbox.json("out/report.json");
    let (cell, losses) = (
        &report["cells"][0],
        report["fits"][0]["history"]["losses"].as_array().unwrap(),
    );
    println!("accuracy {}, losses {losses:?}", cell["accuracy"]);
    assert!(cell["images"] == 1033 && cell["accuracy"].as_f64().unwrap() >= 0.42);
    // The mean losses of the same recipe in PyTorch 2.13, over three seeds.
    assert!(
        losses.len() == 4
            && losses
                .iter()
                .zip([1.75, 1.51, 1.39, 1.30])
                .all(|(loss, wanted)| (loss.as_f64().unwrap() - wanted).abs() <= 0.06)
    );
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
        let manifest = fer_audit::record::manifest::Manifest::parse(
            sandbox.read(&format!("manifests/{name}.jsonl")).as_bytes(),
        )
        .unwrap();
        let last = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        let found = manifest.entries.iter().map(|entry| {
            format!(
                "{} {} {}",
                last(&entry.path),
                entry.label,
                entry.facts.person.as_ref().unwrap()
            )
        });
        let table = sandbox.read(&format!("tables/{name}.csv"));
        let wanted = table
            .lines()
            .skip(1)
            .map(|row| last(&row.split(',').take(3).collect::<Vec<_>>().join(" ")));
        assert_eq!(
            found.collect::<std::collections::BTreeSet<_>>(),
            wanted.collect(),
            "{name}"
        );
    }
}
