//! An image classifier that runs inside the tool: a picture is resized, cut and scaled, and gives scores.

use serde::Serialize;
use serde_json::Value;

use super::exam::Exam;
use crate::error::{Error, Result};
use crate::evidence::Reply;
use crate::lanes;
use crate::picture::{Filter, Picture};

/// Each lane may hold a copy of the model.
const MOST_LANES: usize = 8;

/// Runs a model on one scaled picture.
pub trait Runtime: Send + Sync {
    fn outputs(&self, values: Vec<f32>) -> std::result::Result<Vec<f32>, String>;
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
            return Err("its size must be from 1 to 4096, and no more than a picture is resized to".into());
        }
        let usable =
            self.mean.iter().chain(&self.deviation).all(|value| value.is_finite()) && !self.deviation.contains(&0.0);
        if usable { Ok(()) } else { Err("its mean and deviation must be numbers, and no deviation 0".into()) }
    }

    fn apply(&self, picture: Picture) -> Vec<f32> {
        let picture = if self.channels == Channels::Grey { picture.into_grey() } else { picture };
        let (shorter, [width, height]) = (picture.width.min(picture.height), self.size);
        let resized = match self.resize {
            Resize::Exactly(size) => size,
            // A sliver of a picture is squeezed rather than blown up without bound.
            Resize::ShorterSide(side) => {
                [picture.width, picture.height].map(|len| (side * len / shorter).min(16 * side))
            }
        };
        let picture = picture.filtered(self.filter, picture.whole(), resized);
        let (left, top, channels) = ((resized[0] - width) / 2, (resized[1] - height) / 2, self.mean.len());
        let value = |place: usize| {
            let (pixel, channel) = match self.channels_last {
                true => (place / channels, place % channels),
                false => (place % (width * height), place / (width * height)),
            };
            let source = if self.channels == Channels::Bgr { 2 - channel } else { channel }.min(picture.channels - 1);
            let at = (top + pixel / width) * picture.width + left + pixel % width;
            (f32::from(picture.pixels[at * picture.channels + source]) - self.mean[channel]) / self.deviation[channel]
        };
        (0..channels * width * height).map(value).collect()
    }
}

impl Classifier {
    /// One image at a time, so that no reply depends on the images beside it.
    pub fn sit(&self, exam: &Exam) -> Result<()> {
        let fault = |cause: String| Error::in_file(&exam.outside.path, cause);
        let ask = |_, question: &&_| {
            let outputs =
                self.runtime.outputs(self.preprocessing.apply(exam.gallery.picture(question)?)).map_err(fault)?;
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
                scores.iter_mut().for_each(|logit| *logit = (*logit - best).exp() / sum);
            } else if scores.iter().any(|score| score.is_finite() && !(0.0..=1.001).contains(score)) {
                return Err(fault("the model's outputs are not probabilities; set `output = \"logits\"`".into()));
            }
            exam.record(question, Reply::scores(self.classes.iter().cloned().zip(scores.into_iter().map(Some))))
        };
        lanes::map(&exam.pending(), rayon::current_num_threads().min(MOST_LANES), ask).map(drop)
    }

    /// Two outputs of one name would hide each other.
    pub(super) fn checked(self) -> std::result::Result<Self, String> {
        self.preprocessing.check()?;
        match (0..self.classes.len()).find(|&index| self.classes[..index].contains(&self.classes[index])) {
            Some(index) => Err(format!("two of its classes are named `{}`", self.classes[index])),
            None => Ok(self),
        }
    }
}
