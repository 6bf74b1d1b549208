//! Recorded answers, blind exports and Azure's archives.

use fer_audit::internals::Emotion;
use serde_json::{Value, json};

use crate::fixtures::{AUDIT, TestImage, unless};
use crate::support::Sandbox;

/// A recorded answer that is always right.
fn right(_: usize, test_image: &TestImage) -> String {
    test_image.label.to_string()
}

/// The id in a row of a blind export's table.
fn id_of(row: &str) -> &str {
    row.split(',').next().unwrap()
}

/// A face as Azure describes it.
fn azure_face(size: u32, emotion: Value) -> Value {
    json!({
        "faceRectangle": {"width": size, "height": size},
        "faceAttributes": {"emotion": emotion},
    })
}

#[test]
fn declining_the_hard_images_does_not_raise_the_score() {
    let sandbox = Sandbox::targets(30);
    sandbox.record(|n, test_image| {
        if n % 2 == 0 {
            "no_face".into()
        } else {
            test_image.label.to_string()
        }
    });
    sandbox.run(AUDIT).exits(1);
    let cell = &sandbox.report()["cells"][0];
    assert_eq!(cell["accuracy"], 0.5);
    assert_eq!(cell["coverage"], 0.5);
    assert_eq!(cell["answered_accuracy"], 1.0);
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("scores 50.0%, or 100.0% on only the 50.0% of images")
    );
}

#[test]
fn answers_reach_their_own_corpus_whatever_the_order_of_the_suite() {
    let sandbox = Sandbox::targets(2);
    sandbox.edit("fer-audit.toml", "name = \"a\"", "name = \"z\"");
    sandbox.record(|_, test_image| unless(test_image.corpus == "b", test_image.label).to_string());
    sandbox.run(AUDIT).judged();
    let cells = &sandbox.report()["cells"];
    assert_eq!(cells[0]["target"], "z");
    assert_eq!(cells[0]["accuracy"], json!(1.0));
    assert_eq!(cells[1]["target"], "b");
    assert_eq!(cells[1]["accuracy"], json!(0.0));
}

#[test]
fn answers_by_path_can_fail_and_only_blind_ones_can_pass() {
    let sandbox = Sandbox::targets(60);
    sandbox.record(right);
    sandbox.run(AUDIT).exits(3);
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("could read the labels")
    );

    sandbox
        .run("blind --out ../out")
        .exits(0)
        .says("840 images");
    sandbox
        .run("blind --out ../out")
        .exits(2)
        .says("never replaced");
    let test_images = sandbox.test_images();
    let sheet = sandbox.read("../out/answers.csv");
    let label = |row: &str| {
        let path = sandbox.path(&format!("../out/images/{}.png", id_of(row)));
        let png = std::fs::read(path).unwrap();
        test_images
            .iter()
            .find(|test_image| test_image.png == png)
            .unwrap()
            .label
    };
    let labels: Vec<_> = sheet.lines().skip(1).map(label).collect();
    let in_order = labels
        .iter()
        .zip(&test_images)
        .filter(|(label, test_image)| **label == test_image.label)
        .count();
    assert!(in_order < 200, "the order gives away {in_order} of 840");

    sandbox.write("it.csv", &sheet);
    sandbox
        .run(AUDIT)
        .exits(2)
        .says("no row of it is filled in");
    let mut filled = format!("{}\n", sheet.lines().next().unwrap());
    for (row, label) in sheet.lines().skip(1).zip(labels) {
        let scores = Emotion::ALL.map(|class| if class == label { "0.4" } else { "0.1" });
        filled += &format!("{},ok,{}\n", id_of(row), scores.join(","));
    }
    sandbox.write("it.csv", filled);
    sandbox.run(AUDIT).exits(0);
    sandbox.verify("audits/it").exits(0);
    let calibration = &sandbox.report()["cells"][0]["detail"]["calibration"];
    assert!(
        (calibration["error"].as_f64().unwrap() - 0.6).abs() < 1e-6,
        "{calibration}"
    );

    sandbox.edit("fer-audit.toml", "upload = true", "");
    sandbox
        .run("blind --out ../other")
        .exits(2)
        .says("upload = true");
    assert!(!sandbox.path("../other").exists());
}

#[test]
fn an_import_accounts_for_every_row() {
    let sandbox = Sandbox::targets(2);
    sandbox.record(right);
    let whole = sandbox.read("it.csv");
    let first = "a,p000_left_anger.pgm,ok,anger\n";
    let faults = [
        (
            whole.replace(first, ""),
            "no row for 1 test image (a/p000_left_anger.pgm)",
        ),
        (whole.clone() + first, "row 30: row 2 is for the same image"),
        (
            whole.replacen(",ok,", ",throttled,", 1),
            "row 2: the `status` `throttled` is no answer",
        ),
        (
            whole.replace("predicted", "label"),
            "a column of single labels is named `predicted`",
        ),
        (
            whole.replacen(",anger\n", ",smug\n", 1),
            "unknown label `smug`",
        ),
        (
            whole.replace("status", "sha256"),
            "and 23 more: its `sha256` is not that of the corpus's image",
        ),
    ];
    for (table, complaint) in faults {
        sandbox.write("it.csv", table);
        sandbox.run(AUDIT).exits(2).says(complaint);
    }
    let untidy = format!("Our answers\n\n{whole}c,other.png,ok,anger\n")
        .replace(',', ";")
        .replace('\n', "\r\n")
        .to_uppercase();
    sandbox.write("it.csv", untidy);
    sandbox.run(AUDIT).exits(3);
    let report = sandbox.report();
    assert_eq!(report["cells"][1]["accuracy"], json!(1.0));
    assert_eq!(report["provenance"]["other_rows"], 1);
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("The answers were imported")
    );
}

#[test]
fn labels_are_mapped_by_signed_rules_and_the_papers_rule_is_beside_them() {
    let sandbox = Sandbox::targets(2);
    let mut table = "corpus,path,CALM,HAPPY,SAD,contempt\n".to_owned();
    for test_image in sandbox.test_images() {
        let scores = if test_image.label == Emotion::Neutral {
            "60,30,10,70"
        } else {
            "5,80,15,0"
        };
        table += &format!("{},{},{scores}\n", test_image.corpus, test_image.path);
    }
    sandbox.write("it.csv", table);
    sandbox.candidate("recorded", "predictions = \"it.csv\"");
    sandbox.run(AUDIT).exits(2).says("unknown label `calm`");
    sandbox.candidate(
        "recorded",
        "predictions = \"it.csv\"\n[labels]\nCalm = \"neutral\"",
    );
    sandbox.run(AUDIT).judged();
    sandbox.verify("audits/it").exits(0);
    let report = sandbox.report();
    let cell = &report["cells"][0];
    assert_eq!(cell["accuracy"], 2.0 / 7.0);
    assert_eq!(cell["accuracy_by_papers_rule"], 1.0 / 7.0);
    assert_eq!(
        cell["detail"]["unreachable"],
        json!(["anger", "disgust", "fear", "surprise"])
    );
    assert_eq!(
        report["rules"]["labels"],
        json!({"calm": "neutral", "contempt": "skip", "happy": "happiness", "sad": "sadness"})
    );
    assert!(
        sandbox
            .read("audits/it/report.md")
            .contains("cannot predict anger, disgust, fear, surprise")
    );
}

#[test]
fn a_shuffled_order_of_classes_is_pointed_out() {
    let sandbox = Sandbox::targets(10);
    sandbox.record(|_, test_image| unless(true, test_image.label).to_string());
    sandbox
        .run(AUDIT)
        .exits(1)
        .says("another order of the classes would score far better");
    let better = &sandbox.report()["cells"][0]["detail"]["better_order"];
    assert_eq!(better["balanced_accuracy"], json!(1.0));
    assert_eq!(better["read_as"]["disgust"], "anger");
    sandbox.record(|_, _| "happy".into());
    assert!(!sandbox.run(AUDIT).exits(1).err.contains("another order"));
}

#[test]
fn azures_archives_are_read_and_an_archived_throttle_is_no_answer() {
    let sandbox = Sandbox::targets(6);
    let cases = [
        (
            json!([
                azure_face(40, json!({"anger": 1.0})),
                azure_face(90, json!({"contempt": 0.6, "neutral": 0.3, "fear": 0.1}))
            ]),
            "ok neutral",
        ),
        (
            json!([{"face_rectangle": {}, "face_attributes": {"emotion": {"additional_properties": {}, "sadness": 1}}}]),
            "ok sadness",
        ),
        (
            json!([azure_face(
                40,
                json!({"contempt": 1.0, "anger": 0.0, "fear": 0.0})
            )]),
            "invalid",
        ),
        (json!([]), "no_face"),
        (json!({"error": {"code": "InvalidImageSize"}}), "refused"),
        (
            json!({"error": {"code": "InvalidRequest", "innererror": {"code": "InvalidImage"}}}),
            "refused",
        ),
    ];
    let mut archive = String::new();
    for (test_image, (reply, _)) in sandbox
        .test_images()
        .iter()
        .zip(cases.iter().chain(std::iter::repeat(&cases[0])))
    {
        let line = json!({"corpus": test_image.corpus, "path": test_image.path, "reply": reply});
        archive += &format!("{line}\n");
    }
    sandbox.write("it.jsonl", &archive);
    sandbox.candidate("recorded", "azure = \"it.jsonl\"");
    sandbox.run(AUDIT).judged();
    assert_eq!(
        sandbox.answers()[..cases.len()],
        cases.map(|(_, wanted)| wanted)
    );
    for code in [
        "429",
        "RateLimitExceeded",
        "401",
        "UnsupportedFeature",
        "BadArgument",
    ] {
        sandbox.write("it.jsonl", archive.replace("InvalidImageSize", code));
        sandbox
            .run(AUDIT)
            .exits(2)
            .says(&format!("row 5: the service's error `{code}` is no answer"));
    }
}
