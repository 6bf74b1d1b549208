//! An image classifier that runs inside the tool: a picture is resized, cropped and scaled, and gives scores.

pub mod hub;
mod hub_preprocessor;
pub mod onnx;
mod onnx_data;
mod preprocessing;

use std::path::Path;

use serde_json::Value;

use self::preprocessing::Preprocessing;
use super::{Batch, ImageInput, ImageRequest, Location, OutsideModel};
use crate::record::evidence::{HubSource, Reply, softmax};
use crate::util::error::{Error, InFile, Result};
use crate::util::lanes;

/// Each lane may hold a copy of the model.
const MAX_LANES: usize = 8;
/// A little over 1, to allow for rounding.
const MAX_PROBABILITY: f64 = 1.001;

/// A result of the library that runs a model.
type RuntimeResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Gives a model's outputs for one preprocessed picture.
type Forward<'a> = Box<dyn FnMut(Vec<f32>) -> RuntimeResult<Vec<f32>> + 'a>;

/// What runs a classifier's network.
trait Runtime: Send + Sync {
    /// Makes the model ready for use by one thread.
    fn start(&self) -> RuntimeResult<Forward<'_>>;
}

/// A published classifier, as [`onnx::load`] or [`hub::load`] gives it.
pub struct Classifier {
    /// All that bears on its replies.
    settings: Value,
    source: Option<HubSource>,
    /// In the order of its outputs.
    classes: Vec<String>,
    gives_logits: bool,
    preprocessing: Preprocessing,
    runtime: Box<dyn Runtime>,
}

impl Classifier {
    /// Refuses settings that cannot work, and blames the candidate's file at `path`.
    fn checked(self, path: &Path) -> Result<Self> {
        self.preprocessing.check(path)?;
        // Two outputs of one name would hide each other.
        for (index, class) in self.classes.iter().enumerate() {
            if self.classes[..index].contains(class) {
                let cause = format!("two of its classes are named `{class}`");
                return Err(Error::in_file(path, cause));
            }
        }
        Ok(self)
    }

    /// Takes one image at a time, so that no reply depends on the images beside it.
    fn predict_each(&self, batch: &Batch, requests: &[&ImageRequest]) -> Result<()> {
        let path = &batch.candidate.path;
        let mut forward = self.runtime.start().in_file(path)?;
        for request in requests {
            let input = self.preprocessing.apply(batch.images.picture(request)?);
            let outputs = forward(input).in_file(path)?;
            batch.record(request, self.reply(outputs, path)?)?;
        }
        Ok(())
    }

    fn reply(&self, outputs: Vec<f32>, path: &Path) -> Result<Reply> {
        if outputs.len() != self.classes.len() {
            let cause = format!(
                "the model gives {} scores for {} classes",
                outputs.len(),
                self.classes.len()
            );
            return Err(Error::in_file(path, cause));
        }
        let mut scores: Vec<_> = outputs.into_iter().map(f64::from).collect();
        if self.gives_logits {
            softmax(&mut scores);
        } else if scores.iter().any(is_out_of_range) {
            let cause = "the model's outputs are not probabilities; set `output = \"logits\"`";
            return Err(Error::in_file(path, cause));
        }
        let labels = self.classes.iter().cloned();
        Ok(Reply::scores(labels.zip(scores.into_iter().map(Some))))
    }
}

impl OutsideModel for Classifier {
    fn location(&self) -> Location<'_> {
        Location::InProcess
    }

    fn settings(&self) -> Value {
        self.settings.clone()
    }

    fn is_hashed(&self) -> bool {
        true
    }

    /// A bare classifier has no detector of its own.
    fn default_input(&self) -> ImageInput {
        ImageInput::Aligned
    }

    fn predict(&self, batch: &Batch) -> Result<()> {
        let pending = batch.pending();
        let lane_count = rayon::current_num_threads().min(MAX_LANES);
        let per_lane = pending.len().div_ceil(lane_count).max(1);
        let shares: Vec<_> = pending.chunks(per_lane).collect();
        lanes::map(&shares, lane_count, |_, share| {
            self.predict_each(batch, share)
        })?;
        Ok(())
    }

    fn source(&self) -> Option<&HubSource> {
        self.source.as_ref()
    }

    fn known_labels(&self) -> &[String] {
        &self.classes
    }
}

/// Whether a score is a number that cannot be a probability. One that is no number only makes its reply invalid.
fn is_out_of_range(score: &f64) -> bool {
    score.is_finite() && !(0.0..=MAX_PROBABILITY).contains(score)
}
