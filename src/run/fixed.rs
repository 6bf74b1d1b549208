//! Scores a network that is already trained, once on each corpus.

use std::collections::HashMap;

use super::jobs::{self, Scored};
use super::{Runner, Workload, features};
use crate::candidate::Checkpoint;
use crate::error::{Error, Result};
use crate::evidence::History;
use crate::model::{Input, Network};
use crate::progress::Progress;
use crate::store::Kind;
use crate::train::{self, Examples, Inputs};

impl Runner<'_> {
    pub(super) fn score(&self, checkpoint: &Checkpoint, workload: &Workload) -> Result<()> {
        let (workspace, transformer) = (self.workspace, checkpoint.transformer.as_ref());
        let (engine, backend) = (self.engine(transformer), self.devices_for(transformer)[0].open()?);
        let mut network = Network::new(&checkpoint.architecture, backend, &checkpoint.state, features::BATCH)?;
        let mut logits = |faces: &Input| match transformer {
            Some(transformer) => network.logits(&Input::Features(transformer.features(faces)?)),
            None => network.logits(faces),
        };
        for (assignment, task) in workload.assignments.iter().zip(workload.tasks()) {
            let progress = Progress::new(
                "scoring".into(),
                assignment.targets.iter().map(|part| part.indices().len() as f64).sum(),
            );
            let keys = assignment.keys(jobs::key(checkpoint.weights, assignment, &engine));
            task.run(&workspace.store, || {
                for (&test, key) in assignment.targets.iter().zip(keys) {
                    workspace.store.get_or_make(Kind::Answers, key, || {
                        let faces = self.faces(test.corpus, checkpoint.side())?;
                        let inputs = Inputs::Faces(HashMap::from([(test.corpus, faces)]));
                        let examples = Examples::new([test], &workspace.corpora, &inputs);
                        let advance = |images| progress.advance(images as f64);
                        let answers = train::predict(&mut logits, &examples, features::BATCH, None, &advance)?;
                        let answers = answers.ok_or_else(|| {
                            Error::in_file(&checkpoint.path, "its `weights` give scores that are NaN or infinite")
                        })?;
                        Ok((Scored { history: History::default(), answers }, Vec::<u8>::new()))
                    })?;
                }
                self.confirm(&task, &engine)
            })?;
        }
        Ok(())
    }
}
