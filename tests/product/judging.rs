//! Verdicts on awkward evidence, policies, folds and the paper's analyses.

use fer_audit::internals::{Mode, Picture, Store, Suite, Workspace};
use serde_json::{Value, json};

use crate::fixtures::{AUDIT, CERTIFY, RECIPE, TestImage, unless};
use crate::support::{Sandbox, finish, repository};

fn right(_: usize, test_image: &TestImage) -> String {
    test_image.label.to_string()
}

/// Each criterion with this result, as its corpus, its name and its part.
fn with_result(sandbox: &Sandbox, result: &str) -> Vec<String> {
    let report = sandbox.report();
    let mut found = Vec::new();
    for finding in report["criteria"].as_array().unwrap() {
        if finding["result"] == result {
            let words: Vec<_> = ["corpus", "criterion", "part"]
                .iter()
                .filter_map(|key| finding[key].as_str())
                .collect();
            found.push(words.join(" "));
        }
    }
    found
}

fn has_doubt(finding: &Value, doubt: &str) -> bool {
    finding["doubts"]
        .as_array()
        .unwrap()
        .contains(&json!(doubt))
}

#[track_caller]
fn assert_report_says(sandbox: &Sandbox, words: &str) {
    let page = sandbox.read("audits/it/report.md");
    assert!(page.contains(words), "the report does not say `{words}`");
}

/// Gives the suite this policy.
fn set_policy(sandbox: &Sandbox, policy: &str) {
    sandbox.write("policy.toml", policy);
    if !sandbox.read("fer-audit.toml").contains("policy") {
        sandbox.edit(
            "fer-audit.toml",
            "name = \"test\"",
            "name = \"test\"\npolicy = \"policy.toml\"",
        );
    }
}

#[test]
fn a_corpus_that_overlaps_the_training_data_is_not_unseen() {
    let sandbox = Sandbox::drawn(&[0, 1, 2], 20);
    sandbox.edit("fer-audit.toml", "framing", "split = \"test\"\nframing");
    let audit = |declaration: &str| {
        sandbox.record(right);
        sandbox.edit("it.toml", "trained_on = []", declaration);
        sandbox.run(AUDIT).judged();
        sandbox.report()
    };
    let exposures =
        |report: &Value| [0, 1, 2].map(|cell| report["cells"][cell]["exposure"].clone());

    let report = audit("trained_on = [\"a\"]");
    assert_eq!(exposures(&report), ["seen", "held-out", "held-out"]);
    assert_eq!(report["deciding_corpora"], 2);

    // Renamed, rescaled and in another format, for over a tenth of the people.
    for person in 3..6 {
        let bytes = std::fs::read(sandbox.path(&format!("a/p{person}_fear.pgm"))).unwrap();
        let original = Picture::decode(&bytes).unwrap();
        let copy = original.resized(original.width * 2, original.height * 2);
        sandbox.write(&format!("b/p100{person}_fear.pgm"), copy.png());
    }
    let report = audit("trained_on = [\"a\"]");
    assert_eq!(exposures(&report), ["seen", "overlapping", "held-out"]);
    assert_eq!(report["deciding_corpora"], 1);
    assert_report_says(&sandbox, "It counts as seen, since over a tenth");
    sandbox.verify("audits/it").exits(0);

    audit("");
    assert_report_says(&sandbox, "It does not declare what it was trained on");
}

#[test]
fn neither_a_common_class_nor_a_large_corpus_hides_a_failure() {
    let sandbox = Sandbox::targets(30);
    let many: Vec<_> = (100..1500)
        .map(|person| format!("a/p{person}_left_happiness.pgm"))
        .collect();
    sandbox.images(many.iter().map(String::as_str));
    sandbox.record(|_, _| "happy".into());
    sandbox.run(AUDIT).exits(1);
    assert!(sandbox.report()["cells"][0]["accuracy"].as_f64().unwrap() > 0.88);
    assert_eq!(with_result(&sandbox, "fail"), ["a floor", "b floor"]);

    sandbox.record(|_, test_image| unless(test_image.corpus == "b", test_image.label).to_string());
    sandbox.run(AUDIT).exits(1);
    assert_eq!(with_result(&sandbox, "fail"), ["b floor"]);
}

#[test]
fn a_policy_can_hold_the_worst_class_and_the_worst_group() {
    let sandbox = Sandbox::targets(40);
    let is_wrong = |test_image: &TestImage| {
        if test_image.corpus == "a" {
            test_image.path.contains("fear")
        } else {
            test_image.path.contains("left") && test_image.label.index() < 5
        }
    };
    sandbox.record(|_, test_image| unless(is_wrong(test_image), test_image.label).to_string());
    sandbox.run(AUDIT).exits(3);
    set_policy(
        &sandbox,
        "worst_class = 0.3\nworst_group = 0.7\nauthor = \"The buyer\"",
    );
    sandbox.run(AUDIT).exits(1);
    assert_eq!(
        with_result(&sandbox, "fail"),
        ["a class fear", "b group side: left"]
    );
    sandbox.verify("audits/it").exits(0);
    let groups = &sandbox.report()["cells"][1]["detail"]["attributes"]["side"];
    assert_eq!(groups[0]["people"], json!(20));
    assert_eq!(groups[1]["accuracy"]["value"], json!(1.0));

    set_policy(&sandbox, "worst_group = 0.7\nattributes = [\"age\"]");
    sandbox.run(AUDIT).exits(3);
    assert_report_says(&sandbox, "the corpus has no such attribute");
    for (policy, complaint) in [
        ("worst_clas = 0.3", "unknown field `worst_clas`"),
        ("worst_group = 70", "write a fraction"),
    ] {
        set_policy(&sandbox, policy);
        sandbox.run(AUDIT).exits(2).says(complaint);
    }
}

#[test]
fn many_frames_of_few_people_settle_nothing() {
    let sandbox = Sandbox::noisy(3, &["split = \"test\""; 2]);
    let frames: Vec<_> = (0..3000)
        .map(|frame| {
            let person = frame % 3;
            let label = ["fear", "anger"][frame % 2];
            format!("a/p{person:03}_f{frame}_{label}.pgm")
        })
        .collect();
    sandbox.images(frames.iter().map(String::as_str));
    sandbox.record(|n, test_image| unless(n % 10 == 0, test_image.label).to_string());
    sandbox.run(AUDIT).exits(3);
    let report = sandbox.report();
    let low = report["cells"][0]["accuracy_interval"]["low"]
        .as_f64()
        .unwrap();
    assert!(low < 0.5, "3,000 independent images would give 0.89");
    for finding in report["criteria"].as_array().unwrap() {
        assert!(has_doubt(finding, "few-people"), "{finding}");
    }
    assert_report_says(&sandbox, "too few to judge");
    assert_report_says(&sandbox, "more test people, beside its 3");
    assert_report_says(&sandbox, "too few people with each");
}

#[test]
fn figures_do_not_depend_on_threads_or_on_the_order_of_rows() {
    let sandbox = Sandbox::targets(12);
    sandbox.record(|n, test_image| unless(n % 3 == 0, test_image.label).to_string());
    sandbox.run(&format!("{AUDIT} --threads 1")).judged();
    let first = sandbox.report();
    let table = sandbox.read("it.csv");
    let header = table.lines().take(1);
    let reversed: Vec<_> = header.chain(table.lines().rev().take(168)).collect();
    sandbox.write("it.csv", reversed.join("\n"));
    sandbox.run(&format!("{AUDIT} --threads 5")).judged();
    let second = sandbox.report();
    assert_eq!(first["cells"], second["cells"]);
    assert_eq!(first["criteria"], second["criteria"]);

    // The two thresholds print alike, and lie on either side of the interval's end.
    let low = first["criteria"][1]["interval"]["low"].as_f64().unwrap();
    for (threshold, is_open) in [(low, false), (low.next_up(), true)] {
        set_policy(&sandbox, &format!("coverage = {threshold}"));
        sandbox.run(AUDIT).judged();
        let finding = &sandbox.report()["criteria"][1];
        assert_eq!(has_doubt(finding, "wide-interval"), is_open);
    }
}

#[test]
fn a_cross_validated_corpus_is_judged_on_all_its_people() {
    let sandbox = Sandbox::drawn(&[0, 0], 12);
    let suite = sandbox.read("fer-audit.toml");
    let suite = suite.replacen("framing", "split = \"cross-validate\"\nframing", 1);
    sandbox.write("fer-audit.toml", suite);
    let recipe = RECIPE
        .replace("epochs = 3", "epochs = 20\ntrain = \"head\"")
        .replace("= 32", "= 48");
    sandbox.write("quick.toml", recipe);
    std::fs::copy(sandbox.path("a/p0_fear.pgm"), sandbox.path("a/p1_fear.pgm")).unwrap();
    sandbox.run(CERTIFY).judged().says("12 fits to run");
    sandbox.verify("audits/quick").exits(0);
    let report = sandbox.json("audits/quick/report.json");
    let corpus = &report["corpora"][0];
    assert_eq!(corpus["test"], 84);
    assert_eq!(corpus["test_people"], 11, "a copy joins two of them");
    assert_eq!(corpus["folds"], 10);
    let within = &report["cells"][0];
    assert!(within["accuracy"].as_f64().unwrap() > 0.3, "{within}");
    assert_eq!(within["accuracy"], within["baseline_accuracy"]);

    let suite = Suite::load(&sandbox.path("fer-audit.toml")).unwrap();
    let store = Store::open(&sandbox.path("")).unwrap();
    let workspace = Workspace::open(suite, store, Mode::Use).unwrap();
    let entries = workspace.corpora[0].entries();
    let mut tested = Vec::new();
    for fold in &workspace.parts[0].folds {
        for &learned in fold.train.indices().iter().chain(fold.validation.indices()) {
            for &test in fold.test.indices() {
                assert_ne!(entries[learned].facts.person, entries[test].facts.person);
                assert_ne!(entries[learned].pixels, entries[test].pixels);
            }
        }
        tested.extend_from_slice(fold.test.indices());
    }
    tested.sort_unstable();
    assert_eq!(tested, Vec::from_iter(0..84));
}

#[test]
fn analyse_gives_the_papers_figures_and_lme4s() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("analyse results.csv --corpora corpora.csv --json");
    command.current_dir(repository("benchmarks/paper"));
    let json = finish(&mut command).exits(0).out;
    let found: Value = serde_json::from_str(&json).unwrap();
    // The means are from the paper's tables, and the rest from lme4 2.0.6.
    let wanted = [
        ("/mean/within-corpus", 76.350, 72.617),
        ("/mean/single-source", 41.952, 39.233),
        ("/mean/within-setting", 61.692, 60.442),
        ("/mean/cross-setting", 54.033, 52.483),
        ("/mean/leave-one-out", 65.592, 64.783),
        ("/size_effect/cells", 228.0, 228.0),
        ("/size_effect/intercept", 9.758_437, 6.297_122),
        ("/size_effect/slope", 10.106_846, 10.447_929),
        ("/size_effect/standard_error", 0.818_561, 0.809_796),
        ("/size_effect/t", 12.3471, 12.9019),
        ("/size_effect/intercept_variance", 106.019, 99.618),
        ("/size_effect/slope_variance", 4.5943, 3.7745),
        ("/size_effect/covariance", 3.4044, 2.8115),
        ("/size_effect/residual_variance", 73.3770, 87.7233),
        ("/size_effect/reml_criterion", 1_672.643_93, 1_708.484_39),
    ];
    let check = |model: &str, place: &str, wanted: f64| {
        let value = found[model].pointer(place).unwrap().as_f64().unwrap();
        println!("{model}{place}: {value:.6}, wanted {wanted}");
        assert!(
            (value - wanted).abs() <= 1e-3,
            "{model}{place}: {value} is not {wanted}"
        );
    };
    for (place, resnet, inception) in wanted {
        check("resnet50", place, resnet);
        check("inception-resnet", place, inception);
    }
    check("resnet50", "/best_source_gap", -12.317);
    check("resnet50", "/best_source_counts/affectnet", 8.0);
    check("resnet50-entropy-reg", "/mean/leave-one-out", 65.650);
    crate::snapshot!("analysis_of_the_paper", sandbox.run("analyse").exits(0).out);
}

#[test]
fn analyse_names_what_is_wrong_with_a_table() {
    let sandbox = Sandbox::new();
    let head = "condition,sources,target,accuracy\nwithin-corpus,jaffe,jaffe,90\n";
    let faults = [
        (
            "Within Corpus,JAFFE,jaffe,80",
            "row 3: row 2 is for the same cell",
        ),
        ("single-source,mine,jaffe,80", "has no corpus `mine`"),
        ("single-source,,jaffe,80", "has one source"),
        ("pooled,kdef,jaffe,80", "unknown variant `pooled`"),
        ("single-source,kdef,jaffe,high", "is not a number"),
    ];
    for (row, complaint) in faults {
        sandbox.write("mine.csv", format!("{head}{row}\n"));
        sandbox.run("analyse mine.csv").exits(2).says(complaint);
    }
}
