//! The forward pass, which keeps what the backward pass will need.

use super::{Memo, Pass, UnitMemo};
use crate::engine::{Average, Convolve, Element, MaxPool, Normalise, Program, Purpose, Span};
use crate::nn::model::branches::{self, Averaging, Packed};
use crate::nn::model::graph::{Layer, Operation, Residual, Unit};

impl Pass<'_> {
    /// Adds the kernels that take `faces` to `features`.
    pub fn forward(&mut self, program: &mut Program, faces: Span, features: Span) {
        for layer in &self.architecture.layers {
            let len = self.batch * layer.output.values();
            let output = self.machine.borrow(Element::Value, len);
            let memo = self.layer_forward(program, layer, faces, output);
            self.outputs.push(output);
            self.memos.push(memo);
        }
        let last = self.outputs.len() - 1;
        let average = Average {
            grid: self.architecture.grid(last),
            input: self.outputs[last],
            output: features,
        };
        program.push("average", average);
    }

    fn layer_forward(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        faces: Span,
        output: Span,
    ) -> Memo {
        match &layer.operation {
            Operation::Unit(unit) => {
                Memo::Unit(self.unit_forward(program, layer, unit, faces, output))
            }
            &Operation::MaxPool { input, window } => {
                let winners = self.machine.borrow(Element::Byte, output.len);
                let pool = MaxPool {
                    grid: self.architecture.grid(input),
                    window,
                    input: self.outputs[input],
                    winners: Some(winners),
                    output,
                };
                program.push(&layer.name, pool);
                Memo::MaxPool { winners }
            }
            Operation::Residual(residual) => {
                self.residual_forward(program, layer, residual, output);
                Memo::Nothing
            }
            Operation::Concatenate(inputs) => {
                let parts = inputs.iter().map(|&input| self.outputs[input]);
                for join in branches::joins(self.architecture, inputs, parts, output) {
                    program.push(&layer.name, join);
                }
                Memo::Nothing
            }
            &Operation::Average(input) => {
                let averaging = Averaging {
                    input: self.outputs[input],
                    input_grid: self.architecture.grid(input),
                    output,
                    output_grid: layer.output,
                    dropout: Some(self.weights.dropout),
                };
                averaging.compile(self.machine, program, &layer.name);
                Memo::Nothing
            }
        }
    }

    fn unit_forward(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        unit: &Unit,
        faces: Span,
        output: Span,
    ) -> UnitMemo {
        let sums = self.machine.borrow(Element::Value, output.len);
        let weights = self.weights.parameters.at(&unit.weights);
        let convolve = if let Some(input) = unit.input {
            let conv = self
                .architecture
                .conv(layer, input, unit.window, self.batch);
            let filter = self.pack(program, layer, conv, Purpose::Training, weights);
            self.machine.release(filter);
            Convolve::plain(conv, Purpose::Training, self.outputs[input], filter, sums)
        } else {
            self.stem.prepare(program, weights, None, self.ready_stem);
            self.stem
                .forward(self.machine, program, faces, self.ready_stem, sums)
        };
        let input = convolve.input;
        program.push(&layer.name, convolve);

        let saved = self.machine.borrow(Element::Float, unit.affine.len());
        let normalise = Normalise {
            input: sums,
            affine: self.weights.parameters.at(&unit.affine),
            running: self.weights.statistics.at(&unit.running),
            saved,
            epsilon: unit.epsilon,
            shortcut: unit.shortcut.map(|value| self.outputs[value]),
            relu: unit.relu,
            output,
        };
        program.push(&layer.name, normalise);
        UnitMemo { input, sums, saved }
    }

    fn residual_forward(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        residual: &Residual,
        output: Span,
    ) {
        let bias = self.machine.borrow(Element::Float, layer.output.channels);
        let filter = self.pack_residual(program, layer, residual, Purpose::Training, Some(bias));
        let conv = self.residual_conv(layer, residual);
        let packed = Packed { filter, bias };
        let convolve = residual.forward(conv, Purpose::Training, &self.outputs, packed, output);
        program.push(&layer.name, convolve);
        self.machine.release(filter);
        self.machine.release(bias);
    }
}
