//! A recipe's fit on one kind of device, with the keys of its results.

use serde::{Deserialize, Serialize};

use super::{Assignment, Runner};
use crate::cache::store::{Kind, Store};
use crate::cache::tasks::Task;
use crate::produce::candidate::Learner;
use crate::record::evidence::{Answer, Engine, History};
use crate::util::digest::Digest;
use crate::util::error::Result;

pub struct Job<'a> {
    pub assignment: &'a Assignment<'a>,
    pub task: Task,
    pub engine: Engine,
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
    assignment: &Assignment,
    Engine { device, precision }: &Engine,
) -> Digest {
    Digest::of_value(&(
        model,
        &assignment.data,
        assignment.seed,
        device,
        precision,
        numerics,
    ))
}

impl<'a> Job<'a> {
    pub fn new(
        runner: &Runner,
        name: &str,
        learner: &Learner,
        assignment: &'a Assignment<'a>,
    ) -> Self {
        let engine = runner.engine(learner.transformer.as_ref());
        let task = assignment.task(name, learner.digest(), learner.settings.epochs);
        let key = key(
            learner.digest(),
            learner.settings.objective.numerics(),
            assignment,
            &engine,
        );
        Self {
            assignment,
            task,
            key,
            engine,
        }
    }

    pub fn is_scored(&self, store: &Store) -> Result<bool> {
        for key in self.assignment.keys(self.key) {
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
