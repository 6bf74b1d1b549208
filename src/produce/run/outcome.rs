//! Reads a candidate's finished work back from the cache.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::fit::Runs;
use super::{CandidateFits, ReplyOptions, Runner};
use crate::cache::store::Kind;
use crate::cache::tasks::Task;
use crate::engine::NUMERICS;
use crate::record::evidence::{Answer, Answers, DeviceKind, FitRecord, History, Provenance, Run};
use crate::util::error::{Error, Result};

/// What one candidate answered.
#[derive(Default)]
pub struct Outcome {
    /// The answers of a recipe or a checkpoint.
    pub answers: Answers,
    /// The replies of a candidate with labels of its own. Judging makes answers of them.
    pub replies: Vec<(Run, Vec<u8>)>,
    /// How the training of each fit went.
    pub fits: Vec<FitRecord>,
    /// For each target, the kinds of device that answered on it.
    pub device_kinds: BTreeMap<String, BTreeSet<DeviceKind>>,
    /// For an outside candidate, how its replies were obtained.
    pub provenance: Option<Provenance>,
}

impl Outcome {
    /// The kinds of device that answered on any target.
    pub fn all_device_kinds(&self) -> BTreeSet<DeviceKind> {
        self.device_kinds.values().flatten().cloned().collect()
    }
}

/// A network's answers on one target, as the cache holds them.
#[derive(Serialize, Deserialize)]
pub struct Scored {
    /// Kept with the answers, so that judging never opens the weights.
    pub history: History,
    /// In the order of the target's test images.
    pub answers: Vec<Answer>,
}

impl Runner<'_> {
    /// Reads finished work, whichever process and device did it.
    pub fn collect(
        &self,
        candidate_fits: &CandidateFits,
        reply_options: &ReplyOptions,
    ) -> Result<Outcome> {
        match candidate_fits.candidate.outside() {
            Some(outside) => self.collect_replies(outside, candidate_fits, reply_options),
            None => self.stored_answers(candidate_fits),
        }
    }

    fn stored_answers(&self, candidate_fits: &CandidateFits) -> Result<Outcome> {
        let store = &self.workspace.store;
        let model = candidate_fits.model();
        let candidate = candidate_fits.candidate;
        let numerics = match candidate.learner() {
            Some(learner) => learner.settings.objective.numerics(),
            None => NUMERICS,
        };
        let mut outcome = Outcome::default();
        let mut runs = Runs::new(|answers| answers);
        let mut first_loss = None;
        for (fit, task) in candidate_fits.fits.iter().zip(candidate_fits.tasks()) {
            for (number, &receipt) in task.results.iter().enumerate() {
                let device_kind = self.receipt(receipt)?.ok_or_else(|| lost_answers(&task))?;
                let network_key = fit.network_key(model, numerics, &device_kind);
                let key = fit.answer_keys(network_key)[number];
                let Some(record) = store.get(Kind::Answers, key)? else {
                    // Go on to discard every such receipt, so that one more launch redoes them all.
                    store.discard(Kind::Receipts, receipt);
                    first_loss.get_or_insert_with(|| lost_answers(&task));
                    continue;
                };
                let Scored { history, answers } = record.about;
                if let Some(learner) = candidate.learner() {
                    fit.check_history(&history, &candidate.file.name, learner, self.workspace)?;
                }
                let target = fit.targets[number];
                runs.add(self.workspace, fit, target, answers);
                let name = self.workspace.corpora[target.corpus].name().to_owned();
                let device_kinds = outcome.device_kinds.entry(name).or_default();
                device_kinds.insert(device_kind);
                if number == 0 && !fit.sources.is_empty() {
                    outcome.fits.push(FitRecord {
                        sources: fit.sources.clone(),
                        seed: fit.seed,
                        fold: fit.fold,
                        history,
                    });
                }
            }
        }
        if let Some(error) = first_loss {
            return Err(error);
        }
        outcome.answers = runs.finish();
        Ok(outcome)
    }
}

fn lost_answers(task: &Task) -> Error {
    let name = &task.name;
    Error::Incomplete(format!("the answers of {name} are missing or damaged"))
}
