//! Pass, fail and inconclusive: through real fits, and through evidence that is made up to test each rule.

mod counting;
mod example;
mod properties;
pub mod simulated;
mod simulations;
mod template;

use fer_audit::internals::{
    Answer, Criterion, Doubt, Emotion, Evidence, Judgement, Metrics, Run, Template, Verdict,
};

use crate::fixtures::{CERTIFY, RECIPE};
use crate::scripted::{self, report, right_unless};
use crate::snapshot;
use crate::support::Sandbox;

#[test]
fn real_fits_reach_each_verdict_and_its_exit_code() {
    // The same style three times: what is learned on the first corpus holds on the other two.
    let sandbox = Sandbox::drawn(&[0, 0, 0], 200);
    for root in ["root = \"b\"", "root = \"c\""] {
        sandbox.edit("fer-audit.toml", root, &format!("{root}\nsplit = \"test\""));
    }
    sandbox.run(CERTIFY).exits(3).says("verdict: inconclusive");
    let page = sandbox.read("audits/quick/report.md");
    assert!(page.contains("A learner with one seed can fail but not pass"));

    sandbox.edit("quick.toml", "seeds = 1", "seeds = 2");
    sandbox.run(CERTIFY).exits(0).says("verdict: pass");
    sandbox.verify("audits/quick").exits(0).says("verdict pass");

    let idle = RECIPE
        .replace("quick", "idle")
        .replace("0.05", "1e-9")
        .replace("epochs = 3", "epochs = 1");
    sandbox.write("idle.toml", idle);
    sandbox
        .run("certify --candidate idle.toml --device cpu")
        .exits(1)
        .says("verdict: fail");
    sandbox.verify("audits/idle").exits(0).says("verdict fail");
}

/// How a scripted model answers its `n`th test image.
type Script = fn(usize, Emotion) -> Answer;

const GOOD: Script = |n, label| right_unless(n % 10 == 0, label);
const PERFECT: Script = |_, label| right_unless(false, label);

/// Two corpora of 1,400 test images, whose people each show the first `classes` classes.
fn evidence(
    people: usize,
    classes: usize,
    candidate: Script,
    baseline: Option<Script>,
) -> Evidence {
    let images: Vec<_> = (0..1400)
        .map(|n| (n / classes % people, Emotion::ALL[n % classes]))
        .collect();
    evidence_on(&images, candidate, baseline)
}

/// Two corpora with the same test images, each given as its person and its label, and the same answers.
fn evidence_on(
    images: &[(usize, Emotion)],
    candidate: Script,
    baseline: Option<Script>,
) -> Evidence {
    let on_both = |script: Script| {
        let answers: Vec<_> = images
            .iter()
            .enumerate()
            .map(|(n, &(_, label))| script(n, label))
            .collect();
        [answers.clone(), answers]
    };
    with_five_seeds(scripted::evidence(
        &scripted::manifest(images),
        on_both(candidate),
        baseline.map(on_both),
    ))
}

/// The same answers from five seeds, which show that there is no spread over seeds.
fn with_five_seeds(mut evidence: Evidence) -> Evidence {
    let header = &mut evidence.header;
    for model in header.baseline.iter_mut().chain([&mut header.candidate]) {
        model.seeds = 5;
    }
    for runs in [&mut evidence.answers, &mut evidence.baselines] {
        for (run, answers) in runs.clone() {
            runs.extend((1..5).map(|seed| {
                (
                    Run {
                        seed,
                        ..run.clone()
                    },
                    answers.clone(),
                )
            }));
        }
    }
    evidence
}

fn judge(people: usize, classes: usize, candidate: Script, baseline: Option<Script>) -> Judgement {
    report(&evidence(people, classes, candidate, baseline)).judgement
}

#[test]
fn each_criterion_can_fail_alone() {
    assert_eq!(judge(200, 7, GOOD, Some(GOOD)).verdict, Verdict::Pass);
    let weak: Script = |n, label| right_unless(n % 3 > 0, label);
    let often_silent: Script = |n, label| {
        if n % 5 == 0 {
            Answer::NoFace
        } else {
            right_unless(false, label)
        }
    };
    let behind: Script = |n, label| right_unless(n % 10 < 3, label);
    for (candidate, baseline, criterion) in [
        (behind, GOOD, Criterion::Gap),
        (weak, weak, Criterion::Floor),
        (often_silent, often_silent, Criterion::Coverage),
    ] {
        let judgement = judge(200, 7, candidate, Some(baseline));
        let failed: Vec<_> = judgement
            .criteria
            .iter()
            .filter(|finding| finding.result == Verdict::Fail)
            .map(|finding| finding.criterion)
            .collect();
        assert_eq!(judgement.verdict, Verdict::Fail);
        assert_eq!(failed, [criterion; 2]);
    }
}

#[test]
fn thin_evidence_can_fail_but_never_pass() {
    let constant: Script = |_, _| Answer::Ok(Emotion::Anger, None);
    let at_the_gap: Script = |n, label| right_unless(n % 10 < 2, label);
    let just_past_the_gap: Script = |n, label| right_unless(n % 10 < 2 || n % 40 == 2, label);
    let cases = [
        (judge(9, 7, PERFECT, Some(GOOD)), Doubt::FewPeople),
        (judge(200, 7, GOOD, None), Doubt::NoBaseline),
        (judge(200, 7, GOOD, Some(constant)), Doubt::WeakBaseline),
        (judge(200, 1, GOOD, Some(GOOD)), Doubt::OneClass),
        (judge(200, 7, at_the_gap, Some(GOOD)), Doubt::WideInterval),
        (
            judge(200, 7, just_past_the_gap, Some(GOOD)),
            Doubt::ManyTests,
        ),
    ];
    for (judgement, doubt) in cases {
        assert_eq!(judgement.verdict, Verdict::Inconclusive, "{doubt:?}");
        let findings = judgement.criteria;
        let has_doubt = findings
            .iter()
            .any(|finding| finding.doubts.contains(&doubt));
        assert!(has_doubt, "{doubt:?}: {findings:#?}");
    }
    assert_eq!(judge(9, 7, constant, None).verdict, Verdict::Fail);
}

#[test]
fn one_deciding_corpus_is_not_enough() {
    let mut alone = evidence(200, 7, GOOD, Some(GOOD));
    alone.header.corpora[1].member.target_only = true;
    let judgement = report(&alone).judgement;
    assert_eq!(judgement.verdict, Verdict::Inconclusive);
    assert_eq!(judgement.deciding_corpora, 1);
    assert_eq!(
        judgement.criteria.len(),
        2,
        "a target-only corpus has no gap"
    );
    for finding in judgement.criteria {
        assert_eq!(finding.result, Verdict::Pass);
    }
}

#[test]
fn about_as_many_more_people_as_it_says_do_settle_it() {
    let near: Script = |n, label| right_unless(n % 10 == 0 || n % 13 == 1, label);
    let gap_with = |people: usize| {
        let images: Vec<_> = (0..7 * people)
            .map(|n| (n / 7, Emotion::ALL[n % 7]))
            .collect();
        let mut judgement = report(&evidence_on(&images, near, Some(GOOD))).judgement;
        judgement.criteria.remove(0)
    };
    let more = gap_with(13).more_people.unwrap();
    assert_eq!(
        gap_with(13 + more / 4).result,
        Verdict::Inconclusive,
        "{more}"
    );
    assert_eq!(gap_with(13 + more).result, Verdict::Pass, "{more}");
}

#[test]
fn metrics_count_silence_as_wrong_and_average_over_the_classes_present() {
    use Emotion::{Fear, Happiness, Neutral};
    let labels = [Happiness, Happiness, Happiness, Neutral, Neutral];
    let answers = [
        Answer::Ok(Happiness, None),
        Answer::Ok(Fear, None),
        Answer::NoFace,
        Answer::Ok(Happiness, None),
        Answer::Ok(Neutral, None),
    ];
    let Metrics {
        accuracy,
        weighted_f1,
        macro_f1,
        balanced_accuracy,
    } = Metrics::of(&labels, &answers);
    // Happiness has an F1 of 2/5 and a recall of 1/3; neutral has 2/3 and 1/2.
    for (found, wanted) in [
        (accuracy, 0.4),
        (weighted_f1, 38.0 / 75.0),
        (macro_f1, 8.0 / 15.0),
        (balanced_accuracy, 5.0 / 12.0),
    ] {
        assert!((found - wanted).abs() < 1e-12, "{found} is not {wanted}");
    }
}

#[test]
fn the_report_reads_as_it_did() {
    let baseline: Script = |n, label| right_unless(n % 11 == 0, label);
    let mut evidence = evidence(9, 7, GOOD, Some(baseline));
    evidence.record_corpus_digests();
    let rendered = Template::load(None)
        .unwrap()
        .render(&report(&evidence))
        .unwrap();
    snapshot!("report", rendered.markdown);
    let again = Evidence::from_files(&evidence.to_files()).unwrap();
    assert_eq!(again.header, evidence.header);
    assert!(again.answers == evidence.answers);
    assert!(again.baselines == evidence.baselines);
}
