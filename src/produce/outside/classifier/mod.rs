//! An image classifier that runs inside the tool: a picture is resized, cropped and scaled, and gives scores.

pub mod hub;
pub mod onnx;
mod preprocessing;
mod preprocessor;
mod saved;

use std::path::Path;

use serde_json::Value;

use self::preprocessing::Preprocessing;
use super::{Batch, ImageInput, ImageRequest, Location, OutsideModel};
use crate::engine::Device;
use crate::record::evidence::{DeviceKind, HubSource, Reply, softmax};
use crate::record::labels::Labels;
use crate::util::error::{Error, InFile, Result};
use crate::util::{events, lanes};

/// Each lane may hold a copy of the model.
const MAX_LANES: usize = 8;
/// While one of a GPU's lanes prepares a picture, another runs the model.
const LANES_ON_A_GPU: usize = 2;
/// How far rounding may move an output, as a share of the largest.
const ROUNDING: f32 = 2e-3;
/// A little over 1, to allow for rounding.
const MAX_PROBABILITY: f64 = 1.001;

/// A result of the library that runs a model.
type RuntimeResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Gives a model's outputs for one batch of preprocessed pictures.
type Forward<'a> = Box<dyn FnMut(Vec<f32>) -> RuntimeResult<Vec<f32>> + 'a>;

/// What runs a classifier's network.
trait Runtime: Send + Sync {
    /// Makes the model ready for use by one thread. The device is the CPU if [`Self::why_no_gpu`] gives a reason.
    fn start(&self, device: Device) -> RuntimeResult<Forward<'_>>;

    /// How many pictures the model must be given at once.
    fn batch_size(&self) -> usize {
        1
    }

    /// What keeps the model from a GPU, if anything does.
    fn why_no_gpu(&self) -> Option<&'static str> {
        Some("hub models run only there")
    }

    /// All about a device that bears on the model's rounding.
    fn device_kind(&self, device: Device) -> DeviceKind {
        DeviceKind {
            device: device.kind().into(),
            precision: device.precision().into(),
        }
    }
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

    /// Those of the audit's devices that the model can run on, or else the CPU.
    fn devices<'d>(&self, offered: &'d [Device]) -> &'d [Device] {
        match self.runtime.why_no_gpu() {
            Some(_) => &[Device::Cpu],
            None => offered,
        }
    }

    fn lane_count(&self, devices: &[Device]) -> usize {
        if devices[0] != Device::Cpu {
            LANES_ON_A_GPU * devices.len()
        } else if self.runtime.batch_size() > 1 {
            // A batch keeps all the threads busy, and takes much memory.
            1
        } else {
            rayon::current_num_threads().min(MAX_LANES)
        }
    }

    /// Takes as few images at a time as the model allows. No reply depends on the images beside it.
    fn predict_on(&self, device: Device, batch: &Batch, requests: &[&ImageRequest]) -> Result<()> {
        let path = &batch.candidate.path;
        let batch_size = self.runtime.batch_size();
        let mut forward = self.runtime.start(device).in_file(path)?;
        for (number, group) in requests.chunks(batch_size).enumerate() {
            let mut pictures = Vec::new();
            for request in group {
                pictures.push(self.preprocessing.apply(batch.images.picture(request)?));
            }
            pictures.resize(batch_size, pictures[0].clone());
            let outputs = forward(pictures.concat()).in_file(path)?;
            let per_picture = outputs.len() / batch_size;
            if number == 0 && batch_size > 1 {
                let alone = forward(pictures[0].repeat(batch_size)).in_file(path)?;
                check_independence(&outputs[..per_picture], &alone, path)?;
            }
            for (index, request) in group.iter().enumerate() {
                let own = &outputs[index * per_picture..][..per_picture];
                batch.record(
                    request,
                    self.reply(own, &batch.candidate.rules.labels, path)?,
                )?;
            }
        }
        Ok(())
    }

    fn reply(&self, outputs: &[f32], labels: &Labels, path: &Path) -> Result<Reply> {
        if outputs.len() != self.classes.len() {
            let cause = format!(
                "the model gives {} scores for {} classes",
                outputs.len(),
                self.classes.len()
            );
            return Err(Error::in_file(path, cause));
        }
        let mut scores: Vec<_> = outputs.iter().copied().map(f64::from).collect();
        if self.gives_logits {
            softmax(&mut scores);
            let is_lost = |(label, share): (&String, &f64)| {
                !share.is_normal() || matches!(labels.class(label), Ok(None))
            };
            // A skipped label that leads by far leaves the others no share, so their logits are kept.
            if self.classes.iter().zip(&scores).all(is_lost) {
                let best = f64::from(outputs.iter().copied().fold(f32::MIN, f32::max));
                scores = outputs
                    .iter()
                    .map(|&logit| f64::from(logit) - best)
                    .collect();
            }
        } else if scores.iter().any(is_out_of_range) {
            let cause = "the model's outputs are not probabilities; set `output = \"logits\"`";
            return Err(Error::in_file(path, cause));
        }
        let classes = self.classes.iter().cloned();
        Ok(Reply::scores(classes.zip(scores.into_iter().map(Some))))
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

    fn device_kind(&self, devices: &[Device]) -> Option<DeviceKind> {
        Some(self.runtime.device_kind(self.devices(devices)[0]))
    }

    fn predict(&self, batch: &Batch) -> Result<()> {
        if let Some(cause) = self.runtime.why_no_gpu()
            && batch.devices[0] != Device::Cpu
        {
            let path = batch.candidate.path.display();
            events::note(format_args!(
                "note: {path} runs on the CPU, and not on the GPU: {cause}"
            ));
        }
        let devices = self.devices(batch.devices);
        let pending = batch.pending();
        let lane_count = self.lane_count(devices);
        let per_lane = pending.len().div_ceil(lane_count).max(1);
        let shares: Vec<_> = pending.chunks(per_lane).collect();
        lanes::map(&shares, lane_count, |lane, share| {
            self.predict_on(devices[lane % devices.len()], batch, share)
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

/// Refuses a model whose outputs for a picture among others differ from those for the picture among its own copies.
fn check_independence(among_others: &[f32], alone: &[f32], path: &Path) -> Result<()> {
    let largest = among_others
        .iter()
        .map(|output| output.abs())
        .fold(0.0, f32::max);
    let mut pairs = among_others.iter().zip(alone);
    if pairs.any(|(one, other)| (one - other).abs() > ROUNDING * largest) {
        let cause = "the model's scores for a picture depend on the others in its batch; \
                     export it in evaluation mode, or with a batch of 1";
        return Err(Error::in_file(path, cause));
    }
    Ok(())
}

/// Whether a score is a number that cannot be a probability. One that is no number only makes its reply invalid.
fn is_out_of_range(score: &f64) -> bool {
    score.is_finite() && !(0.0..=MAX_PROBABILITY).contains(score)
}
