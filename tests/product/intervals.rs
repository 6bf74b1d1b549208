//! Seeded simulations of how often intervals hold the truth. `--nocapture` prints the table in the docs.

use fer_audit::internals::{Difference, Estimate, Share, Stream, random};
use rand::RngExt;
use rayon::prelude::*;

const RUNS: u32 = 1000;
const NUMBERS_OF_PEOPLE: [u32; 4] = [10, 30, 200, 1000];
const IMAGES_EACH: usize = 14;

/// How a simulated model does.
#[derive(Clone, Copy)]
struct Model {
    accuracy: f64,
    /// The correlation of its results within a person.
    correlation: f64,
}

impl Model {
    /// Its results on one person's images, 1 for right and 0 for wrong: beta-binomial, by Pólya's urn.
    fn results(self, random: &mut Stream, images: usize) -> Vec<f64> {
        let mut weight = (1.0 - self.correlation) / self.correlation;
        let mut right = self.accuracy * weight;
        let mut results = Vec::with_capacity(images);
        for _ in 0..images {
            let result = f64::from(random.random::<f64>() < right / weight);
            right += result;
            weight += 1.0;
            results.push(result);
        }
        results
    }
}

/// One of the cases that are simulated.
#[derive(Clone, Copy)]
struct Scenario {
    model: Model,
    /// Whether people differ in their numbers of images.
    is_uneven: bool,
}

impl Scenario {
    fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for is_uneven in [false, true] {
            for accuracy in [0.6, 0.95] {
                for correlation in [0.1, 0.3] {
                    let model = Model {
                        accuracy,
                        correlation,
                    };
                    all.push(Self { model, is_uneven });
                }
            }
        }
        all
    }

    /// The number of one person's images.
    fn images(self, random: &mut Stream) -> usize {
        if !self.is_uneven {
            return IMAGES_EACH;
        }
        let exponential = -random.random::<f64>().ln();
        (IMAGES_EACH as f64 * exponential).ceil() as usize
    }
}

/// What one simulated interval did.
struct Outcome {
    holds_truth: bool,
    /// Whether it would pass a candidate that is exactly on the threshold.
    passes: bool,
}

/// The metrics whose intervals [`simulate`] gives, in its order.
const METRICS: [&str; 3] = ["accuracy", "balanced accuracy", "gap"];

fn simulate(scenario: Scenario, people: u32, run: u32) -> [Outcome; 3] {
    let mut random = random::stream("intervals", &[run, people]);
    let accuracy = scenario.model.accuracy;
    // The baseline agrees on half of the people, and is up to 8 points better on the rest.
    let better = Model {
        accuracy: (accuracy + 0.08).min(0.99),
        ..scenario.model
    };
    let true_gap = (better.accuracy - accuracy) / 2.0;

    let mut ours = Vec::new();
    let mut baseline = Vec::new();
    let mut clusters = Vec::new();
    let mut classes = Vec::new();
    for person in 0..people as usize {
        let images = scenario.images(&mut random);
        let results = scenario.model.results(&mut random, images);
        if random.random() {
            baseline.extend_from_slice(&results);
        } else {
            baseline.extend(better.results(&mut random, images));
        }
        ours.extend(results);
        clusters.resize(ours.len(), person);
        classes.resize_with(ours.len(), || skewed_class(&mut random));
    }

    let of_share = |share: Share| {
        let found = share.interval(0.05);
        Outcome {
            holds_truth: (found.low..=found.high).contains(&accuracy),
            passes: found.low >= accuracy,
        }
    };
    let gap = Difference::new(&baseline, &ours, &clusters).interval(0.05);
    [
        of_share(Share::plain(&ours, &clusters)),
        of_share(Share::new(&ours, &clusters, |image| classes[image])),
        Outcome {
            holds_truth: (gap.low..=gap.high).contains(&true_gap),
            passes: gap.high <= true_gap,
        },
    ]
}

/// A class, of which the first are the commonest.
fn skewed_class(random: &mut Stream) -> usize {
    let one = random.random_range(0..7_usize);
    let other = random.random_range(0..7);
    one.min(other)
}

/// The share of runs in which something happens.
fn share_of_runs(runs: u32, happens: impl Fn(u32) -> bool + Sync) -> f64 {
    let count = (0..runs)
        .into_par_iter()
        .filter(|&run| happens(run))
        .count();
    count as f64 / f64::from(runs)
}

#[test]
fn intervals_hold_the_truth_with_few_people_and_near_perfect_scores() {
    for people in NUMBERS_OF_PEOPLE {
        let mut scenarios = Vec::<Vec<_>>::new();
        for scenario in Scenario::all() {
            let runs = (0..RUNS).into_par_iter();
            scenarios.push(runs.map(|run| simulate(scenario, people, run)).collect());
        }
        for (metric, name) in METRICS.into_iter().enumerate() {
            let mut held = 1.0_f64;
            let mut passed = 0.0_f64;
            for runs in &scenarios {
                let outcome = |run: u32| &runs[run as usize][metric];
                held = held.min(share_of_runs(RUNS, |run| outcome(run).holds_truth));
                passed = passed.max(share_of_runs(RUNS, |run| outcome(run).passes));
            }
            println!("{people} people, {name}: held at least {held}, passed at most {passed}");
            assert!(held >= 0.93, "{people} people, {name}: held {held}");
            assert!(passed <= 0.05, "{people} people, {name}: passed {passed}");
        }
    }
}

#[test]
fn with_no_people_it_is_clopper_and_pearsons_interval() {
    let values: Vec<_> = (0..1000).map(|image| f64::from(image < 420)).collect();
    let clusters: Vec<_> = (0..1000).collect();
    let found = Share::plain(&values, &clusters).interval(0.05);
    // From SciPy: binomtest(420, 1000).proportion_ci().
    assert!((found.low - 0.389_18).abs() < 1e-4, "{found:?}");
    assert!((found.high - 0.451_29).abs() < 1e-4, "{found:?}");
}
