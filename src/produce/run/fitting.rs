//! Trains and scores the fits of recipes.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cost::Cost;
use super::jobs::{self, Job, Scored};
use super::{Runner, Workload, features};
use crate::cache::store::Kind;
use crate::data::workspace::Workspace;
use crate::engine::Device;
use crate::nn::model::{Architecture, State};
use crate::nn::training::recipe::Layers;
use crate::produce::candidate::Learner;
use crate::produce::train::{self, Event, Examples, Inputs, TrainingLoop};
use crate::record::evidence::{DeviceKind, History};
use crate::record::protocol::Sources;
use crate::util::error::Result;
use crate::util::events;
use crate::util::progress::Progress;
use crate::util::{lanes, text};

impl Runner<'_> {
    fn jobs<'w>(&self, workload: &'w Workload) -> Option<(&'w Learner, Vec<Job<'w>>)> {
        let (learner, name) = (workload.candidate.learner()?, &workload.candidate.file.name);
        Some((
            learner,
            workload
                .fits
                .iter()
                .map(|fit| Job::new(self, name, learner, fit))
                .collect(),
        ))
    }

    /// Says how much there is to do, and does it. Work that is stored, or that two recipes share, counts once.
    pub(super) fn fit_recipes(&self, workloads: &[&Workload]) -> Result<()> {
        let recipes: Vec<_> = workloads
            .iter()
            .filter_map(|workload| self.jobs(workload))
            .collect();
        let (mut counted, mut fits, mut costs, mut seconds) =
            (HashSet::new(), HashSet::new(), Vec::new(), 0.0);
        for (learner, jobs) in &recipes {
            let needed = self.unfinished(jobs)?;
            self.check_devices(learner, &needed)?;
            let known = recipes
                .iter()
                .zip(&costs)
                .find(|((other, _), cost): &(_, &Cost)| {
                    other.digest() == learner.digest() && cost.lanes > 1
                });
            let cost = match known {
                Some((_, &cost)) => cost,
                None if needed.is_empty() => Cost::default(),
                None => Cost::measure(self, learner, needed.len())?,
            };
            seconds += cost.estimate(self, learner, &needed, &mut counted)?;
            fits.extend(needed.iter().map(|job| job.key));
            costs.push(cost);
        }
        if !fits.is_empty() {
            let (fits, time) = (text::count(fits.len(), "fit"), text::duration(seconds));
            events::note(format_args!(
                "{fits} to run on {}: about {time}",
                self.devices[0]
            ));
        } else if !recipes.is_empty() {
            events::note("every fit is already in the cache");
        }
        let progress = Progress::new("fitting".into(), seconds);
        for ((learner, jobs), cost) in recipes.iter().zip(costs) {
            self.fit_all(learner, self.unfinished(jobs)?, cost, &progress)?;
        }
        Ok(())
    }

    /// Makes the faces, and a frozen trunk's features, that these fits share.
    pub fn prepare(&self, workload: &Workload) -> Result<()> {
        let Some((learner, jobs)) = self.jobs(workload) else {
            return Ok(());
        };
        for jobs in groups(learner, self.unfinished(&jobs)?) {
            self.inputs(learner, &jobs, &|_| ())?;
        }
        Ok(())
    }

    /// The whole network of one fit, which is trained now if the cache lacks it.
    pub fn fitted(
        &self,
        name: &str,
        learner: &Learner,
        sources: &Sources,
        seed: u32,
    ) -> Result<State> {
        let (fit, store) = (self.fit(sources, seed, Vec::new()), &self.workspace.store);
        let mut job = Job::new(self, name, learner, &fit);
        if let Some(device_kind) = self.last_device_kind(name, learner, sources, seed)? {
            let numerics = learner.settings.objective.numerics();
            let key = jobs::key(learner.digest(), numerics, &fit, &device_kind);
            if store.get::<History>(Kind::Fits, key)?.is_some() {
                job = Job {
                    key,
                    device_kind,
                    ..job
                };
            }
        }
        events::note(format_args!("the fit is of {}", job.device_kind.device));
        if store.get::<History>(Kind::Fits, job.key)?.is_none() {
            self.check_devices(learner, &[&job])?;
            let cost = Cost::measure(self, learner, 1)?;
            let progress = Progress::new(
                "fitting".into(),
                cost.estimate(self, learner, &[&job], &mut HashSet::new())?,
            );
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

    /// The kind of device on which an audit last ran this fit, if any did.
    fn last_device_kind(
        &self,
        name: &str,
        learner: &Learner,
        sources: &Sources,
        seed: u32,
    ) -> Result<Option<DeviceKind>> {
        let targets = self
            .workspace
            .sides
            .iter()
            .map(|sides| &sides.test)
            .collect();
        let fit = self.fit(sources, seed, targets);
        let store = &self.workspace.store;
        let mut receipts = Job::new(self, name, learner, &fit).task.results;
        receipts.sort_by_cached_key(|&key| {
            store
                .path(Kind::Receipts, key)
                .metadata()
                .and_then(|file| file.modified())
                .ok()
        });
        let latest = *receipts.last().expect("a suite has a corpus");
        Ok(store
            .get::<DeviceKind>(Kind::Receipts, latest)?
            .map(|record| record.about))
    }

    /// The others are confirmed.
    fn unfinished<'j>(&self, jobs: &'j [Job]) -> Result<Vec<&'j Job<'j>>> {
        let mut left = Vec::new();
        for job in jobs {
            if job.is_scored(&self.workspace.store)? {
                self.confirm(&job.task, &job.device_kind)?;
            } else {
                left.push(job);
            }
        }
        Ok(left)
    }

    fn inputs(
        &self,
        learner: &Learner,
        jobs: &[&Job],
        advance: &(dyn Fn(usize) + Sync),
    ) -> Result<Inputs> {
        if learner.settings.train == Layers::Head {
            return Ok(Inputs::Features(features::compute(
                self, learner, jobs, advance,
            )?));
        }
        let corpora: BTreeSet<_> = jobs.iter().flat_map(|job| job.fit.corpora()).collect();
        let faces = corpora
            .into_iter()
            .map(|corpus| Ok((corpus, self.faces(corpus, learner.settings.side())?)));
        Ok(Inputs::Faces(faces.collect::<Result<HashMap<_, _>>>()?))
    }

    fn fit_all(
        &self,
        learner: &Learner,
        jobs: Vec<&Job>,
        cost: Cost,
        progress: &Progress,
    ) -> Result<()> {
        let devices = if learner.settings.train == Layers::Head {
            &[Device::Cpu]
        } else {
            self.devices
        };
        for jobs in groups(learner, jobs) {
            let inputs = self.inputs(learner, &jobs, &|images| {
                progress.advance(images as f64 * cost.feature)
            })?;
            let devices = &devices[..devices.len().min(jobs.len())];
            let faces = inputs.face_runs();
            let activations = learner.architecture.activations() * learner.settings.largest_batch();
            let fits = cost.lanes.div_ceil(devices.len());
            let _held = lanes::map(devices, devices.len(), |_, device| {
                device.hold_faces(&faces, fits, activations)
            })?;
            lanes::map(&jobs, cost.lanes, |lane, job| {
                job.task.run(&self.workspace.store, || {
                    self.fit_one(
                        learner,
                        job,
                        &inputs,
                        &devices[lane % devices.len()],
                        cost,
                        progress,
                    )?;
                    self.confirm(&job.task, &job.device_kind)
                })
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
        let (Workspace { corpora, store, .. }, recipe) = (self.workspace, &learner.settings);
        let (frozen, head) = (
            recipe.train == Layers::Head,
            Architecture::head_only(learner.architecture.features()),
        );
        let (fit, name) = (job.fit, &job.task.name);
        let epoch_line = |history: &History, epoch: usize| {
            let (loss, accuracy) = (
                history.losses[epoch - 1],
                100.0 * history.validation_accuracies[epoch - 1],
            );
            format!(
                "epoch {epoch} of {}, loss {loss:.3}, validation {accuracy:.1}%",
                recipe.epochs
            )
        };
        let listener = |event: Event| match event {
            Event::Trained(images) => progress.advance(images as f64 * cost.training),
            Event::Evaluated(images) => progress.advance(images as f64 * cost.evaluation),
            Event::Epoch(history) if fit.training_images() as f64 * cost.training > 5.0 => {
                events::note(format_args!(
                    "{name}: {}",
                    epoch_line(history, history.losses.len())
                ));
            }
            Event::Epoch(_) => {}
        };
        let training = TrainingLoop {
            recipe,
            architecture: if frozen { &head } else { &learner.architecture },
            device,
            store,
            key: job.key,
            seed: fit.seed,
            batch: recipe.batch(fit.train.len()),
            title: format!("{}: {name}", learner.path.display()),
            listener: &listener,
        };
        let initial = || match frozen {
            true => State::zeros(&head),
            false => learner
                .trunk(training.seed)
                .with_new_head(&learner.architecture, training.seed),
        };
        let train = Examples::new(fit.train.iter().copied(), corpora, inputs);
        let validation = Examples::new(fit.validation.iter().copied(), corpora, inputs);
        let (mut network, history) = training.run(initial, &train, &validation)?;
        for (&target, key) in fit.targets.iter().zip(fit.keys(job.key)) {
            let answers = training.answers(
                &mut network,
                &Examples::new([target], corpora, inputs),
                None,
            )?;
            store.put(
                Kind::Answers,
                key,
                &Scored {
                    history: history.clone(),
                    answers,
                },
                &[],
            )?;
        }
        events::note(format_args!(
            "scored {name}: kept {}",
            epoch_line(&history, history.chosen_epoch)
        ));
        Ok(())
    }
}

/// Jobs that share their inputs, longest first. Frozen random trunks differ by seed, and so do their features.
fn groups<'j>(learner: &Learner, mut jobs: Vec<&'j Job<'j>>) -> Vec<Vec<&'j Job<'j>>> {
    let trunk = |job: &Job| {
        (learner.settings.train == Layers::Head).then(|| learner.trunk_seed(job.fit.seed))
    };
    jobs.sort_by_key(|job| (trunk(job), std::cmp::Reverse(job.task.passes)));
    jobs.chunk_by(|one, other| trunk(one) == trunk(other))
        .map(<[_]>::to_vec)
        .collect()
}
