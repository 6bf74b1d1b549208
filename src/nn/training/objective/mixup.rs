//! Mixup across sources (Zhang et al., ICLR 2018; Yan et al., 2020): the sources are shuffled into a ring, and
//! each one's images and targets are blended with the next one's.

use rand::seq::SliceRandom;
use rand_distr::{Beta, Distribution};
use rayon::prelude::*;

use super::{Batch, Method};
use crate::nn::model::Input;
use crate::util::random::Stream;

/// Fewer values than this are not worth a thread's time.
const MIN_TASK_VALUES: usize = 1 << 16;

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
        targets.copy_from_slice(&blend(targets, &blends, |value| value));
        *input = match &*input {
            Input::Features(rows) => Input::Features(blend(rows, &blends, |value| value)),
            faces => Input::Pixels(blend(&faces.pixels(), &blends, |grey| (grey + 0.5) as u8)),
        };
    }
}

/// Blends equally long rows, of which there is one for each blend. `round` turns a blended value back into a `T`.
fn blend<T>(rows: &[T], blends: &[Blend], round: impl Fn(f32) -> T + Sync) -> Vec<T>
where
    T: Copy + Into<f32> + Send + Sync,
{
    let width = rows.len() / blends.len();
    let mut blended = rows.to_vec();
    let tasks = blended
        .par_chunks_mut(width)
        .zip(blends)
        .with_min_len(MIN_TASK_VALUES.div_ceil(width));
    tasks.for_each(|(row, &Blend { partner, share })| {
        for (own, &other) in row.iter_mut().zip(&rows[partner * width..]) {
            *own = round(share * (*own).into() + (1.0 - share) * other.into());
        }
    });
    blended
}
