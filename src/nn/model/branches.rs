//! The kernels of branching layers, where training and inference use the same ones.

use super::graph::{Architecture, Residual, Value};
use crate::engine::{
    Activation, Average, AverageGradient, Conv, Convolve, CopyChannels, Element, Grid, Machine,
    Mix, Multiply, Pack, Program, Purpose, Span,
};

/// A convolution's weights, ready for its kernel.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub filter: Span,
    pub bias: Span,
}

/// What follows a convolution that may have a ReLU.
pub(super) fn activation(relu: bool) -> Activation {
    if relu {
        Activation::Relu
    } else {
        Activation::Identity
    }
}

impl Residual {
    /// Does `pack` with the weights scaled, and writes the scaled biases to `bias` if there is one.
    ///
    /// `pack.weights` must be this layer's parameters, biases included.
    pub(super) fn prepare(
        &self,
        machine: &mut Machine,
        program: &mut Program,
        name: &str,
        pack: Pack,
        bias: Option<Span>,
    ) {
        let parameters = pack.weights;
        let scaled = |input: Span, output: Span| Mix {
            terms: vec![(self.scale, input)],
            output,
        };
        let weights = machine.borrow(Element::Float, pack.conv.weights_len());
        program.push(name, scaled(parameters.first(weights.len), weights));
        if let Some(bias) = bias {
            program.push(name, scaled(parameters.part(weights.len, bias.len), bias));
        }
        program.push(name, Pack { weights, ..pack });
        machine.release(weights);
    }

    /// The whole layer as one kernel. `values` has the output of each earlier layer.
    pub(super) fn forward(
        &self,
        conv: Conv,
        purpose: Purpose,
        values: &[Span],
        packed: Packed,
        output: Span,
    ) -> Convolve {
        Convolve {
            bias: Some(packed.bias),
            addend: Some(values[self.shortcut]),
            activation: activation(self.relu),
            ..Convolve::plain(conv, purpose, values[self.input], packed.filter, output)
        }
    }
}

/// The copies that join the channels of `inputs`, which lie at `parts`, into `whole`.
pub(super) fn joins(
    architecture: &Architecture,
    inputs: &[Value],
    parts: impl Iterator<Item = Span>,
    whole: Span,
) -> Vec<CopyChannels> {
    let mut joins = Vec::new();
    let mut first_channel = 0;
    for (&input, part) in inputs.iter().zip(parts) {
        let count = architecture.grid(input).channels;
        joins.push(CopyChannels {
            rows: part.len / count,
            from: 0,
            to: first_channel,
            count,
            input: part,
            output: whole,
        });
        first_channel += count;
    }
    joins
}

/// Averages over one grid, applies dropout, and spreads the result over another.
///
/// One of the grids is a single pixel, so with the two swapped this is its own backward pass.
pub(super) struct Averaging {
    pub input: Span,
    pub input_grid: Grid,
    pub output: Span,
    pub output_grid: Grid,
    /// The dropout's factors, in training.
    pub dropout: Option<Span>,
}

impl Averaging {
    /// Adds its kernels, under the layer's name.
    pub fn compile(self, machine: &mut Machine, program: &mut Program, name: &str) {
        let means = machine.borrow(Element::Float, self.input.len / self.input_grid.pixels());
        let average = Average {
            grid: self.input_grid,
            input: self.input,
            output: means,
        };
        program.push(name, average);
        if let Some(factors) = self.dropout {
            let drop_out = Multiply {
                factors: factors.first(means.len),
                output: means,
            };
            program.push(name, drop_out);
        }
        let spread = AverageGradient {
            grid: self.output_grid,
            gradient: means,
            output: self.output,
        };
        program.push(name, spread);
        machine.release(means);
    }
}
