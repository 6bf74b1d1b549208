//! One fit: the training loop, its checkpoints, and the fitted network's answers.

mod examples;
pub mod objective;
pub mod recipe;
mod sampler;

use bytemuck::cast_slice;
use rand::RngExt;

pub use self::examples::{Examples, Features, Inputs, Standardiser};
use self::objective::{Batch, Method};
pub use self::recipe::Recipe;
use crate::digest::Digest;
use crate::emotion::{CLASSES, Emotion};
use crate::engine::Device;
use crate::error::{Error, Result};
use crate::evidence::{Answer, History};
use crate::model::{Architecture, Input, Network, Optimiser, State};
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

/// Fills each part from the front of a record's numbers.
fn take<'a>(values: &mut &[f32], parts: impl IntoIterator<Item = &'a mut Vec<f32>>) {
    for part in parts {
        let stored = values.split_off(..part.len()).expect("a record's key covers its shapes");
        part.copy_from_slice(stored);
    }
}

pub fn take_state(architecture: &Architecture, values: &mut &[f32]) -> State {
    let mut state = State::zeros(architecture);
    take(values, [&mut state.parameters, &mut state.statistics]);
    state
}

fn state_bytes(state: &State) -> [&[u8]; 2] {
    [cast_slice(&state.parameters), cast_slice(&state.statistics)]
}

impl Fit<'_> {
    /// The weights of the epoch with the best validation accuracy: stored, resumed, or trained from `initial`.
    pub fn run(
        &self,
        initial: impl FnOnce() -> State,
        train: &Examples<Train>,
        validation: &Examples<Validation>,
    ) -> Result<(State, History)> {
        if let Some(record) = self.store.get::<History>(Kind::Fits, self.key)? {
            return Ok((take_state(self.architecture, &mut record.data()), record.about));
        }
        let optimiser = Optimiser {
            rule: self.recipe.optimiser,
            momentum: self.recipe.momentum as f32,
            weight_decay: self.recipe.weight_decay as f32,
        };
        let checkpoint = self.store.get::<History>(Kind::Checkpoints, self.key)?;
        let mut stored = checkpoint.as_ref().map(|record| record.data());
        let [start, best] = [(); 2].map(|()| stored.as_mut().map(|values| take_state(self.architecture, values)));
        let start = start.unwrap_or_else(initial);
        let mut network = self.network(&start)?;
        let sizes: Vec<_> = train.list.chunk_by(|one, other| one.domain == other.domain).map(<[_]>::len).collect();
        let mut method = objective::method(self.recipe, &sizes, self.architecture.features(), self.seed);
        if let Some(values) = &mut stored {
            take(values, method.state());
        }
        network.start_learning(optimiser, stored)?;
        let (mut best, mut history) =
            (best.unwrap_or(start), checkpoint.map(|record| record.about).unwrap_or_default());

        let standardiser = train.standardiser();
        for epoch in history.losses.len() as u32..self.recipe.epochs {
            history.losses.push(self.epoch(&mut network, &mut *method, epoch, train, standardiser.as_ref())?);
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
                let own: Vec<_> = method.state().into_iter().map(|values| cast_slice(values)).collect();
                let parts = [&state_bytes(&state)[..], &state_bytes(&best), &own, &[cast_slice(&momenta)]].concat();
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

    /// One epoch, in an order that only the seed and the epoch decide.
    fn epoch(
        &self,
        network: &mut Network,
        method: &mut dyn Method,
        epoch: u32,
        train: &Examples<Train>,
        standardiser: Option<&Standardiser>,
    ) -> Result<f64> {
        let mut random = random::stream("epoch", &[self.seed, epoch]);
        let order = self.recipe.sampler().order(&train.list, &mut random);
        let picks: Vec<_> = order.into_iter().map(|place| (place, self.recipe.flip && random.random())).collect();
        // Batch norm cannot train on one image, so a last batch of one joins the batch before it.
        let mut steps = epoch as usize * (picks.len() - 1).div_ceil(self.batch).max(1);
        let (mut rest, mut total, mut unread) = (&picks[..], 0.0, 0);
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(if rest.len() <= self.batch + 1 { rest.len() } else { self.batch });
            let (labels, domains) =
                batch.iter().map(|&(place, _)| (train.list[place].label, train.list[place].domain)).unzip();
            let described = Batch { labels, domains, rate: self.recipe.rate(epoch) };
            let (mut input, mut targets) = (train.batch(batch.iter().copied(), standardiser), described.targets());
            method.prepare(&described, &mut input, &mut targets, &mut random);
            network.set_rate(described.rate, steps)?;
            network.draw_dropout(&mut random)?;
            if method.steers() {
                network.steered_step(&input, targets, |midway| Ok(method.steer(&described, midway, &mut random)?))?;
            } else {
                network.step(&input, &targets)?;
            }
            (self.listener)(Event::Trained(batch.len()));
            (steps, unread) = (steps + 1, unread + 1);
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

    pub fn answers<Side>(
        &self,
        network: &mut Network,
        examples: &Examples<Side>,
        standardiser: Option<&Standardiser>,
    ) -> Result<Vec<Answer>> {
        let answers = predict(&mut |input| network.logits(input), examples, self.batch, standardiser, &|images| {
            (self.listener)(Event::Evaluated(images))
        })?;
        answers.ok_or_else(|| {
            Error::Input(format!("{}: its scores became NaN or infinite; lower `learning_rate`", self.title))
        })
    }
}

/// The most probable class of each example, or `None` if any score is not finite. Of equal scores the first wins.
pub fn predict<Side>(
    logits: &mut dyn FnMut(&Input) -> Result<Vec<f32>>,
    examples: &Examples<Side>,
    batch: usize,
    standardiser: Option<&Standardiser>,
    advance: &dyn Fn(usize),
) -> Result<Option<Vec<Answer>>> {
    let mut answers = Vec::with_capacity(examples.list.len());
    for first in (0..examples.list.len()).step_by(batch) {
        let places = first..examples.list.len().min(first + batch);
        for logits in logits(&examples.batch(places.clone().map(|place| (place, false)), standardiser))?.chunks(CLASSES)
        {
            if !logits.iter().all(|logit| logit.is_finite()) {
                return Ok(None);
            }
            let best = (0..CLASSES).fold(0, |best, class| if logits[class] > logits[best] { class } else { best });
            let probability = logits.iter().map(|logit| (logit - logits[best]).exp()).sum::<f32>().recip();
            answers.push(Answer::Ok(Emotion::ALL[best], Some((probability * 1e4).round() / 1e4)));
        }
        advance(places.len());
    }
    Ok(Some(answers))
}
