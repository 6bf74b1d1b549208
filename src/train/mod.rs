//! One fit: the training loop, its checkpoints, and the fitted network's answers.

mod examples;
pub mod recipe;

use bytemuck::cast_slice;
use rand::RngExt;
use rand::seq::SliceRandom;

pub use self::examples::{Examples, Features, Inputs, Standardiser};
pub use self::recipe::Recipe;
use crate::digest::Digest;
use crate::emotion::{CLASSES, Emotion};
use crate::engine::Device;
use crate::error::{Error, Result};
use crate::evidence::{Answer, History};
use crate::model::{Architecture, Network, Optimiser, State};
use crate::random;
use crate::store::{Kind, Store};
use crate::workspace::{Train, Validation};

/// Steps between looks at the loss, each of which makes a GPU's queue run dry.
const STEPS_BETWEEN_LOOKS: usize = 128;

pub enum Event<'a> {
    /// This many training images have gone by.
    Trained(usize),
    Evaluated(usize),
    Epoch(&'a History),
}

pub struct Fit<'a> {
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

/// The numbers of a record, cut into states and what follows them.
fn take_state(architecture: &Architecture, values: &mut &[f32]) -> State {
    let mut state = State::zeros(architecture);
    for part in [&mut state.parameters, &mut state.statistics] {
        let stored = values.split_off(..part.len()).expect("a record's key covers its architecture");
        part.copy_from_slice(stored);
    }
    state
}

fn state_bytes(state: &State) -> [&[u8]; 2] {
    [cast_slice(&state.parameters), cast_slice(&state.statistics)]
}

impl Fit<'_> {
    /// The weights of the epoch with the best validation accuracy: stored, resumed, or trained from `initial`.
    pub fn run(
        &self,
        initial: impl FnOnce() -> Result<State>,
        train: &Examples<Train>,
        validation: &Examples<Validation>,
    ) -> Result<(State, History)> {
        if let Some(record) = self.store.get::<History>(Kind::Fits, self.key)? {
            return Ok((take_state(self.architecture, &mut record.data()), record.about));
        }
        let optimiser =
            Optimiser { momentum: self.recipe.momentum as f32, weight_decay: self.recipe.weight_decay as f32 };
        let checkpoint = self.store.get::<History>(Kind::Checkpoints, self.key)?;
        let mut stored = checkpoint.as_ref().map(|record| record.data());
        let [start, best] = [(); 2].map(|()| stored.as_mut().map(|values| take_state(self.architecture, values)));
        let start = start.map_or_else(initial, Ok)?;
        let mut network = self.network(&start)?;
        network.start_learning(optimiser, stored)?;
        let (mut best, mut history) =
            (best.unwrap_or(start), checkpoint.map(|record| record.about).unwrap_or_default());

        let standardiser = train.standardiser();
        for epoch in history.losses.len() as u32..self.recipe.epochs {
            history.losses.push(self.epoch(&mut network, epoch, train, standardiser.as_ref())?);
            let state = network.state()?;
            if !state.is_finite() {
                return Err(self.diverged("a weight", epoch));
            }
            let answers = self.answers(&mut network, validation, standardiser.as_ref())?;
            let right = answers
                .iter()
                .zip(&validation.list)
                .filter(|(answer, example)| answer.predicted() == Some(example.label))
                .count();
            let accuracy = right as f64 / answers.len() as f64;
            if history.validation_accuracies.iter().all(|&earlier| accuracy > earlier) {
                (best, history.chosen_epoch) = (state.clone(), epoch as usize + 1);
            }
            history.validation_accuracies.push(accuracy);
            if epoch + 1 < self.recipe.epochs {
                let momenta = network.momenta()?;
                let parts = [&state_bytes(&state)[..], &state_bytes(&best), &[cast_slice(&momenta)]].concat();
                self.store.put(Kind::Checkpoints, self.key, &history, &parts)?;
            }
            (self.listener)(Event::Epoch(&history));
        }
        if let Some(standardiser) = standardiser {
            standardiser.fold_into(&mut best.parameters[self.architecture.head()]);
        }
        self.store.put(Kind::Fits, self.key, &history, &state_bytes(&best))?;
        self.store.discard(Kind::Checkpoints, self.key);
        Ok((best, history))
    }

    pub fn network(&self, state: &State) -> Result<Network<'_>> {
        Network::new(self.architecture, self.device.open()?, state, self.batch + 1)
    }

    /// One pass over the pooled training images, in an order that only the seed and the epoch decide.
    fn epoch(
        &self,
        network: &mut Network,
        epoch: u32,
        train: &Examples<Train>,
        standardiser: Option<&Standardiser>,
    ) -> Result<f64> {
        let mut random = random::stream("epoch", &[self.seed, epoch]);
        let mut picks: Vec<_> =
            (0..train.list.len()).map(|place| (place, self.recipe.flip && random.random())).collect();
        picks.shuffle(&mut random);
        network.set_rate(self.recipe.rate(epoch))?;
        let (mut rest, mut total, mut unread) = (&picks[..], 0.0, 0);
        while !rest.is_empty() {
            // Batch norm cannot train on one image, so a last batch of one joins the batch before it.
            let batch;
            (batch, rest) = rest.split_at(if rest.len() <= self.batch + 1 { rest.len() } else { self.batch });
            let mut targets = vec![0.0; batch.len() * CLASSES];
            for (row, &(place, _)) in targets.chunks_mut(CLASSES).zip(batch) {
                row[train.list[place].label.index()] = 1.0 / batch.len() as f32;
            }
            network.step(&train.batch(batch.iter().copied(), standardiser), &targets)?;
            (self.listener)(Event::Trained(batch.len()));
            unread += 1;
            // The steps of one look all have the same size, so that the mean weighs every image alike.
            if unread == STEPS_BETWEEN_LOOKS || rest.len() <= self.batch + 1 {
                (total, unread) = (total + f64::from(network.take_loss()?) * batch.len() as f64, 0);
                if !total.is_finite() {
                    return Err(self.diverged("the loss", epoch));
                }
            }
        }
        Ok(total / picks.len() as f64)
    }

    fn diverged(&self, what: &str, epoch: u32) -> Error {
        Error::Input(format!(
            "{}: {what} became NaN or infinite in epoch {}; lower `learning_rate`",
            self.title,
            epoch + 1
        ))
    }

    /// The most probable class of each example. Of equal scores the first class wins.
    pub fn answers<Side>(
        &self,
        network: &mut Network,
        examples: &Examples<Side>,
        standardiser: Option<&Standardiser>,
    ) -> Result<Vec<Answer>> {
        let mut answers = Vec::with_capacity(examples.list.len());
        for first in (0..examples.list.len()).step_by(self.batch) {
            let places = first..examples.list.len().min(first + self.batch);
            for logits in network
                .logits(&examples.batch(places.clone().map(|place| (place, false)), standardiser))?
                .chunks(CLASSES)
            {
                if !logits.iter().all(|logit| logit.is_finite()) {
                    return Err(Error::Input(format!(
                        "{}: its scores became NaN or infinite; lower `learning_rate`",
                        self.title
                    )));
                }
                let best = (0..CLASSES).fold(0, |best, class| if logits[class] > logits[best] { class } else { best });
                let probability = logits.iter().map(|logit| (logit - logits[best]).exp()).sum::<f32>().recip();
                answers.push(Answer::Ok(Emotion::ALL[best], (probability * 1e4).round() / 1e4));
            }
            (self.listener)(Event::Evaluated(places.len()));
        }
        Ok(answers)
    }
}
