//! A network on a device: its buffers, and a compiled program for each batch size that it has met.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::graph::Architecture;
use super::inference::Folded;
use super::input::Input;
use super::state::State;
use super::stem::{ReadyStem, Stem};
use super::training::Pass;
use crate::emotion::CLASSES;
use crate::engine::{
    ADAM_SQUARE_DECAY, AdamW, Backend, CrossEntropy, Element, Kernel, Linear, LinearGradient, Machine, Mix, Program,
    Purpose, Sgd, Span,
};
use crate::error::Result;
use crate::random::{self, Stream};

#[derive(Clone, Copy)]
pub(super) struct Weights {
    pub parameters: Span,
    pub statistics: Span,
    /// The factors of a step's dropout.
    pub dropout: Span,
}

/// A step between its two passes, as an objective sees it.
pub struct Midway {
    pub features: Vec<f32>,
    pub logits: Vec<f32>,
    pub targets: Vec<f32>,
    /// To be added to the gradient that the classifier passes back.
    pub feature_gradient: Option<Vec<f32>>,
    /// The objective's own loss, which that gradient is of.
    pub own_loss: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    Sgd,
    Adamw,
}

#[derive(Clone, Copy)]
pub struct Optimiser {
    pub rule: Rule,
    pub momentum: f32,
    pub weight_decay: f32,
}

/// The buffers at both ends of a batch, at the largest batch's size.
struct Ends {
    faces: Span,
    features: Span,
    logits: Span,
}

struct Learning {
    optimiser: Optimiser,
    gradients: Span,
    momenta: Span,
    rate: Span,
    loss: Span,
    targets: Span,
    logit_gradient: Span,
    /// The classifier's, an objective's, and their sum.
    feature_gradients: [Span; 3],
    stem: Option<ReadyStem>,
    /// The two passes, by batch size and by whether an objective steers.
    programs: HashMap<(usize, bool), [Program; 2]>,
}

pub struct Network<'a> {
    architecture: &'a Architecture,
    machine: Machine,
    weights: Weights,
    ends: Ends,
    stem: Option<Stem>,
    learning: Option<Learning>,
    folded: Option<Folded>,
    is_folded: bool,
    programs: HashMap<usize, Program>,
}

impl<'a> Network<'a> {
    /// A network for batches of up to `capacity` images.
    pub fn new(
        architecture: &'a Architecture,
        backend: Box<dyn Backend>,
        state: &State,
        capacity: usize,
    ) -> Result<Self> {
        let mut machine = Machine::new(backend);
        let weights = Weights {
            parameters: machine.upload(Element::Float, &state.parameters)?,
            statistics: machine.upload(Element::Float, &state.statistics)?,
            dropout: machine.upload(Element::Float, &vec![1.0; capacity * architecture.dropout.0])?,
        };
        let ends = Ends {
            faces: machine.keep(
                if architecture.is_colour { Element::Value } else { Element::Byte },
                capacity * architecture.image(),
            )?,
            features: machine.keep(Element::Float, capacity * architecture.features)?,
            logits: machine.keep(Element::Float, capacity * CLASSES)?,
        };
        let stem = Stem::new(architecture, &mut machine)?;
        Ok(Self {
            architecture,
            machine,
            weights,
            ends,
            stem,
            learning: None,
            folded: None,
            is_folded: false,
            programs: HashMap::new(),
        })
    }

    pub fn state(&mut self) -> Result<State> {
        let backend = &mut self.machine.backend;
        Ok(State {
            parameters: backend.read(self.weights.parameters)?,
            statistics: backend.read(self.weights.statistics)?,
        })
    }

    /// Makes room for training, from the given momenta or from rest.
    pub fn start_learning(&mut self, optimiser: Optimiser, momenta: Option<&[f32]>) -> Result<()> {
        let stem = self.stem.as_ref().map(|stem| stem.room(&mut self.machine, Purpose::Training)).transpose()?;
        let mut floats = |len| self.machine.keep(Element::Float, len);
        let learning = Learning {
            optimiser,
            gradients: floats(self.weights.parameters.len)?,
            momenta: floats(self.weights.parameters.len * if optimiser.rule == Rule::Adamw { 2 } else { 1 })?,
            rate: floats(3)?,
            loss: floats(1)?,
            targets: floats(self.ends.logits.len)?,
            logit_gradient: floats(self.ends.logits.len)?,
            feature_gradients: [
                floats(self.ends.features.len)?,
                floats(self.ends.features.len)?,
                floats(self.ends.features.len)?,
            ],
            stem,
            programs: HashMap::new(),
        };
        momenta.map_or(Ok(()), |momenta| self.machine.backend.write(learning.momenta, momenta))?;
        self.learning = Some(learning);
        Ok(())
    }

    fn learning(&self) -> &Learning {
        self.learning.as_ref().expect("training starts with `start_learning`")
    }

    /// Sets the rate of the next step, which has `earlier_steps` before it.
    pub fn set_rate(&mut self, rate: f32, earlier_steps: usize) -> Result<()> {
        let Learning { rate: span, optimiser, .. } = *self.learning();
        let correction = |decay: f32| (1.0 - f64::from(decay).powf(earlier_steps as f64 + 1.0)) as f32;
        self.machine.backend.write(span, &[rate, correction(optimiser.momentum), correction(ADAM_SQUARE_DECAY)])
    }

    pub fn momenta(&mut self) -> Result<Vec<f32>> {
        let span = self.learning().momenta;
        self.machine.backend.read(span)
    }

    /// The last step's gradient of every parameter.
    pub fn gradients(&mut self) -> Result<Vec<f32>> {
        let span = self.learning().gradients;
        self.machine.backend.read(span)
    }

    /// The sum of the steps' losses since the last call. This waits for the device.
    pub fn take_loss(&mut self) -> Result<f32> {
        let span = self.learning().loss;
        let loss = self.machine.backend.read(span)?[0];
        self.machine.backend.write(span, &[0.0])?;
        Ok(loss)
    }

    /// Draws the dropout of the next step, if the network has any. Until then nothing is dropped.
    pub fn draw_dropout(&mut self, random: &mut Stream) -> Result<()> {
        let factors = random::dropout(random, self.weights.dropout.len, self.architecture.dropout.1);
        self.machine.backend.write(self.weights.dropout, &factors)
    }

    /// One update. Each image has a row of `targets`, which sums to its weight in the loss.
    pub fn step(&mut self, input: &Input, targets: &[f32]) -> Result<()> {
        let batch = self.forward(input, false)?;
        self.backward(batch, false, targets)
    }

    /// An update that `steer` has a say in. This waits for the device.
    pub fn steered_step(
        &mut self,
        input: &Input,
        targets: Vec<f32>,
        steer: impl FnOnce(&mut Midway) -> Result<()>,
    ) -> Result<()> {
        let batch = self.forward(input, true)?;
        let (Linear { features, logits, .. }, added) =
            (self.ends.for_batch(self.architecture, self.weights, batch).1, self.learning().feature_gradients[1]);
        let backend = &mut self.machine.backend;
        let mut midway = Midway {
            features: backend.read(features)?,
            logits: backend.read(logits)?,
            targets,
            feature_gradient: None,
            own_loss: 0.0,
        };
        steer(&mut midway)?;
        backend
            .write(added.first(features.len), &midway.feature_gradient.unwrap_or_else(|| vec![0.0; features.len]))?;
        self.backward(batch, true, &midway.targets)
    }

    fn forward(&mut self, input: &Input, steered: bool) -> Result<usize> {
        let batch = self.feed(input)?;
        if !self.learning().programs.contains_key(&(batch, steered)) {
            self.compile_step(batch, steered);
        }
        self.is_folded = false;
        self.machine.run(&self.learning.as_ref().expect("checked above").programs[&(batch, steered)][0])?;
        Ok(batch)
    }

    fn backward(&mut self, batch: usize, steered: bool, targets: &[f32]) -> Result<()> {
        let learning = self.learning.as_ref().expect("the forward pass came first");
        self.machine.backend.write(learning.targets.first(targets.len()), targets)?;
        self.machine.run(&learning.programs[&(batch, steered)][1])
    }

    fn compile_step(&mut self, batch: usize, steered: bool) {
        let learning = self.learning.as_mut().expect("training starts with `start_learning`");
        let (architecture, mut forward, mut backward) = (self.architecture, Program::default(), Program::default());
        let (faces, head) = self.ends.for_batch(architecture, self.weights, batch);
        let Linear { classes, features, weights, logits } = head;
        let mut pass = self
            .stem
            .as_ref()
            .zip(learning.stem)
            .map(|stem| Pass::new(architecture, &mut self.machine, self.weights, stem, batch));
        if let Some(pass) = &mut pass {
            pass.forward(&mut forward, faces, features);
        }
        forward.push("head", head);

        let (targets, gradient) = (learning.targets.first(logits.len), learning.logit_gradient.first(logits.len));
        let [own, added, both] = learning.feature_gradients.map(|span| span.first(features.len));
        let (weight_gradient, feature_gradient) =
            (learning.gradients.at(&architecture.head()), pass.is_some().then_some(own));
        backward.push("head", CrossEntropy { classes, logits, targets, loss: learning.loss, gradient });
        backward
            .push("head", LinearGradient { classes, features, weights, gradient, weight_gradient, feature_gradient });
        if let Some(pass) = pass {
            if steered {
                backward.push("head", Mix { terms: vec![(1.0, own), (1.0, added)], output: both });
            }
            pass.backward(&mut backward, if steered { both } else { own }, learning.gradients);
        }
        let Optimiser { rule, momentum, weight_decay } = learning.optimiser;
        let Learning { gradients, momenta, rate, .. } = *learning;
        let update = Sgd { parameters: self.weights.parameters, gradients, momenta, rate, momentum, weight_decay };
        backward.push("update", if rule == Rule::Adamw { Kernel::from(AdamW(update)) } else { update.into() });
        learning.programs.insert((batch, steered), [forward, backward]);
    }

    /// Each image's scores for the classes, in evaluation mode.
    pub fn logits(&mut self, input: &Input) -> Result<Vec<f32>> {
        let logits = self.infer(input)?.logits;
        self.machine.backend.read(logits)
    }

    /// Each image's pooled features, in evaluation mode.
    pub fn features(&mut self, input: &Input) -> Result<Vec<f32>> {
        let features = self.infer(input)?.features;
        self.machine.backend.read(features)
    }

    fn infer(&mut self, input: &Input) -> Result<Linear> {
        let batch = self.feed(input)?;
        let stem = self.stem.as_ref();
        if !self.is_folded && !self.architecture.layers.is_empty() {
            let folded = match &mut self.folded {
                Some(folded) => folded,
                empty => empty.insert(Folded::new(self.architecture, &mut self.machine, self.weights, stem)?),
            };
            self.machine.run(&folded.refresh)?;
            self.is_folded = true;
        }
        let (faces, head) = self.ends.for_batch(self.architecture, self.weights, batch);
        if let Entry::Vacant(place) = self.programs.entry(batch) {
            let trunk = self
                .folded
                .as_ref()
                .map(|folded| folded.compile(self.architecture, &mut self.machine, stem, faces, head.features));
            place.insert(trunk.unwrap_or_default()).push("head", head.clone());
        }
        self.machine.run(&self.programs[&batch])?;
        Ok(head)
    }

    /// Copies a batch to the device, and returns its size.
    fn feed(&mut self, input: &Input) -> Result<usize> {
        if let Input::Features(rows) = input {
            self.machine.backend.write(self.ends.features.first(rows.len()), rows)?;
            return Ok(rows.len() / self.architecture.features);
        }
        if let Input::Scaled(values) = input {
            self.machine.backend.write(self.ends.faces.first(values.len()), values)?;
            return Ok(values.len() / self.architecture.image());
        }
        self.machine
            .backend
            .write_bytes(self.ends.faces.first(input.pixel_count()), &mut |bytes| input.copy_pixels(bytes))?;
        Ok(input.pixel_count() / self.architecture.side.pow(2))
    }
}

impl Ends {
    /// The faces of a batch, and the classifier over its features.
    fn for_batch(&self, architecture: &Architecture, weights: Weights, batch: usize) -> (Span, Linear) {
        let head = Linear {
            classes: CLASSES,
            features: self.features.first(batch * architecture.features),
            weights: weights.parameters.at(&architecture.head()),
            logits: self.logits.first(batch * CLASSES),
        };
        (self.faces.first(batch * architecture.image()), head)
    }
}
