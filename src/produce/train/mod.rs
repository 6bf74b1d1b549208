//! One fit: the training loop, its checkpoints, and the fitted network's answers.

mod checkpoint;
mod examples;

use bytemuck::cast_slice;
use rand::RngExt;

pub use self::checkpoint::take_state;
use self::checkpoint::{Clock, state_bytes};
pub use self::examples::{Examples, Features, Inputs, Standardiser};
use crate::cache::store::{Kind, Store};
use crate::data::workspace::{Train, Validation};
use crate::engine::Device;
use crate::nn::model::{Architecture, Input, Network, Output, Snapshot, State};
use crate::nn::training::objective::Batch;
use crate::nn::training::{Recipe, Trainer};
use crate::record::emotion::{CLASSES, Emotion};
use crate::record::evidence::{Answer, History};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::random;

/// Steps between looks at the loss, each of which makes a GPU's queue run dry.
const STEPS_BETWEEN_LOOKS: usize = 128;

pub enum Event<'a> {
    /// This many training images have gone by.
    Trained(usize),
    Evaluated(usize),
    Epoch(&'a History),
}

pub struct TrainingLoop<'a> {
    pub recipe: &'a Recipe,
    pub architecture: &'a Architecture,
    pub device: &'a Device,
    pub store: &'a Store,
    pub key: Digest,
    pub seed: u32,
    pub batch: usize,
    /// How errors name this fit.
    pub title: String,
    pub listener: &'a dyn Fn(Event),
}

/// A fit between two epochs.
struct Unfinished<'a> {
    trainer: Trainer<'a>,
    /// The weights of the epoch with the best validation accuracy so far.
    best: Snapshot,
    history: History,
}

impl<'a> TrainingLoop<'a> {
    /// The network of the epoch with the best validation accuracy: stored, resumed, or trained from `initial`.
    pub fn run(
        &self,
        initial: impl FnOnce() -> State,
        train: &Examples<Train>,
        validation: &Examples<Validation>,
    ) -> Result<(Network<'a>, History)> {
        if let Some(record) = self.store.get::<History>(Kind::Fits, self.key)? {
            let network = self.network(&take_state(self.architecture, &mut record.data()))?;
            return Ok((network, record.about));
        }
        let mut clock = Clock::start()?;
        let mut fit = self.resume(initial, train)?;
        let standardiser = train.standardiser();
        for epoch in fit.history.losses.len() as u32..self.recipe.epochs {
            let loss = self.epoch(&mut fit.trainer, epoch, train, standardiser.as_ref())?;
            let accuracy =
                self.accuracy(&mut fit.trainer.network, validation, standardiser.as_ref())?;
            if fit
                .history
                .validation_accuracies
                .iter()
                .all(|&earlier| accuracy > earlier)
            {
                fit.trainer.network.save_in(fit.best)?;
                fit.history.chosen_epoch = epoch as usize + 1;
            }
            fit.history.losses.push(loss);
            fit.history.validation_accuracies.push(accuracy);
            if epoch + 1 < self.recipe.epochs && clock.is_due() {
                self.store_checkpoint(&mut fit)?;
                clock.restart();
            }
            (self.listener)(Event::Epoch(&fit.history));
        }

        // A weight that is not finite stays so. The outcome therefore does not depend on when checkpoints looked.
        self.finite_state(&mut fit)?;
        let mut network = fit.trainer.network;
        let mut best = network.state_in(fit.best)?;
        if let Some(standardiser) = standardiser {
            standardiser.fold_into(&mut best.parameters[self.architecture.head()]);
        }
        self.store
            .put(Kind::Fits, self.key, &fit.history, &state_bytes(&best))?;
        self.store.discard(Kind::Checkpoints, self.key);
        network.set_state(&best)?;
        Ok((network, fit.history))
    }

    fn network(&self, state: &State) -> Result<Network<'a>> {
        Network::new(
            self.architecture,
            self.device.open()?,
            state,
            self.batch + 1,
        )
    }

    /// The fit as its checkpoint left it, or else at its start.
    fn resume(
        &self,
        initial: impl FnOnce() -> State,
        train: &Examples<Train>,
    ) -> Result<Unfinished<'a>> {
        let sizes: Vec<_> = train
            .list
            .chunk_by(|one, other| one.domain == other.domain)
            .map(<[_]>::len)
            .collect();
        let begin = |current: &State, best: &State| -> Result<Unfinished<'a>> {
            let mut network = self.network(current)?;
            let best = network.new_snapshot(best)?;
            let trainer = Trainer::new(network, self.recipe, &sizes, self.seed)?;
            Ok(Unfinished {
                trainer,
                best,
                history: History::default(),
            })
        };
        let Some(record) = self.store.get::<History>(Kind::Checkpoints, self.key)? else {
            let state = initial();
            return begin(&state, &state);
        };
        let mut values = record.data();
        let current = take_state(self.architecture, &mut values);
        let best = take_state(self.architecture, &mut values);
        let mut fit = begin(&current, &best)?;
        fit.trainer.set_state(values)?;
        fit.history = record.about;
        Ok(fit)
    }

    fn store_checkpoint(&self, fit: &mut Unfinished) -> Result<()> {
        let current = self.finite_state(fit)?;
        let best = fit.trainer.network.state_in(fit.best)?;
        let rest = fit.trainer.state()?;
        let parts = [
            &state_bytes(&current)[..],
            &state_bytes(&best),
            &[cast_slice(&rest)],
        ]
        .concat();
        self.store
            .put(Kind::Checkpoints, self.key, &fit.history, &parts)
    }

    fn finite_state(&self, fit: &mut Unfinished) -> Result<State> {
        let state = fit.trainer.network.state()?;
        if !state.is_finite() {
            return Err(self.diverged("a weight", fit.history.losses.len()));
        }
        Ok(state)
    }

    fn accuracy(
        &self,
        network: &mut Network,
        validation: &Examples<Validation>,
        standardiser: Option<&Standardiser>,
    ) -> Result<f64> {
        let answers = self.answers(network, validation, standardiser)?;
        let pairs = answers.iter().zip(&validation.list);
        let right = pairs
            .filter(|(answer, example)| answer.predicted() == Some(example.label))
            .count();
        Ok(right as f64 / answers.len() as f64)
    }

    /// One epoch, in an order that only the seed and the epoch decide.
    fn epoch(
        &self,
        trainer: &mut Trainer,
        epoch: u32,
        train: &Examples<Train>,
        standardiser: Option<&Standardiser>,
    ) -> Result<f64> {
        let mut random = random::stream("epoch", &[self.seed, epoch]);
        let order = self.recipe.sampler().order(&train.list, &mut random);
        let picks: Vec<_> = order
            .into_iter()
            .map(|place| (place, self.recipe.flip && random.random()))
            .collect();
        // Batch norm cannot train on one image, so a last batch of one joins the batch before it.
        let mut steps = epoch as usize * (picks.len() - 1).div_ceil(self.batch).max(1);
        let (mut rest, mut total, mut unread) = (&picks[..], 0.0, 0);
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(if rest.len() <= self.batch + 1 {
                rest.len()
            } else {
                self.batch
            });
            let (labels, domains) = batch
                .iter()
                .map(|&(place, _)| (train.list[place].label, train.list[place].domain))
                .unzip();
            let described = Batch {
                labels,
                domains,
                rate: self.recipe.rate(epoch),
            };
            let input = train.batch(batch.iter().copied(), standardiser);
            trainer.step(&described, input, steps, &mut random)?;
            (self.listener)(Event::Trained(batch.len()));
            (steps, unread) = (steps + 1, unread + 1);
            // The steps of one look all have the same size, so that the mean weighs every image alike.
            if unread == STEPS_BETWEEN_LOOKS || rest.len() <= self.batch + 1 {
                (total, unread) = (
                    total + f64::from(trainer.network.take_loss()?) * batch.len() as f64,
                    0,
                );
                if !total.is_finite() {
                    return Err(self.diverged("the loss", epoch as usize + 1));
                }
            }
        }
        Ok(total / picks.len() as f64)
    }

    fn diverged(&self, what: &str, epoch: usize) -> Error {
        Error::Input(format!(
            "{}: {what} became NaN or infinite by epoch {epoch}; lower `learning_rate`",
            self.title
        ))
    }

    pub fn answers<Side>(
        &self,
        network: &mut Network,
        examples: &Examples<Side>,
        standardiser: Option<&Standardiser>,
    ) -> Result<Vec<Answer>> {
        let inputs = examples
            .batches(self.batch, standardiser)
            .map(|(input, images)| {
                (self.listener)(Event::Evaluated(images));
                Ok(input)
            });
        predict(network, inputs)?.ok_or_else(|| {
            Error::Input(format!(
                "{}: its scores became NaN or infinite; lower `learning_rate`",
                self.title
            ))
        })
    }
}

/// The most probable class of each image, or `None` if any score is not finite. Of equal scores the first wins.
pub fn predict<'i>(
    network: &mut Network,
    inputs: impl Iterator<Item = Result<Input<'i>>>,
) -> Result<Option<Vec<Answer>>> {
    let mut answers = Vec::new();
    for logits in network.outputs(Output::Logits, inputs)?.chunks(CLASSES) {
        if !logits.iter().all(|logit| logit.is_finite()) {
            return Ok(None);
        }
        let best = (0..CLASSES).fold(0, |best, class| {
            if logits[class] > logits[best] {
                class
            } else {
                best
            }
        });
        let probability = logits
            .iter()
            .map(|logit| (logit - logits[best]).exp())
            .sum::<f32>()
            .recip();
        answers.push(Answer::Ok(
            Emotion::ALL[best],
            Some((probability * 1e4).round() / 1e4),
        ));
    }
    Ok(Some(answers))
}
