//! Mixup across sources (Zhang et al., ICLR 2018; Yan et al., 2020): the sources are shuffled into a ring, and
//! each one's images and targets are blended with the next one's.

use rand::seq::SliceRandom;
use rand_distr::{Beta, Distribution};

use super::{Batch, Method};
use crate::nn::model::Input;
use crate::record::emotion::CLASSES;
use crate::util::random::Stream;

pub struct Mixup {
    pub alpha: f64,
}

impl Method for Mixup {
    fn prepare(&self, batch: &Batch, input: &mut Input, targets: &mut [f32], random: &mut Stream) {
        let (mut ring, shares) = (
            batch.groups(),
            Beta::new(self.alpha, self.alpha).expect("checked with the recipe"),
        );
        ring.shuffle(random);
        // Each row's partner, and the share that the row keeps of itself.
        let mut blends = vec![(0, 1.0); batch.labels.len()];
        for ((_, rows), (_, partners)) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            let share = shares.sample(random) as f32;
            rows.iter()
                .zip(partners.iter().cycle())
                .for_each(|(&row, &partner)| blends[row] = (partner, share));
        }
        targets.copy_from_slice(&blend(targets, CLASSES, &blends));
        *input = match &*input {
            Input::Features(rows) => {
                Input::Features(blend(rows, rows.len() / blends.len(), &blends))
            }
            faces => {
                let pixels: Vec<_> = faces.pixels().into_iter().map(f32::from).collect();
                Input::Pixels(
                    blend(&pixels, pixels.len() / blends.len(), &blends)
                        .into_iter()
                        .map(|grey| (grey + 0.5) as u8)
                        .collect(),
                )
            }
        };
    }
}

fn blend(rows: &[f32], width: usize, blends: &[(usize, f32)]) -> Vec<f32> {
    let mut blended = Vec::with_capacity(rows.len());
    for (row, &(partner, share)) in rows.chunks(width).zip(blends) {
        blended.extend(
            row.iter()
                .zip(&rows[partner * width..])
                .map(|(own, other)| share * own + (1.0 - share) * other),
        );
    }
    blended
}
