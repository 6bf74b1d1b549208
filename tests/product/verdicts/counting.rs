//! Each piece of evidence counts once, and only where it can show something.

use fer_audit::internals::{
    Answer, Criterion, Doubt, Emotion, Evidence, Judgement, Leak, Outlook, Policy, Stream, Verdict,
    random,
};

use super::simulated::{Corpus, Model, judged, learner, predictor};
use crate::fixtures::{AUDIT, noise, unless};
use crate::scripted::right_unless;
use crate::support::Sandbox;

fn stream() -> Stream {
    random::stream("counting", &[])
}

/// A corpus on which the candidate and the baseline are right on so many of each 100 images in a row.
fn scored(corpus: Corpus, candidate: usize, baseline: Option<usize>) -> Corpus {
    let answers = |percent: usize| {
        let images = corpus.images.iter().enumerate();
        let answer = images.map(|(n, image)| right_unless(n * 37 % 100 >= percent, image.label));
        Vec::from_iter(answer)
    };
    let mut scored = corpus.clone();
    scored.candidate = vec![answers(candidate)];
    scored.baseline = baseline.map_or(Vec::new(), |percent| vec![answers(percent); 5]);
    scored
}

/// A predictor that is perfect on two decisive corpora, and then has these.
fn beside_two_good(others: impl IntoIterator<Item = Corpus>) -> Evidence {
    let good = scored(Corpus::new(30, 7), 100, None);
    predictor(&Vec::from_iter(
        [good.clone(), good].into_iter().chain(others),
    ))
}

#[track_caller]
fn assert_inconclusive_for(judgement: &Judgement, words: &[&str]) {
    assert_eq!(judgement.verdict, Verdict::Inconclusive);
    let explanation = judgement.explanation().join("\n");
    for words in words {
        assert!(
            explanation.contains(words),
            "no `{words}` in: {explanation}"
        );
    }
}

#[test]
fn fourteen_pictures_are_fourteen_however_often_they_are_copied() {
    let mut corpus = scored(Corpus::new(14, 1).independent(), 90, None);
    (0..14 * 29).for_each(|copy| corpus.copy(copy % 14));
    let judgement = judged(&predictor(&[corpus.clone(), corpus]));
    assert_inconclusive_for(&judgement, &["even a perfect candidate", "beside its 14"]);
    assert_eq!(judgement.standings[0].copies, 14 * 29);
}

#[test]
fn unknown_people_neither_fail_a_candidate_by_chance_nor_excuse_it() {
    let verdict = |corpus, percent| judged(&beside_two_good([scored(corpus, percent, None)]));
    let unnamed = || Corpus::new(200, 7).unnamed();
    assert_eq!(verdict(unnamed(), 60).verdict, Verdict::Pass);
    assert_inconclusive_for(
        &verdict(unnamed(), 40),
        &["would fail", "independent = true"],
    );
    assert_eq!(verdict(unnamed().independent(), 40).verdict, Verdict::Fail);
    assert_eq!(verdict(unnamed(), 5).verdict, Verdict::Fail);

    // Its baseline may have memorised people, so the gap cannot fail. It would, if nobody recurred.
    let behind = judged(&beside_two_good([scored(unnamed(), 70, Some(99))]));
    assert_inconclusive_for(&behind, &["would fail", "independent = true"]);
}

#[test]
fn only_a_sound_baseline_has_a_gap() {
    let audit = |baseline| predictor(&vec![scored(Corpus::new(100, 7), 65, Some(baseline)); 2]);
    assert_eq!(judged(&audit(95)).verdict, Verdict::Fail);

    let weak = judged(&audit(30));
    assert_inconclusive_for(&weak, &["stronger recipe"]);
    assert_eq!(weak.criteria[0].doubts, [Doubt::WeakBaseline]);

    let mut memorised = audit(95);
    memorised
        .header
        .leakage
        .extend(["c00", "c01"].map(|name| Leak {
            a: format!("{name}/train"),
            b: format!("{name}/test"),
            people: 100,
            ..Leak::default()
        }));
    assert_inconclusive_for(&judged(&memorised), &["trains on people"]);
}

#[test]
fn advisory_corpora_are_held_to_their_estimates_and_their_pooled_gap() {
    let small = |candidate, baseline| scored(Corpus::new(5, 20), candidate, baseline);
    let verdict = |others: &[Corpus]| judged(&beside_two_good(others.to_vec()));
    assert_eq!(verdict(&[small(55, None)]).verdict, Verdict::Pass);
    assert_inconclusive_for(
        &verdict(&[small(45, None)]),
        &["estimate of balanced accuracy"],
    );

    let behind = small(76, Some(90));
    assert_eq!(
        verdict(&[behind.clone(), small(90, Some(90))]).verdict,
        Verdict::Pass
    );
    let mut memorised = scored(Corpus::new(100, 7), 100, Some(70));
    memorised.is_declared = true;
    assert_inconclusive_for(&verdict(&[behind, memorised]), &["14.0 points under"]);
}

#[test]
fn easy_pictures_of_three_people_hide_no_gap_whether_its_corpus_is_seen_or_not() {
    let easy = |people, each| scored(Corpus::new(people, each), 100, Some(100));
    let mut behind = scored(Corpus::new(15, 7), 78, Some(95));
    let pooled = judged(&beside_two_good([behind.clone(), easy(3, 140)]));
    assert_inconclusive_for(&pooled, &["Pooled over"]);

    behind.is_declared = true;
    let seen = judged(&beside_two_good([
        behind,
        easy(9, 7),
        easy(9, 7),
        easy(9, 7),
    ]));
    assert_inconclusive_for(&seen, &["estimate of accuracy under the baseline"]);
}

#[test]
fn copies_under_other_ids_change_no_number_of_people() {
    let people = |corpus: &Corpus, step: usize, id: fn(usize) -> String| {
        let mut corpus = corpus.clone();
        for place in (0..corpus.images.len()).step_by(step) {
            corpus.copy(place);
            corpus.images.last_mut().unwrap().facts.person = Some(id(place));
        }
        judged(&predictor(&[corpus])).standings[0].people
    };
    let corpus = scored(Corpus::new(30, 7), 70, None);
    for step in [1, 7] {
        assert_eq!(people(&corpus, step, |_| "aug".into()), 30);
        assert_eq!(people(&corpus, step, |n| format!("aug{}", n % 7)), 30);
        assert_eq!(people(&corpus, step, |n| format!("aug{n}")), 30);
    }
    let singles = scored(Corpus::new(30, 1), 70, None);
    assert_eq!(people(&singles, 1, |_| "aug".into()), 30);
    assert_eq!(people(&singles.independent(), 3, |_| "aug".into()), 30);
    // Two people who each have pictures of their own are one if they share another.
    assert_eq!(people(&corpus, 210, |_| "1".into()), 29);
}

#[test]
fn corpora_that_cannot_fail_take_no_allowance() {
    let corpora = [30, 1, 2].map(|people| scored(Corpus::new(people, 7), 70, Some(90)));
    let judgement = judged(&predictor(&corpora));
    let tests = judgement.standings.iter().map(|it| it.tests.len());
    assert_eq!(Vec::from_iter(tests), [3, 0, 0]);
}

#[test]
fn advice_fits_the_corpus() {
    let said = |corpus, baseline| {
        let judgement = judged(&predictor(&[scored(corpus, 90, baseline)]));
        judgement.standings[0].sentences().join(" ")
    };
    for people in [1, 5] {
        assert!(said(Corpus::new(people, 7), Some(90)).contains("cross-validat"));
        assert!(!said(Corpus::new(people, 7), None).contains("cross-validat"));
    }
    assert!(!said(Corpus::new(60, 7).unnamed(), None).contains("weigh as"));
}

#[test]
fn leaving_out_learned_images_excuses_no_miss_and_hides_no_class() {
    // The only pictures of five classes are in both corpora, and the candidate gets them wrong.
    let sandbox = Sandbox::noisy(1, &["split = \"test\""; 2]);
    std::fs::remove_dir_all(sandbox.path("b")).unwrap();
    let is_common = |class| matches!(class, Emotion::Anger | Emotion::Fear);
    for class in Emotion::ALL {
        for person in 0..if is_common(class) { 60 } else { 2 } {
            let name = format!("p{}{person:02}_left_{class}.pgm", class.index() + 1);
            sandbox.write(&format!("b/{name}"), noise(&name));
            if !is_common(class) {
                sandbox.write(&format!("a/{name}"), noise(&name));
            }
        }
    }
    sandbox.record(|_, it| unless(!is_common(it.label), it.label).to_string());
    sandbox.edit("it.toml", "trained_on = []", "trained_on = [\"a\"]");
    sandbox.run(AUDIT).judged();
    sandbox.verify("audits/it").exits(0);

    let report = sandbox.report();
    assert_eq!(report["standings"][1]["classes_left_out"], 5);
    let findings = report["criteria"].as_array().unwrap().iter();
    let missed: Vec<_> = findings.filter(|it| it["with_learned"] == true).collect();
    assert_eq!(missed.len(), 1);
    assert_eq!(missed[0]["criterion"], "floor");
    assert_eq!(missed[0]["estimate_suffices"], false);
}

#[test]
fn the_floor_is_eased_only_where_the_baseline_could_miss_it() {
    let audit = |candidate, baseline| {
        beside_two_good([scored(Corpus::new(5, 20), candidate, Some(baseline))])
    };
    for (candidate, baseline, verdict) in [
        (45, 45, Verdict::Pass),
        (30, 45, Verdict::Inconclusive),
        (45, 85, Verdict::Inconclusive),
        (45, 25, Verdict::Inconclusive),
    ] {
        assert_eq!(judged(&audit(candidate, baseline)).verdict, verdict);
    }
    let stricter = Policy {
        floor: 0.41,
        ..Policy::default()
    };
    assert_eq!(
        Judgement::of(&audit(45, 45), &stricter).verdict,
        Verdict::Inconclusive
    );
}

#[test]
fn a_narrow_failure_is_not_lifted_by_another_kind_or_another_attribute() {
    let mut corpus = scored(Corpus::new(100, 7), 70, None);
    for (n, image) in corpus.images.iter_mut().enumerate() {
        image
            .facts
            .attributes
            .push(("town".into(), (n / 7 % 9).to_string()));
    }
    let evidence = predictor(&[corpus]);
    let fails = |policy: &Policy| Judgement::of(&evidence, policy).verdict == Verdict::Fail;
    // The mildest threshold, in steps of half a point, at which it fails.
    let mildest = |policy: &dyn Fn(f64) -> Policy| {
        let mut policies = (140..200).map(|step| policy(f64::from(step) / 200.0));
        policies.find(fails).unwrap()
    };

    let mut policy = mildest(&|floor| Policy {
        floor,
        ..Policy::default()
    });
    policy.worst_class = Some(0.01);
    policy.worst_group = Some(0.01);
    assert!(fails(&policy));

    let mut policy = mildest(&|threshold| Policy {
        worst_group: Some(threshold),
        attributes: Some(vec!["side".into()]),
        ..Policy::default()
    });
    policy.attributes = None;
    assert!(fails(&policy));
}

#[test]
fn faces_that_the_tool_missed_are_not_held_against_the_candidate() {
    let mut corpus = scored(Corpus::new(40, 7), 100, None);
    corpus.candidate[0][..70].fill(Answer::NoFace);
    let mut evidence = predictor(&[corpus.clone(), corpus]);
    assert_ne!(judged(&evidence).verdict, Verdict::Pass);
    for (missed, verdict) in [(70, Verdict::Pass), (280, Verdict::Inconclusive)] {
        for record in &mut evidence.header.corpora {
            record.missed_tests = Some((0..missed).collect());
        }
        let judgement = judged(&evidence);
        assert_eq!(judgement.verdict, verdict);
        assert_eq!(judgement.standings[0].undetected, missed);
    }
}

#[test]
fn the_outlook_names_every_obstacle_before_any_answer() {
    let model = Model::of(0.97);
    let corpora = [(200, Some(model)), (4, None)]
        .map(|(people, baseline)| Corpus::new(people, 7).answered(&mut stream(), model, baseline));
    let mut evidence = learner(&corpora);
    evidence.answers.clear();
    let obstacles = Outlook::new(&evidence, &Policy::default())
        .obstacles()
        .join("\n");
    for words in [
        "two decisive",
        "no leave-one-out cell",
        "fewer than 10",
        "one seed",
    ] {
        assert!(obstacles.contains(words), "no `{words}` in: {obstacles}");
    }

    let mut evidence = predictor(&[corpora[0].clone(), corpora[0].clone()]);
    evidence.baselines.clear();
    let outlook = Outlook::new(&evidence, &Policy::default());
    assert!(outlook.lines()[0].contains("not built yet"));
    assert!(outlook.obstacles().is_empty());
    let unreachable = Policy {
        coverage: 0.999,
        ..Policy::default()
    };
    assert!(Outlook::new(&evidence, &unreachable).obstacles()[0].contains("images answered"));
}

#[test]
fn a_recipe_needs_no_interval_for_its_coverage_but_needs_two_seeds() {
    let audit = |seeds| {
        let model = Model::of(1.0).trained(seeds, 0.0);
        let source = Corpus::new(3, 7).answered(&mut stream(), model, Some(model));
        let target = Corpus::new(10, 7).answered(&mut stream(), model, None);
        judged(&learner(&[source, target.clone(), target]))
    };
    assert_eq!(audit(2).verdict, Verdict::Pass);
    assert_inconclusive_for(&audit(1), &["one seed"]);
}

#[test]
fn a_few_people_with_most_images_are_named_as_the_cause_of_wide_intervals() {
    let people = (0..6).cycle().take(448).chain(6..230);
    let corpus = Corpus::of(people.zip(Emotion::ALL.into_iter().cycle()));
    let judgement = judged(&predictor(&[scored(corpus, 80, None)]));
    let said = judgement.standings[0].sentences().join(" ");
    assert!(said.contains("weigh as about 13"), "{said}");
}

#[test]
fn one_folder_listed_twice_is_one_corpus() {
    let sandbox = Sandbox::targets(25);
    sandbox.record(|_, test_image| test_image.label.to_string());
    sandbox.run(AUDIT).exits(3);
    assert_eq!(sandbox.report()["deciding_corpora"], 2);
    // Every corpus is a target only.
    let page = sandbox.read("audits/it/report.md");
    assert!(!page.contains("names no baseline") && !page.contains("points under the baseline's"));

    sandbox.edit("fer-audit.toml", "root = \"b\"", "root = \"a\"");
    sandbox.record(|_, test_image| test_image.label.to_string());
    sandbox.run(AUDIT).exits(3);
    assert_eq!(sandbox.report()["deciding_corpora"], 1);
    assert!(sandbox.read("audits/it/report.md").contains("count as one"));
    sandbox.verify("audits/it").exits(0);
}

#[test]
fn a_learner_cannot_pass_by_training_on_a_second_listing_of_its_target() {
    let model = Model::of(1.0).trained(2, 0.0);
    let corpus = |people| Corpus::new(people, 7).answered(&mut stream(), model, Some(model));
    let mut corpora = [corpus(100), corpus(100), corpus(5), corpus(5)];
    assert_eq!(judged(&learner(&corpora)).verdict, Verdict::Pass);
    corpora[3].twin_of = Some(2);
    assert_inconclusive_for(&judged(&learner(&corpora)), &["List the corpus once"]);
}

#[test]
fn a_hidden_class_can_fail_and_its_figure_stays_sealed() {
    let sandbox = Sandbox::noisy(30, &["split = \"test\"\nsealed = true"]);
    for person in 0..30 {
        let side = ["left", "right"][person % 2];
        std::fs::remove_file(sandbox.path(&format!("a/p{person:03}_{side}_fear.pgm"))).unwrap();
    }
    for image in 0..9 * 6 {
        let person = image % 9;
        let path = format!("a/p{person:03}_s{image}_fear.pgm");
        sandbox.write(&path, noise(&path));
    }
    sandbox.write("policy.toml", "worst_class = 0.7");
    sandbox.edit(
        "fer-audit.toml",
        "name = \"test\"",
        "name = \"test\"\npolicy = \"policy.toml\"",
    );
    sandbox.record(|_, it| unless(it.label == Emotion::Fear, it.label).to_string());
    sandbox.run(AUDIT).exits(1);
    sandbox.verify("audits/it").exits(0);

    let report = sandbox.report();
    let findings = report["criteria"].as_array().unwrap().iter();
    let failed: Vec<_> = findings.filter(|it| it["result"] == "fail").collect();
    assert_eq!(failed.len(), 1);
    assert_eq!(failed[0]["criterion"], serde_json::json!(Criterion::Class));
    assert!(failed[0]["interval"].is_null() && failed[0]["part"].is_null());
}

#[test]
fn an_old_pass_is_held_to_todays_rules_as_far_as_its_evidence_shows() {
    let reasons = |corpora: &[Corpus]| {
        let passed = judged(&beside_two_good([]));
        passed.reasons_against_today(&predictor(corpora), &Policy::default())
    };
    // Method 2 did not record whether a corpus is independent.
    let good = scored(Corpus::new(30, 7).unnamed(), 100, None);
    assert_eq!(reasons(&[good.clone(), good.clone()]), [""; 0]);

    let mut twin = good.clone();
    twin.twin_of = Some(0);
    assert!(reasons(&[good.clone(), twin])[0].contains("count as one"));
    let mut clips = good.clone();
    for (frame, image) in clips.images.iter_mut().enumerate() {
        image
            .facts
            .attributes
            .push(("video".into(), (frame / 30).to_string()));
    }
    assert!(reasons(&[good, clips])[1].contains("fewer than 10 test people"));
}
