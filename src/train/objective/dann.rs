//! Domain-adversarial training (Ganin et al., JMLR 2016): a head learns to name each image's source, and the
//! trunk gets that head's gradient reversed. The head has DomainBed's shape.

use super::heads::{Head, scale_gradient};
use super::{Batch, Method, feature_matrix, pass_back};
use crate::model::Midway;
use crate::random::Stream;
use crate::train::Recipe;

pub struct Dann {
    lambda: f64,
    discriminator: Head,
}

impl Dann {
    pub fn new(recipe: &Recipe, [features, domains]: [usize; 2], random: &mut Stream) -> Self {
        Self {
            lambda: recipe.strengths()[0],
            discriminator: Head::new(recipe, vec![features, 256, 256, domains], 1.0, 0.0, random),
        }
    }
}

impl Method for Dann {
    fn steer(&mut self, batch: &Batch, midway: &mut Midway, random: &mut Stream) -> candle_core::Result<()> {
        let (features, head) = (feature_matrix(midway)?, self.discriminator.bind()?);
        let rows: Vec<_> = batch
            .domains
            .iter()
            .enumerate()
            .map(|(row, &domain)| (row, domain, 1.0 / batch.domains.len() as f32))
            .collect();
        let loss = head.loss(&scale_gradient(&features, -self.lambda)?, &rows, false, random)?;
        self.discriminator.update(&head, &pass_back(&loss, &features, midway)?, batch.rate)
    }

    fn state(&mut self) -> Vec<&mut Vec<f32>> {
        self.discriminator.state().collect()
    }
}
