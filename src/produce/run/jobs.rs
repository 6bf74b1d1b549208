//! A recipe's fit on one kind of device, with the keys of its results.

use serde::{Deserialize, Serialize};

use super::{Fit, Runner};
use crate::cache::store::{Kind, Store};
use crate::cache::tasks::Task;
use crate::produce::candidate::Learner;
use crate::record::evidence::{Answer, DeviceKind, History};
use crate::util::digest::Digest;
use crate::util::error::Result;

pub struct Job<'a> {
    pub fit: &'a Fit<'a>,
    pub task: Task,
    pub device_kind: DeviceKind,
    pub key: Digest,
}

/// Answers on one target. A fit's history is kept with them, so that judging never opens the weights.
#[derive(Serialize, Deserialize)]
pub struct Scored {
    pub history: History,
    pub answers: Vec<Answer>,
}

/// The key of a trained network. `model` is the digest of its recipe, or of its file.
pub fn key(
    model: Digest,
    numerics: u32,
    fit: &Fit,
    DeviceKind { device, precision }: &DeviceKind,
) -> Digest {
    Digest::of_value(&(model, &fit.data, fit.seed, device, precision, numerics))
}

impl<'a> Job<'a> {
    pub fn new(runner: &Runner, name: &str, learner: &Learner, fit: &'a Fit<'a>) -> Self {
        let device_kind = runner.device_kind(learner.transformer.as_ref());
        let task = fit.task(name, learner.digest(), learner.settings.epochs);
        let key = key(
            learner.digest(),
            learner.settings.objective.numerics(),
            fit,
            &device_kind,
        );
        Self {
            fit,
            task,
            key,
            device_kind,
        }
    }

    pub fn is_scored(&self, store: &Store) -> Result<bool> {
        for key in self.fit.keys(self.key) {
            if store
                .get::<serde::de::IgnoredAny>(Kind::Answers, key)?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
