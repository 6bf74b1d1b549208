//! Group DRO (Sagawa et al., ICLR 2020): each source's weight in the loss grows with its own loss.

use super::{Batch, Method, Room};
use crate::engine::{Backend, Matmul, Matrix, Mix, Program, Softmax, Span};
use crate::nn::model::Midway;
use crate::record::emotion::CLASSES;
use crate::util::error::Result;
use crate::util::random::Stream;

const LAYER: &str = "objective";

pub struct GroupDro {
    eta: f32,
    /// The sources' weights as logarithms, so that no weight ever rounds to zero for good.
    log_weights: Span,
    weights: Span,
    /// `[source][image][class]`: for each source, the targets of its mean loss. The host writes it for each step.
    source_targets: Span,
    log_probabilities: Span,
    probabilities: Span,
    /// Each source's mean loss, negated.
    log_likelihoods: Span,
    /// The new weights' logarithms, before they are made to sum to one.
    grown: Span,
}

impl GroupDro {
    pub fn new(room: &mut Room, eta: f64, domains: usize) -> Result<Self> {
        let scores = room.capacity * CLASSES;
        Ok(Self {
            eta: eta as f32,
            log_weights: room.floats(domains)?,
            weights: room.floats(domains)?,
            source_targets: room.floats(domains * scores)?,
            log_probabilities: room.floats(scores)?,
            probabilities: room.floats(scores)?,
            log_likelihoods: room.floats(domains)?,
            grown: room.floats(domains)?,
        })
    }
}

impl Method for GroupDro {
    fn feed(&self, backend: &mut dyn Backend, batch: &Batch, _: &mut Stream) -> Result<()> {
        let scores = batch.labels.len() * CLASSES;
        let mut targets = vec![0.0; self.weights.len * scores];
        for (domain, rows) in batch.groups() {
            for &row in &rows {
                targets[domain * scores + row * CLASSES + batch.labels[row].index()] =
                    (rows.len() as f32).recip();
            }
        }
        backend.write(self.source_targets.first(targets.len()), &targets)
    }

    fn compile(&self, program: &mut Program, midway: Midway) {
        let domains = self.weights.len;
        let scores = midway.logits.len;
        let source_targets = Matrix::plain(self.source_targets.first(domains * scores));
        let logarithms = self.log_probabilities.first(scores);
        let shares = self.probabilities.first(scores);
        program.push(
            LAYER,
            Softmax {
                width: CLASSES,
                input: midway.logits,
                logarithms,
                shares,
            },
        );
        let means = Matmul::new(
            [domains, scores, 1],
            source_targets,
            Matrix::plain(logarithms),
            self.log_likelihoods,
        );
        program.push(LAYER, means);

        let terms = vec![(1.0, self.log_weights), (-self.eta, self.log_likelihoods)];
        program.push(
            LAYER,
            Mix {
                terms,
                output: self.grown,
            },
        );
        let normalise = Softmax {
            width: domains,
            input: self.grown,
            logarithms: self.log_weights,
            shares: self.weights,
        };
        program.push(LAYER, normalise);
        let reweigh = Matmul::new(
            [1, domains, scores],
            Matrix::plain(self.weights),
            source_targets,
            midway.targets,
        );
        program.push(LAYER, reweigh);
    }

    fn state(&self) -> Vec<Span> {
        vec![self.log_weights]
    }
}
