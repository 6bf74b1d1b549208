//! Domain-adversarial training (Ganin et al., JMLR 2016): a head learns to name each image's source, and the
//! trunk gets that head's gradient reversed. The head has DomainBed's shape.

use super::heads::{Heads, Shape, Term};
use super::{Allocator, Batch, Method};
use crate::engine::{Backend, Program, Span};
use crate::nn::model::Midway;
use crate::nn::training::Recipe;
use crate::util::error::Result;
use crate::util::random::Stream;

const HIDDEN_WIDTH: usize = 256;

/// The head that names sources, and how hard the trunk works against it.
pub struct Dann {
    lambda: f32,
    discriminator: Heads,
}

impl Dann {
    /// Draws a head for so many sources.
    pub fn new(
        allocator: &mut Allocator,
        recipe: &Recipe,
        domains: usize,
        random: &mut Stream,
    ) -> Result<Self> {
        let shape = Shape {
            heads: 1,
            widths: vec![HIDDEN_WIDTH, HIDDEN_WIDTH, domains],
            gain: 1.0,
            dropout: 0.0,
        };
        Ok(Self {
            lambda: recipe.strengths()[0] as f32,
            discriminator: Heads::new(allocator, recipe, &shape, random)?,
        })
    }
}

impl Method for Dann {
    fn feed(&self, backend: &mut dyn Backend, batch: &Batch, random: &mut Stream) -> Result<()> {
        let weight = (batch.domains.len() as f32).recip();
        let term = |&domain: &usize| Term {
            class: domain,
            weight,
            teaches: true,
            to_trunk: -self.lambda,
        };
        let terms: Vec<_> = batch.domains.iter().map(term).collect();
        self.discriminator.feed(backend, &terms, batch.rate, random)
    }

    fn compile(&self, program: &mut Program, midway: Midway) {
        self.discriminator.compile(program, midway, false);
    }

    fn state(&self) -> Vec<Span> {
        self.discriminator.state()
    }
}
