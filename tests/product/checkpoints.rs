//! `export`, and audits of what it writes.

use crate::fixtures::{CERTIFY, RECIPE};
use crate::support::Sandbox;

const AUDIT: &str = "certify --candidate fixed.toml --device cpu";

/// Writes the checkpoint's candidate file, which ends with this line.
fn declare(sandbox: &Sandbox, trained_on: &str) {
    let keys = "name = \"fixed\"\nkind = \"checkpoint\"\nweights = \"fit.safetensors\"";
    sandbox.write("fixed.toml", format!("{keys}\n{trained_on}"));
}

/// The rest of each row of an audit's predictions that starts with `prefix`, which gives the sources and the seed.
fn rows(sandbox: &Sandbox, audit: &str, prefix: &str) -> Vec<String> {
    let predictions = sandbox.read(&format!("audits/{audit}/predictions.csv"));
    let rows = predictions
        .lines()
        .filter_map(|row| row.strip_prefix(prefix));
    rows.map(str::to_owned).collect()
}

/// The exposure of each cell in the checkpoint's report.
fn exposures(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.json("audits/fixed/report.json");
    let cells = report["cells"].as_array().unwrap().iter();
    cells
        .map(|cell| cell["exposure"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_exported_fit_gives_the_fits_own_predictions() {
    for layers in ["all", "head"] {
        let sandbox = Sandbox::drawn(&[0, 2], 10);
        sandbox.write(
            "quick.toml",
            RECIPE.replace("seeds = 1", &format!("seeds = 2\ntrain = \"{layers}\"")),
        );
        sandbox.run(CERTIFY).judged();
        let export =
            "export --candidate quick.toml --sources a --seed 1 --out fit.safetensors --device cpu";
        sandbox.run(export).exits(0);
        sandbox.run(export).exits(2).says("never replaced");
        declare(&sandbox, "trained_on = [\"a\"]");
        sandbox.run(AUDIT).judged();
        sandbox.verify("audits/fixed").exits(0);
        let exported = rows(&sandbox, "fixed", ",0,");
        assert_eq!(exported.len(), 14);
        assert_eq!(exported, rows(&sandbox, "quick", "a,1,"), "{layers}");
    }
}

#[test]
fn only_corpora_that_are_declared_unseen_count_towards_a_pass() {
    // Among many more drawn people of one style, some look so alike that they are taken for copies.
    let sandbox = Sandbox::drawn(&[0, 0, 0], 80);
    sandbox.edit("quick.toml", "epochs = 3", "epochs = 8");
    for root in ["root = \"b\"", "root = \"c\""] {
        sandbox.edit("fer-audit.toml", root, &format!("{root}\nsplit = \"test\""));
    }
    sandbox
        .run("export --candidate quick.toml --sources a,z --out fit.safetensors")
        .exits(2)
        .says("no corpus `z`");
    sandbox
        .run("export --candidate quick.toml --sources a --out fit.safetensors --device cpu")
        .exits(0);
    let cases = [
        ("trained_on = []", 0, ["seen", "held-out", "held-out"]),
        ("trained_on = [\"b\"]", 3, ["seen", "seen", "held-out"]),
        ("", 3, ["seen", "undeclared", "undeclared"]),
    ];
    for (declaration, code, wanted) in cases {
        declare(&sandbox, declaration);
        sandbox.run(AUDIT).exits(code);
        assert_eq!(exposures(&sandbox), wanted);
    }
    let report = sandbox.read("audits/fixed/report.md");
    assert!(report.contains("does not declare"));
    declare(&sandbox, "trained_on = [\"A\"]");
    sandbox.run(AUDIT).exits(2).says("`trained_on` names `A`");
}
