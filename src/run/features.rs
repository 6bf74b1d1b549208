//! A frozen trunk's features: computed once for each image, and shared by every fit.

use std::collections::{BTreeMap, HashMap};

use super::Runner;
use super::jobs::Job;
use crate::candidate::Learner;
use crate::corpus::{SHARD, Split};
use crate::digest::Digest;
use crate::engine::NUMERICS;
use crate::error::{Error, Result};
use crate::model::{Input, Network};
use crate::store::Kind;
use crate::suite::Role;
use crate::train::Features;

pub const BATCH: usize = 64;

/// One record of features.
pub struct Shard {
    corpus: usize,
    number: usize,
    mirrored: bool,
    pub key: Digest,
    /// The entries to compute: only training images are ever mirrored.
    pub images: Vec<usize>,
}

/// The records that these jobs read.
pub fn shards(runner: &Runner, learner: &Learner, jobs: &[&Job]) -> Vec<Shard> {
    let (recipe, device, mut wanted) =
        (&learner.settings, &runner.devices_for(learner.transformer.as_ref())[0], BTreeMap::new());
    for job in jobs {
        for corpus in job.assignment.corpora() {
            *wanted.entry((corpus, learner.trunk_seed(job.assignment.seed))).or_default() |=
                recipe.flip && job.assignment.train.iter().any(|part| part.corpus == corpus);
        }
    }
    let mut shards = Vec::new();
    for ((corpus, seed), flips) in wanted {
        let (held, flips): (_, bool) = (&runner.workspace.corpora[corpus], flips);
        let trunk =
            (recipe.backbone, &recipe.weights, recipe.side(), seed, device.kind(), device.precision(), NUMERICS);
        for (number, entries) in held.entries().chunks(SHARD).enumerate() {
            for mirrored in [false, true].into_iter().filter(|&mirrored| flips || !mirrored) {
                let trains =
                    |index: usize| entries[index].split == Split::Train || held.spec.split == Role::CrossValidate;
                let images: Vec<_> = (0..entries.len()).filter(|&index| !mirrored || trains(index)).collect();
                let key = Digest::of_value(&(trunk, runner.preparer.shard_key(held, entries), mirrored, &images));
                shards.push(Shard { corpus, number, mirrored, key, images });
            }
        }
    }
    shards
}

/// The features for jobs that share a trunk. `advance` hears of each batch's size.
pub fn compute(
    runner: &Runner,
    learner: &Learner,
    jobs: &[&Job],
    advance: &(dyn Fn(usize) + Sync),
) -> Result<HashMap<usize, Features>> {
    let (architecture, store) = (&learner.architecture, &runner.workspace.store);
    let (width, mut all, mut network) = (architecture.features(), HashMap::new(), None);
    for shards in shards(runner, learner, jobs).chunk_by(|one, other| one.corpus == other.corpus) {
        let (corpus, mut faces, mut records) = (shards[0].corpus, None, Vec::<[_; 2]>::new());
        for shard in shards {
            let make = || {
                let faces = match &mut faces {
                    Some(faces) => faces,
                    empty => empty.insert(runner.faces(corpus, learner.settings.side())?),
                };
                let mut features = |input: &Input| match (&learner.transformer, &mut network) {
                    (Some(transformer), _) => Ok(transformer.features(input)?),
                    (None, Some(network)) => Network::features(network, input),
                    (None, empty) => {
                        let (backend, trunk) = (runner.devices[0].open()?, learner.trunk(jobs[0].assignment.seed));
                        empty.insert(Network::new(architecture, backend, &trunk, BATCH)?).features(input)
                    }
                };
                let mut rows = vec![0.0_f32; shard.images.last().map_or(0, |last| last + 1) * width];
                for batch in shard.images.chunks(BATCH) {
                    let input = Input::Faces(
                        batch.iter().map(|index| (faces.get(shard.number * SHARD + index), shard.mirrored)).collect(),
                    );
                    for (index, row) in batch.iter().zip(features(&input)?.chunks(width)) {
                        rows[index * width..][..width].copy_from_slice(row);
                    }
                    advance(batch.len());
                }
                if !rows.iter().all(|value| value.is_finite()) {
                    return Err(Error::in_file(
                        &learner.path,
                        "its `weights` give features that are NaN or infinite; check that they are for this backbone",
                    ));
                }
                Ok(((), rows))
            };
            let record = store.get_or_make(Kind::Features, shard.key, make)?;
            records.resize_with(shard.number + 1, Default::default);
            records[shard.number][usize::from(shard.mirrored)] = Some(record);
        }
        all.insert(corpus, Features { shards: records, width });
    }
    Ok(all)
}
