//! Copies and shared people are reported, and copies of test images are kept out of training.

use fer_audit::internals::{Picture, Split};

use crate::fixtures::{CERTIFY, entry, pgm};
use crate::support::Sandbox;

/// What two splits share, by the report: exact copies, all copies, conflicting labels and people.
fn leak(sandbox: &Sandbox, a: &str, b: &str) -> [u64; 4] {
    let report = sandbox.json("audits/quick/report.json");
    let row = report["leakage"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["a"] == a && row["b"] == b)
        .unwrap();
    ["exact", "near", "conflicting_labels", "people"].map(|key| row[key].as_u64().unwrap())
}

#[test]
fn copies_of_test_images_are_counted_and_left_out_unless_the_splits_are_the_papers() {
    let sandbox = Sandbox::drawn(&[2, 3], 10);
    sandbox.run("lock").exits(0);
    let source = sandbox.manifest("a");
    let target = sandbox.manifest("b");
    let training: Vec<_> = source
        .entries
        .iter()
        .filter(|entry| entry.split == Split::Train)
        .collect();
    let tests: Vec<_> = target.tests().collect();
    let picture = |index: usize| {
        let path = sandbox.path(&format!("b/{}", tests[index].path));
        Picture::decode(&std::fs::read(path).unwrap()).unwrap()
    };
    let copies = [
        picture(0).png(),
        pgm(&picture(1).mirrored()),
        pgm(&picture(2).resized(100, 100)),
    ];
    // Each is filed under the label of the image that it replaces: the same for the first two, and not for the last.
    for (replaced, copy) in [0, 1, 6].into_iter().zip(copies) {
        sandbox.write(&format!("a/{}", training[replaced].path), copy);
    }
    sandbox.run("lock").exits(0);
    // The person under whom the copies are filed is taken for the test person, so their other images go too.
    sandbox
        .run(CERTIFY)
        .judged()
        .says("corpus `a`: 7 images left out of training");
    assert_eq!(leak(&sandbox, "a/train", "b/test"), [1, 3, 1, 1]);
    let corpus = sandbox.json("audits/quick/report.json")["corpora"][0].clone();
    assert_eq!(corpus["train"], 49);
    assert_eq!(corpus["ledger"]["used"], 63);
    assert_eq!(corpus["ledger"]["copies_of_test_images"], 7);

    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\nsplits = \"paper\"",
    );
    sandbox.run("lock").exits(0);
    sandbox.run(CERTIFY).judged();
    assert_eq!(
        sandbox.json("audits/quick/report.json")["corpora"][0]["ledger"]["used"],
        70
    );
    let [.., people] = leak(&sandbox, "a/train", "a/test");
    assert!(people > 1, "the paper's split shares people");
}

#[test]
fn a_name_is_one_person_across_corpora_and_a_number_is_not() {
    let sandbox = Sandbox::drawn(&[], 0);
    let mut suite = "name = \"test\"\n".to_owned();
    for (name, people) in [
        ("a", ["Full_Name", "001", "002", "003"]),
        ("b", ["004", "005", "full_name", "001"]),
    ] {
        let splits = ["train", "train", "test", "test"];
        let mut table = "path,label,subject,split\n".to_owned();
        for (person, split) in people.into_iter().zip(splits).chain([("v", "validation")]) {
            table += &format!("{person}.png,sad,{person},{split}\n");
            sandbox.images([format!("{name}/{person}.png").as_str()]);
        }
        sandbox.write(&format!("{name}.csv"), table);
        suite += &entry(name, "table", &format!("table = \"{name}.csv\""));
    }
    sandbox.write("fer-audit.toml", suite);
    sandbox.run(CERTIFY).judged();
    assert_eq!(leak(&sandbox, "a/train", "b/test"), [0, 0, 0, 1]);
}
