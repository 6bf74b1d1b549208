//! What must hold of every verdict, tried on seeded audits of many shapes.

use fer_audit::internals::{
    Answer, Criterion, Emotion, Judgement, Outlook, Policy, Stream, Verdict, random,
};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::simulated::{Corpus, FLOOR, Model, judged, learner, predictor};

const CASES: u32 = 36;

/// Two to four corpora, large and small, with and without people and baselines. `candidate` gives the model on each.
fn suite(random: &mut Stream, mut candidate: impl FnMut(&mut Stream) -> Model) -> Vec<Corpus> {
    let count = random.random_range(2..=4);
    let corpus = |place| {
        // The first two are mostly large enough to be decisive.
        let sizes: &[usize] = if place < 2 {
            &[30, 90, 90]
        } else {
            &[3, 12, 30]
        };
        let mut corpus = Corpus::new(*sizes.choose(random).unwrap(), 7);
        if random.random_bool(0.1) {
            corpus = corpus.unnamed();
        }
        let accuracies: &[f64] = if place < 2 {
            &[0.97]
        } else {
            &[0.2, 0.47, 0.7, 0.97]
        };
        let baseline = Model::of(*accuracies.choose(random).unwrap()).trained(2, 0.0);
        let has_baseline = random.random_bool(0.6);
        let candidate = candidate(random);
        corpus.answered(random, candidate, has_baseline.then_some(baseline))
    };
    (0..count).map(corpus).collect()
}

/// A candidate that is mostly good, and now and then near a threshold.
fn uneven(random: &mut Stream) -> Model {
    let mut model = Model::of(0.97);
    match random.random_range(0..10) {
        0 => model.accuracy = random.random_range(0.3..0.55),
        1 | 2 => model.accuracy = random.random_range(0.74..0.9),
        3 => {
            model.coverage = random.random_range(0.78..0.95);
            model.accuracy = model.coverage - 0.01;
        }
        _ => {}
    }
    model
}

/// Tries a property on each case, and returns what each gave.
fn on_cases<T: Send>(purpose: &str, property: impl Fn(&mut Stream) -> T + Sync) -> Vec<T> {
    let cases = (0..CASES).into_par_iter();
    cases
        .map(|case| property(&mut random::stream(purpose, &[case])))
        .collect()
}

fn rank(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Fail => 0,
        Verdict::Inconclusive => 1,
        Verdict::Pass => 2,
    }
}

#[test]
fn a_perfect_candidate_passes_just_where_two_corpora_are_decisive_and_the_outlook_says_so() {
    let passes = on_cases("perfect", |random| {
        let seeds = *[1, 1, 2, 5].choose(random).unwrap();
        let corpora = suite(random, |_| Model::of(1.0).trained(seeds, 0.0));
        let mut evidence = if seeds > 1 {
            learner(&corpora)
        } else {
            predictor(&corpora)
        };
        let judgement = judged(&evidence);
        let passes = judgement.verdict == Verdict::Pass;
        assert_eq!(passes, judgement.deciding_corpora >= 2);
        assert_ne!(judgement.verdict, Verdict::Fail);

        evidence.answers.clear();
        let outlook = Outlook::new(&evidence, &Policy::default());
        assert_eq!(outlook.obstacles().is_empty(), passes);
        passes
    });
    assert!(passes.contains(&true) && passes.contains(&false));
}

#[test]
fn a_constant_answer_never_passes() {
    on_cases("constant", |random| {
        let answer = Answer::Ok(*Emotion::ALL.choose(random).unwrap(), None);
        let mut corpora = suite(random, |_| Model::of(1.0));
        for corpus in &mut corpora {
            corpus.candidate[0].fill(answer);
        }
        assert_ne!(judged(&predictor(&corpora)).verdict, Verdict::Pass);
    });
}

#[test]
fn declaring_a_corpus_never_excuses_a_missed_floor() {
    on_cases("declared", |random| {
        let perfect = Corpus::new(30, 7).answered(random, Model::of(1.0), None);
        let poor = Model::of(random.random_range(0.25..FLOOR));
        let baseline = Model::of(random.random_range(0.3..0.6)).trained(5, 0.0);
        let baseline = random.random_bool(0.5).then_some(baseline);
        let people = *[3, 12, 60].choose(random).unwrap();
        let third = Corpus::new(people, 7).answered(random, poor, baseline);
        let mut corpora = [perfect.clone(), perfect, third];
        let before = judged(&predictor(&corpora)).verdict;
        corpora[2].is_declared = true;
        let after = judged(&predictor(&corpora));

        let misses_floor = after.criteria.iter().any(|finding| {
            finding.criterion == Criterion::Floor && finding.interval.unwrap().value < FLOOR
        });
        assert!(!(misses_floor && after.verdict == Verdict::Pass));
        assert_eq!(before == Verdict::Fail, after.verdict == Verdict::Fail);
    });
}

#[test]
fn a_stricter_policy_never_improves_a_verdict() {
    let verdicts = on_cases("stricter", |random| {
        let evidence = predictor(&suite(random, uneven));
        let mut policy = Policy::default();
        let first = Judgement::of(&evidence, &policy).verdict;
        let mut before = first;
        for _ in 0..3 {
            let step = random.random_range(0.0..0.03);
            match random.random_range(0..5) {
                0 => policy.gap -= step,
                1 => policy.floor += 5.0 * step,
                2 => policy.coverage += step,
                3 => *policy.worst_class.get_or_insert(0.01) += step,
                _ => *policy.worst_group.get_or_insert(0.01) += step,
            }
            let after = Judgement::of(&evidence, &policy).verdict;
            assert!(
                rank(after) <= rank(before),
                "{before} became {after} by {policy:?}"
            );
            before = after;
        }
        first
    });
    for verdict in [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail] {
        assert!(verdicts.contains(&verdict), "no case gave {verdict}");
    }
}

#[test]
fn copying_images_or_listing_a_corpus_twice_changes_no_verdict() {
    on_cases("repeated", |random| {
        let mut corpora = suite(random, uneven);
        let before = judged(&predictor(&corpora));

        let chosen = random.random_range(0..corpora.len());
        let corpus = &mut corpora[chosen];
        // Only images that were answered rightly are copied, which would flatter the candidate most.
        for place in 0..corpus.images.len() {
            if corpus.candidate[0][place].predicted() == Some(corpus.images[place].label) {
                (0..random.random_range(0..4)).for_each(|_| corpus.copy(place));
            }
        }
        let twin_of = random.random_range(0..corpora.len());
        let mut twin = corpora[twin_of].clone();
        twin.twin_of = Some(twin_of);
        corpora.push(twin);

        let after = judged(&predictor(&corpora));
        assert_eq!(after.verdict, before.verdict);
        assert_eq!(after.deciding_corpora, before.deciding_corpora);
        for (old, new) in before.criteria.iter().zip(&after.criteria) {
            assert_eq!((old.interval, old.result), (new.interval, new.result));
        }
    });
}
