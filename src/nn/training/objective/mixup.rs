//! Mixup across sources (Zhang et al., ICLR 2018; Yan et al., 2020): the sources are shuffled into a ring, and
//! each one's images and targets are blended with the next one's.

use rand::seq::SliceRandom;
use rand_distr::{Beta, Distribution};

use super::{Batch, Method};
use crate::nn::model::Input;
use crate::util::random::Stream;

/// Changes each batch on the host, and needs no kernels.
pub struct Mixup {
    /// Both parameters of the beta distribution from which the shares are drawn.
    pub alpha: f64,
}

/// How one row of a batch is blended.
#[derive(Clone, Copy)]
struct Blend {
    /// The row that it is blended with.
    partner: usize,
    /// The share that it keeps of itself.
    share: f32,
}

impl Mixup {
    /// A blend for each row. All the rows of one source keep the same share.
    fn draw(&self, batch: &Batch, random: &mut Stream) -> Vec<Blend> {
        let shares = Beta::new(self.alpha, self.alpha).expect("checked with the recipe");
        let mut ring = batch.groups();
        ring.shuffle(random);
        let unblended = Blend {
            partner: 0,
            share: 1.0,
        };
        let mut blends = vec![unblended; batch.labels.len()];
        for (place, source) in ring.iter().enumerate() {
            let next = &ring[(place + 1) % ring.len()];
            let share = shares.sample(random) as f32;
            for (&row, &partner) in source.rows.iter().zip(next.rows.iter().cycle()) {
                blends[row] = Blend { partner, share };
            }
        }
        blends
    }
}

impl Method for Mixup {
    fn prepare(&self, batch: &Batch, input: &mut Input, targets: &mut [f32], random: &mut Stream) {
        let blends = self.draw(batch, random);
        targets.copy_from_slice(&blend(targets, &blends));
        *input = match &*input {
            Input::Features(rows) => Input::Features(blend(rows, &blends)),
            faces => {
                let greys: Vec<_> = faces.pixels().into_iter().map(f32::from).collect();
                let blended = blend(&greys, &blends).into_iter();
                Input::Pixels(blended.map(|grey| (grey + 0.5) as u8).collect())
            }
        };
    }
}

/// Blends equally long rows, of which there is one for each blend.
fn blend(rows: &[f32], blends: &[Blend]) -> Vec<f32> {
    let width = rows.len() / blends.len();
    let mut blended = Vec::with_capacity(rows.len());
    for (row, &Blend { partner, share }) in rows.chunks(width).zip(blends) {
        let pairs = row.iter().zip(&rows[partner * width..]);
        blended.extend(pairs.map(|(own, other)| share * own + (1.0 - share) * other));
    }
    blended
}
