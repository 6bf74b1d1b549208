//! What a runner does with recipes: estimates and does their fits, prepares their inputs, or fetches one network.

use std::collections::HashSet;

use super::cost::Cost;
use super::fitter::Fitter;
use super::{CandidateFits, Fit, Runner};
use crate::cache::store::Kind;
use crate::engine::Device;
use crate::nn::model::State;
use crate::produce::candidate::Learner;
use crate::produce::train;
use crate::record::evidence::{DeviceKind, History};
use crate::record::protocol::Sources;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::progress::Progress;
use crate::util::{events, text};

/// A recipe's fits, once it is known what they cost.
struct Estimated<'a> {
    fitter: Fitter<'a>,
    fits: &'a [Fit<'a>],
    cost: Cost,
}

impl Runner<'_> {
    /// `None` unless the workload's candidate is a recipe.
    fn fitter<'w>(&'w self, candidate_fits: &'w CandidateFits) -> Option<Fitter<'w>> {
        let learner = candidate_fits.candidate.learner()?;
        Some(Fitter::new(
            self,
            &candidate_fits.candidate.file.name,
            learner,
        ))
    }

    /// As [`Self::fitter`]. A worker on a CPU takes up the features that `prepare` made, if all that its fits read
    /// are there. A classifier is trained on the CPU anyway, so the results are those of the device that made them.
    fn fitter_to_run<'w>(
        &'w self,
        candidate_fits: &'w CandidateFits,
    ) -> Result<Option<Fitter<'w>>> {
        let Some(mut fitter) = self.fitter(candidate_fits) else {
            return Ok(None);
        };
        if self.is_worker
            && self.devices == [Device::Cpu]
            && let Some(prepared_on) = self.receipt(features_receipt(&fitter))?
        {
            let own_kind = std::mem::replace(&mut fitter.device_kind, prepared_on);
            let fits: Vec<_> = candidate_fits.fits.iter().collect();
            for shard in fitter.shards(&fits) {
                if self
                    .workspace
                    .store
                    .get::<()>(Kind::Features, shard.key)?
                    .is_none()
                {
                    fitter.device_kind = own_kind;
                    break;
                }
            }
        }
        Ok(Some(fitter))
    }

    /// Says how much there is to do, and does it. Work that is stored, or that two recipes share, counts once.
    pub(super) fn fit_recipes(&self, all_fits: &[&CandidateFits]) -> Result<()> {
        let mut recipes = Vec::new();
        let mut counted = HashSet::new();
        let mut keys_to_fit = HashSet::new();
        let mut seconds = 0.0;
        for candidate_fits in all_fits {
            let Some(fitter) = self.fitter_to_run(candidate_fits)? else {
                continue;
            };
            let unfinished = fitter.unfinished(&candidate_fits.fits)?;
            fitter.check_devices(&unfinished)?;
            let cost = match known_cost(&recipes, fitter.model) {
                Some(cost) => cost,
                None if unfinished.is_empty() => Cost::default(),
                None => Cost::measure(&fitter, unfinished.len())?,
            };
            seconds += cost.estimate(&fitter, &unfinished, &mut counted)?;
            keys_to_fit.extend(unfinished.iter().map(|fit| fitter.key(fit)));
            recipes.push(Estimated {
                fitter,
                fits: &candidate_fits.fits,
                cost,
            });
        }

        if !keys_to_fit.is_empty() {
            let fits = text::count(keys_to_fit.len(), "fit");
            let device = &self.devices[0];
            let time = text::duration(seconds);
            events::note(format_args!("{fits} to run on {device}: about {time}"));
        } else if recipes.len() == all_fits.len() {
            // Another kind of candidate may just have done its own fits.
            events::note("every fit is already in the cache");
        }

        let progress = Progress::new("fitting".into(), seconds);
        for Estimated { fitter, fits, cost } in recipes {
            // Look again, since an earlier recipe may have done some of the same fits.
            fitter.fit_all(fitter.unfinished(fits)?, cost, &progress)?;
        }
        Ok(())
    }

    /// Makes the faces, and a frozen trunk's features, that these fits share.
    pub fn prepare(&self, candidate_fits: &CandidateFits) -> Result<()> {
        let Some(fitter) = self.fitter(candidate_fits) else {
            return Ok(());
        };
        for group in fitter.groups(fitter.unfinished(&candidate_fits.fits)?) {
            fitter.inputs(&group, &|_| ())?;
        }
        if fitter.learner.is_frozen() {
            let key = features_receipt(&fitter);
            self.workspace
                .store
                .put(Kind::Receipts, key, &fitter.device_kind, &[])?;
        }
        Ok(())
    }

    /// The whole network of one fit, which is trained now if the cache lacks it.
    ///
    /// If the cache still has the network that an audit last scored, it is that one, whichever device made it.
    pub fn trained_state(
        &self,
        name: &str,
        learner: &Learner,
        sources: &Sources,
        seed: u32,
    ) -> Result<State> {
        let store = &self.workspace.store;
        let is_stored =
            |key| -> Result<bool> { Ok(store.get::<History>(Kind::Fits, key)?.is_some()) };
        let fit = self.fit(sources, seed, Vec::new());
        let mut fitter = Fitter::new(self, name, learner);
        if let Some(device_kind) = self.last_device_kind(&fitter, sources, seed)?
            && is_stored(fitter.key_on(&fit, &device_kind))?
        {
            fitter.device_kind = device_kind;
        }
        events::note(format_args!("the fit is of {}", fitter.device_kind.device));

        let key = fitter.key(&fit);
        if !is_stored(key)? {
            fitter.check_devices(&[&fit])?;
            let cost = Cost::measure(&fitter, 1)?;
            let seconds = cost.estimate(&fitter, &[&fit], &mut HashSet::new())?;
            fitter.fit_all(vec![&fit], cost, &Progress::new("fitting".into(), seconds))?;
        }

        let record = store.need::<History>(Kind::Fits, key)?;
        fit.check_history(&record.about, name, learner, self.workspace)?;
        let architecture = learner.trunk.architecture();
        if !learner.is_frozen() {
            return Ok(train::take_state(architecture, &mut record.data()));
        }
        // Under a frozen trunk, only the classifier is stored.
        let mut state = learner.initial_state(seed);
        state.parameters[architecture.head()].copy_from_slice(record.data());
        Ok(state)
    }

    /// The kind of device on which an audit last ran this fit, on any target, if any did.
    fn last_device_kind(
        &self,
        fitter: &Fitter,
        sources: &Sources,
        seed: u32,
    ) -> Result<Option<DeviceKind>> {
        let every_corpus = self.workspace.parts.iter().map(|splits| &splits.test);
        let fit = self.fit(sources, seed, every_corpus.collect());
        let modified = |&key: &Digest| {
            let path = self.workspace.store.path(Kind::Receipts, key);
            path.metadata().and_then(|file| file.modified()).ok()
        };
        let receipts = fitter.task(&fit).results;
        let latest = receipts.into_iter().max_by_key(modified);
        self.receipt(latest.expect("a suite has a corpus"))
    }
}

/// The key of the receipt that says on what kind of device a frozen trunk's features were last prepared.
fn features_receipt(fitter: &Fitter) -> Digest {
    Digest::of_value(&("features", fitter.model))
}

/// The cost that was measured for an equal recipe, if that was for several fits at a time.
fn known_cost(recipes: &[Estimated], model: Digest) -> Option<Cost> {
    let equal = recipes.iter().filter(|recipe| recipe.fitter.model == model);
    equal.map(|recipe| recipe.cost).find(|cost| cost.lanes > 1)
}
