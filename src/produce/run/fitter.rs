//! Trains and scores the fits of one recipe.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde::de::IgnoredAny;

use super::cost::Cost;
use super::outcome::Scored;
use super::{Fit, Runner};
use crate::cache::store::Kind;
use crate::cache::tasks::Task;
use crate::data::workspace::Workspace;
use crate::engine::Device;
use crate::nn::model::{Architecture, State};
use crate::produce::candidate::Learner;
use crate::produce::train::{Event, Examples, Inputs, TrainingLoop};
use crate::record::evidence::{DeviceKind, History};
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::progress::Progress;
use crate::util::{events, lanes, text};

/// An epoch gets a line of its own if it is expected to take longer than this.
const SLOW_EPOCH_SECONDS: f64 = 5.0;

/// One recipe on a runner's devices: all that is needed to key, estimate and do its fits.
pub struct Fitter<'a> {
    /// Has the workspace and the devices.
    pub runner: &'a Runner<'a>,
    /// The recipe with its weights.
    pub learner: &'a Learner,
    /// The learner's digest.
    pub model: Digest,
    /// The kind of device under which results are stored.
    pub device_kind: DeviceKind,
    /// The candidate's name.
    name: &'a str,
}

impl<'a> Fitter<'a> {
    /// A fitter for the candidate called `name`.
    pub fn new(runner: &'a Runner<'a>, name: &'a str, learner: &'a Learner) -> Self {
        Self {
            runner,
            learner,
            model: learner.digest(),
            device_kind: runner.device_kind(&learner.trunk),
            name,
        }
    }

    /// The cache key of a fit's trained network, and of its checkpoint until then.
    pub fn key(&self, fit: &Fit) -> Digest {
        self.key_on(fit, &self.device_kind)
    }

    /// What [`Self::key`] would be on this kind of device.
    pub fn key_on(&self, fit: &Fit, device_kind: &DeviceKind) -> Digest {
        let numerics = self.learner.settings.objective.numerics();
        fit.network_key(self.model, numerics, device_kind)
    }

    /// A fit as a piece of a stored plan.
    pub fn task(&self, fit: &Fit) -> Task {
        fit.task(self.name, self.model, self.learner.settings.epochs)
    }

    /// The devices on which the trunk runs.
    pub fn trunk_devices(&self) -> &'a [Device] {
        self.learner.trunk.devices(self.runner.devices)
    }

    /// The devices that will train so many fits. A classifier alone is trained on the CPU.
    pub fn training_devices(&self, fits: usize) -> &'a [Device] {
        if self.learner.is_frozen() {
            return &[Device::Cpu];
        }
        let devices = self.runner.devices;
        &devices[..devices.len().min(fits)]
    }

    /// The fits whose answers the cache lacks. Each of the others gets its receipts.
    pub fn unfinished<'f>(&self, fits: &'f [Fit<'f>]) -> Result<Vec<&'f Fit<'f>>> {
        let mut unfinished = Vec::new();
        for fit in fits {
            if self.is_scored(fit)? {
                self.runner.confirm(&self.task(fit), &self.device_kind)?;
            } else {
                unfinished.push(fit);
            }
        }
        Ok(unfinished)
    }

    fn is_scored(&self, fit: &Fit) -> Result<bool> {
        let store = &self.runner.workspace.store;
        for key in fit.answer_keys(self.key(fit)) {
            if store.get::<IgnoredAny>(Kind::Answers, key)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Groups the fits that share their inputs, with the longest first in each group.
    ///
    /// That is all of them, unless the trunk is frozen and random: it then differs by seed, and so do its features.
    pub fn groups<'f>(&self, mut fits: Vec<&'f Fit<'f>>) -> Vec<Vec<&'f Fit<'f>>> {
        let is_frozen = self.learner.is_frozen();
        let group_of = |fit: &Fit| is_frozen.then(|| self.learner.trunk_seed(fit.seed));
        fits.sort_by_key(|fit| (group_of(fit), Reverse(fit.training_images())));
        fits.chunk_by(|one, other| group_of(one) == group_of(other))
            .map(<[_]>::to_vec)
            .collect()
    }

    /// The faces or the features that one group reads. `advance` is told how many images' features were computed.
    pub fn inputs(&self, group: &[&Fit], advance: &(dyn Fn(usize) + Sync)) -> Result<Inputs> {
        if self.learner.is_frozen() {
            return Ok(Inputs::Features(self.features(group, advance)?));
        }
        let size = self.learner.settings.size();
        let corpora: BTreeSet<_> = group.iter().flat_map(|fit| fit.corpora()).collect();
        let mut faces = HashMap::new();
        for corpus in corpora {
            faces.insert(corpus, self.runner.faces(corpus, size)?);
        }
        Ok(Inputs::Faces(faces))
    }

    /// Trains and scores these fits, several at a time.
    pub fn fit_all(&self, fits: Vec<&Fit>, cost: Cost, progress: &Progress) -> Result<()> {
        for group in self.groups(fits) {
            self.fit_group(&group, cost, progress)?;
        }
        Ok(())
    }

    fn fit_group(&self, group: &[&Fit], cost: Cost, progress: &Progress) -> Result<()> {
        let advance = |images: usize| progress.advance(images as f64 * cost.feature);
        let inputs = self.inputs(group, &advance)?;
        let devices = self.training_devices(group.len());

        // A GPU keeps the faces in its own memory for as long as this guard lives.
        let faces = inputs.face_runs();
        let batch = self.learner.settings.largest_batch();
        let activations = self.learner.trunk.architecture().activations() * batch;
        let fits_per_device = cost.lanes.div_ceil(devices.len());
        let _held = lanes::map(devices, devices.len(), |_, device| {
            device.hold_faces(&faces, fits_per_device, activations)
        })?;

        lanes::map(group, cost.lanes, |lane, fit| {
            let device = &devices[lane % devices.len()];
            let task = self.task(fit);
            task.run(&self.runner.workspace.store, || {
                let listener = |event: Event| self.report(fit, event, cost, progress);
                self.fit_one(fit, &inputs, device, &listener)?;
                self.runner.confirm(&task, &self.device_kind)
            })
        })?;
        Ok(())
    }

    /// Trains one fit, unless the cache has its network, and stores its answers on each target.
    fn fit_one(
        &self,
        fit: &Fit,
        inputs: &Inputs,
        device: &Device,
        listener: &dyn Fn(Event),
    ) -> Result<()> {
        let Workspace { corpora, store, .. } = self.runner.workspace;
        let learner = self.learner;
        let title = fit.title(self.name);
        let whole = learner.trunk.architecture();
        let head = Architecture::head_only(whole.features());
        let training = TrainingLoop {
            recipe: &learner.settings,
            architecture: if learner.is_frozen() { &head } else { whole },
            device,
            store,
            key: self.key(fit),
            seed: fit.seed,
            batch: learner.settings.batch(fit.train.len()),
            title: format!("{}: {title}", learner.path.display()),
            listener,
        };
        let initial_state = || {
            if learner.is_frozen() {
                State::zeros(&head)
            } else {
                learner
                    .initial_state(fit.seed)
                    .with_new_head(whole, fit.seed)
            }
        };
        let train = Examples::new(fit.train.iter().copied(), corpora, inputs);
        let validation = Examples::new(fit.validation.iter().copied(), corpora, inputs);
        let mut trained = training.run(initial_state, &train, &validation)?;
        fit.check_history(&trained.history, self.name, learner, self.runner.workspace)?;

        for (&target, key) in fit.targets.iter().zip(fit.answer_keys(training.key)) {
            let test = Examples::new([target], corpora, inputs);
            let scored = Scored {
                history: trained.history.clone(),
                answers: training.answers(&mut trained.network, &test, None)?,
            };
            store.put(Kind::Answers, key, &scored, &[])?;
        }
        let kept = self.describe_epoch(&trained.history, trained.history.chosen_epoch);
        let tie = describe_tie(&trained.history, fit.validation_images());
        events::note(format_args!("scored {title}: kept {kept}{tie}"));
        Ok(())
    }

    /// Shows how far a fit has come.
    fn report(&self, fit: &Fit, event: Event, cost: Cost, progress: &Progress) {
        match event {
            Event::Trained(images) => progress.advance(images as f64 * cost.training),
            Event::Evaluated(images) => progress.advance(images as f64 * cost.evaluation),
            Event::Epoch(history) => {
                if fit.training_images() as f64 * cost.training > SLOW_EPOCH_SECONDS {
                    let epoch = self.describe_epoch(history, history.losses.len());
                    events::note(format_args!("{}: {epoch}", fit.title(self.name)));
                }
            }
        }
    }

    /// `epoch` counts from 1.
    fn describe_epoch(&self, history: &History, epoch: usize) -> String {
        let epochs = self.learner.settings.epochs;
        let loss = history.losses[epoch - 1];
        let accuracy = 100.0 * history.validation_accuracies[epoch - 1];
        format!("epoch {epoch} of {epochs}, loss {loss:.3}, validation {accuracy:.1}%")
    }
}

/// A clause to say that a tie chose the epoch, or nothing.
fn describe_tie(history: &History, validation_images: usize) -> String {
    let tied = history.best_epochs();
    if tied < 2 {
        return String::new();
    }
    let images = text::count(validation_images, "validation image");
    format!("; it is the first of {tied} epochs that tie on {images}")
}
