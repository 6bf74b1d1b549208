//! Bad input gets one clear error, exit code 2, and no verdict.

use std::collections::HashMap;

use fer_audit::internals::{Backbone, State};

use crate::fixtures::{CERTIFY, RECIPE, entry};
use crate::snapshot;
use crate::support::Sandbox;

/// Writes `wrong.safetensors`, in which one tensor has the wrong shape, one is missing and one is unknown.
fn write_wrong_weights(sandbox: &Sandbox) {
    let architecture = Backbone::Small.architecture(32);
    let mut tensors: HashMap<_, _> = State::random(&architecture, 0)
        .export(&architecture)
        .unwrap()
        .into_iter()
        .collect();
    tensors.insert("conv2.weight".into(), tensors["conv1.weight"].clone());
    let moved = tensors.remove("bn1.bias").unwrap();
    tensors.insert("extra".into(), moved);
    candle_core::safetensors::save(&tensors, sandbox.path("wrong.safetensors")).unwrap();
}

/// The error that certifying with this suite and recipe prints, having written nothing.
#[track_caller]
fn error_with(sandbox: &Sandbox, suite: &str, recipe: &str) -> String {
    sandbox.write("fer-audit.toml", suite);
    sandbox.write("quick.toml", recipe);
    let ran = sandbox.run(&format!("{CERTIFY} --threads 1")).exits(2);
    assert!(ran.out.is_empty());
    assert!(!sandbox.path("audits").exists());
    let start = ran.err.find("error: ").unwrap();
    format!("{}\n", &ran.err[start..])
}

#[test]
fn each_mistake_is_named_with_its_remedy() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    let suite = sandbox
        .read("fer-audit.toml")
        .replace("baseline = \"quick.toml\"\n", "");
    write_wrong_weights(&sandbox);
    sandbox.write("page.safetensors", "<!DOCTYPE html><title>404</title>");
    sandbox.write("program.pkl", b"cos\nsystem\n(S'true'\ntR.");
    sandbox.write("strict.toml", "gap = 10\n");
    sandbox.write("empty/notes.txt", "");
    sandbox.images(["odd/bored/1.png", "few/sad/1.png", "few/sad/2.png"]);

    // Each replaces some text of a good recipe.
    let recipe_mistakes = [
        ("epochs", "epoch"),
        ("\"recipe\"", "\"keras\""),
        ("small", "vgg"),
        ("small", "vit"),
        ("epochs = 3", "objective = \"irm\""),
        ("epochs = 3", "epochs = 0"),
        ("seeds = 1", "seeds = 0"),
        ("size = 32", "size = 100000"),
        ("weights = \"random\"\n", ""),
        ("random", "absent.safetensors"),
        ("random", "wrong.safetensors"),
        ("random", "page.safetensors"),
        ("random", "program.pkl"),
        ("random", "hf:../up"),
        ("0.05", "1e30"),
    ];
    let with_corpus = |name: &str| format!("name = \"test\"\n{}", entry(name, "folders", ""));
    let bad_suites = [
        suite.replacen("framing", "frame", 1),
        suite.replacen("cropped", "scene", 1),
        suite.replace("name = \"b\"", "name = \"A\""),
        suite.replace("name = \"b\"", "name = \"../b\""),
        suite.clone() + "split = \"bootstrap\"\n",
        suite.clone() + "labels = { calm = \"relaxed\" }\n",
        format!("policy = \"strict.toml\"\n{suite}"),
        with_corpus("absent"),
        with_corpus("empty"),
        with_corpus("odd"),
        with_corpus("few"),
    ];

    let mut messages = String::new();
    for (from, to) in recipe_mistakes {
        messages += &error_with(&sandbox, &suite, &RECIPE.replace(from, to));
    }
    for bad_suite in bad_suites {
        messages += &error_with(&sandbox, &bad_suite, RECIPE);
    }
    snapshot!("errors", messages);
}

#[test]
fn a_failure_loses_no_finished_fit_and_no_file_of_the_users() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    sandbox.write("mine/thesis.txt", "years of work");
    sandbox
        .run(&format!("{CERTIFY} --out mine"))
        .exits(2)
        .says("files that are not an audit");
    sandbox.write("wild.toml", RECIPE.replace("0.05", "1e30"));
    sandbox
        .run("certify --candidate wild.toml --device cpu")
        .exits(2)
        .says("NaN")
        .says("wild.toml");
    sandbox
        .run("baseline --device cpu")
        .exits(0)
        .says("every fit is already in the cache");
    sandbox
        .run(&format!("{CERTIFY} --out mine/thesis.txt/audit"))
        .exits(4)
        .says("run the same command again");
    sandbox
        .run(CERTIFY)
        .judged()
        .says("every fit is already in the cache");
    assert_eq!(sandbox.read("mine/thesis.txt"), "years of work");
}
