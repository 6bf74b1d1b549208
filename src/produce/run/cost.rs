//! How long work will take, from a short trial on the device that will do it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::jobs::Job;
use super::{Runner, features};
use crate::cache::store::Kind;
use crate::engine::Device;
use crate::nn::bench::{Bench, Work};
use crate::nn::model::{Architecture, Input};
use crate::nn::training::recipe::Layers;
use crate::produce::candidate::Learner;
use crate::record::evidence::History;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::lanes;

/// A trial's batch is cut down to about this many activations on a CPU, so that it takes a moment.
const TRIAL_VALUES: usize = 40_000_000;

/// Seconds of the whole run for one image, with `lanes` fits going side by side.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub lanes: usize,
    pub training: f64,
    pub evaluation: f64,
    pub feature: f64,
}

impl Cost {
    pub fn measure(runner: &Runner, learner: &Learner, jobs: usize) -> Result<Self> {
        let (trunk, head) = (
            &learner.architecture,
            Architecture::head_only(learner.architecture.features()),
        );
        let seconds = |architecture: &Architecture,
                       device: &Device,
                       work,
                       batch: usize,
                       lanes: usize|
         -> Result<f64> {
            let batch = if *device == Device::Cpu {
                batch
                    .min(TRIAL_VALUES / architecture.activations().max(1))
                    .max(2)
            } else {
                batch
            };
            let bench = Bench {
                architecture,
                device,
                work,
                batch,
                rounds: 1,
                round: Duration::from_millis(30),
            };
            Ok(
                lanes::map(&vec![(); lanes], lanes, |_, ()| bench.images_per_second())?
                    .into_iter()
                    .sum::<f64>()
                    .recip(),
            )
        };
        let (device, batch) = (&runner.devices[0], learner.settings.batch(1));
        let (fitted, device, feature) = match (learner.settings.train, &learner.transformer) {
            (_, Some(transformer)) => {
                let (start, faces) = (Instant::now(), 2 * rayon::current_num_threads());
                transformer.features(&Input::Pixels(vec![0; faces * transformer.side.pow(2)]))?;
                (
                    &head,
                    &Device::Cpu,
                    start.elapsed().as_secs_f64() / faces as f64,
                )
            }
            (Layers::Head, None) => {
                let on_one = seconds(trunk, device, Work::Infer, features::BATCH, 1)?;
                (&head, &Device::Cpu, on_one / runner.devices.len() as f64)
            }
            (Layers::All, None) => (trunk, device, 0.0),
        };
        let used = if *device == Device::Cpu {
            &[Device::Cpu]
        } else {
            &runner.devices[..runner.devices.len().min(jobs)]
        };
        let devices = used.len();
        let mut each = jobs.div_ceil(devices);
        for device in used {
            each = each.min(device.lanes(fitted.activations() * learner.settings.largest_batch())?);
        }
        let [training, evaluation] =
            [Work::Train, Work::Infer].map(|work| seconds(fitted, device, work, batch, each));
        Ok(Self {
            lanes: each * devices,
            training: training? / devices as f64,
            evaluation: evaluation? / devices as f64,
            feature,
        })
    }

    /// The seconds that these jobs still need, leaving out the keys in `counted`, to which theirs are added.
    pub fn estimate(
        &self,
        runner: &Runner,
        learner: &Learner,
        jobs: &[&Job],
        counted: &mut HashSet<Digest>,
    ) -> Result<f64> {
        let (store, mut seconds) = (&runner.workspace.store, 0.0);
        if learner.settings.train == Layers::Head {
            let missing = features::shards(runner, learner, jobs)
                .into_iter()
                .filter(|shard| {
                    !store.seems_to_have(Kind::Features, shard.key) && counted.insert(shard.key)
                });
            seconds += missing
                .map(|shard| shard.images.len() as f64 * self.feature)
                .sum::<f64>();
        }
        for job in jobs.iter().filter(|job| counted.insert(job.key)) {
            let done = store
                .get::<History>(Kind::Checkpoints, job.key)?
                .map_or(0, |record| record.about.losses.len());
            let epochs = if store.seems_to_have(Kind::Fits, job.key) {
                0
            } else {
                learner.settings.epochs as usize - done
            };
            let validation: usize = job
                .fit
                .validation
                .iter()
                .map(|part| part.indices().len())
                .sum();
            let tests: usize = job
                .fit
                .targets
                .iter()
                .map(|part| part.indices().len())
                .sum();
            seconds += (epochs * job.fit.training_images()) as f64 * self.training
                + (epochs * validation + tests) as f64 * self.evaluation;
        }
        Ok(seconds)
    }
}
