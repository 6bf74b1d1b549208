//! Carries out plans: finds what the store lacks, estimates it, and does it.

mod cost;
mod features;
mod fixed;
mod jobs;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use self::cost::Cost;
use self::jobs::{Job, Scored};
use crate::candidate::Learner;
use crate::engine::Device;
use crate::error::Result;
use crate::evidence::{Answers, FitRecord, History, Run};
use crate::model::{Architecture, State};
use crate::prepare::{Faces, Found, Preparer};
use crate::progress::Progress;
use crate::protocol::{Plan, Sources};
use crate::store::Kind;
use crate::train::recipe::Layers;
use crate::train::{self, Event, Examples, Fit, Inputs};
use crate::workspace::Workspace;
use crate::{lanes, text};

pub struct Runner<'a> {
    pub workspace: &'a Workspace,
    pub preparer: Preparer<'a>,
    /// For each corpus that needs the detector, what it found.
    pub detections: Vec<Option<Vec<Found>>>,
    /// All of one kind.
    pub devices: &'a [Device],
}

/// What one learner answered under one plan.
#[derive(Default)]
pub struct Outcome {
    pub answers: Answers,
    pub fits: Vec<FitRecord>,
}

struct Task<'a> {
    learner: &'a Learner,
    jobs: Vec<Job>,
    cost: Cost,
}

/// Tasks in the order given, under one measure of progress.
pub struct Schedule<'a> {
    runner: &'a Runner<'a>,
    queue: VecDeque<Task<'a>>,
    progress: Progress,
}

impl Schedule<'_> {
    pub fn run_next(&mut self) -> Result<Outcome> {
        let Task { learner, jobs, cost } = self.queue.pop_front().expect("each task is run once");
        self.runner.fit_all(learner, self.runner.unfinished(&jobs)?, cost, &self.progress)?;
        self.runner.collect(&jobs)
    }
}

impl<'a> Runner<'a> {
    pub fn new(workspace: &'a Workspace, devices: &'a [Device]) -> Result<Self> {
        let preparer = Preparer::new(&workspace.suite, &workspace.store)?;
        let detections = workspace.corpora.iter().map(|corpus| preparer.detections(corpus)).collect::<Result<_>>()?;
        Ok(Self { workspace, preparer, detections, devices })
    }

    /// Says how much there is to do. Work that is stored, or that two tasks share, is not counted again.
    pub fn schedule<'s>(&'s self, tasks: &[(&'s Learner, &Plan)]) -> Result<Schedule<'s>> {
        let (mut seen, mut queue, mut seconds) = (HashSet::new(), VecDeque::<Task>::new(), 0.0);
        for &(learner, plan) in tasks {
            let jobs = Job::list(self, learner, plan);
            let needed = self.unfinished(&jobs)?;
            let cost = match queue.iter().find(|task| task.learner.digest() == learner.digest() && task.cost.lanes > 1)
            {
                Some(task) => task.cost,
                None if needed.is_empty() => Cost::default(),
                None => Cost::measure(self, learner, needed.len())?,
            };
            seconds += cost.estimate(self, learner, &needed, &mut seen)?;
            queue.push_back(Task { learner, jobs, cost });
        }
        match queue
            .iter()
            .flat_map(|task| &task.jobs)
            .map(|job| job.key)
            .filter(|key| seen.contains(key))
            .collect::<HashSet<_>>()
            .len()
        {
            0 => text::note("every fit is already in the cache"),
            fits => text::note(format_args!(
                "{} to run on {}: about {}",
                text::count(fits, "fit"),
                self.devices[0],
                text::duration(seconds)
            )),
        }
        Ok(Schedule { runner: self, queue, progress: Progress::new("fitting".into(), seconds) })
    }

    /// The whole network of one fit, which is trained now if the cache lacks it.
    pub fn fitted(&self, learner: &Learner, sources: &Sources, seed: u32) -> Result<State> {
        let (job, store) = (Job::new(self, learner, sources, seed, []), &self.workspace.store);
        if store.get::<History>(Kind::Fits, job.key)?.is_none() {
            let cost = Cost::measure(self, learner, 1)?;
            let progress = Progress::new("fitting".into(), cost.estimate(self, learner, &[&job], &mut HashSet::new())?);
            self.fit_all(learner, vec![&job], cost, &progress)?;
        }
        let record = store.need::<History>(Kind::Fits, job.key)?;
        if learner.settings.train == Layers::All {
            return Ok(train::take_state(&learner.architecture, &mut record.data()));
        }
        let mut state = learner.trunk(seed);
        state.parameters[learner.architecture.head()].copy_from_slice(record.data());
        Ok(state)
    }

    fn unfinished<'j>(&self, jobs: &'j [Job]) -> Result<Vec<&'j Job>> {
        jobs.iter()
            .map(|job| Ok((!job.is_scored(&self.workspace.store)?).then_some(job)))
            .filter_map(Result::transpose)
            .collect()
    }

    fn faces(&self, corpus: usize, side: usize) -> Result<Faces> {
        self.preparer.faces(&self.workspace.corpora[corpus], self.detections[corpus].as_deref(), side)
    }

    fn fit_all(&self, learner: &Learner, mut jobs: Vec<&Job>, cost: Cost, progress: &Progress) -> Result<()> {
        // Frozen random trunks differ by seed, so each seed's fits have features of their own.
        let frozen = learner.settings.train == Layers::Head;
        let trunk = |job: &Job| if frozen { learner.trunk_seed(job.seed) } else { 0 };
        jobs.sort_by_key(|job| (trunk(job), std::cmp::Reverse(job.training_images)));
        for jobs in jobs.chunk_by(|one, other| trunk(one) == trunk(other)) {
            let inputs = if frozen {
                Inputs::Features(features::compute(self, learner, jobs, &|images| {
                    progress.advance(images as f64 * cost.feature)
                })?)
            } else {
                let corpora: BTreeSet<_> = jobs.iter().flat_map(|job| job.corpora()).collect();
                let faces =
                    corpora.into_iter().map(|corpus| Ok((corpus, self.faces(corpus, learner.settings.side())?)));
                Inputs::Faces(faces.collect::<Result<HashMap<_, _>>>()?)
            };
            let devices = if frozen { &[Device::Cpu] } else { self.devices };
            lanes::map(jobs, cost.lanes, |lane, job| {
                self.fit_one(learner, job, &inputs, &devices[lane % devices.len()], cost, progress)
            })?;
        }
        Ok(())
    }

    fn fit_one(
        &self,
        learner: &Learner,
        job: &Job,
        inputs: &Inputs,
        device: &Device,
        cost: Cost,
        progress: &Progress,
    ) -> Result<()> {
        let (Workspace { corpora, sides, store, .. }, recipe) = (self.workspace, &learner.settings);
        let (frozen, head) = (recipe.train == Layers::Head, Architecture::head_only(learner.architecture.features()));
        let name = format!("{}, seed {}", job.names.join("+"), job.seed);
        let epoch_line = |history: &History, epoch: usize| {
            let (loss, accuracy) = (history.losses[epoch - 1], 100.0 * history.validation_accuracies[epoch - 1]);
            format!("epoch {epoch} of {}, loss {loss:.3}, validation {accuracy:.1}%", recipe.epochs)
        };
        let listener = |event: Event| match event {
            Event::Trained(images) => progress.advance(images as f64 * cost.training),
            Event::Evaluated(images) => progress.advance(images as f64 * cost.evaluation),
            Event::Epoch(history) if job.training_images as f64 * cost.training > 5.0 => {
                progress.note(format_args!("{name}: {}", epoch_line(history, history.losses.len())));
            }
            Event::Epoch(_) => {}
        };
        let fit = Fit {
            recipe,
            architecture: if frozen { &head } else { &learner.architecture },
            device,
            store,
            key: job.key,
            seed: job.seed,
            batch: recipe.batch(job.sources.len()),
            title: format!("{}: the fit on {name}", learner.file.path.display()),
            listener: &listener,
        };
        let initial = || {
            if frozen {
                State::zeros(&head)
            } else {
                learner.trunk(job.seed).with_new_head(&learner.architecture, job.seed)
            }
        };
        let train = Examples::new(job.sources.iter().map(|&source| &sides[source].train), corpora, inputs);
        let validation = Examples::new(job.sources.iter().map(|&source| &sides[source].validation), corpora, inputs);
        let (state, history) = fit.run(initial, &train, &validation)?;

        let mut network = fit.network(&state)?;
        for &(target, key) in &job.targets {
            let answers = fit.answers(&mut network, &Examples::new([&sides[target].test], corpora, inputs), None)?;
            store.put(Kind::Answers, key, &Scored { history: history.clone(), answers }, &[])?;
        }
        progress.note(format_args!(
            "scored {} trained on {name}: kept {}",
            learner.file.name,
            epoch_line(&history, history.chosen_epoch)
        ));
        Ok(())
    }

    fn collect(&self, jobs: &[Job]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for job in jobs {
            for (number, &(target, key)) in job.targets.iter().enumerate() {
                let Scored { history, answers } = self.workspace.store.need(Kind::Answers, key)?.about;
                let target = self.workspace.corpora[target].name().to_owned();
                outcome.answers.insert(Run { sources: job.names.clone(), seed: job.seed, target }, answers);
                outcome.fits.extend((number == 0).then(|| FitRecord {
                    sources: job.names.clone(),
                    seed: job.seed,
                    history,
                }));
            }
        }
        Ok(outcome)
    }
}
