//! Entropy regularisation (Zhao et al., NeurIPS 2020).
//!
//! Three kinds of head read the features. Each learns at full strength; the alphas only scale the gradient
//! that it passes back. The trunk runs once a step, where the authors' code runs it twice.

use super::heads::{Heads, Shape, Term};
use super::{Allocator, Batch, Method};
use crate::engine::{Backend, Program, Span};
use crate::nn::model::Midway;
use crate::nn::training::Recipe;
use crate::record::emotion::CLASSES;
use crate::util::error::Result;
use crate::util::random::Stream;

/// The class heads learn at this share of the trunk's rate, as in the authors' code.
const CLASS_HEAD_RATE: f32 = 0.1;
const HIDDEN_WIDTHS: [usize; 2] = [1024, 256];
/// The factor of the heads' first weights.
const INITIAL_GAIN: f32 = 0.1;

/// The three kinds of head, and the strength of each.
pub struct EntropyRegularisation {
    source_alpha: f32,
    opposed_alpha: f32,
    stabilising_alpha: f32,
    /// The number of training images in each source.
    sizes: Vec<usize>,
    /// Names each image's source. The trunk works against it.
    source_head: Heads,
    /// For each source, one that the trunk works against, and then a stabilising one that it helps.
    class_heads: Heads,
}

impl EntropyRegularisation {
    /// Draws the heads for sources of these sizes.
    pub fn new(
        allocator: &mut Allocator,
        recipe: &Recipe,
        sizes: &[usize],
        random: &mut Stream,
    ) -> Result<Self> {
        let dropout = recipe.head_dropout() as f32;
        let shape = |heads, outputs| Shape {
            heads,
            widths: [&HIDDEN_WIDTHS[..], &[outputs]].concat(),
            gain: INITIAL_GAIN,
            dropout,
        };
        let alphas = recipe.strengths();
        Ok(Self {
            source_alpha: alphas[0] as f32,
            opposed_alpha: alphas[1] as f32,
            stabilising_alpha: alphas[2] as f32,
            sizes: sizes.to_vec(),
            source_head: Heads::new(allocator, recipe, &shape(1, sizes.len()), random)?,
            class_heads: Heads::new(allocator, recipe, &shape(2 * sizes.len(), CLASSES), random)?,
        })
    }

    /// An image weighs in inverse proportion to the size of its source.
    fn source_terms(&self, batch: &Batch) -> Vec<Term> {
        let weight = |domain: usize| (self.sizes[domain] as f32).recip();
        let total: f32 = batch.domains.iter().map(|&domain| weight(domain)).sum();
        let term = |&domain: &usize| Term {
            class: domain,
            weight: weight(domain) / total,
            teaches: true,
            to_trunk: -self.source_alpha,
        };
        batch.domains.iter().map(term).collect()
    }

    /// Both of a source's heads learn from its own images. The trunk works against the first on those images, and
    /// helps the second on all the others.
    fn class_terms(&self, batch: &Batch, source: usize) -> Vec<Term> {
        let mut opposed = Vec::new();
        let mut stabilising = Vec::new();
        for (row, weight) in self.balanced_weights(batch, source).into_iter().enumerate() {
            let term = Term {
                class: batch.labels[row].index(),
                weight,
                teaches: true,
                to_trunk: 0.0,
            };
            if batch.domains[row] == source {
                opposed.push(Term {
                    to_trunk: -self.opposed_alpha,
                    ..term
                });
                stabilising.push(term);
            } else {
                opposed.push(Term::default());
                stabilising.push(Term {
                    teaches: false,
                    to_trunk: self.stabilising_alpha,
                    ..term
                });
            }
        }
        [opposed, stabilising].concat()
    }

    /// Each image's weight, such that the classes count alike among a source's images, and also among the others.
    fn balanced_weights(&self, batch: &Batch, source: usize) -> Vec<f32> {
        // One group is the source's own images, and the other is all the rest.
        let group_of = |row: usize| usize::from(batch.domains[row] == source);
        let mut counts = [[0; CLASSES]; 2];
        for (row, label) in batch.labels.iter().enumerate() {
            counts[group_of(row)][label.index()] += 1;
        }
        let mut weights = Vec::new();
        for (row, label) in batch.labels.iter().enumerate() {
            let counts = &counts[group_of(row)];
            let classes = counts.iter().filter(|&&count| count > 0).count();
            weights.push(((self.sizes.len() * classes * counts[label.index()]) as f32).recip());
        }
        weights
    }
}

impl Method for EntropyRegularisation {
    fn feed(&self, backend: &mut dyn Backend, batch: &Batch, random: &mut Stream) -> Result<()> {
        self.source_head
            .feed(backend, &self.source_terms(batch), batch.rate, random)?;
        let terms: Vec<_> = (0..self.sizes.len())
            .flat_map(|source| self.class_terms(batch, source))
            .collect();
        self.class_heads
            .feed(backend, &terms, CLASS_HEAD_RATE * batch.rate, random)
    }

    fn compile(&self, program: &mut Program, midway: Midway) {
        self.source_head.compile(program, midway, false);
        self.class_heads.compile(program, midway, true);
    }

    fn state(&self) -> Vec<Span> {
        [self.source_head.state(), self.class_heads.state()].concat()
    }
}
