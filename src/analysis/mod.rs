//! Scores and intervals, as pure functions of the evidence.

pub mod interval;
mod metrics;

use serde::Serialize;

use self::interval::{Difference, Estimate, Interval, Share};
pub use self::metrics::Metrics;
use crate::corpus::{self, Manifest};
use crate::emotion::Emotion;
use crate::evidence::{Answer, Answers, Evidence, Run};
use crate::protocol::{Cell, Condition, Exposure, Sources};

/// Intervals are at 95% unless they say otherwise.
pub const ALPHA: f64 = 0.05;

/// One corpus's test images, and its baseline on them.
pub struct Target {
    pub name: String,
    pub labels: Vec<Emotion>,
    clusters: Vec<usize>,
    /// `None` where the corpus names neither people nor videos.
    pub people: Option<usize>,
    baseline: Option<(Vec<f64>, Interval)>,
}

/// One cell's scores, averaged over seeds.
#[derive(Serialize)]
pub struct Scores {
    pub condition: Condition,
    pub sources: Sources,
    pub target: String,
    pub exposure: Exposure,
    pub images: usize,
    pub no_face: usize,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub accuracy_interval: Interval,
    /// The sample deviation over seeds, which the intervals do not include.
    pub accuracy_sd: Option<f64>,
    pub baseline_accuracy: Option<f64>,
    /// The baseline's accuracy less this cell's, on the same images.
    pub gap: Option<Interval>,
}

/// What a policy weighs in one cell.
pub struct Estimates {
    pub exposure: Exposure,
    pub gap: Option<Difference>,
    pub balanced_accuracy: Share,
    pub coverage: Share,
}

fn seeds_of<'a>(answers: &'a Answers, sources: &Sources, target: &str) -> Vec<&'a [Answer]> {
    (0..)
        .map_while(|seed| answers.get(&Run { sources: sources.clone(), seed, target: target.to_owned() }))
        .map(Vec::as_slice)
        .collect()
}

impl Target {
    pub fn new(name: &str, manifest: &Manifest, baselines: &Answers) -> Self {
        let clusters = corpus::clusters(manifest.tests().map(|entry| &entry.facts));
        let is_known = manifest.tests().any(|entry| entry.facts.person.is_some() || entry.facts.video.is_some());
        let people = clusters.iter().max().filter(|_| is_known).map(|last| last + 1);
        let mut target = Self {
            name: name.to_owned(),
            labels: manifest.tests().map(|entry| entry.label).collect(),
            clusters,
            people,
            baseline: None,
        };
        let seeds = seeds_of(baselines, &vec![name.to_owned()], name);
        if !seeds.is_empty() {
            let right = target.rightness(&seeds);
            let accuracy = Share::plain(&right, &target.clusters).interval(ALPHA);
            target.baseline = Some((right, accuracy));
        }
        target
    }

    pub fn baseline_accuracy(&self) -> Option<Interval> {
        self.baseline.as_ref().map(|(_, accuracy)| *accuracy)
    }

    /// The test images of each class that has any.
    pub fn classes(&self) -> impl Iterator<Item = (Emotion, usize)> {
        Emotion::ALL
            .into_iter()
            .map(|class| (class, self.labels.iter().filter(|&&label| label == class).count()))
            .filter(|&(_, count)| count > 0)
    }

    /// The accuracy of always naming the commonest class.
    pub fn majority(&self) -> f64 {
        self.classes().map(|(_, count)| count).max().unwrap_or_default() as f64 / self.labels.len() as f64
    }

    /// For each image, the share of seeds whose answer passes `test`.
    fn shares(&self, seeds: &[&[Answer]], test: impl Fn(Answer, Emotion) -> bool) -> Vec<f64> {
        let share = |(image, &label)| {
            seeds.iter().filter(|answers: &&&[Answer]| test(answers[image], label)).count() as f64 / seeds.len() as f64
        };
        (0_usize..).zip(&self.labels).map(share).collect()
    }

    fn rightness(&self, seeds: &[&[Answer]]) -> Vec<f64> {
        self.shares(seeds, |answer, label| answer.predicted() == Some(label))
    }

    fn gap(&self, right: &[f64]) -> Option<Difference> {
        self.baseline.as_ref().map(|(baseline, _)| Difference::new(baseline, right, &self.clusters))
    }

    pub fn scores(&self, cell: &Cell, evidence: &Evidence) -> Scores {
        let seeds = seeds_of(&evidence.answers, &cell.sources, &self.name);
        let (each, right): (Vec<_>, _) =
            (seeds.iter().map(|answers| Metrics::of(&self.labels, answers)).collect(), self.rightness(&seeds));
        let metrics = Metrics::mean(&each);
        let squares: f64 = each.iter().map(|one| (one.accuracy - metrics.accuracy).powi(2)).sum();
        Scores {
            condition: cell.condition,
            sources: cell.sources.clone(),
            target: self.name.clone(),
            exposure: evidence.header.design.exposure(cell),
            images: self.labels.len(),
            no_face: self
                .shares(&seeds, |answer, _| answer == Answer::NoFace)
                .iter()
                .filter(|&&share| share > 0.0)
                .count(),
            metrics,
            accuracy_interval: Share::plain(&right, &self.clusters).interval(ALPHA),
            accuracy_sd: (each.len() > 1).then(|| (squares / (each.len() - 1) as f64).sqrt()),
            baseline_accuracy: self.baseline_accuracy().map(|accuracy| accuracy.value),
            gap: self.gap(&right).map(|gap| gap.interval(ALPHA)),
        }
    }

    pub fn estimates(&self, cell: &Cell, evidence: &Evidence) -> Estimates {
        let seeds = seeds_of(&evidence.answers, &cell.sources, &self.name);
        let right = self.rightness(&seeds);
        Estimates {
            exposure: evidence.header.design.exposure(cell),
            gap: self.gap(&right),
            balanced_accuracy: Share::new(&right, &self.clusters, |image| self.labels[image].index()),
            coverage: Share::plain(&self.shares(&seeds, |answer, _| answer.predicted().is_some()), &self.clusters),
        }
    }
}
