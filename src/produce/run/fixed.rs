//! Scores a network that is already trained, once on each corpus.

use std::collections::HashMap;

use super::jobs::{self, Scored};
use super::{Runner, Workload, features};
use crate::cache::store::Kind;
use crate::engine::NUMERICS;
use crate::nn::model::{Input, Network};
use crate::produce::candidate::Checkpoint;
use crate::produce::train::{self, Examples, Inputs};
use crate::record::evidence::History;
use crate::util::error::{Error, Result};
use crate::util::progress::Progress;

impl Runner<'_> {
    fn network_of<'c>(&self, checkpoint: &'c Checkpoint) -> Result<Network<'c>> {
        let device = &self.devices_for(checkpoint.transformer.as_ref())[..1];
        self.check_inference(device, &checkpoint.architecture, checkpoint.weights)?;
        Network::new(
            &checkpoint.architecture,
            device[0].open()?,
            &checkpoint.state,
            features::BATCH,
        )
    }

    pub(super) fn score(&self, checkpoint: &Checkpoint, workload: &Workload) -> Result<()> {
        let (workspace, transformer) = (self.workspace, checkpoint.transformer.as_ref());
        let device_kind = self.device_kind(transformer);
        let mut network = None;
        for (fit, task) in workload.fits.iter().zip(workload.tasks()) {
            let progress = Progress::new(
                "scoring".into(),
                fit.targets
                    .iter()
                    .map(|part| part.indices().len() as f64)
                    .sum(),
            );
            let keys = fit.keys(jobs::key(checkpoint.weights, NUMERICS, fit, &device_kind));
            task.run(&workspace.store, || {
                for (&test, key) in fit.targets.iter().zip(keys) {
                    workspace.store.get_or_make(Kind::Answers, key, || {
                        let network = match &mut network {
                            Some(network) => network,
                            empty => empty.insert(self.network_of(checkpoint)?),
                        };
                        let faces = self.faces(test.corpus, checkpoint.side())?;
                        let inputs = Inputs::Faces(HashMap::from([(test.corpus, faces)]));
                        let examples = Examples::new([test], &workspace.corpora, &inputs);
                        let batches =
                            examples
                                .batches(features::BATCH, None)
                                .map(|(faces, images)| {
                                    progress.advance(images as f64);
                                    match transformer {
                                        Some(transformer) => {
                                            Ok(Input::Features(transformer.features(&faces)?))
                                        }
                                        None => Ok(faces),
                                    }
                                });
                        let answers = train::predict(network, batches)?;
                        let answers = answers.ok_or_else(|| {
                            Error::in_file(
                                &checkpoint.path,
                                "its `weights` give scores that are NaN or infinite",
                            )
                        })?;
                        Ok((
                            Scored {
                                history: History::default(),
                                answers,
                            },
                            Vec::<u8>::new(),
                        ))
                    })?;
                }
                self.confirm(&task, &device_kind)
            })?;
        }
        Ok(())
    }
}
