//! The steps of branching layers, where training and inference take the same ones.

use super::graph::{Architecture, Layer, Residual, Value};
use crate::engine::{
    Activation, Average, AverageGradient, Conv, Convolve, CopyChannels, Element, Grid, Machine,
    Mix, Multiply, Pack, Program, Purpose, Span,
};

impl Residual {
    /// Packs the scaled weights into `filter`, and writes the scaled biases to `bias` if there is one.
    pub(super) fn prepare(
        &self,
        machine: &mut Machine,
        program: &mut Program,
        name: &str,
        pack: Pack,
        bias: Option<Span>,
    ) {
        let (parameters, weights) = (
            pack.weights,
            machine.borrow(Element::Float, pack.conv.weights_len()),
        );
        program.push(
            name,
            Mix {
                terms: vec![(self.scale, parameters.first(weights.len))],
                output: weights,
            },
        );
        if let Some(output) = bias {
            program.push(
                name,
                Mix {
                    terms: vec![(self.scale, parameters.part(weights.len, output.len))],
                    output,
                },
            );
        }
        program.push(name, Pack { weights, ..pack });
        machine.release(weights);
    }

    pub(super) fn forward(
        &self,
        conv: Conv,
        purpose: Purpose,
        values: &[Span],
        [filter, bias, output]: [Span; 3],
    ) -> Convolve {
        let activation = if self.relu {
            Activation::Relu
        } else {
            Activation::Identity
        };
        Convolve {
            bias: Some(bias),
            addend: Some(values[self.shortcut]),
            activation,
            ..Convolve::plain(conv, purpose, values[self.input], filter, output)
        }
    }
}

/// The copies that join `inputs`, which lie at `parts`, into `whole`.
pub(super) fn joins(
    architecture: &Architecture,
    inputs: &[Value],
    parts: impl Iterator<Item = Span>,
    whole: Span,
) -> Vec<CopyChannels> {
    let mut end = 0;
    let join = |(&input, part): (&Value, Span)| {
        let count = architecture.layers[input].output.channels;
        end += count;
        CopyChannels {
            rows: part.len / count,
            from: 0,
            to: end - count,
            count,
            input: part,
            output: whole,
        }
    };
    inputs.iter().zip(parts).map(join).collect()
}

/// Averages `input` over the first grid, multiplies by the dropout's factors, and spreads the result over the
/// second. One of the grids is a single pixel, so with them swapped this is its own backward pass.
pub(super) fn average(
    machine: &mut Machine,
    program: &mut Program,
    layer: &Layer,
    grids: [Grid; 2],
    [input, output]: [Span; 2],
    factors: Option<Span>,
) {
    let means = machine.borrow(Element::Float, input.len / grids[0].pixels());
    program.push(
        &layer.name,
        Average {
            grid: grids[0],
            input,
            output: means,
        },
    );
    if let Some(factors) = factors {
        program.push(
            &layer.name,
            Multiply {
                factors: factors.first(means.len),
                output: means,
            },
        );
    }
    program.push(
        &layer.name,
        AverageGradient {
            grid: grids[1],
            gradient: means,
            output,
        },
    );
    machine.release(means);
}
