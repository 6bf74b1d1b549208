//! What counts as seen: by declaration, by a file's own record, and by shared pictures and people.

use std::collections::HashMap;
use std::fs;

use fer_audit::internals::{BaselineFlaw, Emotion, Evidence, Files, Seen, SeenReason};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::fixtures::{AUDIT, entry, noise};
use crate::support::Sandbox;

const TARGET: &str = "split = \"test\"";
const FOLDED: &str = "split = \"cross-validate\"";
const SEALED: &str = "split = \"cross-validate\"\nsealed = true";
const LEAVE_ONE_OUT: &str = "certify --candidate it.toml --device cpu --conditions leave-one-out";

/// The keys of a recipe that trains on noise in a moment, and starts from these weights.
pub fn recipe(weights: &str) -> String {
    format!("backbone = \"small\"\nweights = \"{weights}\"\nsize = 16\nepochs = 1\nseeds = 1\n")
}

/// The published evidence of the audit of `it.toml`.
pub fn evidence(sandbox: &Sandbox) -> Evidence {
    let folder = sandbox.path("audits/it");
    let mut files = Files::new();
    for file in walkdir::WalkDir::new(&folder).into_iter().flatten() {
        if let Ok(bytes) = fs::read(file.path()) {
            let name = file.path().strip_prefix(&folder).unwrap();
            files.insert(name.display().to_string(), bytes);
        }
    }
    Evidence::from_files(&files).unwrap()
}

/// What the candidate has seen of this corpus, in its deciding cell.
pub fn seen(sandbox: &Sandbox, target: &str) -> Seen {
    let evidence = evidence(sandbox);
    let mut cells = evidence.header.plan().cells.into_iter();
    let cell = cells.find(|cell| cell.condition.decides() && cell.target == target);
    evidence.seen(&cell.unwrap())
}

fn exposures(sandbox: &Sandbox) -> Value {
    let report = sandbox.report();
    let cells = report["cells"].as_array().unwrap().iter();
    cells.map(|cell| cell["exposure"].clone()).collect()
}

/// Exports a fit on `sources` of a recipe with these keys.
fn export(sandbox: &Sandbox, keys: &str, sources: &str, out: &str) {
    sandbox.candidate("recipe", keys);
    let command =
        format!("export --candidate it.toml --sources {sources} --out {out} --device cpu");
    sandbox.run(&command).exits(0);
}

fn audit_checkpoint(sandbox: &Sandbox, weights: &str, declaration: &str) -> Value {
    sandbox.candidate(
        "checkpoint",
        &format!("weights = \"{weights}\"\n{declaration}"),
    );
    sandbox.run(AUDIT).judged();
    exposures(sandbox)
}

/// Gives a corpus another name, and locks the suite again.
pub fn rename(sandbox: &Sandbox, old: &str, new: &str) {
    let [old, new] = [old, new].map(|name| format!("name = \"{name}\""));
    sandbox.edit("fer-audit.toml", &old, &new);
    sandbox.run("lock").exits(0);
}

#[test]
fn a_sealed_source_stays_seen_under_another_name_and_in_another_workspace() {
    let sandbox = Sandbox::noisy(5, &[SEALED, SEALED]);
    export(&sandbox, &recipe("random"), "a", "fit");
    let wanted = json!(["seen", "held-out"]);
    assert_eq!(audit_checkpoint(&sandbox, "fit", ""), wanted);
    let report = sandbox.read("audits/it/report.md");
    assert!(!report.contains("declared to be"), "{report}");

    fs::remove_file(sandbox.path("a/p000_left_fear.pgm")).unwrap();
    rename(&sandbox, "a", "z");
    assert_eq!(audit_checkpoint(&sandbox, "fit", "trained_on = []"), wanted);
    sandbox.verify("audits/it").exits(0);

    fs::remove_dir_all(sandbox.path("private")).unwrap();
    sandbox.run("lock").exits(0);
    assert_eq!(audit_checkpoint(&sandbox, "fit", "trained_on = []"), wanted);
}

#[test]
fn the_record_passes_through_recipes_baselines_and_further_exports() {
    let sandbox = Sandbox::noisy(4, &[FOLDED, FOLDED, TARGET, TARGET]);
    let declaring = recipe("random") + "trained_on = [\"c\"]";
    export(&sandbox, &declaring, "a", "first");
    export(&sandbox, &recipe("first"), "b", "second");
    rename(&sandbox, "a", "z");
    let found = audit_checkpoint(&sandbox, "second", "");
    assert_eq!(found, json!(["seen", "seen", "seen", "undeclared"]));

    let baseline = format!("name = \"base\"\nkind = \"recipe\"\n{}", recipe("first"));
    sandbox.write("base.toml", baseline);
    let suite = sandbox.read("fer-audit.toml");
    sandbox.write(
        "fer-audit.toml",
        format!("baseline = \"base.toml\"\n{suite}"),
    );
    sandbox.candidate("recipe", &(recipe("first") + "trained_on = [\"d\"]"));
    sandbox.run(LEAVE_ONE_OUT).judged();
    assert_eq!(
        exposures(&sandbox),
        json!(["seen", "held-out", "seen", "seen"])
    );
    assert_eq!(seen(&sandbox, "z").reason, Some(SeenReason::Recorded));
    assert_eq!(seen(&sandbox, "d").reason, Some(SeenReason::Declared));
    let flaws = ["z", "b"].map(|name| evidence(&sandbox).baseline_flaw(name));
    assert_eq!(flaws, [Some(BaselineFlaw::WeightsHaveSeenIt), None]);
}

#[test]
fn an_export_of_version_1_counts_by_name_and_is_undeclared_where_the_name_is_gone() {
    let sandbox = Sandbox::noisy(4, &[SEALED, SEALED]);
    export(&sandbox, &recipe("random"), "a", "fit");
    let bytes = fs::read(sandbox.path("fit")).unwrap();
    let (_, header) = SafeTensors::read_metadata(&bytes).unwrap();
    let mut card: Value = header.metadata().as_ref().unwrap()["fer-audit"]
        .parse()
        .unwrap();
    card["format"] = 1.into();
    card.as_object_mut().unwrap().remove("lineage").unwrap();
    let metadata = HashMap::from([("fer-audit".to_owned(), card.to_string())]);
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    sandbox.write(
        "old",
        safetensors::serialize(tensors, Some(metadata)).unwrap(),
    );

    assert_eq!(
        audit_checkpoint(&sandbox, "old", ""),
        json!(["seen", "held-out"])
    );
    rename(&sandbox, "a", "z");
    let undeclared = json!(["undeclared", "undeclared"]);
    assert_eq!(audit_checkpoint(&sandbox, "old", ""), undeclared);
    sandbox.candidate("recipe", &recipe("old"));
    sandbox.run(LEAVE_ONE_OUT).judged();
    assert_eq!(exposures(&sandbox), undeclared);
}

/// Two cross-validated corpora of eight people with full names, of whom the first `shared` are in both.
fn with_shared_people(shared: usize, splits: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut suite = format!("name = \"test\"\nsplits = \"{splits}\"\n");
    for (corpus, surname) in [("a", "smith"), ("b", "jones")] {
        let keys = format!("pattern = \"{{subject}}-{{label}}.pgm\"\n{FOLDED}");
        suite += &entry(corpus, "pattern", &keys);
        for (person, letter) in ('a'..='h').enumerate() {
            let surname = if person < shared { "smith" } else { surname };
            for class in Emotion::ALL {
                sandbox.images([format!("{corpus}/{letter}na_{surname}-{class}.pgm").as_str()]);
            }
        }
    }
    sandbox.write("fer-audit.toml", suite);
    sandbox.candidate("recipe", &recipe("random"));
    sandbox
}

#[test]
fn a_targets_people_leave_training_or_else_make_it_seen() {
    for (shared, splits, given, exposure) in [
        (3, "honest", 35, "held-out"),
        (3, "paper", 56, "overlapping"),
        (8, "honest", 56, "overlapping"),
    ] {
        let sandbox = with_shared_people(shared, splits);
        sandbox.run(LEAVE_ONE_OUT).judged();
        assert_eq!(exposures(&sandbox), json!([exposure, exposure]), "{shared}");
        let corpus = &sandbox.report()["corpora"][0];
        let count = |split: &str| corpus[split].as_u64().unwrap();
        assert_eq!(count("train") + count("validation"), given, "{shared}");
        let mut evidence = evidence(&sandbox);
        assert!(evidence.count_as_one("a", "b"));

        // Format 2 has only the counts between splits, and left no person out of training.
        for corpus in &mut evidence.header.corpora {
            corpus.sharing = None;
        }
        let cell = &evidence.header.plan().cells[0];
        assert_eq!(evidence.seen(cell).reason, Some(SeenReason::Shared));
        assert!(evidence.count_as_one("a", "b"));
    }
}

#[test]
fn a_corpus_that_is_listed_twice_counts_once_and_is_no_error() {
    for roles in [[FOLDED, FOLDED], ["", TARGET]] {
        let sandbox = Sandbox::noisy(10, &[roles[0], roles[1], TARGET]);
        sandbox.edit("fer-audit.toml", "root = \"b\"", "root = \"a\"");
        sandbox.candidate("recipe", &recipe("random"));
        sandbox.run(LEAVE_ONE_OUT).judged();
        assert_eq!(seen(&sandbox, "b").reason, Some(SeenReason::Shared));
        assert_eq!(seen(&sandbox, "c").reason, None);
        let evidence = evidence(&sandbox);
        assert!(evidence.count_as_one("a", "b"));
        assert!(!evidence.count_as_one("a", "c"));
    }
}

#[test]
fn listing_some_people_again_leaves_the_baseline_as_it_was() {
    for (role, told) in [
        (FOLDED, "people of their test images: "),
        ("", "people of test images: "),
    ] {
        let sandbox = Sandbox::noisy(10, &[role, TARGET]);
        let baseline = format!("name = \"base\"\nkind = \"recipe\"\n{}", recipe("random"));
        sandbox.write("base.toml", baseline);
        let suite = sandbox.read("fer-audit.toml");
        sandbox.write(
            "fer-audit.toml",
            format!("baseline = \"base.toml\"\n{suite}"),
        );
        audit_declaring(&sandbox, "trained_on = []");
        let before = sandbox.read("audits/it/baselines.csv");
        assert!(!sandbox.read("audits/it/report.md").contains(told));

        for person in [0, 2, 4, 6] {
            let picture = noise(&format!("a/p{person:03}_left_fear.pgm"));
            sandbox.write(&format!("b/again{person}_left_fear.pgm"), picture);
        }
        fs::remove_dir_all(sandbox.path("baselines")).unwrap();
        audit_declaring(&sandbox, "trained_on = []");
        assert!(sandbox.read("audits/it/baselines.csv") == before, "{role}");
        assert!(sandbox.read("audits/it/report.md").contains(told), "{role}");
    }
}

/// Puts into `a` a copy of one image of this person of `b`, who is an even number.
pub fn plant_copy(sandbox: &Sandbox, person: usize) {
    let picture = noise(&format!("b/p{person:03}_left_fear.pgm"));
    sandbox.write(&format!("a/copy{person}_left_fear.pgm"), picture);
}

/// Audits right answers that declare these corpora.
pub fn audit_declaring(sandbox: &Sandbox, corpora: &str) {
    sandbox.record(|_, image| image.label.to_string());
    sandbox.edit("it.toml", "trained_on = []", corpora);
    sandbox.run(AUDIT).judged();
}

#[test]
fn up_to_a_tenth_of_shared_images_are_left_out_and_more_make_a_corpus_seen() {
    let sandbox = Sandbox::noisy(10, &[TARGET, TARGET]);
    plant_copy(&sandbox, 2);
    audit_declaring(&sandbox, "trained_on = []");
    assert_eq!(seen(&sandbox, "b").images_left_out, 0);

    // One picture of a person is enough to have met them.
    for declared in ["trained_on = [\"a\", \"b\"]", "trained_on = [\"a\"]"] {
        audit_declaring(&sandbox, declared);
        assert_eq!(seen(&sandbox, "b").left_out, Vec::from_iter(14..21));
    }
    assert_eq!(exposures(&sandbox), json!(["seen", "held-out"]));
    let report = sandbox.read("audits/it/report.md");
    assert!(report.contains("leave out 7 test images of b"), "{report}");

    // Copies of other images do not thin the share.
    plant_copy(&sandbox, 4);
    for copy in 0..80 {
        let path = format!("b/p000_again{copy}_fear.pgm");
        sandbox.write(&path, noise("b/p000_left_fear.pgm"));
    }
    audit_declaring(&sandbox, "trained_on = [\"a\"]");
    assert_eq!(exposures(&sandbox), json!(["seen", "overlapping"]));
    assert_eq!(seen(&sandbox, "b").images_left_out, 0);
}

#[test]
fn a_sealed_copy_of_an_open_corpus_is_no_secret() {
    let sandbox = Sandbox::noisy(3, &[TARGET, SEALED, SEALED]);
    sandbox.edit("fer-audit.toml", "root = \"b\"", "root = \"a\"");
    audit_declaring(&sandbox, "");
    let wanted = json!(["undeclared", "undeclared", "held-out"]);
    assert_eq!(exposures(&sandbox), wanted);
}

#[test]
fn a_split_that_can_share_people_is_a_flaw_of_the_baseline() {
    let no_people = "{who}_{side}";
    for (splits, fields, keys, wanted) in [
        ("honest", "{subject}_{side}", "", None),
        (
            "paper",
            "{subject}_{side}",
            "",
            Some(BaselineFlaw::SharesPeople),
        ),
        ("paper", "{subject}_{side}", FOLDED, None),
        (
            "honest",
            no_people,
            FOLDED,
            Some(BaselineFlaw::PeopleUnknown),
        ),
        ("honest", no_people, "independent = true", None),
    ] {
        let sandbox = Sandbox::noisy(10, &[keys]);
        let suite = sandbox
            .read("fer-audit.toml")
            .replace("{subject}_{side}", fields);
        sandbox.write("fer-audit.toml", format!("splits = \"{splits}\"\n{suite}"));
        audit_declaring(&sandbox, "");
        let mut evidence = evidence(&sandbox);
        assert_eq!(
            evidence.baseline_flaw("a"),
            wanted,
            "{splits} {fields} {keys}"
        );
        // Format 2 has only the counts between splits.
        evidence.header.corpora[0].sharing = None;
        assert_eq!(
            evidence.baseline_flaw("a"),
            wanted,
            "{splits} {fields} {keys}"
        );
    }
}
