//! A network's training steps. A step is one program, so the device never waits for the host within it.

use std::collections::HashMap;

use super::input::Input;
use super::network::Network;
use super::stem::ReadyStem;
use super::training::Pass;
use crate::engine::{
    ADAM_SQUARE_DECAY, AdamW, CrossEntropy, Element, Linear, LinearGradient, Mix, Program, Purpose,
    Sgd, Span,
};
use crate::util::error::Result;
use crate::util::random::{self, Stream};

/// The value of a recipe's `optimiser`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// Stochastic gradient descent with momentum.
    Sgd,
    /// Adam with decoupled weight decay.
    Adamw,
}

/// A rule for updates, with its settings.
#[derive(Clone, Copy)]
pub struct Optimiser {
    /// Which rule.
    pub rule: Rule,
    /// SGD's momentum, or the decay of AdamW's first moment.
    pub momentum: f32,
    /// How hard the weights are pulled towards zero.
    pub weight_decay: f32,
}

/// What an objective can reach between a step's two passes. All floats, with a row for each image.
#[derive(Clone, Copy)]
pub struct Midway {
    /// The number of images.
    pub batch: usize,
    /// The trunk's pooled features.
    pub features: Span,
    /// The classifier's scores.
    pub logits: Span,
    /// The weight of each class in the loss. An objective may rewrite them.
    pub targets: Span,
    /// Added to the gradient that the classifier passes back. It is zero unless written.
    pub feature_gradient: Span,
}

/// Adds an objective's kernels to a step. It is called once for each size of batch.
pub type ObjectiveKernels<'a> = &'a dyn Fn(&mut Program, Midway);

/// What a network keeps between steps of training.
pub(super) struct Learning {
    optimiser: Optimiser,
    gradients: Span,
    momenta: Span,
    rate: Span,
    loss: Span,
    targets: Span,
    logit_gradient: Span,
    /// The features' gradient from the classifier.
    classifier_gradient: Span,
    /// That from the objective.
    objective_gradient: Span,
    /// The sum of those two.
    feature_gradient: Span,
    stem: Option<ReadyStem>,
    /// By the size of the batch.
    programs: HashMap<usize, Program>,
}

/// The learning rate, and AdamW's two corrections of bias.
const RATE_LEN: usize = 3;
const NOT_STARTED: &str = "training starts with `start_learning`";

impl Optimiser {
    /// SGD with no weight decay.
    pub fn sgd(momentum: f32) -> Self {
        Self {
            rule: Rule::Sgd,
            momentum,
            weight_decay: 0.0,
        }
    }
}

impl Network<'_> {
    /// Makes room for training, from the given momenta or from rest.
    pub fn start_learning(&mut self, optimiser: Optimiser, momenta: Option<&[f32]>) -> Result<()> {
        let stem = match &self.stem {
            Some(stem) => Some(stem.allocate(&mut self.machine, Purpose::Training)?),
            None => None,
        };
        let moments = if optimiser.rule == Rule::Adamw { 2 } else { 1 };
        let mut floats = |len| self.machine.keep(Element::Float, len);
        let learning = Learning {
            optimiser,
            gradients: floats(self.weights.parameters.len)?,
            momenta: floats(moments * self.weights.parameters.len)?,
            rate: floats(RATE_LEN)?,
            loss: floats(1)?,
            targets: floats(self.ends.logits.len)?,
            logit_gradient: floats(self.ends.logits.len)?,
            classifier_gradient: floats(self.ends.features.len)?,
            objective_gradient: floats(self.ends.features.len)?,
            feature_gradient: floats(self.ends.features.len)?,
            stem,
            programs: HashMap::new(),
        };
        if let Some(momenta) = momenta {
            self.machine.backend.write(learning.momenta, momenta)?;
        }
        self.learning = Some(learning);
        Ok(())
    }

    fn learning(&self) -> &Learning {
        self.learning.as_ref().expect(NOT_STARTED)
    }

    /// Sets the rate of the next step, which has `earlier_steps` before it.
    pub fn set_rate(&mut self, rate: f32, earlier_steps: usize) -> Result<()> {
        let Learning {
            rate: span,
            optimiser,
            ..
        } = *self.learning();
        let correction =
            |decay: f32| (1.0 - f64::from(decay).powf(earlier_steps as f64 + 1.0)) as f32;
        self.machine.backend.write(
            span,
            &[
                rate,
                correction(optimiser.momentum),
                correction(ADAM_SQUARE_DECAY),
            ],
        )
    }

    /// Where the optimiser's state lies.
    pub fn momenta(&self) -> Span {
        self.learning().momenta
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
        let factors = random::dropout(
            random,
            self.weights.dropout.len,
            self.architecture.dropout.share,
        );
        self.machine.backend.write(self.weights.dropout, &factors)
    }

    /// One update. Each image has a row of `targets`, which sums to its weight in the loss.
    pub fn step(&mut self, input: &Input, targets: &[f32]) -> Result<()> {
        self.step_with_objective(input, targets, &|_, _| {})
    }

    /// An update with an objective's kernels between its passes. All steps of a network must have the same.
    pub fn step_with_objective(
        &mut self,
        input: &Input,
        targets: &[f32],
        objective: ObjectiveKernels,
    ) -> Result<()> {
        let batch = self.feed(input)?;
        let mut learning = self.learning.take().expect(NOT_STARTED);
        if !learning.programs.contains_key(&batch) {
            let program = self.compile_step(&learning, batch, objective);
            learning.programs.insert(batch, program);
        }
        let learning = self.learning.insert(learning);
        self.scoring.weights_changed();
        self.machine
            .backend
            .write(learning.targets.first(targets.len()), targets)?;
        self.machine.run(&learning.programs[&batch])
    }

    /// One whole step: the forward pass, the objective's kernels, the backward pass and the update.
    fn compile_step(
        &mut self,
        learning: &Learning,
        batch: usize,
        objective: ObjectiveKernels,
    ) -> Program {
        let mut program = Program::default();
        let faces = self.faces(batch);
        let classifier = self.classifier(batch);
        let Linear {
            classes,
            features,
            weights,
            logits,
        } = classifier;
        let mut trunk = self.stem.as_ref().zip(learning.stem).map(|(stem, ready)| {
            Pass::new(
                self.architecture,
                &mut self.machine,
                self.weights,
                stem,
                ready,
                batch,
            )
        });
        if let Some(trunk) = &mut trunk {
            trunk.forward(&mut program, faces, features);
        }
        program.push("head", classifier);

        let targets = learning.targets.first(logits.len);
        let of_objective = learning.objective_gradient.first(features.len);
        let plain_steps = program.steps.len();
        objective(
            &mut program,
            Midway {
                batch,
                features,
                logits,
                targets,
                feature_gradient: of_objective,
            },
        );
        let has_objective_kernels = program.steps.len() > plain_steps;

        let gradient = learning.logit_gradient.first(logits.len);
        let of_classifier = learning.classifier_gradient.first(features.len);
        program.push(
            "head",
            CrossEntropy {
                classes,
                logits,
                targets,
                loss: learning.loss,
                gradient,
            },
        );
        let backward = LinearGradient {
            classes,
            features,
            weights,
            gradient,
            weight_gradient: learning.gradients.at(&self.architecture.head()),
            feature_gradient: trunk.is_some().then_some(of_classifier),
        };
        program.push("head", backward);
        if let Some(trunk) = trunk {
            let mut total = of_classifier;
            if has_objective_kernels {
                total = learning.feature_gradient.first(features.len);
                program.push(
                    "head",
                    Mix {
                        terms: vec![(1.0, of_classifier), (1.0, of_objective)],
                        output: total,
                    },
                );
            }
            trunk.backward(&mut program, total, learning.gradients);
        }

        learning.update(&mut program, self.weights.parameters);
        program
    }
}

impl Learning {
    /// Adds the optimiser's kernel.
    fn update(&self, program: &mut Program, parameters: Span) {
        let update = Sgd {
            parameters,
            gradients: self.gradients,
            momenta: self.momenta,
            rate: self.rate,
            momentum: self.optimiser.momentum,
            weight_decay: self.optimiser.weight_decay,
            active: None,
        };
        match self.optimiser.rule {
            Rule::Sgd => program.push("update", update),
            Rule::Adamw => program.push("update", AdamW(update)),
        }
    }
}
