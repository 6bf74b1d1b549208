//! A frozen trunk's features: computed once for each image, and shared by every fit.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::Runner;
use super::jobs::Job;
use crate::cache::store::Kind;
use crate::data::corpus::SHARD;
use crate::data::suite::Role;
use crate::engine::{Device, NUMERICS};
use crate::nn::model::{Input, Network, Output};
use crate::produce::candidate::Learner;
use crate::produce::prepare::Faces;
use crate::produce::train::Features;
use crate::record::manifest::Split;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::lanes;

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
    let (recipe, device, mut wanted) = (
        &learner.settings,
        &runner.devices_for(learner.transformer.as_ref())[0],
        BTreeMap::new(),
    );
    for job in jobs {
        for corpus in job.fit.corpora() {
            *wanted
                .entry((corpus, learner.trunk_seed(job.fit.seed)))
                .or_default() |=
                recipe.flip && job.fit.train.iter().any(|part| part.corpus == corpus);
        }
    }
    let mut shards = Vec::new();
    for ((corpus, seed), flips) in wanted {
        let (held, flips): (_, bool) = (&runner.workspace.corpora[corpus], flips);
        let trunk = (
            recipe.backbone,
            &recipe.weights,
            recipe.side(),
            seed,
            device.kind(),
            device.precision(),
            NUMERICS,
        );
        for (number, entries) in held.entries().chunks(SHARD).enumerate() {
            for mirrored in [false, true]
                .into_iter()
                .filter(|&mirrored| flips || !mirrored)
            {
                let trains = |index: usize| {
                    entries[index].split == Split::Train || held.spec.split == Role::CrossValidate
                };
                let images: Vec<_> = (0..entries.len())
                    .filter(|&index| !mirrored || trains(index))
                    .collect();
                let key = Digest::of_value(&(
                    trunk,
                    runner.preparer.shard_key(held, entries),
                    mirrored,
                    &images,
                ));
                shards.push(Shard {
                    corpus,
                    number,
                    mirrored,
                    key,
                    images,
                });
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
    let store = &runner.workspace.store;
    let shards = shards(runner, learner, jobs);
    let mut records = Vec::new();
    let mut missing = Vec::new();
    for shard in &shards {
        let record = store.get(Kind::Features, shard.key)?;
        if record.is_none() {
            missing.push(shard);
        }
        records.push(record);
    }
    if !missing.is_empty() {
        make(runner, learner, jobs[0].fit.seed, &missing, advance)?;
    }

    let width = learner.architecture.features();
    let mut all = HashMap::new();
    for (shard, record) in shards.iter().zip(records) {
        let record = record.map_or_else(|| store.need(Kind::Features, shard.key), Ok)?;
        let features = all.entry(shard.corpus).or_insert(Features {
            shards: Vec::new(),
            width,
        });
        features
            .shards
            .resize_with(shard.number + 1, Default::default);
        features.shards[shard.number][usize::from(shard.mirrored)] = Some(record);
    }
    Ok(all)
}

/// Computes and stores some records. Each device takes the next one when it is free.
fn make(
    runner: &Runner,
    learner: &Learner,
    seed: u32,
    shards: &[&Shard],
    advance: &(dyn Fn(usize) + Sync),
) -> Result<()> {
    let devices = runner.devices_for(learner.transformer.as_ref());
    runner.check_inference(devices, &learner.architecture, learner.digest())?;
    let mut faces = HashMap::new();
    for shard in shards {
        if let Entry::Vacant(place) = faces.entry(shard.corpus) {
            place.insert(runner.faces(shard.corpus, learner.settings.side())?);
        }
    }
    let trunk = learner.trunk(seed);
    let open = |_, device: &Device| {
        Ok(Mutex::new(Network::new(
            &learner.architecture,
            device.open()?,
            &trunk,
            BATCH,
        )?))
    };
    let networks = lanes::map(devices, devices.len(), open)?;
    lanes::map(shards, devices.len(), |lane, shard| {
        let mut network = networks[lane].lock().expect("no holder panics");
        let rows = rows_of(shard, learner, &mut network, &faces[&shard.corpus], advance)?;
        runner.workspace.store.put(
            Kind::Features,
            shard.key,
            &(),
            &[bytemuck::cast_slice(&rows)],
        )
    })?;
    Ok(())
}

/// A row of features for each entry up to the last that is wanted. Those that are not wanted are zero.
fn rows_of(
    shard: &Shard,
    learner: &Learner,
    network: &mut Network,
    faces: &Faces,
    advance: &dyn Fn(usize),
) -> Result<Vec<f32>> {
    let batches = shard.images.chunks(BATCH).map(|batch| {
        advance(batch.len());
        Input::Faces(
            batch
                .iter()
                .map(|index| (faces.get(shard.number * SHARD + index), shard.mirrored))
                .collect(),
        )
    });
    let computed = match &learner.transformer {
        Some(transformer) => batches
            .map(|input| transformer.features(&input))
            .collect::<std::result::Result<Vec<_>, _>>()?
            .concat(),
        None => network.outputs(Output::Features, batches.map(Ok))?,
    };
    if !computed.iter().all(|value| value.is_finite()) {
        let cause = "its `weights` give features that are NaN or infinite; check that they are for this backbone";
        return Err(Error::in_file(&learner.path, cause));
    }
    let width = learner.architecture.features();
    let mut rows = vec![0.0; shard.images.last().map_or(0, |last| last + 1) * width];
    for (index, row) in shard.images.iter().zip(computed.chunks(width)) {
        rows[index * width..][..width].copy_from_slice(row);
    }
    Ok(rows)
}
