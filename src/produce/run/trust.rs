//! Before a GPU does any work, it is checked against the CPU on that work's own layers and shapes.

use std::collections::BTreeMap;

use super::jobs::Job;
use super::{Runner, features};
use crate::engine::Device;
use crate::nn::doctor::{Training, Trial};
use crate::nn::model::Architecture;
use crate::nn::training::recipe::Layers;
use crate::produce::candidate::Learner;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::{lanes, text};

impl Runner<'_> {
    /// Checks the devices on each size of full batch that these jobs take.
    pub(super) fn check_devices(&self, learner: &Learner, jobs: &[&Job]) -> Result<()> {
        let recipe = &learner.settings;
        if jobs.is_empty() {
            return Ok(());
        }
        if recipe.train == Layers::Head {
            let devices = self.devices_for(learner.transformer.as_ref());
            return self.check_inference(devices, &learner.architecture, learner.digest());
        }
        let mut most_sources = BTreeMap::<usize, usize>::new();
        for job in jobs {
            let sources = job.fit.train.len();
            let most = most_sources.entry(recipe.batch(sources)).or_default();
            *most = sources.max(*most);
        }
        let devices = &self.devices[..self.devices.len().min(jobs.len())];
        for (batch, sources) in most_sources {
            let training = Some(Training { recipe, sources });
            self.check(
                devices,
                &Trial {
                    architecture: &learner.architecture,
                    batch,
                    training,
                },
                learner.digest(),
            )?;
        }
        Ok(())
    }

    /// Checks devices on a network that is not trained here. `model` tells it from others.
    pub(super) fn check_inference(
        &self,
        devices: &[Device],
        architecture: &Architecture,
        model: Digest,
    ) -> Result<()> {
        self.check(
            devices,
            &Trial {
                architecture,
                batch: features::BATCH,
                training: None,
            },
            model,
        )
    }

    fn check(&self, devices: &[Device], trial: &Trial, model: Digest) -> Result<()> {
        let sources = trial.training.map(|training| training.sources);
        lanes::map(devices, devices.len(), |_, &device| {
            let work = Digest::of_value(&(device.name(), model, trial.batch, sources));
            if device == Device::Cpu || !self.checked.lock().expect("no holder panics").insert(work)
            {
                return Ok(());
            }
            let mut failed = trial.run(device, 1)?;
            failed.retain(|check| !check.passed());
            if failed.is_empty() {
                return Ok(());
            }
            Err(Error::Input(format!(
                "{} does not compute as the CPU does: {}; run `fer-audit doctor`, or use `--device cpu`",
                device.name(),
                text::some(&failed, 2)
            )))
        })?;
        Ok(())
    }
}
