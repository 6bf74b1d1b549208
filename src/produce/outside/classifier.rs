//! An image classifier that runs inside the tool: a picture is resized, cut and scaled, and gives scores.

use serde::Serialize;
use serde_json::Value;

use super::exam::{Exam, Question};
use crate::data::picture::Picture;
use crate::data::resample::Filter;
use crate::record::evidence::Reply;
use crate::util::error::{Error, Result};
use crate::util::lanes;

/// Each lane may hold a copy of the model.
const MAX_LANES: usize = 8;

pub type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Gives the outputs for one scaled picture.
pub type Lane<'a> = Box<dyn FnMut(Vec<f32>) -> Outcome<Vec<f32>> + 'a>;

pub trait Runtime: Send + Sync {
    fn lane(&self) -> Outcome<Lane<'_>>;
}

pub struct Classifier {
    pub(super) settings: Value,
    /// In the order of its outputs.
    pub(super) classes: Vec<String>,
    pub(super) gives_logits: bool,
    pub(super) preprocessing: Preprocessing,
    pub(super) runtime: Box<dyn Runtime>,
}

#[derive(Serialize)]
pub struct Preprocessing {
    /// The input's width and height.
    pub size: [usize; 2],
    pub resize: Resize,
    pub filter: Filter,
    pub channels: Channels,
    /// For each channel, on the scale of 0 to 255.
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
    pub channels_last: bool,
}

/// The size that a picture is given before its centre is cut out.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resize {
    Exactly([usize; 2]),
    ShorterSide(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    Rgb,
    Bgr,
    /// In every channel that the model has.
    #[serde(alias = "gray")]
    Grey,
}

impl Preprocessing {
    pub fn check(&self) -> std::result::Result<(), String> {
        let least = match self.resize {
            Resize::Exactly(size) => size,
            Resize::ShorterSide(side) => [side; 2],
        };
        if !(0..2).all(|axis| (1..=least[axis]).contains(&self.size[axis]) && least[axis] <= 4096) {
            return Err(
                "its size must be from 1 to 4096, and no more than a picture is resized to".into(),
            );
        }
        let usable = self
            .mean
            .iter()
            .chain(&self.deviation)
            .all(|value| value.is_finite())
            && !self.deviation.contains(&0.0);
        if usable {
            Ok(())
        } else {
            Err("its mean and deviation must be numbers, and no deviation 0".into())
        }
    }

    fn apply(&self, picture: Picture) -> Vec<f32> {
        let picture = if self.channels == Channels::Grey {
            picture.into_grey()
        } else {
            picture
        };
        let (shorter, [width, height]) = (picture.width.min(picture.height), self.size);
        let resized = match self.resize {
            Resize::Exactly(size) => size,
            // A sliver of a picture is squeezed rather than blown up without bound.
            Resize::ShorterSide(side) => {
                [picture.width, picture.height].map(|len| (side * len / shorter).min(16 * side))
            }
        };
        let picture = self.filter.resize(&picture, resized);
        let (left, top, channels) = (
            (resized[0] - width) / 2,
            (resized[1] - height) / 2,
            self.mean.len(),
        );
        let [pixel_step, channel_step] = if self.channels_last {
            [channels, 1]
        } else {
            [1, width * height]
        };
        let mut values = vec![0.0; channels * width * height];
        for (channel, (mean, deviation)) in self.mean.iter().zip(&self.deviation).enumerate() {
            let source = if self.channels == Channels::Bgr {
                2 - channel
            } else {
                channel
            }
            .min(picture.channels - 1);
            for (y, row) in picture
                .pixels
                .chunks(picture.width * picture.channels)
                .skip(top)
                .take(height)
                .enumerate()
            {
                let start = channel * channel_step + y * width * pixel_step;
                for x in 0..width {
                    values[start + x * pixel_step] =
                        (f32::from(row[(left + x) * picture.channels + source]) - mean) / deviation;
                }
            }
        }
        values
    }
}

impl Classifier {
    /// One image at a time, so that no reply depends on the images beside it.
    pub fn sit(&self, exam: &Exam) -> Result<()> {
        let fault = |cause: String| Error::in_file(&exam.outside.path, cause);
        let ask = |lane: &mut Lane, question: &Question| {
            let outputs = lane(self.preprocessing.apply(exam.gallery.picture(question)?));
            let outputs = outputs.map_err(|cause| fault(cause.to_string()))?;
            if outputs.len() != self.classes.len() {
                return Err(fault(format!(
                    "the model gives {} scores for {} classes",
                    outputs.len(),
                    self.classes.len()
                )));
            }
            let mut scores: Vec<_> = outputs.into_iter().map(f64::from).collect();
            if self.gives_logits {
                let best = scores.iter().copied().fold(f64::MIN, f64::max);
                let sum: f64 = scores.iter().map(|logit| (logit - best).exp()).sum();
                scores
                    .iter_mut()
                    .for_each(|logit| *logit = (*logit - best).exp() / sum);
            } else if scores
                .iter()
                .any(|score| score.is_finite() && !(0.0..=1.001).contains(score))
            {
                return Err(fault(
                    "the model's outputs are not probabilities; set `output = \"logits\"`".into(),
                ));
            }
            exam.record(
                question,
                Reply::scores(
                    self.classes
                        .iter()
                        .cloned()
                        .zip(scores.into_iter().map(Some)),
                ),
            )
        };
        let (pending, count) = (exam.pending(), rayon::current_num_threads().min(MAX_LANES));
        let shares: Vec<_> = pending
            .chunks(pending.len().div_ceil(count).max(1))
            .collect();
        let answer = |_, share: &&[&Question]| {
            let mut lane = self
                .runtime
                .lane()
                .map_err(|cause| fault(cause.to_string()))?;
            share
                .iter()
                .try_for_each(|&question| ask(&mut lane, question))
        };
        lanes::map(&shares, count, answer).map(drop)
    }

    /// Two outputs of one name would hide each other.
    pub(super) fn checked(self) -> std::result::Result<Self, String> {
        self.preprocessing.check()?;
        match (0..self.classes.len())
            .find(|&index| self.classes[..index].contains(&self.classes[index]))
        {
            Some(index) => Err(format!(
                "two of its classes are named `{}`",
                self.classes[index]
            )),
            None => Ok(self),
        }
    }
}
