//! How long work will take, from a short trial on the device that will do it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::fitter::Fitter;
use super::{Fit, INFERENCE_BATCH};
use crate::cache::store::Kind;
use crate::engine::Device;
use crate::nn::bench::{Bench, Work};
use crate::nn::model::{Architecture, Input, Trunk};
use crate::record::evidence::History;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::lanes;

/// A trial's batch is cut down to about this many activations on a CPU, so that it takes a moment.
const MAX_TRIAL_ACTIVATIONS: usize = 40_000_000;
/// Batch norm cannot train on fewer images.
const MIN_TRIAL_BATCH: usize = 2;
/// A trial repeats its step for at least this long.
const TRIAL_TIME: Duration = Duration::from_millis(30);

/// The seconds that one image adds to the whole run.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// How many fits go at a time, over all devices.
    pub lanes: usize,
    /// To train on it once.
    pub training: f64,
    /// To classify it once.
    pub evaluation: f64,
    /// To compute its features, if the trunk is frozen.
    pub feature: f64,
}

impl Cost {
    /// Times a few steps, with as many going at once as there will be for so many fits.
    pub fn measure(fitter: &Fitter, fits: usize) -> Result<Self> {
        let learner = fitter.learner;
        let head = Architecture::head_only(learner.trunk.architecture().features());
        let mut trained = learner.trunk.architecture();
        let mut feature = 0.0;
        if learner.is_frozen() {
            trained = &head;
            feature = feature_seconds(fitter)?;
        }

        let devices = fitter.training_devices(fits);
        let activations = trained.activations() * learner.settings.largest_batch();
        let mut lanes_per_device = fits.div_ceil(devices.len());
        for device in devices {
            lanes_per_device = lanes_per_device.min(device.lanes(activations)?);
        }
        let batch = learner.settings.batch(1);
        let seconds = |work| seconds_per_image(trained, &devices[0], work, batch, lanes_per_device);
        Ok(Self {
            lanes: lanes_per_device * devices.len(),
            training: seconds(Work::Train)? / devices.len() as f64,
            evaluation: seconds(Work::Infer)? / devices.len() as f64,
            feature,
        })
    }

    /// The seconds that these fits still need.
    ///
    /// Work whose key is in `counted` is left out, and the keys of the rest are added to it.
    pub fn estimate(
        &self,
        fitter: &Fitter,
        fits: &[&Fit],
        counted: &mut HashSet<Digest>,
    ) -> Result<f64> {
        let store = &fitter.runner.workspace.store;
        let mut seconds = 0.0;
        if fitter.learner.is_frozen() {
            for shard in fitter.shards(fits) {
                if !store.seems_to_have(Kind::Features, shard.key) && counted.insert(shard.key) {
                    seconds += shard.images.len() as f64 * self.feature;
                }
            }
        }
        for fit in fits {
            let key = fitter.key(fit);
            if !counted.insert(key) {
                continue;
            }
            let epochs = epochs_left(fitter, key)?;
            let trained = epochs * fit.training_images();
            let evaluated = epochs * fit.validation_images() + fit.test_images();
            seconds += trained as f64 * self.training + evaluated as f64 * self.evaluation;
        }
        Ok(seconds)
    }
}

/// The epochs that the fit with this key has still to train.
fn epochs_left(fitter: &Fitter, key: Digest) -> Result<usize> {
    let store = &fitter.runner.workspace.store;
    let checkpoint = store.get::<History>(Kind::Checkpoints, key)?;
    if store.seems_to_have(Kind::Fits, key) {
        return Ok(0);
    }
    let done = checkpoint.map_or(0, |record| record.about.losses.len());
    Ok(fitter.learner.settings.epochs as usize - done)
}

/// The seconds that a frozen trunk takes for one image, with all its devices at work.
fn feature_seconds(fitter: &Fitter) -> Result<f64> {
    match &fitter.learner.trunk {
        Trunk::Convolutional(architecture) => {
            let devices = fitter.trunk_devices();
            let on_one =
                seconds_per_image(architecture, &devices[0], Work::Infer, INFERENCE_BATCH, 1)?;
            Ok(on_one / devices.len() as f64)
        }
        Trunk::Transformer { transformer, .. } => {
            let faces = 2 * rayon::current_num_threads();
            let pixels = vec![0; faces * fitter.learner.settings.size().pow(2)];
            let start = Instant::now();
            transformer.features(&Input::Pixels(pixels))?;
            Ok(start.elapsed().as_secs_f64() / faces as f64)
        }
    }
}

/// Times `lanes` copies of a network, which share one device.
fn seconds_per_image(
    architecture: &Architecture,
    device: &Device,
    work: Work,
    mut batch: usize,
    lanes: usize,
) -> Result<f64> {
    if *device == Device::Cpu {
        let max_batch = MAX_TRIAL_ACTIVATIONS / architecture.activations().max(1);
        batch = batch.min(max_batch).max(MIN_TRIAL_BATCH);
    }
    let bench = Bench {
        architecture,
        device,
        work,
        batch,
        rounds: 1,
        round: TRIAL_TIME,
    };
    let rates = lanes::map(&vec![(); lanes], lanes, |_, ()| bench.images_per_second())?;
    Ok(rates.into_iter().sum::<f64>().recip())
}
