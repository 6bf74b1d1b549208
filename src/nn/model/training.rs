//! Compiles a trunk's forward and backward passes for training.

use super::branches;
use super::graph::{Architecture, Layer, Operation, Residual, Unit, Value};
use super::network::Weights;
use super::stem::{ReadyStem, Stem};
use crate::engine::{
    Average, AverageGradient, BiasGradient, Conv, Convolve, CopyChannels, Element, Gate,
    InputGradient, Machine, MaxPool, MaxPoolGradient, Mix, Normalise, NormaliseGradient, Pack,
    Program, Purpose, Span, WeightGradient, Window,
};

/// What a layer's forward pass leaves for its backward pass, besides its output.
#[derive(Clone, Copy)]
enum Memo {
    Unit {
        input: Span,
        sums: Span,
        saved: Span,
    },
    MaxPool {
        winners: Span,
    },
    Nothing,
}

pub struct Pass<'a> {
    architecture: &'a Architecture,
    machine: &'a mut Machine,
    weights: Weights,
    stem: (&'a Stem, ReadyStem),
    batch: usize,
    outputs: Vec<Span>,
    memos: Vec<Memo>,
    gradients: Vec<Option<Span>>,
}

impl<'a> Pass<'a> {
    pub fn new(
        architecture: &'a Architecture,
        machine: &'a mut Machine,
        weights: Weights,
        stem: (&'a Stem, ReadyStem),
        batch: usize,
    ) -> Self {
        let gradients = vec![None; architecture.layers.len()];
        Self {
            architecture,
            machine,
            weights,
            stem,
            batch,
            outputs: Vec::new(),
            memos: Vec::new(),
            gradients,
        }
    }

    pub fn forward(&mut self, program: &mut Program, faces: Span, features: Span) {
        for layer in &self.architecture.layers {
            let output = self
                .machine
                .borrow(Element::Value, self.batch * layer.output.values());
            let memo = match &layer.operation {
                Operation::Unit(unit) => self.unit_forward(program, layer, unit, faces, output),
                &Operation::MaxPool { input, window } => {
                    let (grid, winners) = (
                        self.architecture.layers[input].output,
                        self.machine.borrow(Element::Byte, output.len),
                    );
                    program.push(
                        &layer.name,
                        MaxPool {
                            grid,
                            window,
                            input: self.outputs[input],
                            winners: Some(winners),
                            output,
                        },
                    );
                    Memo::MaxPool { winners }
                }
                Operation::Residual(residual) => {
                    let bias = self.machine.borrow(Element::Float, layer.output.channels);
                    let (conv, filter) =
                        self.pack_residual(program, layer, residual, Purpose::Training, Some(bias));
                    program.push(
                        &layer.name,
                        residual.forward(
                            conv,
                            Purpose::Training,
                            &self.outputs,
                            [filter, bias, output],
                        ),
                    );
                    self.machine.release(filter);
                    self.machine.release(bias);
                    Memo::Nothing
                }
                Operation::Concatenate(inputs) => {
                    let joins = branches::joins(
                        self.architecture,
                        inputs,
                        inputs.iter().map(|&input| self.outputs[input]),
                        output,
                    );
                    joins
                        .into_iter()
                        .for_each(|join| program.push(&layer.name, join));
                    Memo::Nothing
                }
                &Operation::Average(input) => {
                    let grids = [self.architecture.layers[input].output, layer.output];
                    branches::average(
                        self.machine,
                        program,
                        layer,
                        grids,
                        [self.outputs[input], output],
                        Some(self.weights.dropout),
                    );
                    Memo::Nothing
                }
            };
            self.outputs.push(output);
            self.memos.push(memo);
        }
        let last = self.outputs.len() - 1;
        program.push(
            "average",
            Average {
                grid: self.architecture.layers[last].output,
                input: self.outputs[last],
                output: features,
            },
        );
    }

    fn unit_forward(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        unit: &Unit,
        faces: Span,
        output: Span,
    ) -> Memo {
        let (sums, weights) = (
            self.machine.borrow(Element::Value, output.len),
            self.weights.parameters.at(&unit.weights),
        );
        let convolve = if let Some(input) = unit.input {
            let conv = self
                .architecture
                .conv(layer, input, unit.window, self.batch);
            let filter = self.pack(program, layer, conv, Purpose::Training, weights);
            self.machine.release(filter);
            Convolve::plain(conv, Purpose::Training, self.outputs[input], filter, sums)
        } else {
            let (stem, ready) = self.stem;
            stem.prepare(program, weights, None, ready);
            stem.forward(self.machine, program, faces, ready, sums)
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
        Memo::Unit { input, sums, saved }
    }

    fn pack(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        conv: Conv,
        purpose: Purpose,
        weights: Span,
    ) -> Span {
        let filter = self.machine.borrow(
            Element::Value,
            self.machine.backend.filter_len(&conv, purpose),
        );
        program.push(
            &layer.name,
            Pack {
                conv,
                purpose,
                weights,
                scale: None,
                filter,
            },
        );
        filter
    }

    /// Writes every trunk parameter's gradient into `results`, and releases all scratch.
    pub fn backward(mut self, program: &mut Program, feature_gradient: Span, results: Span) {
        let last = self.outputs.len() - 1;
        let output = self.first_gradient_of(last);
        program.push(
            "average",
            AverageGradient {
                grid: self.architecture.layers[last].output,
                gradient: feature_gradient,
                output,
            },
        );
        for (index, layer) in self.architecture.layers.iter().enumerate().rev() {
            let gradient = self.gradients[index].expect("every layer has a reader");
            match (&layer.operation, self.memos[index]) {
                (Operation::Unit(unit), Memo::Unit { input, sums, saved }) => {
                    let gate = match (unit.relu, unit.shortcut) {
                        (false, _) => Gate::Open,
                        (true, None) => Gate::Recompute,
                        (true, Some(_)) => Gate::Output(self.outputs[index]),
                    };
                    let (affine, affine_gradient) = (
                        self.weights.parameters.at(&unit.affine),
                        results.at(&unit.affine),
                    );
                    program.push(
                        &layer.name,
                        NormaliseGradient {
                            input: sums,
                            gradient,
                            gate,
                            affine,
                            saved,
                            affine_gradient,
                        },
                    );
                    self.hand_on(gradient, unit.shortcut);
                    self.conv_backward(
                        program,
                        layer,
                        unit,
                        [input, sums],
                        results.at(&unit.weights),
                    );
                    self.machine.release(sums);
                    self.machine.release(saved);
                }
                (&Operation::MaxPool { input, window }, Memo::MaxPool { winners }) => {
                    let output = self.first_gradient_of(input);
                    let grid = self.architecture.layers[input].output;
                    program.push(
                        &layer.name,
                        MaxPoolGradient {
                            grid,
                            window,
                            gradient,
                            winners,
                            output,
                        },
                    );
                    self.machine.release(winners);
                    self.machine.release(gradient);
                }
                (Operation::Residual(residual), _) => {
                    self.residual_backward(program, index, residual, results)
                }
                (Operation::Concatenate(inputs), _) => {
                    let parts: Vec<_> = inputs
                        .iter()
                        .map(|&input| self.first_gradient_of(input))
                        .collect();
                    for join in
                        branches::joins(self.architecture, inputs, parts.into_iter(), gradient)
                    {
                        program.push(
                            &layer.name,
                            CopyChannels {
                                from: join.to,
                                to: 0,
                                input: gradient,
                                output: join.input,
                                ..join
                            },
                        );
                    }
                    self.machine.release(gradient);
                }
                (&Operation::Average(input), _) => {
                    let (grids, output) = (
                        [layer.output, self.architecture.layers[input].output],
                        self.first_gradient_of(input),
                    );
                    branches::average(
                        self.machine,
                        program,
                        layer,
                        grids,
                        [gradient, output],
                        Some(self.weights.dropout),
                    );
                    self.machine.release(gradient);
                }
                _ => unreachable!("a memo is of its layer's kind"),
            }
            self.machine.release(self.outputs[index]);
        }
    }

    /// A gated gradient is the shortcut's gradient as it stands, so it changes hands with no copy.
    fn hand_on(&mut self, gradient: Span, shortcut: Option<Value>) {
        match shortcut {
            Some(value) => {
                assert!(
                    self.gradients[value].replace(gradient).is_none(),
                    "a shortcut must be its value's last reader"
                )
            }
            None => self.machine.release(gradient),
        }
    }

    fn conv_backward(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        unit: &Unit,
        [input, gradient]: [Span; 2],
        result: Span,
    ) {
        let Some(value) = unit.input else {
            self.stem
                .0
                .backward(self.machine, program, input, gradient, result);
            return self.machine.release(input);
        };
        let conv = self
            .architecture
            .conv(layer, value, unit.window, self.batch);
        program.push(
            &layer.name,
            WeightGradient {
                conv,
                input,
                gradient,
                output: result,
            },
        );
        let (output, accumulate) = self.gradient_of(value);
        let filter = self.pack(
            program,
            layer,
            conv,
            Purpose::InputGradient,
            self.weights.parameters.at(&unit.weights),
        );
        program.push(
            &layer.name,
            InputGradient {
                conv,
                gradient,
                filter,
                accumulate,
                output,
            },
        );
        self.machine.release(filter);
    }

    fn pack_residual(
        &mut self,
        program: &mut Program,
        layer: &Layer,
        residual: &Residual,
        purpose: Purpose,
        bias: Option<Span>,
    ) -> (Conv, Span) {
        let conv = self
            .architecture
            .conv(layer, residual.input, Window::POINT, self.batch);
        let filter = self.machine.borrow(
            Element::Value,
            self.machine.backend.filter_len(&conv, purpose),
        );
        let pack = Pack {
            conv,
            purpose,
            weights: self.weights.parameters.at(&residual.parameters),
            scale: None,
            filter,
        };
        residual.prepare(self.machine, program, &layer.name, pack, bias);
        (conv, filter)
    }

    fn residual_backward(
        &mut self,
        program: &mut Program,
        index: usize,
        residual: &Residual,
        results: Span,
    ) {
        let (layer, gradient) = (
            &self.architecture.layers[index],
            self.gradients[index].expect("every layer has a reader"),
        );
        let (conv, filter) =
            self.pack_residual(program, layer, residual, Purpose::InputGradient, None);
        let (unscaled, gate) = (
            self.machine
                .borrow(Element::Float, residual.parameters.len()),
            residual.relu.then_some(self.outputs[index]),
        );
        program.push(
            &layer.name,
            BiasGradient {
                gradient,
                gate,
                output: unscaled.part(conv.weights_len(), conv.filters),
            },
        );
        program.push(
            &layer.name,
            WeightGradient {
                conv,
                input: self.outputs[residual.input],
                gradient,
                output: unscaled.first(conv.weights_len()),
            },
        );
        program.push(
            &layer.name,
            Mix {
                terms: vec![(residual.scale, unscaled)],
                output: results.at(&residual.parameters),
            },
        );
        let (output, accumulate) = self.gradient_of(residual.input);
        program.push(
            &layer.name,
            InputGradient {
                conv,
                gradient,
                filter,
                accumulate,
                output,
            },
        );
        self.machine.release(filter);
        self.machine.release(unscaled);
        self.hand_on(gradient, Some(residual.shortcut));
    }

    /// The place of a value's gradient, for a kernel that cannot add to one.
    fn first_gradient_of(&mut self, value: Value) -> Span {
        let (place, started) = self.gradient_of(value);
        assert!(
            !started,
            "only a convolution may read a value before its last reader"
        );
        place
    }

    /// The place of a value's gradient, and whether a later layer has already written to it.
    fn gradient_of(&mut self, value: Value) -> (Span, bool) {
        let started = self.gradients[value].is_some();
        let len = self.outputs[value].len;
        (
            *self.gradients[value].get_or_insert_with(|| self.machine.borrow(Element::Value, len)),
            started,
        )
    }
}
