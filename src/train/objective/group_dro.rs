//! Group DRO (Sagawa et al., ICLR 2020): each source's weight in the loss grows with its own loss.

use super::{Batch, Method};
use crate::emotion::CLASSES;
use crate::model::Midway;
use crate::random::Stream;

pub struct GroupDro {
    eta: f32,
    /// The weights' logarithms, so that no weight ever rounds to zero for good.
    logarithms: Vec<f32>,
}

impl GroupDro {
    pub fn new(eta: f64, domains: usize) -> Self {
        Self { eta: eta as f32, logarithms: vec![0.0; domains] }
    }
}

fn log_sum_exp(values: &[f32]) -> f32 {
    let peak = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    peak + values.iter().map(|value| (value - peak).exp()).sum::<f32>().ln()
}

impl Method for GroupDro {
    fn steer(&mut self, batch: &Batch, midway: &mut Midway, _: &mut Stream) -> candle_core::Result<()> {
        let (groups, label_at) = (batch.groups(), |row: usize| row * CLASSES + batch.labels[row].index());
        for (domain, rows) in &groups {
            let losses = rows
                .iter()
                .map(|&row| log_sum_exp(&midway.logits[row * CLASSES..][..CLASSES]) - midway.logits[label_at(row)]);
            self.logarithms[*domain] += self.eta * losses.sum::<f32>() / rows.len() as f32;
        }
        let total = log_sum_exp(&self.logarithms);
        self.logarithms.iter_mut().for_each(|logarithm| *logarithm -= total);
        for (domain, rows) in &groups {
            rows.iter()
                .for_each(|&row| midway.targets[label_at(row)] = self.logarithms[*domain].exp() / rows.len() as f32);
        }
        Ok(())
    }

    fn state(&mut self) -> Vec<&mut Vec<f32>> {
        vec![&mut self.logarithms]
    }
}
