//! Entropy regularisation (Zhao et al., NeurIPS 2020).
//!
//! Three kinds of head read the features. Each learns at full strength; the alphas only scale the gradient
//! that it passes back. The trunk runs once a step, where the authors' code runs it twice.

use super::heads::{Head, scale_gradient};
use super::{Batch, Method, feature_matrix, pass_back};
use crate::emotion::CLASSES;
use crate::model::Midway;
use crate::random::Stream;
use crate::train::Recipe;

/// The class heads learn at this share of the trunk's rate, as in the authors' code.
const CLASS_HEAD_RATE: f32 = 0.1;

pub struct EntropyRegularisation {
    alphas: Vec<f64>,
    sizes: Vec<usize>,
    /// The one that names the source. Then for each source, one that the trunk works against and one that it helps.
    heads: Vec<Head>,
}

impl EntropyRegularisation {
    pub fn new(recipe: &Recipe, sizes: &[usize], features: usize, random: &mut Stream) -> Self {
        let outputs = std::iter::once(sizes.len()).chain(std::iter::repeat_n(CLASSES, 2 * sizes.len()));
        let dropout = recipe.head_dropout() as f32;
        let heads = outputs
            .map(|outputs| Head::new(recipe, vec![features, 1024, 256, outputs], 0.1, dropout, random))
            .collect();
        Self { alphas: recipe.strengths(), sizes: sizes.to_vec(), heads }
    }

    /// The rows that are in one source, or not in it, weighed so that each class among them counts alike.
    fn balanced(&self, batch: &Batch, domain: usize, inside: bool) -> Vec<(usize, usize, f32)> {
        let rows = (0..batch.labels.len()).filter(|&row| (batch.domains[row] == domain) == inside);
        let mut counts = [0; CLASSES];
        rows.clone().for_each(|row| counts[batch.labels[row].index()] += 1);
        let parts = counts.iter().filter(|&&count| count > 0).count() * self.sizes.len();
        rows.map(|row| (row, batch.labels[row].index(), 1.0 / (parts * counts[batch.labels[row].index()]) as f32))
            .collect()
    }
}

impl Method for EntropyRegularisation {
    fn steer(&mut self, batch: &Batch, midway: &mut Midway, random: &mut Stream) -> candle_core::Result<()> {
        let (features, heads) =
            (feature_matrix(midway)?, self.heads.iter().map(Head::bind).collect::<Result<Vec<_>, _>>()?);
        let weight = |domain: usize| (self.sizes[domain] as f32).recip();
        let total: f32 = batch.domains.iter().map(|&domain| weight(domain)).sum();
        let sources: Vec<_> =
            batch.domains.iter().enumerate().map(|(row, &domain)| (row, domain, weight(domain) / total)).collect();
        let mut loss = heads[0].loss(&scale_gradient(&features, -self.alphas[0])?, &sources, false, random)?;

        let (against, helped) =
            (scale_gradient(&features, -self.alphas[1])?, scale_gradient(&features, self.alphas[2])?);
        for (domain, pair) in heads[1..].chunks(2).enumerate() {
            let [own, others] = [true, false].map(|inside| self.balanced(batch, domain, inside));
            let terms = [
                (&pair[0], &against, &own, false),
                (&pair[1], &features.detach(), &own, false),
                (&pair[1], &helped, &others, true),
            ];
            for (head, input, rows, frozen) in terms.into_iter().filter(|term| !term.2.is_empty()) {
                loss = (loss + head.loss(input, rows, frozen, random)?)?;
            }
        }
        let gradients = pass_back(&loss, &features, midway)?;
        let rate = |index| if index == 0 { batch.rate } else { CLASS_HEAD_RATE * batch.rate };
        self.heads
            .iter_mut()
            .zip(&heads)
            .enumerate()
            .try_for_each(|(index, (head, bound))| head.update(bound, &gradients, rate(index)))
    }

    fn state(&mut self) -> Vec<&mut Vec<f32>> {
        self.heads.iter_mut().flat_map(Head::state).collect()
    }
}
