//! The template of release 0.2.0 still renders, and its tables hold what the built-in one's do.
//!
//! The built-in one may be reworded, and may gain tables.

use std::mem;

use fer_audit::internals::{
    Answer, Design, Emotion, Evidence, Leak, Origin, Policy, Provenance, Splits, Template, Trust,
    audit,
};
use serde_json::json;

use super::{GOOD, PERFECT, Script, evidence};
use crate::fixtures::{AUDIT, CERTIFY, unless};
use crate::scripted::{report_by, right_unless};
use crate::support::{Sandbox, finish, repository};

const RELEASED: &str = "tests/fixtures/report-template-0.2.0.md";
/// Text that would be markup if it were not escaped.
const MARKUP: &str = "_a_b* <i>[c](d) | & `e`";

#[track_caller]
fn assert_same_tables(built_in: &str, released: &str) {
    let mut rows = Vec::new();
    for paragraph in released.split("\n\n") {
        // The paper's rates for other vendors have left their column, for a sentence that dates them.
        let has_papers_rates = paragraph.contains("| no face, in the paper |");
        for line in paragraph.lines().filter(|line| line.starts_with('|')) {
            let (but_last_cell, _) = line.trim_end_matches('|').rsplit_once('|').unwrap();
            rows.push(if has_papers_rates {
                but_last_cell
            } else {
                line
            });
        }
    }
    assert!(rows.len() > 10);
    for mut row in rows {
        // That template escapes a setting twice, and prints a missing one as `None`.
        if row.contains(r"\\\") || row.contains("&amp;lt;") || row.contains("None") {
            continue;
        }
        // A finding's outcome is now worded by its corpus's standing, and one with no figure says why.
        if row.contains(" | at least ") || row.contains(" | at most ") {
            let (figures, _outcome) = row.rsplit_once(" | ").unwrap();
            row = if figures.ends_with("n/a") {
                "|"
            } else {
                figures
            };
        }
        assert!(built_in.lines().any(|line| line.starts_with(row)), "{row}");
    }
}

/// Renders the evidence with both templates, under the default policy and under one with every criterion.
#[track_caller]
fn assert_renders_alike(evidence: &Evidence) {
    let strict = Policy {
        worst_class: Some(0.85),
        worst_group: Some(0.85),
        attributes: Some(vec!["age".into(), MARKUP.into()]),
        author: Some(MARKUP.into()),
        ..Policy::default()
    };
    let built_in = Template::load(None).unwrap();
    let released = Template::load(Some(&repository(RELEASED))).unwrap();
    for policy in [Policy::default(), strict] {
        let report = report_by(policy, evidence);
        assert_same_tables(
            &built_in.render(&report).unwrap().markdown,
            &released.render(&report).unwrap().markdown,
        );
    }
}

/// Runs a `certify` command with each template.
#[track_caller]
fn assert_certifies_alike(sandbox: &Sandbox, certify: &str) {
    sandbox.run(&format!("{certify} --out new")).judged();
    let mut command = sandbox.command(&format!("{certify} --out old --template"));
    finish(command.arg(repository(RELEASED))).judged();
    let report = |audit: &str| {
        let json = sandbox.json(&format!("{audit}/report.json"));
        let markdown = sandbox.read(&format!("{audit}/report.md"));
        markdown.replace(json["issued"].as_str().unwrap(), "TIME")
    };
    assert_same_tables(&report("new"), &report("old"));
}

/// The same answers, as those of a predictor.
fn as_predictor(mut evidence: Evidence, trained_on: Option<Vec<String>>) -> Evidence {
    evidence.header.design = Design::Predictor { trained_on };
    for (mut run, answers) in mem::take(&mut evidence.answers) {
        run.sources.clear();
        evidence.answers.insert(run, answers);
    }
    evidence
}

#[test]
fn on_a_learner_with_every_condition() {
    let sandbox = Sandbox::drawn(&[0, 1, 2], 5);
    sandbox.edit("quick.toml", "seeds = 1", "seeds = 2");
    assert_certifies_alike(&sandbox, CERTIFY);
}

#[test]
fn on_recorded_answers_with_groups_and_a_sealed_corpus() {
    let sandbox = Sandbox::noisy(30, &["split = \"test\"", "split = \"test\"\nsealed = true"]);
    sandbox.images(["a/one_rare_fear.pgm", "b/two_rare_fear.pgm"]);
    sandbox.record(|n, test_image| match n % 6 {
        0 => "no_face".into(),
        _ => unless(n % 5 == 0, test_image.label).to_string(),
    });
    assert_certifies_alike(&sandbox, AUDIT);
}

#[test]
fn on_the_finished_audits_in_the_repository() {
    for name in ["audits/demo", "audits/face-api"] {
        let verified = audit::verify(&repository(name), &Trust::anyone(), None).unwrap();
        assert_renders_alike(&verified.audit.evidence);
    }
}

#[test]
fn on_each_verdict() {
    let silent: Script = |_, _| Answer::NoFace;
    let near: Script = |n, label| right_unless(n % 10 < 2, label);
    assert_renders_alike(&evidence(200, 7, GOOD, Some(GOOD)));
    assert_renders_alike(&evidence(200, 7, silent, Some(GOOD)));
    assert_renders_alike(&evidence(200, 7, near, Some(GOOD)));
    assert_renders_alike(&evidence(9, 1, PERFECT, None));
}

#[test]
fn on_a_predictor_with_every_doubt_about_its_answers() {
    let mut evidence = as_predictor(evidence(9, 7, GOOD, None), None);
    evidence.header.provenance = Some(Provenance {
        origin: Origin::ImportedByPath,
        other_rows: 2,
        ..Provenance::default()
    });
    assert_renders_alike(&evidence);
}

#[test]
fn on_a_live_predictor_whose_names_are_full_of_markup() {
    let shifted: Script = |_, label| right_unless(true, label);
    let mut evidence = as_predictor(
        evidence(200, 7, shifted, Some(GOOD)),
        Some(vec!["a".into()]),
    );
    let header = &mut evidence.header;
    header.suite = MARKUP.into();
    header.splits = Splits::Paper;
    header.candidate.name = MARKUP.into();
    header.candidate.settings = json!({
        "batch_size": null,
        "command": ["run", MARKUP, 1.0, true],
        "flag": false,
        "limit": null,
        "nested": {MARKUP: MARKUP, "deeper": {"rate": 1e-9, "words": [MARKUP]}},
        MARKUP: MARKUP,
    });
    header.corpora[0].licence = Some(MARKUP.into());
    header.corpora[0].misses = [(Emotion::Sadness, 1), (Emotion::Neutral, 2)].into();
    header.corpora[1].misses.clear();
    header.leakage.push(Leak {
        a: "a/train".into(),
        b: "b/test".into(),
        near: 3,
        ..Leak::default()
    });
    let rules = json!({
        "labels": {"fear": "fear", "glad": "happiness", MARKUP: "skip"},
        "least_score": 1.0,
        "when_all_low": "abstain",
        "ranks": false,
    });
    header.rules = Some(serde_json::from_value(rules).unwrap());
    header.labels_used = ["fear".into(), "glad".into()].into();

    for (confined, drift) in [(true, Some(0.0)), (false, None)] {
        evidence.header.provenance = Some(Provenance {
            confined: Some(confined),
            asked: Some(["2020-01-01".into(), "2020-01-02".into()]),
            reused: true,
            calls: 12,
            restarts: 1,
            versions: [MARKUP.into(), "v2".into()].into(),
            drift,
            ..Provenance::default()
        });
        assert_renders_alike(&evidence);
    }
}
