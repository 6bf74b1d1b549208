//! Manifests: what they hold, what they refuse, and that they travel.

use std::fs;

use crate::fixtures::{CERTIFY, noise};
use crate::snapshot;
use crate::support::Sandbox;

/// One corpus of four images, listed in `a.csv`.
fn small() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.suite_of("table", "table = \"a.csv\"");
    sandbox.images(["a/1.png", "a/2.png", "a/3.png", "a/4.png"]);
    sandbox.write(
        "a.csv",
        "path,label,subject,age\n1.png,happy,007,31\n2.png,SAD,NA,\n3.png,angry,x,40\n4.png,contempt,x,40\n",
    );
    sandbox
}

#[test]
fn a_manifest_and_its_lock_read_as_they_did() {
    let sandbox = small();
    sandbox.run("lock --check").exits(2).says("no manifest");
    assert!(!sandbox.path("manifests").exists());
    sandbox
        .run("lock")
        .exits(0)
        .says("a: 1 train, 1 validation, 1 test, 1 left out");
    snapshot!(
        "manifest",
        sandbox.read("manifests/a.jsonl") + &sandbox.read("fer-audit.lock")
    );
}

#[test]
fn changed_data_is_refused_by_name_until_it_is_locked_again() {
    let sandbox = Sandbox::drawn(&[0, 2], 4);
    sandbox.run("lock").exits(0);
    // The changed file keeps its time, so only its bytes can tell.
    let file = fs::File::options()
        .write(true)
        .open(sandbox.path("a/p0_fear.pgm"))
        .unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    sandbox.write(
        "a/p0_fear.pgm",
        fs::read(sandbox.path("a/p1_fear.pgm")).unwrap(),
    );
    file.set_modified(time).unwrap();
    fs::remove_file(sandbox.path("a/p1_anger.pgm")).unwrap();
    sandbox.images(["b/p9_anger.pgm"]);
    for command in [CERTIFY, "lock --check"] {
        sandbox
            .run(command)
            .exits(2)
            .says("p0_fear.pgm has other bytes")
            .says("p1_anger.pgm is gone")
            .says("p9_anger.pgm is new");
    }
    sandbox
        .run("lock")
        .exits(0)
        .says("p0_fear.pgm has other bytes");
    sandbox.run("lock --check").exits(0);
    sandbox.edit("manifests/a.jsonl", "\"test\"", "\"train\"");
    sandbox
        .run(CERTIFY)
        .exits(2)
        .says("not the manifest that the lock file names");
}

#[cfg(unix)]
#[test]
fn a_second_lab_gets_the_same_manifest_or_the_files_that_differ() {
    let first = small();
    let second = small();
    first.run("lock").exits(0);
    fs::rename(second.path("a"), second.path("../elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", second.path("a")).unwrap();
    for name in ["manifests/a.jsonl", "fer-audit.lock"] {
        second.write(name, first.read(name).replace('\n', "\r\n"));
    }
    second.run("lock --check").exits(0);
    second.write("a/2.png", noise("other"));
    second.edit("a.csv", "happy", "fear");
    second
        .run("lock --check")
        .exits(2)
        .says("1.png was happiness and is fear")
        .says("2.png has other bytes");
}

#[cfg(unix)]
#[test]
fn dangerous_rows_are_refused_by_row() {
    let sandbox = small();
    let clean = sandbox.read("a.csv");
    sandbox.images(["secret/1.png", "a/1.PNG"]);
    std::os::unix::fs::symlink("../secret/1.png", sandbox.path("a/link.png")).unwrap();
    std::os::unix::fs::symlink("../secret", sandbox.path("a/linked")).unwrap();
    let mkfifo = std::process::Command::new("mkfifo")
        .arg(sandbox.path("a/pipe.png"))
        .status();
    assert!(mkfifo.unwrap().success());
    sandbox.write("a/huge.pgm", "P5\n60000 60000\n255\n");
    let absolute = sandbox.path("secret/1.png").display().to_string();
    let outside = "outside the corpus's root";
    let cases = [
        ("../secret/1.png", outside),
        (&absolute, outside),
        ("link.png", outside),
        ("linked/1.png", outside),
        ("pipe.png", "not a regular file"),
        ("huge.pgm", "past the limit"),
        ("absent.png", "no such file"),
        ("1.PNG", "letter case"),
        ("\"a\nb\"", "control character"),
    ];
    for (path, cause) in cases {
        sandbox.write("a.csv", format!("{clean}\n{path},sad,y\n"));
        sandbox
            .run("lock")
            .exits(2)
            .says("a.csv: row 7: ")
            .says(cause);
    }
}

#[test]
fn the_ledger_sums_and_a_few_unreadable_images_do_not_stop_the_work() {
    let sandbox = Sandbox::new();
    sandbox.suite_of("table", "table = \"a.csv\"");
    let paths: Vec<_> = (0..101).map(|number| format!("a/{number}.png")).collect();
    sandbox.images(paths.iter().map(String::as_str));
    let rows: String = paths
        .iter()
        .map(|path| format!("{},sad\n", path.trim_start_matches("a/")))
        .collect();
    sandbox.write(
        "a.csv",
        format!("path,label\n{rows}50.png,sadness\n51.png,fear\n52.png,contempt\n"),
    );
    for path in &paths[..5] {
        sandbox.write(path, "<html>");
    }
    sandbox
        .run("lock")
        .exits(0)
        .says("4.png is unreadable")
        .says("different labels: 51.png");
    let manifest = sandbox.manifest("a");
    assert_eq!(manifest.ledger.found, 104);
    assert_eq!(manifest.entries.len(), 95);
    assert_eq!(manifest.ledger.unreadable, 5);
    assert_eq!(manifest.ledger.conflicting_labels, 2);
    assert_eq!(manifest.ledger.stray, 1);
    assert_eq!(manifest.ledger.other_class, 1);

    sandbox.write(&paths[5], "");
    sandbox
        .run("lock")
        .exits(2)
        .says("6 of its 100 images are unreadable");
}
