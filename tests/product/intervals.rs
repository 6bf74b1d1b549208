//! Seeded simulations of how often intervals hold the truth. `--nocapture` prints the table in the docs.

use fer_audit::judge::analysis::interval::{Difference, Estimate, Share};
use fer_audit::judge::comparison::{Audit, Diff};
use fer_audit::judge::policy::Verdict;
use fer_audit::record::emotion::Emotion;
use fer_audit::util::random::{self, Stream};
use rand::RngExt;
use rayon::prelude::*;

use crate::scripted::{self, right_unless};

const RUNS: u32 = 1000;

/// One person's images, beta-binomial by Pólya's urn.
fn person(random: &mut Stream, images: usize, accuracy: f64, correlation: f64) -> Vec<f64> {
    let mut weight = (1.0 - correlation) / correlation;
    let mut right = accuracy * weight;
    let draw = |_| {
        let value = f64::from(random.random::<f64>() < right / weight);
        (right, weight) = (right + value, weight + 1.0);
        value
    };
    (0..images).map(draw).collect()
}

/// For accuracy, balanced accuracy and the gap: the share of intervals that hold the truth, and the share
/// that would pass a candidate that is exactly on the threshold.
fn simulate(people: usize, uneven: bool, accuracy: f64, correlation: f64) -> [[f64; 2]; 3] {
    let run = |run: u32| {
        let mut random = random::stream("intervals", &[run, people as u32]);
        let (mut ours, mut baseline, mut clusters, mut classes) = (vec![], vec![], vec![], vec![]);
        for cluster in 0..people {
            let images = if uneven {
                (-14.0 * random.random::<f64>().ln()).ceil() as usize
            } else {
                14
            };
            let right = person(&mut random, images, accuracy, correlation);
            // The baseline agrees on half of the people, and is 4 points better on average.
            baseline.extend(if random.random() {
                right.clone()
            } else {
                person(
                    &mut random,
                    images,
                    (accuracy + 0.08).min(0.99),
                    correlation,
                )
            });
            ours.extend(right);
            clusters.resize(ours.len(), cluster);
            classes.resize_with(ours.len(), || {
                random
                    .random_range(0..7_usize)
                    .min(random.random_range(0..7))
            });
        }
        let gap = ((accuracy + 0.08).min(0.99) - accuracy) / 2.0;
        let shares = [
            Share::plain(&ours, &clusters),
            Share::new(&ours, &clusters, |image| classes[image]),
        ]
        .map(|share| share.interval(0.05));
        let [plain, balanced] = shares.map(|found| {
            [
                found.low <= accuracy && accuracy <= found.high,
                found.low >= accuracy,
            ]
        });
        let found = Difference::new(&baseline, &ours, &clusters).interval(0.05);
        [
            plain,
            balanced,
            [found.low <= gap && gap <= found.high, found.high <= gap],
        ]
    };
    let runs: Vec<_> = (0..RUNS).into_par_iter().map(run).collect();
    [0, 1, 2].map(|metric| {
        [0, 1].map(|event| {
            runs.iter().filter(|run| run[metric][event]).count() as f64 / f64::from(RUNS)
        })
    })
}

#[test]
fn intervals_hold_the_truth_with_few_people_and_near_perfect_scores() {
    for people in [10, 30, 200, 1000] {
        let settings = [false, true].into_iter().flat_map(|uneven| {
            [(0.6, 0.1), (0.6, 0.3), (0.95, 0.1), (0.95, 0.3)].map(|rest| (uneven, rest))
        });
        let results: Vec<_> = settings
            .map(|(uneven, (accuracy, correlation))| {
                simulate(people, uneven, accuracy, correlation)
            })
            .collect();
        for (metric, name) in ["accuracy", "balanced accuracy", "gap"]
            .into_iter()
            .enumerate()
        {
            let (held, passed) =
                results
                    .iter()
                    .fold((1.0_f64, 0.0_f64), |(held, passed), result| {
                        (held.min(result[metric][0]), passed.max(result[metric][1]))
                    });
            println!("{people} people, {name}: held at least {held}, passed at most {passed}");
            assert!(
                held >= 0.93 && passed <= 0.05,
                "{people} people, {name}: {held}, {passed}"
            );
        }
    }
}

#[test]
fn with_no_people_it_is_clopper_and_pearsons_interval() {
    let (values, clusters): (Vec<_>, Vec<_>) = (0..1000)
        .map(|image| (f64::from(image < 420), image))
        .unzip();
    let found = Share::plain(&values, &clusters).interval(0.05);
    // From SciPy: binomtest(420, 1000).proportion_ci().
    assert!(
        (found.low - 0.389_18).abs() < 1e-4 && (found.high - 0.451_29).abs() < 1e-4,
        "{found:?}"
    );
}

/// Two models' answers on two corpora, at one accuracy. They agree on a share of the people.
fn two_models(
    random: &mut Stream,
    sizes: &[usize],
    [accuracy, correlation, agreement]: [f64; 3],
) -> [[Vec<fer_audit::record::evidence::Answer>; 2]; 2] {
    let mut models = [[vec![], vec![]], [vec![], vec![]]];
    for (corpus, &images) in
        (0..2).flat_map(|corpus| sizes.iter().map(move |images| (corpus, images)))
    {
        let first = person(random, images, accuracy, correlation);
        let second = if random.random_bool(agreement) {
            first.clone()
        } else {
            person(random, images, accuracy, correlation)
        };
        for (model, right) in models.iter_mut().zip([first, second]) {
            right.into_iter().for_each(|right| {
                let label = Emotion::ALL[model[corpus].len() % 7];
                model[corpus].push(right_unless(right == 0.0, label));
            });
        }
    }
    models
}

fn manifest_of(
    sizes: &[usize],
) -> (
    std::sync::Arc<fer_audit::record::manifest::Manifest>,
    fer_audit::util::digest::Digest,
) {
    let people = sizes
        .iter()
        .enumerate()
        .flat_map(|(person, &images)| std::iter::repeat_n(person, images));
    scripted::manifest(
        &people
            .zip(Emotion::ALL.into_iter().cycle())
            .collect::<Vec<_>>(),
    )
}

fn share(runs: u32, happens: impl Fn(u32) -> bool + Sync) -> f64 {
    (0..runs)
        .into_par_iter()
        .filter(|&run| happens(run))
        .count() as f64
        / f64::from(runs)
}

/// It is as good as its baseline, has a balanced accuracy 10 points over the floor, and answers every image.
#[test]
fn a_candidate_that_is_ten_points_clear_passes() {
    let (sizes, accuracy) = ([7; 200], 1.0 / 7.0 + 0.4 * 6.0 / 7.0 + 0.1);
    let manifest = manifest_of(&sizes);
    let passes = |correlation: f64, agreement: f64| {
        let passes = share(RUNS, |run| {
            let [ours, baseline] = two_models(
                &mut random::stream("power", &[run]),
                &sizes,
                [accuracy, correlation, agreement],
            );
            scripted::report(&scripted::evidence(&manifest, ours, Some(baseline)))
                .judgement
                .verdict
                == Verdict::Pass
        });
        println!(
            "correlation {correlation}, agreeing with the baseline on {agreement} of people: passed {passes}"
        );
        passes
    };
    assert!(
        [(0.1, 0.5), (0.3, 0.5), (0.1, 0.0)]
            .into_iter()
            .all(|(correlation, agreement)| passes(correlation, agreement) >= 0.9)
    );
    // If the two find quite different people hard, the gap is least certain, and 90% is not reached.
    assert!(passes(0.3, 0.0) >= 0.75);
}

#[test]
fn diff_seldom_raises_a_false_alarm() {
    let runs = 500;
    for people in [10, 30, 200, 1000] {
        let settings = [false, true].into_iter().flat_map(|uneven| {
            [[0.6, 0.1], [0.6, 0.3], [0.95, 0.1], [0.95, 0.3]].map(|rest| (uneven, rest))
        });
        let alarms = settings.map(|(uneven, [accuracy, correlation])| {
            let mut random = random::stream("sizes", &[people]);
            let size = |_| {
                if uneven {
                    (-14.0 * random.random::<f64>().ln()).ceil() as usize
                } else {
                    14
                }
            };
            let sizes: Vec<_> = (0..people).map(size).collect();
            let manifest = manifest_of(&sizes);
            // These name the cells. The test itself is made from the answers.
            let [any, _] = two_models(&mut random, &sizes, [accuracy, correlation, 0.5]);
            let cells = scripted::report(&scripted::evidence(&manifest, any, None)).cells;
            share(runs, |run| {
                let mut random = random::stream("alarms", &[run, people, u32::from(uneven)]);
                let [old, new] =
                    two_models(&mut random, &sizes, [accuracy, correlation, 0.5]).map(|answers| {
                        let evidence = scripted::evidence(&manifest, answers, None);
                        Audit {
                            folder: String::new(),
                            evidence,
                            verdict: Verdict::Pass,
                            cells: cells.clone(),
                        }
                    });
                Diff::new(&old, &new, None).unwrap().regressed
            })
        });
        let most = alarms.fold(0.0, f64::max);
        println!("{people} people: false alarms in at most {most} of {runs} runs");
        assert!(most <= 0.05);
    }
}
