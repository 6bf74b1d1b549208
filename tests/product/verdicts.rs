//! Pass, fail and inconclusive: through real fits, and through evidence made to sit on each rule.

use fer_audit::judge::analysis::Metrics;
use fer_audit::judge::policy::{Criterion, Doubt, Judgement, Verdict};
use fer_audit::judge::report::Template;
use fer_audit::record::emotion::Emotion;
use fer_audit::record::evidence::{Answer, Evidence};

use crate::fixtures::{CERTIFY, RECIPE};
use crate::scripted::{self, report, right_unless};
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
        RECIPE
            .replace("quick", "idle")
            .replace("0.05", "1e-9")
            .replace("epochs = 3", "epochs = 1"),
    );
    sandbox
        .run("certify --candidate idle.toml --device cpu")
        .exits(1)
        .says("verdict: fail");
    sandbox.verify("audits/idle").exits(0).says("verdict fail");

    sandbox.edit("fer-audit.toml", "baseline = \"quick.toml\"", "");
    sandbox.run(CERTIFY).exits(3).says("verdict: inconclusive");
    assert!(
        sandbox
            .read("audits/quick/report.md")
            .contains("There is no baseline")
    );
}

/// How a scripted model answers its `n`th test image.
type Script = fn(usize, Emotion) -> Answer;

const GOOD: Script = |n, label| right_unless(n % 10 == 0, label);

/// Two corpora, whose test people each show the first `classes` classes.
fn evidence(
    people: usize,
    classes: usize,
    candidate: Script,
    baseline: Option<Script>,
) -> Evidence {
    let images: Vec<_> = (0..1400)
        .map(|n| (n / classes % people, Emotion::ALL[n % classes]))
        .collect();
    let answers = |script: Script| {
        Vec::from_iter(
            images
                .iter()
                .enumerate()
                .map(|(n, &(_, label))| script(n, label)),
        )
    };
    let both = |script| [answers(script), answers(script)];
    scripted::evidence(
        &scripted::manifest(&images),
        both(candidate),
        baseline.map(both),
    )
}

fn judge(people: usize, classes: usize, candidate: Script, baseline: Option<Script>) -> Judgement {
    report(&evidence(people, classes, candidate, baseline)).judgement
}

#[test]
fn each_criterion_can_fail_alone() {
    assert_eq!(judge(200, 7, GOOD, Some(GOOD)).verdict, Verdict::Pass);
    let weak: Script = |n, label| right_unless(n % 3 > 0, label);
    let shy: Script = |n, label| {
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
        (shy, shy, Criterion::Coverage),
    ] {
        let judgement = judge(200, 7, candidate, Some(baseline));
        let failed: Vec<_> = judgement
            .criteria
            .iter()
            .filter(|finding| finding.result == Verdict::Fail)
            .map(|finding| finding.criterion)
            .collect();
        assert_eq!(
            (judgement.verdict, failed),
            (Verdict::Fail, vec![criterion; 2])
        );
    }
}

#[test]
fn thin_evidence_can_fail_but_never_pass() {
    let (perfect, constant): (Script, Script) = (
        |_, label| right_unless(false, label),
        |_, _| Answer::Ok(Emotion::Anger, None),
    );
    let cases = [
        (judge(9, 7, perfect, Some(GOOD)), Doubt::FewPeople),
        (judge(200, 7, GOOD, None), Doubt::NoBaseline),
        (judge(200, 7, GOOD, Some(constant)), Doubt::WeakBaseline),
        (judge(200, 1, GOOD, Some(GOOD)), Doubt::OneClass),
        (
            judge(
                200,
                7,
                |n, label| right_unless(n % 10 < 2, label),
                Some(GOOD),
            ),
            Doubt::WideInterval,
        ),
        (
            judge(
                200,
                7,
                |n, label| right_unless(n % 10 < 2 || n % 40 == 2, label),
                Some(GOOD),
            ),
            Doubt::ManyTests,
        ),
    ];
    for (judgement, doubt) in cases {
        assert_eq!(judgement.verdict, Verdict::Inconclusive, "{doubt:?}");
        assert!(
            judgement
                .criteria
                .iter()
                .any(|finding| finding.doubts.contains(&doubt)),
            "{doubt:?}: {:#?}",
            judgement.criteria
        );
    }
    assert_eq!(judge(9, 7, constant, None).verdict, Verdict::Fail);

    let mut alone = evidence(200, 7, GOOD, Some(GOOD));
    alone.header.corpora[1].member.target_only = true;
    let judgement = report(&alone).judgement;
    assert_eq!(
        (
            judgement.verdict,
            judgement.deciding_corpora,
            judgement.criteria.len()
        ),
        (Verdict::Inconclusive, 1, 2)
    );
    assert!(
        judgement
            .criteria
            .iter()
            .all(|finding| finding.result == Verdict::Pass),
        "a target-only corpus has no gap"
    );
}

#[test]
fn about_as_many_more_people_as_it_says_do_settle_it() {
    let near: Script = |n, label| right_unless(n % 10 == 0 || n % 13 == 1, label);
    let gap = |people: usize| {
        let images: Vec<_> = (0..7 * people)
            .map(|n| (n / 7, Emotion::ALL[n % 7]))
            .collect();
        let both = |script: Script| {
            [(); 2].map(|()| Vec::from_iter((0..images.len()).map(|n| script(n, images[n].1))))
        };
        report(&scripted::evidence(
            &scripted::manifest(&images),
            both(near),
            Some(both(GOOD)),
        ))
        .judgement
        .criteria
        .remove(0)
    };
    let more = gap(13).more_people.unwrap();
    assert_eq!(
        [gap(13 + more / 4).result, gap(13 + more).result],
        [Verdict::Inconclusive, Verdict::Pass],
        "{more}"
    );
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
    let evidence = evidence(
        9,
        7,
        GOOD,
        Some(|n, label| right_unless(n % 11 == 0, label)),
    );
    let [markdown, _] = Template::load(None)
        .unwrap()
        .render(&report(&evidence))
        .unwrap();
    snapshot!("report", markdown);
    let again = Evidence::from_files(&evidence.to_files()).unwrap();
    assert!(
        again.header == evidence.header
            && again.answers == evidence.answers
            && again.baselines == evidence.baselines
    );
}
