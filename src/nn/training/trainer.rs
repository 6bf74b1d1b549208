//! A network with its optimiser and its objective: all that takes a step.

use super::Recipe;
use super::objective::{self, Allocator, Batch, Method};
use crate::engine::Span;
use crate::nn::model::{Input, Network, Optimiser};
use crate::util::error::Result;
use crate::util::random::Stream;

/// Takes the steps of one fit.
pub struct Trainer<'a> {
    /// What is being trained.
    pub network: Network<'a>,
    method: Box<dyn Method>,
}

impl<'a> Trainer<'a> {
    /// `sizes` has the number of training images in each source.
    pub fn new(
        mut network: Network<'a>,
        recipe: &Recipe,
        sizes: &[usize],
        seed: u32,
    ) -> Result<Self> {
        let optimiser = Optimiser {
            rule: recipe.optimiser,
            momentum: recipe.momentum as f32,
            weight_decay: recipe.weight_decay as f32,
        };
        network.start_learning(optimiser, None)?;
        let mut allocator = Allocator {
            capacity: network.capacity(),
            features: network.architecture().features(),
            machine: network.machine(),
        };
        let method = objective::method(&mut allocator, recipe, sizes, seed)?;
        Ok(Self { network, method })
    }

    /// One update, which has `earlier_steps` before it. This does not wait for the device.
    pub fn step(
        &mut self,
        batch: &Batch,
        mut input: Input,
        earlier_steps: usize,
        random: &mut Stream,
    ) -> Result<()> {
        let mut targets = batch.targets();
        self.method.prepare(batch, &mut input, &mut targets, random);
        self.network.set_rate(batch.rate, earlier_steps)?;
        self.network.draw_dropout(random)?;
        self.method
            .feed(&mut *self.network.machine().backend, batch, random)?;
        self.network
            .step_with_objective(&input, &targets, &|program, midway| {
                self.method.compile(program, midway)
            })
    }

    /// Where the objective's state lies, and then the optimiser's.
    fn spans(&self) -> Vec<Span> {
        let mut spans = self.method.state();
        spans.push(self.network.momenta());
        spans
    }

    /// All that a checkpoint must hold besides the weights. This waits for the device.
    pub fn state(&mut self) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        for span in self.spans() {
            values.extend(self.network.machine().backend.read(span)?);
        }
        Ok(values)
    }

    /// Restores what [`Self::state`] gave.
    pub fn set_state(&mut self, mut values: &[f32]) -> Result<()> {
        for span in self.spans() {
            let part = values
                .split_off(..span.len)
                .expect("a record's key covers its shapes");
            self.network.machine().backend.write(span, part)?;
        }
        Ok(())
    }
}
