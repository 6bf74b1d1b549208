//! What a transformer needs, on plain slices that threads can share: a product, GELU, softmax and layer norm.

use super::Isa;
use super::buffers::LINE;
use super::conv::pack_direct;
use super::direct::Sweep;
use super::epilogue::{Addend, Epilogue};
use super::pack::{Extent, Matrices, packed_len};
use super::strip::{Finish, Packed};
use crate::engine::{Conv, Grid, Purpose, Window};

/// Multiplies rows by one matrix.
pub struct Dense {
    isa: Isa,
    inputs: usize,
    /// The width of an output row.
    pub outputs: usize,
    /// The packed weights, from `start` on, where a cache line begins.
    packed: Vec<f32>,
    start: usize,
    bias: Option<Vec<f32>>,
}

/// The convolution that is a plain product.
pub(super) fn point(rows: usize, channels: usize, filters: usize) -> Conv {
    Conv {
        batch: rows,
        input: Grid::square(1, channels),
        window: Window::POINT,
        filters,
    }
}

impl Dense {
    /// From weights that are `[output][input]`, as PyTorch has them.
    pub fn by_output(weights: &[f32], inputs: usize, bias: Option<Vec<f32>>) -> Self {
        let outputs = weights.len() / inputs;
        // Packing for an input gradient transposes the weights.
        let conv = point(1, outputs, inputs);
        Self {
            bias,
            ..Self::new(weights, conv, Purpose::InputGradient)
        }
    }

    /// From weights that are `[input][output]`.
    pub fn by_input(weights: &[f32], outputs: usize) -> Self {
        let inputs = weights.len() / outputs;
        Self::new(weights, point(1, inputs, outputs), Purpose::Inference)
    }

    fn new(weights: &[f32], conv: Conv, purpose: Purpose) -> Self {
        let Extent {
            rows: inputs,
            columns: outputs,
        } = Extent::of(&conv, purpose);
        let isa = Isa::default();
        let mut packed = vec![0.0; packed_len(isa.widths(), inputs, outputs) + LINE];
        let start = packed.as_ptr().align_offset(LINE * size_of::<f32>());
        let matrices = Matrices {
            conv,
            purpose,
            weights,
            scale: None,
        };
        pack_direct(isa, &matrices, &mut packed[start..]);
        Self {
            isa,
            inputs,
            outputs,
            packed,
            start,
            bias: None,
        }
    }

    /// Each row times the matrix, plus the bias.
    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let mut output = vec![0.0; rows.len() / self.inputs * self.outputs];
        self.run(rows, Addend::Nothing, &mut output);
        output
    }

    /// Adds the result of [`Self::apply`] to `output`.
    pub fn add_to(&self, rows: &[f32], output: &mut [f32]) {
        self.run(rows, Addend::Output, output);
    }

    fn run(&self, rows: &[f32], addend: Addend, output: &mut [f32]) {
        let conv = point(rows.len() / self.inputs, self.inputs, self.outputs);
        assert_eq!(output.len(), conv.output_len());
        let epilogue = Epilogue {
            bias: self.bias.as_deref(),
            addend,
            finish: Finish::Identity,
        };
        let packed = Packed {
            values: &self.packed[self.start..],
            depth: self.inputs,
        };
        Sweep::forward(&conv).run(self.isa, rows, packed, epilogue, output);
    }
}

/// The exponential of a number that is at most 0, to about a unit in the last place.
/// The standard library's cannot be vectorised.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves a whole number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    // Below this, the result would not be a normal number.
    const MIN_ARGUMENT: f32 = -87.0;
    // The logarithm of 2 is the first of these less the second.
    const LN_2_HIGH: f32 = 0.693_359_4;
    const LN_2_EXCESS: f32 = 2.121_944_4e-4;
    const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

    // With `x = n ln 2 + rest`, the result is `2^n` times Taylor's series of `exp(rest)`.
    let x = if x < MIN_ARGUMENT { MIN_ARGUMENT } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let n = shifted - ROUND;
    let rest = x - n * LN_2_HIGH + n * LN_2_EXCESS;
    let series = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]
        .iter()
        .fold(1.0 / 5040.0, |sum, factorial| sum * rest + 1.0 / factorial);
    let power_of_two = (shifted.to_bits() << MANTISSA_BITS).wrapping_add(1.0_f32.to_bits());
    series * f32::from_bits(power_of_two)
}

/// Applies GELU in place.
///
/// It is the exact form, with the error function of Abramowitz and Stegun's 7.1.26, which is good to 1.5e-7.
pub fn gelu(values: &mut [f32]) {
    Isa::default().vectorised(
        #[inline(always)]
        || {
            for value in values {
                let x = value.abs() * std::f32::consts::FRAC_1_SQRT_2;
                let t = 1.0 / (1.0 + 0.327_591_1 * x);
                let series = [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]
                    .iter()
                    .fold(1.061_405_4, |sum, term| sum * t + term);
                let tail = 0.5 * t * series * exp(-x * x);
                *value *= if *value < 0.0 { tail } else { 1.0 - tail };
            }
        },
    );
}

/// Joins each value's `term` in a fixed number of lanes, so that the result is the same on any machine.
#[inline(always)]
fn reduce(
    row: &[f32],
    start: f32,
    term: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (runs, rest) = row.as_chunks::<LINE>();
    let mut lanes = [start; LINE];
    for run in runs {
        lanes = std::array::from_fn(|lane| join(lanes[lane], term(run[lane])));
    }
    lanes
        .into_iter()
        .chain(rest.iter().map(|&value| term(value)))
        .fold(start, join)
}

/// The sum of each value's `term`.
#[inline(always)]
fn sum(row: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    reduce(row, 0.0, term, |one, other| one + other)
}

/// Replaces each row by the softmax of `scale` times that row.
pub fn softmax(rows: &mut [f32], width: usize, scale: f32) {
    Isa::default().vectorised(
        #[inline(always)]
        || {
            for row in rows.chunks_mut(width) {
                let best = reduce(
                    row,
                    f32::MIN,
                    |value| value,
                    |one, other| if one > other { one } else { other },
                );
                for value in row.iter_mut() {
                    *value = exp(scale * (*value - best));
                }
                let share = sum(row, |value| value).recip();
                for value in row.iter_mut() {
                    *value *= share;
                }
            }
        },
    );
}

/// Each row at mean 0 and variance 1, times `gain` and plus `bias`.
pub fn layer_norm(rows: &[f32], [gain, bias]: &[Vec<f32>; 2], epsilon: f32) -> Vec<f32> {
    let mut normed = Vec::with_capacity(rows.len());
    let width = gain.len() as f32;
    for row in rows.chunks(gain.len()) {
        let mean = sum(row, |value| value) / width;
        let variance = sum(row, |value| (value - mean) * (value - mean)) / width;
        let scale = (variance + epsilon).sqrt().recip();
        normed.extend(
            row.iter()
                .zip(gain)
                .zip(bias)
                .map(|((value, gain), bias)| (value - mean) * scale * gain + bias),
        );
    }
    normed
}
