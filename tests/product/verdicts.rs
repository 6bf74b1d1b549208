//! Pass, fail and inconclusive: through real fits, and through evidence made to sit on each rule.

use std::collections::BTreeMap;

use fer_audit::analysis::Metrics;
use fer_audit::corpus::{Entry, Facts, Ledger, Manifest, Split};
use fer_audit::digest::Digest;
use fer_audit::emotion::Emotion;
use fer_audit::evidence::{Answer, Answers, CorpusRecord, Evidence, Header, Identity, Run};
use fer_audit::policy::{Criterion, Doubt, Judgement, Policy, Verdict};
use fer_audit::protocol::{Design, Experiment, Member};
use fer_audit::report::{Report, Stamp, Template};
use fer_audit::suite::{Framing, Setting, Splits};

use crate::fixtures::{CERTIFY, RECIPE};
use crate::snapshot;
use crate::support::Sandbox;

#[test]
fn real_fits_reach_each_verdict_and_its_exit_code() {
    let sandbox = Sandbox::drawn(&[0, 0], 400);
    // The same style twice: what is learned on one corpus holds on the other.
    sandbox.run(CERTIFY).exits(0).says("verdict: pass");
    sandbox.verify("audits/quick").exits(0).says("verdict pass");

    sandbox.write(
        "idle.toml",
        RECIPE.replace("quick", "idle").replace("0.05", "1e-9").replace("epochs = 3", "epochs = 1"),
    );
    sandbox.run("certify --candidate idle.toml --device cpu").exits(1).says("verdict: fail");
    sandbox.verify("audits/idle").exits(0).says("verdict fail");

    sandbox.edit("fer-audit.toml", "baseline = \"quick.toml\"", "");
    sandbox.run(CERTIFY).exits(3).says("verdict: inconclusive");
    assert!(sandbox.read("audits/quick/report.md").contains("there is no baseline"));
}

/// How a scripted model answers its `n`th test image.
type Script = fn(usize, Emotion) -> Answer;

fn right_unless(wrong: bool, label: Emotion) -> Answer {
    Answer::Ok(Emotion::ALL[(label.index() + usize::from(wrong)) % 7], 0.5)
}

const GOOD: Script = |n, label| right_unless(n % 10 == 0, label);

/// Two corpora, whose test people each show the first `classes` classes.
fn evidence(people: usize, classes: usize, candidate: Script, baseline: Option<Script>) -> Evidence {
    let entry = |n: usize| Entry {
        path: format!("{n:05}.png"),
        sha256: Digest::of(b""),
        pixels: Digest::of(b""),
        label: Emotion::ALL[n % classes],
        split: Split::Test,
        facts: Facts { person: Some((n / classes % people).to_string()), ..Facts::default() },
    };
    let manifest = || Manifest {
        ledger: Ledger { found: 1400, ..Ledger::default() },
        unreadable: vec![],
        entries: (0..1400).map(entry).collect(),
    };
    let identity = |name: &str| Identity {
        name: name.into(),
        kind: "recipe".into(),
        digest: Digest::of(name.as_bytes()),
        settings: serde_json::json!({"backbone": "small"}),
        seeds: 1,
        device: "cpu".into(),
        precision: "f32".into(),
    };
    let corpus = |name: &str| CorpusRecord {
        member: Member { name: name.into(), setting: Setting::Lab, target_only: false },
        framing: Framing::Scene,
        manifest: Digest::of(&manifest().to_bytes()),
        copies_left_out: vec![],
        misses: BTreeMap::from([(Emotion::Anger, 2), (Emotion::Fear, 1)]),
    };
    let runs = |script: Script, pairs: [[&str; 2]; 2]| -> Answers {
        let answers = || manifest().entries.iter().enumerate().map(|(n, entry)| script(n, entry.label)).collect();
        pairs
            .map(|[source, target]| (Run { sources: vec![source.into()], seed: 0, target: target.into() }, answers()))
            .into()
    };
    let header = Header {
        format: 1,
        suite: "scripted".into(),
        splits: Splits::Honest,
        design: Design::Learner { experiments: vec![Experiment::LeaveOneOut] },
        candidate: identity("candidate"),
        baseline: baseline.map(|_| identity("baseline")),
        corpora: vec![corpus("a"), corpus("b")],
        leakage: vec![],
        fits: vec![],
    };
    let baselines = baseline.map(|script| runs(script, [["a", "a"], ["b", "b"]])).unwrap_or_default();
    Evidence {
        header,
        manifests: vec![manifest(), manifest()],
        answers: runs(candidate, [["a", "b"], ["b", "a"]]),
        baselines,
    }
}

fn report(evidence: &Evidence) -> Report<'_> {
    let stamp = Stamp {
        format: 1,
        method: 1,
        tool: "fer-audit".into(),
        issued: "2020-01-01T00:00:00Z".into(),
        signer: "SHA256:key".into(),
    };
    Report::new(evidence, Policy::default(), stamp)
}

fn judge(people: usize, classes: usize, candidate: Script, baseline: Option<Script>) -> Judgement {
    report(&evidence(people, classes, candidate, baseline)).judgement
}

#[test]
fn each_criterion_can_fail_alone() {
    assert_eq!(judge(200, 7, GOOD, Some(GOOD)).verdict, Verdict::Pass);
    let weak: Script = |n, label| right_unless(n % 3 > 0, label);
    let shy: Script = |n, label| if n % 5 == 0 { Answer::NoFace } else { right_unless(false, label) };
    let behind: Script = |n, label| right_unless(n % 10 < 3, label);
    for (candidate, baseline, criterion) in
        [(behind, GOOD, Criterion::Gap), (weak, weak, Criterion::Floor), (shy, shy, Criterion::Coverage)]
    {
        let judgement = judge(200, 7, candidate, Some(baseline));
        let failed: Vec<_> = judgement
            .criteria
            .iter()
            .filter(|finding| finding.result == Verdict::Fail)
            .map(|finding| finding.criterion)
            .collect();
        assert_eq!((judgement.verdict, failed), (Verdict::Fail, vec![criterion; 2]));
    }
}

#[test]
fn thin_evidence_can_fail_but_never_pass() {
    let (perfect, constant): (Script, Script) =
        (|_, label| right_unless(false, label), |_, _| Answer::Ok(Emotion::Anger, 1.0));
    let cases = [
        (judge(9, 7, perfect, Some(GOOD)), Doubt::FewPeople),
        (judge(200, 7, GOOD, None), Doubt::NoBaseline),
        (judge(200, 7, GOOD, Some(constant)), Doubt::WeakBaseline),
        (judge(200, 1, GOOD, Some(GOOD)), Doubt::OneClass),
        (judge(200, 7, |n, label| right_unless(n % 10 < 2, label), Some(GOOD)), Doubt::WideInterval),
        (judge(200, 7, |n, label| right_unless(n % 10 < 2 || n % 40 == 2, label), Some(GOOD)), Doubt::ManyTests),
    ];
    for (judgement, doubt) in cases {
        assert_eq!(judgement.verdict, Verdict::Inconclusive, "{doubt:?}");
        assert!(
            judgement.criteria.iter().any(|finding| finding.doubts.contains(&doubt)),
            "{doubt:?}: {:#?}",
            judgement.criteria
        );
    }
    assert_eq!(judge(9, 7, constant, None).verdict, Verdict::Fail);

    let mut alone = evidence(200, 7, GOOD, Some(GOOD));
    alone.header.corpora[1].member.target_only = true;
    let judgement = report(&alone).judgement;
    assert_eq!(
        (judgement.verdict, judgement.deciding_corpora, judgement.criteria.len()),
        (Verdict::Inconclusive, 1, 2)
    );
    assert!(
        judgement.criteria.iter().all(|finding| finding.result == Verdict::Pass),
        "a target-only corpus has no gap"
    );
}

#[test]
fn metrics_count_silence_as_wrong_and_average_over_the_classes_present() {
    use Emotion::{Fear, Happiness, Neutral};
    let labels = [Happiness, Happiness, Happiness, Neutral, Neutral];
    let answers = [
        Answer::Ok(Happiness, 1.0),
        Answer::Ok(Fear, 1.0),
        Answer::NoFace,
        Answer::Ok(Happiness, 1.0),
        Answer::Ok(Neutral, 1.0),
    ];
    let Metrics { accuracy, weighted_f1, macro_f1, balanced_accuracy } = Metrics::of(&labels, &answers);
    // Happiness has an F1 of 2/5 and a recall of 1/3; neutral has 2/3 and 1/2.
    for (found, wanted) in
        [(accuracy, 0.4), (weighted_f1, 38.0 / 75.0), (macro_f1, 8.0 / 15.0), (balanced_accuracy, 5.0 / 12.0)]
    {
        assert!((found - wanted).abs() < 1e-12, "{found} is not {wanted}");
    }
}

#[test]
fn the_report_reads_as_it_did() {
    let evidence = evidence(9, 7, GOOD, Some(|n, label| right_unless(n % 11 == 0, label)));
    let [markdown, _] = Template::load(None).unwrap().render(&report(&evidence)).unwrap();
    snapshot!("report", markdown);
    let again = Evidence::from_files(&evidence.to_files()).unwrap();
    assert!(
        again.header == evidence.header && again.answers == evidence.answers && again.baselines == evidence.baselines
    );
}
