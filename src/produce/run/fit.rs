//! The images that each fit of a plan learns from and is scored on, whoever does the learning.

use std::collections::BTreeMap;

use super::Runner;
use crate::cache::tasks::Task;
use crate::data::workspace::{Part, Parts, Test, Train, Validation, Workspace};
use crate::record::evidence::Run;
use crate::record::protocol::{Plan, Sources};
use crate::util::digest::Digest;

/// One fit, or all of a predictor's work, which has no sources.
#[derive(Clone)]
pub struct Fit<'a> {
    pub names: Sources,
    pub seed: u32,
    pub fold: Option<usize>,
    /// In the order of `names`.
    pub train: Vec<&'a Part<Train>>,
    pub validation: Vec<&'a Part<Validation>>,
    pub targets: Vec<&'a Part<Test>>,
    /// Covers each source's images, and how their faces are prepared.
    pub data: Vec<[Digest; 3]>,
    /// The same for each target.
    tests: Vec<[Digest; 2]>,
}

impl<'a> Runner<'a> {
    pub fn fits(&self, plan: &Plan) -> Vec<Fit<'a>> {
        let (workspace, mut all) = (self.workspace, Vec::new());
        let sides = |name: &str| &workspace.sides[workspace.place(name)];
        for (names, mut targets) in plan.source_sets() {
            // A cross-validated corpus is scored on itself by one fit for each fold.
            let own = names
                .first()
                .filter(|&name| !sides(name).folds.is_empty() && targets.remove(name.as_str()));
            for seed in 0..plan.seeds {
                let others: Vec<_> = targets.iter().map(|name| &sides(name).test).collect();
                all.extend((!others.is_empty()).then(|| self.fit(names, seed, others)));
                for (fold, sides) in own
                    .iter()
                    .flat_map(|name| sides(name).folds.iter().enumerate())
                {
                    all.push(Fit {
                        fold: Some(fold),
                        ..self.on(names, &[sides], seed, vec![&sides.test])
                    });
                }
            }
        }
        all
    }

    pub(super) fn fit(&self, names: &Sources, seed: u32, targets: Vec<&'a Part<Test>>) -> Fit<'a> {
        let sources: Vec<_> = names
            .iter()
            .map(|name| &self.workspace.sides[self.workspace.place(name)])
            .collect();
        self.on(names, &sources, seed, targets)
    }

    fn on(
        &self,
        names: &Sources,
        sources: &[&'a Parts],
        seed: u32,
        targets: Vec<&'a Part<Test>>,
    ) -> Fit<'a> {
        let method = |corpus: usize| self.preparer.method(&self.workspace.corpora[corpus]);
        let data = sources.iter().map(|sides| {
            [
                sides.train.digest,
                sides.validation.digest,
                method(sides.train.corpus),
            ]
        });
        Fit {
            names: names.clone(),
            seed,
            fold: None,
            train: sources.iter().map(|sides| &sides.train).collect(),
            validation: sources.iter().map(|sides| &sides.validation).collect(),
            data: data.collect(),
            tests: targets
                .iter()
                .map(|part| [part.digest, method(part.corpus)])
                .collect(),
            targets,
        }
    }
}

impl Fit<'_> {
    pub fn training_images(&self) -> usize {
        self.train.iter().map(|part| part.indices().len()).sum()
    }

    /// Every corpus that it reads.
    pub fn corpora(&self) -> impl Iterator<Item = usize> {
        self.train
            .iter()
            .map(|part| part.corpus)
            .chain(self.targets.iter().map(|part| part.corpus))
    }

    /// For each target, the key of what the model with this key answered on it.
    pub fn keys(&self, model: Digest) -> Vec<Digest> {
        self.tests
            .iter()
            .map(|&[images, method]| Digest::of_value(&[model, images, method]))
            .collect()
    }

    pub fn title(&self, candidate: &str) -> String {
        if self.names.is_empty() {
            return candidate.to_owned();
        }
        let fold = self
            .fold
            .map(|fold| format!(", fold {fold}"))
            .unwrap_or_default();
        format!(
            "{candidate} trained on {}, seed {}{fold}",
            self.names.join("+"),
            self.seed
        )
    }

    /// `model` covers all that bears on the answers, besides the images and the seed.
    pub fn task(&self, candidate: &str, model: Digest, epochs: u32) -> Task {
        let id = Digest::of_value(&(model, &self.data, self.seed));
        let passes = self.training_images() as u64 * u64::from(epochs);
        Task {
            name: self.title(candidate),
            id,
            results: self.keys(id),
            passes,
        }
    }
}

/// Puts each run's values in the order of its target's test images, from one fit or from all its folds.
pub struct Runs<Value, Packed> {
    pack: fn(Vec<Value>) -> Packed,
    whole: BTreeMap<Run, Packed>,
    folded: BTreeMap<Run, Vec<(usize, Value)>>,
}

impl<Value, Packed> Runs<Value, Packed> {
    pub fn new(pack: fn(Vec<Value>) -> Packed) -> Self {
        Self {
            pack,
            whole: BTreeMap::new(),
            folded: BTreeMap::new(),
        }
    }

    pub fn add(
        &mut self,
        workspace: &Workspace,
        fit: &Fit,
        target: &Part<Test>,
        values: Vec<Value>,
    ) {
        assert_eq!(
            values.len(),
            target.indices().len(),
            "each test image has one value"
        );
        let name = workspace.corpora[target.corpus].name().to_owned();
        let run = Run {
            sources: fit.names.clone(),
            seed: fit.seed,
            target: name,
        };
        if fit.fold.is_some() {
            self.folded
                .entry(run)
                .or_default()
                .extend(target.indices().iter().copied().zip(values));
        } else {
            self.whole.insert(run, (self.pack)(values));
        }
    }

    pub fn finish(mut self) -> BTreeMap<Run, Packed> {
        for (run, mut values) in self.folded {
            values.sort_by_key(|(index, _)| *index);
            self.whole.insert(
                run,
                (self.pack)(values.into_iter().map(|(_, value)| value).collect()),
            );
        }
        self.whole
    }
}
