//! Compiles a trunk for inference, over its folded weights.
//!
//! The early layers have the largest outputs. They take the batch a few images at a time, so that those outputs stay
//! in the cache. The later layers take it whole, so that their many weights are read once.

use std::ops::Range;

use super::branches::{self, Averaging};
use super::folding::{Folded, FoldedLayer};
use super::graph::{Architecture, Layer, Operation, Unit};
use super::stem::Stem;
use crate::engine::{Average, Convolve, Element, Machine, MaxPool, Program, Purpose, Span, Window};

/// A layer is taken a few images at a time only if those still give its filters this many pixels to work on.
const MIN_PIXELS: usize = 768;

impl Folded {
    /// The program that takes `faces` to `features`.
    pub fn compile(
        &self,
        architecture: &Architecture,
        machine: &mut Machine,
        stem: Option<&Stem>,
        faces: Span,
        features: Span,
    ) -> Program {
        let compiler = Compiler {
            folded: self,
            architecture,
            machine,
            stem,
            last_readers: architecture.last_readers(),
            program: Program::default(),
        };
        compiler.compile(faces, features)
    }
}

struct Compiler<'a> {
    folded: &'a Folded,
    architecture: &'a Architecture,
    machine: &'a mut Machine,
    stem: Option<&'a Stem>,
    last_readers: Vec<usize>,
    program: Program,
}

/// Where the operands of one layer lie.
#[derive(Clone, Copy)]
struct Operands<'a> {
    batch: usize,
    /// What a layer with no input reads.
    faces: Span,
    /// The output of each earlier layer.
    values: &'a [Span],
    output: Span,
}

impl Compiler<'_> {
    fn compile(mut self, faces: Span, features: Span) -> Program {
        let face_len = self.architecture.image_len();
        let batch = faces.len / face_len;
        let at_once = self.images_in_cache().clamp(1, batch);
        let last_early = self.last_early_layer(at_once);
        let last = self.architecture.layers.len() - 1;

        let early_len = self.architecture.grid(last_early).values();
        let mut value = self.machine.borrow(Element::Value, batch * early_len);
        for first in (0..batch).step_by(at_once) {
            let count = at_once.min(batch - first);
            let source = faces.part(first * face_len, count * face_len);
            let result = value.part(first * early_len, count * early_len);
            self.layers(0..last_early + 1, source, result);
        }
        let grid = self.architecture.grid(last);
        if last_early < last {
            let result = self.machine.borrow(Element::Value, batch * grid.values());
            self.layers(last_early + 1..last + 1, value, result);
            value = result;
        }
        let average = Average {
            grid,
            input: value,
            output: features,
        };
        self.program.push("average", average);
        self.machine.release(value);
        self.program
    }

    /// For how many images the largest layer's output fits in the cache.
    fn images_in_cache(&self) -> usize {
        let layers = self.architecture.layers.iter();
        let largest = layers.map(|layer| layer.output.values()).max().unwrap_or(1);
        self.machine.backend.preferences().cached_values / largest
    }

    /// The last layer to take `at_once` images at a time. Its output must be all that later layers still need.
    fn last_early_layer(&self, at_once: usize) -> usize {
        let can_end_at = |&index: &usize| {
            let is_only_live_value = self.last_readers[..index]
                .iter()
                .all(|&reader| reader <= index);
            is_only_live_value && at_once * self.architecture.grid(index).pixels() >= MIN_PIXELS
        };
        (0..self.architecture.layers.len())
            .rfind(can_end_at)
            .unwrap_or(0)
    }

    /// Takes `source` through some layers. It is the faces, or else the value before `range`, which is released.
    fn layers(&mut self, range: Range<usize>, source: Span, result: Span) {
        let last = range.end - 1;
        let batch = result.len / self.architecture.grid(last).values();
        let mut values = vec![source; range.start];
        for index in range {
            let layer = &self.architecture.layers[index];
            let output = if index == last {
                result
            } else {
                self.machine
                    .borrow(Element::Value, batch * layer.output.values())
            };
            let operands = Operands {
                batch,
                faces: source,
                values: &values,
                output,
            };
            self.layer(layer, self.folded.layers[index], operands);
            for input in layer.operation.inputs() {
                if self.last_readers[input] == index {
                    self.machine.release(values[input]);
                }
            }
            values.push(output);
        }
    }

    fn layer(&mut self, layer: &Layer, folded: FoldedLayer, operands: Operands) {
        let Operands {
            batch,
            values,
            output,
            ..
        } = operands;
        match &layer.operation {
            Operation::Unit(unit) => {
                let mut convolve = self.convolve(layer, unit, folded, operands);
                convolve.activation = branches::activation(unit.relu);
                self.program.push(&layer.name, convolve);
            }
            Operation::Residual(residual) => {
                let FoldedLayer::Conv(packed) = folded else {
                    unreachable!("every convolution is folded");
                };
                let conv = self
                    .architecture
                    .conv(layer, residual.input, Window::POINT, batch);
                let convolve = residual.forward(conv, Purpose::Inference, values, packed, output);
                self.program.push(&layer.name, convolve);
            }
            &Operation::MaxPool { input, window } => {
                let pool = MaxPool {
                    grid: self.architecture.grid(input),
                    window,
                    input: values[input],
                    winners: None,
                    output,
                };
                self.program.push(&layer.name, pool);
            }
            Operation::Concatenate(inputs) => {
                let parts = inputs.iter().map(|&input| values[input]);
                for join in branches::joins(self.architecture, inputs, parts, output) {
                    self.program.push(&layer.name, join);
                }
            }
            &Operation::Average(input) => {
                let averaging = Averaging {
                    input: values[input],
                    input_grid: self.architecture.grid(input),
                    output,
                    output_grid: layer.output,
                    dropout: None,
                };
                averaging.compile(self.machine, &mut self.program, &layer.name);
            }
        }
    }

    /// A unit up to its ReLU, as one kernel.
    fn convolve(
        &mut self,
        layer: &Layer,
        unit: &Unit,
        folded: FoldedLayer,
        operands: Operands,
    ) -> Convolve {
        let Operands {
            batch,
            faces,
            values,
            output,
        } = operands;
        match folded {
            FoldedLayer::Conv(packed) => {
                let conv = self
                    .architecture
                    .plain_conv(layer, unit, batch)
                    .expect("it was folded as a plain convolution");
                let input = unit.input.map_or(faces, |input| values[input]);
                Convolve {
                    bias: Some(packed.bias),
                    addend: unit.shortcut.map(|shortcut| values[shortcut]),
                    ..Convolve::plain(conv, Purpose::Inference, input, packed.filter, output)
                }
            }
            FoldedLayer::Stem { ready, bias } => {
                let stem = self.stem.expect("grey faces have a stem");
                let mut convolve =
                    stem.forward(self.machine, &mut self.program, faces, ready, output);
                self.machine.release(convolve.input);
                convolve.bias = Some(bias);
                convolve
            }
            FoldedLayer::Nothing => unreachable!("every convolution is folded"),
        }
    }
}
