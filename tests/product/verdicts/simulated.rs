//! Simulated audits: corpora of any shape, and models of any accuracy.

use std::collections::BTreeMap;
use std::sync::Arc;

use fer_audit::internals::{
    Answer, Design, Emotion, Evidence, Facts, Judgement, Leak, Policy, Run, Stream, TestImage,
    TestSet,
};
use rand::RngExt;
use rand_distr::{Beta, StandardNormal};

use crate::scripted::{self, right_unless};

/// The default floor where there are seven classes.
pub const FLOOR: f64 = 1.0 / 7.0 + 0.4 * 6.0 / 7.0;
/// The chance that a seed finds an image as hard as the model's other seeds do.
const SEEDS_AGREE: f64 = 0.7;

/// How a simulated model does.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub accuracy: f64,
    /// It must be at least the accuracy.
    pub coverage: f64,
    /// The correlation of its results within a person, which are beta-binomial.
    pub correlation: f64,
    pub seeds: u32,
    /// The standard deviation of its true accuracy over seeds.
    pub spread: f64,
}

impl Model {
    /// A model with one seed that answers every image.
    pub const fn of(accuracy: f64) -> Self {
        Self {
            accuracy,
            coverage: 1.0,
            correlation: 0.1,
            seeds: 1,
            spread: 0.0,
        }
    }

    /// The same, trained with so many seeds.
    pub const fn trained(mut self, seeds: u32, spread: f64) -> Self {
        self.seeds = seeds;
        self.spread = spread;
        self
    }

    /// Draws its accuracy on one person.
    fn person(self, random: &mut Stream) -> f64 {
        if self.correlation == 0.0 || self.accuracy == 1.0 {
            return self.accuracy;
        }
        let weight = (1.0 - self.correlation) / self.correlation;
        random.sample(Beta::new(self.accuracy * weight, (1.0 - self.accuracy) * weight).unwrap())
    }

    /// A person's accuracy under a seed whose accuracy over all people is higher by `luck`.
    fn shifted(self, accuracy: f64, luck: f64) -> f64 {
        if luck > 0.0 {
            accuracy + luck * (1.0 - accuracy) / (1.0 - self.accuracy)
        } else {
            accuracy + luck * accuracy / self.accuracy
        }
    }
}

/// One corpus's test images, and each seed's answers for them.
#[derive(Clone)]
pub struct Corpus {
    pub images: Vec<TestImage>,
    /// Who each image really shows, whatever its facts say.
    people: Vec<usize>,
    pub is_independent: bool,
    pub is_declared: bool,
    /// The place of the corpus that it is a second listing of.
    pub twin_of: Option<usize>,
    pub candidate: Vec<Vec<Answer>>,
    /// With none, the corpus is a target only.
    pub baseline: Vec<Vec<Answer>>,
}

impl Corpus {
    /// So many people with so many images each, whose labels go round the classes.
    pub fn new(people: usize, images_each: usize) -> Self {
        let image = |n: usize| (n / images_each, Emotion::ALL[n % 7]);
        Self::of((0..people * images_each).map(image))
    }

    /// Each image is given as its person and its label. People are in two groups by the attribute `side`.
    pub fn of(images: impl Iterator<Item = (usize, Emotion)>) -> Self {
        let (people, labels): (Vec<_>, Vec<_>) = images.unzip();
        let image = |(person, label): (&usize, Emotion)| TestImage {
            path: String::new(),
            label,
            facts: Facts {
                person: Some(person.to_string()),
                attributes: vec![("side".into(), (person % 2).to_string())],
                ..Facts::default()
            },
            copy_of: None,
        };
        Self {
            images: people.iter().zip(labels).map(image).collect(),
            people,
            is_independent: false,
            is_declared: false,
            twin_of: None,
            candidate: Vec::new(),
            baseline: Vec::new(),
        }
    }

    /// The same, naming nobody.
    pub fn unnamed(mut self) -> Self {
        for image in &mut self.images {
            image.facts.person = None;
        }
        self
    }

    /// The same, naming nobody, and with the suite's word that no person recurs.
    pub fn independent(mut self) -> Self {
        self.is_independent = true;
        self.unnamed()
    }

    /// Draws the answers of a candidate, and of a baseline that errs independently of it.
    pub fn answered(
        mut self,
        random: &mut Stream,
        candidate: Model,
        baseline: Option<Model>,
    ) -> Self {
        self.candidate = self.answers(random, candidate);
        self.baseline = baseline.map_or(Vec::new(), |model| self.answers(random, model));
        self
    }

    /// Each person has an accuracy, and each image a difficulty. A seed gets an image right if that is the lower.
    fn answers(&self, random: &mut Stream, model: Model) -> Vec<Vec<Answer>> {
        let people = self.people.iter().max().map_or(0, |last| last + 1);
        let of_people: Vec<_> = (0..people).map(|_| model.person(random)).collect();
        let usual: Vec<f64> = self.images.iter().map(|_| random.random()).collect();
        let declines = (1.0 - model.coverage) / (1.0 - model.accuracy);
        let mut seeds = Vec::new();
        for _ in 0..model.seeds {
            let luck = model.spread * random.sample::<f64, _>(StandardNormal);
            let mut answers = Vec::new();
            for (place, image) in self.images.iter().enumerate() {
                let agrees = random.random_bool(SEEDS_AGREE);
                let difficulty = if agrees {
                    usual[place]
                } else {
                    random.random()
                };
                let is_wrong = difficulty >= model.shifted(of_people[self.people[place]], luck);
                answers.push(if is_wrong && random.random::<f64>() < declines {
                    Answer::NoFace
                } else {
                    right_unless(is_wrong, image.label)
                });
            }
            seeds.push(answers);
        }
        seeds
    }

    /// Adds a copy of an image, with its answers.
    pub fn copy(&mut self, place: usize) {
        let mut copy = self.images[place].clone();
        copy.copy_of = Some(place);
        self.images.push(copy);
        self.people.push(self.people[place]);
        for answers in self.candidate.iter_mut().chain(&mut self.baseline) {
            answers.push(answers[place]);
        }
    }
}

fn name(place: usize) -> String {
    format!("c{place:02}")
}

/// An audit of a program that is already trained.
pub fn predictor(corpora: &[Corpus]) -> Evidence {
    let declared = (0..corpora.len()).filter(|&place| corpora[place].is_declared);
    let trained_on = Some(declared.map(name).collect());
    audit(corpora, Some(Design::Predictor { trained_on }))
}

/// A leave-one-out audit of a recipe.
pub fn learner(corpora: &[Corpus]) -> Evidence {
    audit(corpora, None)
}

fn audit(corpora: &[Corpus], predictor: Option<Design>) -> Evidence {
    let mut evidence = scripted::evidence(
        &scripted::manifest(&[]),
        Default::default(),
        Some(Default::default()),
    );
    let header = &mut evidence.header;
    if let Some(design) = predictor {
        header.design = design;
        header.candidate.kind = "command".into();
    }
    header.candidate.seeds = corpora[0].candidate.len() as u32;
    let baseline_seeds = corpora.iter().map(|corpus| corpus.baseline.len()).max();
    header.baseline.as_mut().unwrap().seeds = baseline_seeds.unwrap() as u32;

    let pattern = header.corpora[0].clone();
    header.corpora.clear();
    evidence.test_sets.clear();
    evidence.baselines.clear();
    for (place, corpus) in corpora.iter().enumerate() {
        let mut record = pattern.clone();
        record.member.name = name(place);
        record.member.target_only = corpus.baseline.is_empty();
        record.independent = corpus.is_independent;
        record.missed_tests = None;
        header.corpora.push(record);
        evidence.test_sets.push(Arc::new(TestSet {
            images: corpus.images.clone(),
            ..TestSet::default()
        }));
        let baseline = runs(&[name(place)], &name(place), &corpus.baseline);
        evidence.baselines.extend(baseline);
        if let Some(twin) = corpus.twin_of {
            header
                .leakage
                .extend([(twin, place), (place, twin)].map(|(a, b)| Leak {
                    a: format!("{}/test", name(a)),
                    b: format!("{}/test", name(b)),
                    near: corpus.images.len(),
                    ..Leak::default()
                }));
        }
    }
    evidence.answers.clear();
    for cell in header.plan().cells {
        let answers = &corpora[header.place(&cell.target)].candidate;
        evidence
            .answers
            .extend(runs(&cell.sources, &cell.target, answers));
    }
    evidence
}

fn runs(sources: &[String], target: &str, seeds: &[Vec<Answer>]) -> BTreeMap<Run, Vec<Answer>> {
    let run = |seed| Run {
        sources: sources.to_vec(),
        seed,
        target: target.to_owned(),
    };
    (0..).map(run).zip(seeds.iter().cloned()).collect()
}

/// Judges evidence by the default policy.
pub fn judged(evidence: &Evidence) -> Judgement {
    Judgement::of(evidence, &Policy::default())
}
