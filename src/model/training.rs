//! Compiles a trunk's forward and backward passes for training.

use super::graph::{Architecture, Layer, Operation, Unit, Value};
use super::network::Weights;
use super::stem::{ReadyStem, Stem};
use crate::engine::{
    Average, AverageGradient, Conv, Convolve, Element, Gate, InputGradient, Machine, MaxPool, MaxPoolGradient,
    Normalise, NormaliseGradient, Pack, Program, Purpose, Span, WeightGradient,
};

/// What a layer's forward pass leaves for its backward pass, besides its output.
#[derive(Clone, Copy)]
enum Memo {
    Unit { input: Span, sums: Span, saved: Span },
    MaxPool { winners: Span },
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
        Self { architecture, machine, weights, stem, batch, outputs: Vec::new(), memos: Vec::new(), gradients }
    }

    pub fn forward(&mut self, program: &mut Program, faces: Span, features: Span) {
        for layer in &self.architecture.layers {
            let output = self.machine.borrow(Element::Value, self.batch * layer.output.values());
            let memo = match &layer.operation {
                Operation::Unit(unit) => self.unit_forward(program, layer, unit, faces, output),
                &Operation::MaxPool { input, window } => {
                    let (grid, winners) =
                        (self.architecture.layers[input].output, self.machine.borrow(Element::Byte, output.len));
                    program.push(
                        &layer.name,
                        MaxPool { grid, window, input: self.outputs[input], winners: Some(winners), output },
                    );
                    Memo::MaxPool { winners }
                }
            };
            self.outputs.push(output);
            self.memos.push(memo);
        }
        let last = self.outputs.len() - 1;
        program.push(
            "average",
            Average { grid: self.architecture.layers[last].output, input: self.outputs[last], output: features },
        );
    }

    fn unit_forward(&mut self, program: &mut Program, layer: &Layer, unit: &Unit, faces: Span, output: Span) -> Memo {
        let (sums, weights) =
            (self.machine.borrow(Element::Value, output.len), self.weights.parameters.at(&unit.weights));
        let convolve = if let Some(input) = unit.input {
            let conv = self.architecture.conv(layer, input, unit.window, self.batch);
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

    fn pack(&mut self, program: &mut Program, layer: &Layer, conv: Conv, purpose: Purpose, weights: Span) -> Span {
        let filter = self.machine.borrow(Element::Value, self.machine.backend.filter_len(&conv, purpose));
        program.push(&layer.name, Pack { conv, purpose, weights, scale: None, filter });
        filter
    }

    /// Writes every trunk parameter's gradient into `results`, and releases all scratch.
    pub fn backward(mut self, program: &mut Program, feature_gradient: Span, results: Span) {
        let last = self.outputs.len() - 1;
        let (output, _) = self.gradient_of(last);
        program.push(
            "average",
            AverageGradient { grid: self.architecture.layers[last].output, gradient: feature_gradient, output },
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
                    let (affine, affine_gradient) =
                        (self.weights.parameters.at(&unit.affine), results.at(&unit.affine));
                    program.push(
                        &layer.name,
                        NormaliseGradient { input: sums, gradient, gate, affine, saved, affine_gradient },
                    );
                    self.hand_on(gradient, unit.shortcut);
                    self.conv_backward(program, layer, unit, [input, sums], results.at(&unit.weights));
                    self.machine.release(sums);
                    self.machine.release(saved);
                }
                (&Operation::MaxPool { input, window }, Memo::MaxPool { winners }) => {
                    let (output, started) = self.gradient_of(input);
                    assert!(!started, "a pool must be the last reader of its input");
                    let grid = self.architecture.layers[input].output;
                    program.push(&layer.name, MaxPoolGradient { grid, window, gradient, winners, output });
                    self.machine.release(winners);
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
                assert!(self.gradients[value].replace(gradient).is_none(), "a shortcut must be its value's last reader")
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
            self.stem.0.backward(self.machine, program, input, gradient, result);
            return self.machine.release(input);
        };
        let conv = self.architecture.conv(layer, value, unit.window, self.batch);
        program.push(&layer.name, WeightGradient { conv, input, gradient, output: result });
        let (output, accumulate) = self.gradient_of(value);
        let filter = self.pack(program, layer, conv, Purpose::InputGradient, self.weights.parameters.at(&unit.weights));
        program.push(&layer.name, InputGradient { conv, gradient, filter, accumulate, output });
        self.machine.release(filter);
    }

    /// The place of a value's gradient, and whether a later layer has already written to it.
    fn gradient_of(&mut self, value: Value) -> (Span, bool) {
        let started = self.gradients[value].is_some();
        let len = self.outputs[value].len;
        (*self.gradients[value].get_or_insert_with(|| self.machine.borrow(Element::Value, len)), started)
    }
}
