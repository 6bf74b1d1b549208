//! The kernels of branching blocks: joining channels, a residual's gate and bias, and dropout.

use rayon::prelude::*;

use super::{Cpu, GRAIN, add_scaled};
use crate::engine::{BiasGradient, CopyChannels, Multiply};

impl Cpu {
    pub(super) fn copy_channels(&self, kernel: &CopyChannels) {
        let CopyChannels {
            rows,
            from,
            to,
            count,
            ..
        } = *kernel;
        let (input, mut output) = (
            self.buffers.read::<f32>(kernel.input),
            self.buffers.write::<f32>(kernel.output),
        );
        let pixels = output
            .par_chunks_mut(kernel.output.len / rows)
            .zip(input.par_chunks(kernel.input.len / rows));
        pixels
            .with_min_len(GRAIN / count + 1)
            .for_each(|(output, input)| {
                output[to..][..count].copy_from_slice(&input[from..][..count])
            });
    }

    pub(super) fn bias_gradient(&self, kernel: &BiasGradient) {
        let (mut gradient, channels) = (
            self.buffers.write::<f32>(kernel.gradient),
            kernel.output.len,
        );
        let gate = kernel.gate.map(|span| self.buffers.read::<f32>(span));
        let (gate, task) = (gate.as_deref(), 64 * channels);
        let partials = gradient
            .par_chunks_mut(task)
            .enumerate()
            .map(|(index, block)| {
                for (gradient, &output) in block
                    .iter_mut()
                    .zip(gate.map_or(&[][..], |gate| &gate[index * task..]))
                {
                    *gradient = if output > 0.0 { *gradient } else { 0.0 };
                }
                let mut sums = vec![0.0; channels];
                block
                    .chunks(channels)
                    .for_each(|row| add_scaled(&mut sums, 1.0, row));
                sums
            });
        let (partials, mut output) = (
            partials.collect::<Vec<_>>(),
            self.buffers.write::<f32>(kernel.output),
        );
        output.fill(0.0);
        partials
            .iter()
            .for_each(|sums| add_scaled(&mut output, 1.0, sums));
    }

    pub(super) fn multiply(&self, kernel: &Multiply) {
        let factors = self.buffers.read::<f32>(kernel.factors);
        self.buffers
            .write::<f32>(kernel.output)
            .iter_mut()
            .zip(factors.iter())
            .for_each(|(value, factor)| *value *= factor);
    }
}
