//! The kernels over small matrices of floats, from which objectives are made.

use rayon::prelude::*;

use super::Cpu;
use super::conv::pack_direct;
use super::dense::point;
use super::direct::Sweep;
use super::epilogue::Epilogue;
use super::pack::{Matrices, packed_len};
use super::strip::Packed;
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
        let is_transposed = kernel.right.transposed;
        let weights_of = if is_transposed {
            point(rows, columns, depth)
        } else {
            conv
        };
        let purpose = if is_transposed {
            Purpose::InputGradient
        } else {
            Purpose::Inference
        };
        let epilogue = Epilogue::plain(kernel.accumulate);
        let isa = self.isa;
        let spares = &self.spares;
        let products = output.par_chunks_mut(rows * columns).enumerate();
        products.for_each(|(index, output)| {
            let stored = &left[index * kernel.left_stride()..][..rows * depth];
            let turned = kernel.left.transposed.then(|| transposed(stored, rows));
            let weights = &right[index * kernel.right_stride()..][..depth * columns];
            let matrices = Matrices {
                conv: weights_of,
                purpose,
                weights,
                scale: None,
            };
            let operand = turned.as_deref().unwrap_or(stored);
            spares.with(packed_len(isa.widths(), depth, columns), |packed| {
                pack_direct(isa, &matrices, packed);
                let packed = Packed {
                    values: packed,
                    depth,
                };
                Sweep::forward(&conv).run(isa, operand, packed, epilogue, output);
            });
        });
    }

    pub(super) fn scale_rows(&self, kernel: &ScaleRows) {
        let factors = self.buffers.read::<f32>(kernel.factors);
        let input = self.buffers.read::<f32>(kernel.input);
        let mut output = self.buffers.write::<f32>(kernel.output);
        let width = output.len() / factors.len();
        let rows = output.chunks_mut(width).zip(input.chunks(width));
        for ((output, input), factor) in rows.zip(factors.iter()) {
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
        let rows = input.chunks(kernel.width);
        for (logarithms, row) in logarithms.chunks_mut(kernel.width).zip(rows) {
            let peak = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let total: f32 = row.iter().map(|value| (value - peak).exp()).sum();
            for (logarithm, value) in logarithms.iter_mut().zip(row) {
                *logarithm = value - peak - total.ln();
            }
        }
        let mut shares = self.buffers.write::<f32>(kernel.shares);
        for (share, logarithm) in shares.iter_mut().zip(logarithms.iter()) {
            *share = logarithm.exp();
        }
    }
}
