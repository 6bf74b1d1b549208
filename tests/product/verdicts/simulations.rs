//! How often the verdict is wrong, and how often a good candidate passes. `--ignored --nocapture` prints the tables.

use std::collections::BTreeMap;

use fer_audit::internals::{Criterion, Emotion, Evidence, Stream, Verdict, random};
use rayon::prelude::*;

use super::simulated::{Corpus, FLOOR, Model, judged, learner, predictor};
use crate::support::repository;

/// The test people of the paper's corpora, under honest splits. Those that are not here are independent.
///
/// A lab corpus has a tenth of its people. The paper does not count SFEW's films or Aff-Wild2's videos.
const TEST_PEOPLE: [(&str, usize); 8] = [
    ("jaffe", 1),
    ("gemep", 1),
    ("ckplus", 12),
    ("oulu-casia", 8),
    ("kdef", 7),
    ("iaslab", 5),
    ("sfew", 40),
    ("aff-wild2", 70),
];

/// The share of runs that end in `verdict`.
fn share_with(verdict: Verdict, runs: u32, audit: impl Fn(&mut Stream) -> Evidence + Sync) -> f64 {
    let ends_so =
        |&run: &u32| judged(&audit(&mut random::stream("verdicts", &[run]))).verdict == verdict;
    (0..runs).into_par_iter().filter(ends_so).count() as f64 / f64::from(runs)
}

fn table(name: &str) -> Vec<BTreeMap<String, String>> {
    let mut reader = csv::Reader::from_path(repository("benchmarks/paper").join(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// The paper's test sets, each with its ResNet-50 baseline.
fn papers_corpora() -> Vec<(Corpus, Model)> {
    let results = table("results.csv");
    let corpus = |row: BTreeMap<String, String>| {
        let number = |row: &BTreeMap<String, String>, key: &str| row[key].parse::<f64>().unwrap();
        let name = row["corpus"].as_str();
        let images = number(&row, "test") as usize;
        // The classes have the shares that they have in training, but AffectNet's test set is balanced.
        let share = |class| match name {
            "affectnet" => 1.0 / 7.0,
            _ => number(&row, &format!("train_{class}")) / number(&row, "train"),
        };
        let of_class =
            |class| std::iter::repeat_n(class, (share(class) * images as f64).round() as usize);
        let labels = Emotion::ALL.into_iter().flat_map(of_class);
        let corpus = match BTreeMap::from(TEST_PEOPLE).get(name) {
            Some(&people) => Corpus::of((0..people).cycle().zip(labels)),
            None => Corpus::of((0..).zip(labels)).independent(),
        };
        let is_baseline = |it: &&BTreeMap<String, String>| {
            it["model"] == "resnet50" && it["condition"] == "within-corpus" && it["target"] == name
        };
        let result = results.iter().find(is_baseline).unwrap();
        let spread = number(result, "accuracy_sd") / 100.0;
        (
            corpus,
            Model::of(number(result, "accuracy") / 100.0).trained(5, spread),
        )
    };
    table("corpora.csv").into_iter().map(corpus).collect()
}

/// The paper's suite, with the candidate that `candidate` makes of each baseline.
fn papers_suite(
    corpora: &[(Corpus, Model)],
    random: &mut Stream,
    correlation: f64,
    candidate: impl Fn(Model) -> Model,
) -> Vec<Corpus> {
    let answer = |(corpus, baseline): &(Corpus, Model)| {
        let baseline = Model {
            correlation,
            ..*baseline
        };
        corpus
            .clone()
            .answered(random, candidate(baseline), Some(baseline))
    };
    corpora.iter().map(answer).collect()
}

#[test]
fn a_perfect_candidate_passes_on_the_papers_corpora() {
    let corpora = papers_corpora();
    let random = &mut random::stream("paper", &[]);
    for (seeds, audit) in [(1, predictor as fn(&[Corpus]) -> Evidence), (5, learner)] {
        let suite = papers_suite(&corpora, random, 0.1, |_| {
            Model::of(1.0).trained(seeds, 0.0)
        });
        let judgement = judged(&audit(&suite));
        assert_eq!(judgement.verdict, Verdict::Pass);
        // RAF-DB, FER-2013 and AffectNet.
        for place in [8, 10, 11] {
            assert!(judgement.standings[place].decisive);
        }
    }
}

/// Prints how often a candidate with the baseline's accuracy passes, and how often it would with no floor eased.
fn check_power_on_the_papers_corpora(
    audit: fn(&[Corpus]) -> Evidence,
    candidate: fn(Model) -> Model,
) {
    let corpora = papers_corpora();
    let runs = 200;
    let mut powers = Vec::new();
    for correlation in [0.1, 0.3] {
        let judge = |run| {
            let random = &mut random::stream("paper", &[run]);
            judged(&audit(&papers_suite(
                &corpora,
                random,
                correlation,
                candidate,
            )))
        };
        let mut passes: Vec<_> = (0..runs).into_par_iter().map(judge).collect();
        passes.retain(|judgement| judgement.verdict == Verdict::Pass);
        let power = passes.len() as f64 / f64::from(runs);
        passes.retain(|judgement| {
            let mut floors = judgement
                .criteria
                .iter()
                .filter(|it| it.criterion == Criterion::Floor);
            floors.all(|it| it.interval.unwrap().value >= it.threshold)
        });
        let uneased = passes.len() as f64 / f64::from(runs);
        println!(
            "correlation {correlation}: it passes {power:.3}, or with no floor eased {uneased:.3}"
        );
        powers.push(power);
    }
    assert!(powers.iter().all(|&power| power >= 0.8), "{powers:?}");
}

#[test]
#[ignore = "a long simulation"]
fn a_learner_that_equals_the_baseline_mostly_passes_on_the_papers_corpora() {
    check_power_on_the_papers_corpora(learner, |baseline| baseline);
}

#[test]
#[ignore = "a long simulation"]
fn a_predictor_that_equals_the_baseline_mostly_passes_on_the_papers_corpora() {
    check_power_on_the_papers_corpora(predictor, |baseline| baseline.trained(1, 0.0));
}

/// What is awkward about a simulated audit. Each has two decisive corpora of 200 people with 7 pictures each.
#[derive(Clone, Copy, Debug)]
enum Setting {
    Plain,
    /// A tenth of the pictures have 9 copies each.
    Copies,
    /// A third corpus has 14 clips of 30 nearly equal frames, and does not say so.
    Clips,
    /// There are also four corpora of 3 to 12 people.
    Advisory,
    /// The candidate is a learner. It and the baseline have so many seeds, with this spread.
    Seeds(u32, f64),
}

/// The candidate is `on_first` on the first corpus, and `elsewhere` on the others. Each comes with the baseline's accuracy.
fn audit(
    setting: Setting,
    random: &mut Stream,
    on_first: (Model, f64),
    elsewhere: (Model, f64),
) -> Evidence {
    let mut answer = |corpus: Corpus, (candidate, accuracy): (Model, f64), correlation: f64| {
        let mut candidate = Model {
            correlation,
            ..candidate
        };
        let mut baseline = Model {
            correlation,
            ..Model::of(accuracy).trained(5, 0.01)
        };
        if let Setting::Seeds(seeds, spread) = setting {
            candidate = candidate.trained(seeds, spread);
            baseline = baseline.trained(seeds, spread);
        }
        corpus.answered(random, candidate, Some(baseline))
    };
    let mut corpora =
        Vec::from([on_first, elsewhere].map(|it| answer(Corpus::new(200, 7), it, 0.1)));
    match setting {
        Setting::Plain => {}
        Setting::Copies => {
            for corpus in &mut corpora {
                (0..9 * 140).for_each(|copy| corpus.copy(copy % 140 * 10));
            }
        }
        Setting::Clips => {
            let frames = (0..14 * 30).map(|frame| (frame / 30, Emotion::ALL[frame / 30 % 7]));
            corpora.push(answer(Corpus::of(frames).unnamed(), elsewhere, 0.9));
        }
        Setting::Advisory => {
            corpora
                .extend([3, 5, 8, 12].map(|people| answer(Corpus::new(people, 7), elsewhere, 0.3)));
        }
        Setting::Seeds(..) => return learner(&corpora),
    }
    predictor(&corpora)
}

/// A candidate that is `points` clear of every threshold, with its baseline's accuracy.
fn clear_by(points: f64) -> (Model, f64) {
    let model = Model {
        coverage: (0.9 + points).min(1.0),
        ..Model::of(FLOOR + points)
    };
    (model, FLOOR + 0.1)
}

fn check_error_rates(settings: &[Setting], runs: u32) {
    // Elsewhere it is far clear, so that only the one threshold keeps it from passing.
    let far_clear = (Model::of(0.95), 0.88);
    let on_thresholds = [
        (Model::of(0.8), 0.9),
        (Model::of(FLOOR), FLOOR + 0.04),
        (
            Model {
                coverage: 0.9,
                ..Model::of(0.88)
            },
            0.85,
        ),
    ];
    let mut wrong = Vec::new();
    for &setting in settings {
        let share = |verdict, on_first, elsewhere| {
            share_with(verdict, runs, |random| {
                audit(setting, random, on_first, elsewhere)
            })
        };
        // A run in which the first corpus is only advisory has no second decisive one, and cannot pass.
        let false_passes = on_thresholds.map(|it| share(Verdict::Pass, it, far_clear));
        let false_fails = share(Verdict::Fail, clear_by(0.05), clear_by(0.05));
        let equal = (Model::of(0.8), 0.8);
        let power = share(Verdict::Pass, equal, equal);
        let caught = share(Verdict::Fail, (Model::of(0.6), 0.8), equal);
        println!(
            "{setting:?}: on the gap, the floor and the coverage it passes {false_passes:.3?}; 5 points clear it \
             fails {false_fails:.3}; equal to the baseline it passes {power:.3}; 10 points short it fails {caught:.3}"
        );
        wrong.extend(false_passes);
        wrong.push(false_fails);
    }
    assert!(wrong.iter().all(|&share| share <= 0.05), "{wrong:?}");
}

#[test]
#[ignore = "a long simulation"]
fn verdicts_are_seldom_wrong_with_copies() {
    check_error_rates(&[Setting::Plain, Setting::Copies], 300);
}

#[test]
#[ignore = "a long simulation"]
fn verdicts_are_seldom_wrong_with_clips_and_advisory_corpora() {
    check_error_rates(&[Setting::Clips, Setting::Advisory], 200);
}

#[test]
#[ignore = "a long simulation"]
fn verdicts_are_seldom_wrong_with_noisy_seeds() {
    let settings =
        [(2, 0.03), (2, 0.05), (5, 0.03)].map(|(seeds, spread)| Setting::Seeds(seeds, spread));
    check_error_rates(&settings, 200);
}
