//! The kernels over small matrices of floats, from which objectives are made.

use rayon::prelude::*;

use super::Cpu;
use super::conv::pack_direct;
use super::dense::point;
use super::direct::{Addend, Epilogue, Sweep};
use super::pack::{Matrices, packed_len};
use super::strip::{Finish, Packed};
use crate::engine::{Matmul, Purpose, Rectify, ScaleRows, Softmax};

fn transposed(matrix: &[f32], columns: usize) -> Vec<f32> {
    let mut result = Vec::with_capacity(matrix.len());
    for column in 0..columns {
        result.extend(matrix[column..].iter().step_by(columns));
    }
    result
}

impl Cpu {
    pub(super) fn matmul(&self, kernel: &Matmul) {
        let &Matmul {
            rows,
            columns,
            depth,
            ..
        } = kernel;
        let left = &*self.buffers.read::<f32>(kernel.left.span);
        let right = &*self.buffers.read::<f32>(kernel.right.span);
        let mut output = self.buffers.write::<f32>(kernel.output);
        // A product is a 1 x 1 convolution, whose input gradient reads the weights transposed.
        let conv = point(rows, depth, columns);
        let (weights_of, purpose) = match kernel.right.transposed {
            true => (point(rows, columns, depth), Purpose::InputGradient),
            false => (conv, Purpose::Inference),
        };
        let addend = if kernel.accumulate {
            Addend::Output
        } else {
            Addend::Nothing
        };
        let epilogue = Epilogue {
            bias: None,
            addend,
            finish: Finish::Identity,
        };
        let isa = self.isa;
        let spares = &self.spares;
        output
            .par_chunks_mut(rows * columns)
            .enumerate()
            .for_each(|(index, output)| {
                let stored = &left[index * kernel.left_stride()..][..rows * depth];
                let turned = kernel.left.transposed.then(|| transposed(stored, rows));
                let weights = &right[index * kernel.right_stride()..][..depth * columns];
                spares.with(packed_len(isa.widths(), depth, columns), |packed| {
                    pack_direct(
                        isa,
                        &Matrices {
                            conv: weights_of,
                            purpose,
                            weights,
                            scale: None,
                        },
                        packed,
                    );
                    let packed = Packed {
                        values: packed,
                        depth,
                    };
                    Sweep::forward(&conv).run(
                        isa,
                        turned.as_deref().unwrap_or(stored),
                        packed,
                        epilogue,
                        output,
                    );
                });
            });
    }

    pub(super) fn scale_rows(&self, kernel: &ScaleRows) {
        let factors = self.buffers.read::<f32>(kernel.factors);
        let input = self.buffers.read::<f32>(kernel.input);
        let mut output = self.buffers.write::<f32>(kernel.output);
        let width = output.len() / factors.len();
        for ((output, input), factor) in output
            .chunks_mut(width)
            .zip(input.chunks(width))
            .zip(factors.iter())
        {
            for (output, value) in output.iter_mut().zip(input) {
                *output = factor * value;
            }
        }
    }

    pub(super) fn rectify(&self, kernel: &Rectify) {
        let mut values = self.buffers.write::<f32>(kernel.values);
        let gated = |gate: f32, value: f32| if gate <= 0.0 { 0.0 } else { value };
        match kernel.gate {
            Some(gate) => {
                for (value, &gate) in values.iter_mut().zip(self.buffers.read::<f32>(gate).iter()) {
                    *value = gated(gate, *value);
                }
            }
            None => {
                for value in values.iter_mut() {
                    *value = gated(*value, *value);
                }
            }
        }
    }

    pub(super) fn softmax(&self, kernel: &Softmax) {
        let input = self.buffers.read::<f32>(kernel.input);
        let mut logarithms = self.buffers.write::<f32>(kernel.logarithms);
        for (logarithms, row) in logarithms
            .chunks_mut(kernel.width)
            .zip(input.chunks(kernel.width))
        {
            let peak = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let odds: f32 = row.iter().map(|value| (value - peak).exp()).sum();
            for (logarithm, value) in logarithms.iter_mut().zip(row) {
                *logarithm = value - peak - odds.ln();
            }
        }
        for (share, logarithm) in self
            .buffers
            .write::<f32>(kernel.shares)
            .iter_mut()
            .zip(logarithms.iter())
        {
            *share = logarithm.exp();
        }
    }
}
