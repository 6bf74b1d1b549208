//! A network's answers, in evaluation mode.

use std::collections::HashMap;

use super::folding::Folded;
use super::input::Input;
use super::network::Network;
use crate::engine::{Element, Linear, Mix, Program, Span};
use crate::util::error::Result;

/// The results of up to this many batches gather on the device before the host waits for them.
const BATCHES_IN_FLIGHT: usize = 32;

/// What to read from a network.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Output {
    /// Each image's scores for the classes.
    Logits,
    /// Each image's pooled features.
    Features,
}

/// What a network keeps between batches of inference.
#[derive(Default)]
pub(super) struct Scoring {
    folded: Option<Folded>,
    /// Whether `folded` is of the present weights.
    is_current: bool,
    /// By the size of the batch.
    programs: HashMap<usize, Program>,
    /// Where results gather.
    queues: HashMap<Output, Span>,
}

impl Scoring {
    /// Makes the next batch fold the weights again.
    pub fn weights_changed(&mut self) {
        self.is_current = false;
    }
}

impl Network<'_> {
    /// One batch's scores for the classes. This waits for the device.
    pub fn logits(&mut self, input: &Input) -> Result<Vec<f32>> {
        let logits = self.infer(input)?.logits;
        self.machine.backend.read(logits)
    }

    /// One batch's pooled features. This waits for the device.
    pub fn features(&mut self, input: &Input) -> Result<Vec<f32>> {
        let features = self.infer(input)?.features;
        self.machine.backend.read(features)
    }

    /// The outputs of many batches, end to end. A GPU has the next batch before it has finished the last.
    pub fn outputs<'i>(
        &mut self,
        output: Output,
        inputs: impl Iterator<Item = Result<Input<'i>>>,
    ) -> Result<Vec<f32>> {
        let queue = self.queue(output)?;
        let mut results = Vec::new();
        let mut queued = 0;
        for input in inputs {
            let classifier = self.infer(&input?)?;
            let result = match output {
                Output::Logits => classifier.logits,
                Output::Features => classifier.features,
            };
            if queued + result.len > queue.len {
                results.extend(self.machine.backend.read(queue.first(queued))?);
                queued = 0;
            }
            self.machine
                .backend
                .launch(&Mix::copy(result, queue.part(queued, result.len)).into())?;
            queued += result.len;
        }
        results.extend(self.machine.backend.read(queue.first(queued))?);
        Ok(results)
    }

    /// The buffer in which results of this kind gather.
    fn queue(&mut self, output: Output) -> Result<Span> {
        if let Some(&queue) = self.scoring.queues.get(&output) {
            return Ok(queue);
        }
        let batch = match output {
            Output::Logits => self.ends.logits,
            Output::Features => self.ends.features,
        };
        let queue = self
            .machine
            .keep(Element::Float, BATCHES_IN_FLIGHT * batch.len)?;
        self.scoring.queues.insert(output, queue);
        Ok(queue)
    }

    /// Starts the work on a batch, and returns the classifier, whose spans will hold the results.
    fn infer(&mut self, input: &Input) -> Result<Linear> {
        let batch = self.feed(input)?;
        self.fold()?;
        let classifier = self.classifier(batch);
        if !self.scoring.programs.contains_key(&batch) {
            let faces = self.faces(batch);
            let mut program = match &self.scoring.folded {
                Some(folded) => folded.compile(
                    self.architecture,
                    &mut self.machine,
                    self.stem.as_ref(),
                    faces,
                    classifier.features,
                ),
                None => Program::default(),
            };
            program.push("head", classifier.clone());
            self.scoring.programs.insert(batch, program);
        }
        self.machine.run(&self.scoring.programs[&batch])?;
        Ok(classifier)
    }

    /// Folds batch norm into the filters, if the weights have changed since that was last done.
    fn fold(&mut self) -> Result<()> {
        if self.scoring.is_current || self.architecture.layers.is_empty() {
            return Ok(());
        }
        let folded = match &mut self.scoring.folded {
            Some(folded) => folded,
            empty => empty.insert(Folded::new(
                self.architecture,
                &mut self.machine,
                self.weights,
                self.stem.as_ref(),
            )?),
        };
        self.machine.run(&folded.refresh)?;
        self.scoring.is_current = true;
        Ok(())
    }
}
