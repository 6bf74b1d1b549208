//! Turns a network's scores into answers.

use crate::nn::model::{Input, Network, Output};
use crate::record::emotion::{CLASSES, Emotion};
use crate::record::evidence::Answer;
use crate::util::error::Result;

/// An answer's probability is rounded to four decimals.
const PROBABILITY_SCALE: f32 = 1e4;

/// The most probable class of each image, or `None` if any score is not finite.
pub fn predict<'i>(
    network: &mut Network,
    inputs: impl Iterator<Item = Result<Input<'i>>>,
) -> Result<Option<Vec<Answer>>> {
    let logits = network.outputs(Output::Logits, inputs)?;
    if !logits.iter().all(|logit| logit.is_finite()) {
        return Ok(None);
    }
    Ok(Some(logits.chunks(CLASSES).map(answer).collect()))
}

/// The class with the highest score, and its softmax probability. Of equal scores the first wins.
fn answer(logits: &[f32]) -> Answer {
    let mut best = 0;
    for (class, &logit) in logits.iter().enumerate() {
        if logit > logits[best] {
            best = class;
        }
    }
    let total: f32 = logits
        .iter()
        .map(|logit| (logit - logits[best]).exp())
        .sum();
    let probability = (total.recip() * PROBABILITY_SCALE).round() / PROBABILITY_SCALE;
    Answer::Ok(Emotion::ALL[best], Some(probability))
}
