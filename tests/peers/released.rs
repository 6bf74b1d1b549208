//! A workspace that a released version stored must open whole in every later one.

use std::process::Command;

use crate::data;
use crate::support::{Sandbox, finish};

/// A recipe, a command and an exported fit, each audited on a suite with a sealed corpus.
const AUDITS: [&str; 3] = ["quick", "program", "shipped"];

fn stored_baselines(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let mut paths = sandbox.files_in("baselines");
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

#[test]
#[ignore = "needs the released workspaces"]
fn each_released_workspace_verifies_and_gives_the_same_results_again() {
    let archives: Vec<_> = std::fs::read_dir(data("released")).unwrap().collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let sandbox = Sandbox::new();
        let mut unpack = Command::new("tar");
        unpack
            .args(["--strip-components=1", "-xzf"])
            .arg(archive.unwrap().path());
        finish(unpack.current_dir(sandbox.path(""))).exits(0);
        let baselines = stored_baselines(&sandbox);
        let private_parts = sandbox.files_in("private/audits");
        sandbox.run("lock --check").exits(0);

        for name in AUDITS {
            let verify = format!("verify audits/{name} --key signer.pub.pem");
            sandbox.run(&verify).exits(0);
            let is_its_own = |path: &&std::path::PathBuf| {
                path.file_name()
                    .unwrap()
                    .to_string_lossy()
                    .starts_with(name)
            };
            let private = private_parts.iter().find(is_its_own).unwrap();
            finish(sandbox.command(&verify).arg("--private").arg(private)).exits(0);

            let certify =
                format!("certify --candidate {name}.toml --device cpu --out again/{name}");
            sandbox.run(&certify).judged();
            sandbox.verify(&format!("again/{name}")).exits(0);
            let diff = sandbox.run(&format!("diff audits/{name} again/{name}"));
            // A command's identity now covers its files.
            let out = diff.exits(0).out;
            let terms = out.lines().filter(|line| line.starts_with("- "));
            let terms: Vec<_> = terms
                .filter(|line| !line.contains("settings.files"))
                .collect();
            assert_eq!(terms, ["- method was 2 and is 3"], "{name}");
            let predictions =
                |folder: &str| sandbox.read(&format!("{folder}/{name}/predictions.csv"));
            assert!(
                predictions("again") == predictions("audits"),
                "{name} answers otherwise"
            );
            let report = |folder: &str| sandbox.json(&format!("{folder}/{name}/report.json"));
            // Method 3 has other intervals, and pools a sealed corpus's hidden classes.
            let scores = |folder: &str| {
                let cells = report(folder)["cells"].as_array().unwrap().clone();
                let keys = [
                    "sources", "target", "exposure", "images", "accuracy", "coverage",
                ];
                Vec::from_iter(cells.iter().map(|cell| keys.map(|key| cell[key].clone())))
            };
            assert_eq!(scores("again"), scores("audits"), "{name}");
        }
        assert!(
            stored_baselines(&sandbox) == baselines,
            "the stored baselines were made again"
        );
    }
}
