//! The update of all parameters.

use rayon::prelude::*;

use super::{Cpu, GRAIN};
use crate::engine::{ADAM_EPSILON, ADAM_SQUARE_DECAY, Sgd};

/// A smaller moment is taken for zero.
const MIN_MOMENT: f32 = 1e-30;

/// A dead unit's moments decay into subnormal numbers, which some processors crawl through.
#[inline(always)]
fn flushed(moment: f32) -> f32 {
    if moment.abs() < MIN_MOMENT {
        0.0
    } else {
        moment
    }
}

impl Cpu {
    pub(super) fn adam_w(&self, kernel: &Sgd) {
        let mut parameters = self.buffers.write::<f32>(kernel.parameters);
        let mut moments = self.buffers.write::<f32>(kernel.momenta);
        let gradients = self.buffers.read::<f32>(kernel.gradients);
        let rates = self.buffers.read::<f32>(kernel.rate);
        let (means, squares) = moments.split_at_mut(gradients.len());
        let rate = rates[0];
        let mean_correction = rates[1];
        let square_correction = rates[2];
        let all = (parameters.par_iter_mut(), means, squares, &*gradients)
            .into_par_iter()
            .with_min_len(GRAIN);
        all.for_each(|(parameter, mean, square, &gradient)| {
            *mean = flushed(gradient + kernel.momentum * (*mean - gradient));
            *square = flushed(
                ADAM_SQUARE_DECAY * *square + (1.0 - ADAM_SQUARE_DECAY) * gradient * gradient,
            );
            let deviation = (*square / square_correction).sqrt();
            let step = *mean / mean_correction / (deviation + ADAM_EPSILON);
            *parameter -= rate * (kernel.weight_decay * *parameter + step);
        });
    }

    pub(super) fn sgd(&self, kernel: &Sgd) {
        let mut parameters = self.buffers.write::<f32>(kernel.parameters);
        let mut momenta = self.buffers.write::<f32>(kernel.momenta);
        let gradients = self.buffers.read::<f32>(kernel.gradients);
        let rate = self.buffers.read::<f32>(kernel.rate)[0];
        let active = kernel
            .active
            .map_or(vec![1.0], |span| self.buffers.read::<f32>(span).to_vec());
        let part_len = parameters.len() / active.len();
        let isa = self.isa;
        for part in (0..active.len()).filter(|&part| active[part] != 0.0) {
            let range = part * part_len..(part + 1) * part_len;
            let tasks = (
                parameters[range.clone()].par_chunks_mut(GRAIN),
                momenta[range.clone()].par_chunks_mut(GRAIN),
                gradients[range].par_chunks(GRAIN),
            );
            tasks
                .into_par_iter()
                .for_each(|(parameters, momenta, gradients)| {
                    isa.vectorised(
                        #[inline(always)]
                        || descend(parameters, momenta, gradients, rate, kernel),
                    );
                });
        }
    }
}

/// One step of SGD with momentum, over one task's parameters.
#[inline(always)]
fn descend(
    parameters: &mut [f32],
    momenta: &mut [f32],
    gradients: &[f32],
    rate: f32,
    kernel: &Sgd,
) {
    let &Sgd {
        momentum,
        weight_decay,
        ..
    } = kernel;
    for ((parameter, velocity), gradient) in parameters.iter_mut().zip(momenta).zip(gradients) {
        *velocity = flushed(momentum * *velocity + (gradient + weight_decay * *parameter));
        *parameter -= rate * *velocity;
    }
}
