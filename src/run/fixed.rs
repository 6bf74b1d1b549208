//! Scores a network that is already trained, once on each corpus.

use std::collections::HashMap;

use super::{Outcome, Runner, features};
use crate::candidate::Checkpoint;
use crate::digest::Digest;
use crate::engine::NUMERICS;
use crate::error::{Error, Result};
use crate::evidence::Run;
use crate::model::Network;
use crate::progress::Progress;
use crate::store::Kind;
use crate::train::{self, Examples, Inputs};

impl Runner<'_> {
    pub fn score(&self, checkpoint: &Checkpoint) -> Result<Outcome> {
        let (workspace, device, mut outcome) = (self.workspace, &self.devices[0], Outcome::default());
        let progress = Progress::new(
            "scoring".into(),
            workspace.sides.iter().map(|sides| sides.test.indices().len() as f64).sum(),
        );
        let mut network = Network::new(&checkpoint.architecture, device.open()?, &checkpoint.state, features::BATCH)?;
        for (corpus, test) in workspace.corpora.iter().zip(workspace.sides.iter().map(|sides| &sides.test)) {
            let key = Digest::of_value(&(
                checkpoint.weights,
                test.digest,
                self.preparer.method(corpus),
                device.kind(),
                device.precision(),
                NUMERICS,
            ));
            let make = || {
                let inputs = Inputs::Faces(HashMap::from([(
                    test.corpus,
                    self.faces(test.corpus, checkpoint.architecture.side())?,
                )]));
                let examples = Examples::new([test], &workspace.corpora, &inputs);
                let answers = train::predict(&mut network, &examples, features::BATCH, None, &|images| {
                    progress.advance(images as f64)
                })?;
                Ok((
                    answers.ok_or_else(|| {
                        Error::in_file(&checkpoint.path, "its `weights` give scores that are NaN or infinite")
                    })?,
                    Vec::<u8>::new(),
                ))
            };
            let run = Run { sources: Vec::new(), seed: 0, target: corpus.name().to_owned() };
            outcome.answers.insert(run, workspace.store.get_or_make(Kind::Answers, key, make)?.about);
        }
        Ok(outcome)
    }
}
