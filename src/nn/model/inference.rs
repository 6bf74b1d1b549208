//! Compiles a trunk for inference, with batch norm folded into the filters.

use std::ops::Range;

use super::branches;
use super::graph::{Architecture, Operation};
use super::network::Weights;
use super::stem::{ReadyStem, Stem};
use crate::engine::{
    Activation, Average, Convolve, Element, Fold, Machine, MaxPool, Pack, Program, Purpose, Span,
    Window,
};
use crate::util::error::Result;

/// A layer is taken a few images at a time only if those still give its filters this many pixels to work on.
const MIN_PIXELS: usize = 768;

#[derive(Clone, Copy)]
enum Filter {
    Stem(ReadyStem),
    Plain(Span),
}

pub struct Folded {
    /// Run it whenever the weights have changed.
    pub refresh: Program,
    /// Each unit's filter and bias.
    units: Vec<Option<(Filter, Span)>>,
}

impl Folded {
    pub fn new(
        architecture: &Architecture,
        machine: &mut Machine,
        weights: Weights,
        stem: Option<&Stem>,
    ) -> Result<Self> {
        let (mut refresh, mut units, purpose) =
            (Program::default(), Vec::new(), Purpose::Inference);
        let maps = machine.keep(Element::Float, architecture.statistics)?;
        for layer in &architecture.layers {
            if let Operation::Residual(residual) = &layer.operation {
                let conv = architecture.conv(layer, residual.input, Window::POINT, 1);
                let filter =
                    machine.keep(Element::Value, machine.backend.filter_len(&conv, purpose))?;
                let (bias, weights) = (
                    machine.keep(Element::Float, conv.filters)?,
                    weights.parameters.at(&residual.parameters),
                );
                residual.prepare(
                    machine,
                    &mut refresh,
                    &layer.name,
                    Pack {
                        conv,
                        purpose,
                        weights,
                        scale: None,
                        filter,
                    },
                    Some(bias),
                );
                units.push(Some((Filter::Plain(filter), bias)));
                continue;
            }
            let Operation::Unit(unit) = &layer.operation else {
                units.push(None);
                continue;
            };
            let (map, channels) = (maps.at(&unit.running), layer.output.channels);
            let (affine, running) = (
                weights.parameters.at(&unit.affine),
                weights.statistics.at(&unit.running),
            );
            refresh.push(
                &layer.name,
                Fold {
                    affine,
                    running,
                    epsilon: unit.epsilon,
                    output: map,
                },
            );
            let (weights, scale) = (
                weights.parameters.at(&unit.weights),
                Some(map.first(channels)),
            );
            let filter = if let Some(conv) = architecture.plain_conv(layer, unit, 1) {
                let filter =
                    machine.keep(Element::Value, machine.backend.filter_len(&conv, purpose))?;
                refresh.push(
                    &layer.name,
                    Pack {
                        conv,
                        purpose,
                        weights,
                        scale,
                        filter,
                    },
                );
                Filter::Plain(filter)
            } else {
                let stem = stem.expect("grey faces have a stem");
                let ready = stem.room(machine, purpose)?;
                stem.prepare(&mut refresh, weights, scale, ready);
                Filter::Stem(ready)
            };
            units.push(Some((filter, map.part(channels, channels))));
        }
        Ok(Self { refresh, units })
    }

    pub fn compile(
        &self,
        architecture: &Architecture,
        machine: &mut Machine,
        stem: Option<&Stem>,
        faces: Span,
        features: Span,
    ) -> Program {
        let (layers, face) = (&architecture.layers, architecture.image());
        let (batch, readers) = (faces.len / face, architecture.last_readers());
        let widest = layers
            .iter()
            .map(|layer| layer.output.values())
            .max()
            .unwrap_or(1);
        let few = (machine.backend.preferences().cached_values / widest).clamp(1, batch);
        // The early, wide layers end where nothing but one value is still needed.
        let is_waist = |index: usize| readers[..index].iter().all(|&reader| reader <= index);
        let waist = (0..layers.len())
            .rfind(|&index| is_waist(index) && few * layers[index].output.pixels() >= MIN_PIXELS)
            .unwrap_or(0);

        let mut run = Run {
            folded: self,
            architecture,
            machine,
            stem,
            readers,
            program: Program::default(),
        };
        let (image, last) = (layers[waist].output.values(), layers.len() - 1);
        let mut value = run.machine.borrow(Element::Value, batch * image);
        for first in (0..batch).step_by(few) {
            let count = few.min(batch - first);
            run.layers(
                0..waist + 1,
                faces.part(first * face, count * face),
                value.part(first * image, count * image),
            );
        }
        if waist < last {
            let output = run
                .machine
                .borrow(Element::Value, batch * layers[last].output.values());
            run.layers(waist + 1..last + 1, value, output);
            value = output;
        }
        run.program.push(
            "average",
            Average {
                grid: layers[last].output,
                input: value,
                output: features,
            },
        );
        run.machine.release(value);
        run.program
    }
}

struct Run<'a> {
    folded: &'a Folded,
    architecture: &'a Architecture,
    machine: &'a mut Machine,
    stem: Option<&'a Stem>,
    readers: Vec<usize>,
    program: Program,
}

impl Run<'_> {
    /// Takes `source` (the faces, or the value before `range`, which is released) through some layers.
    fn layers(&mut self, range: Range<usize>, source: Span, result: Span) {
        let layers = &self.architecture.layers;
        let batch = result.len / layers[range.end - 1].output.values();
        let mut values = vec![source; range.start];
        for index in range.clone() {
            let layer = &layers[index];
            let output = if index + 1 == range.end {
                result
            } else {
                self.machine
                    .borrow(Element::Value, batch * layer.output.values())
            };
            match (&layer.operation, self.folded.units[index]) {
                (Operation::Unit(unit), Some((filter, bias))) => {
                    let plain = match (
                        filter,
                        self.architecture.plain_conv(layer, unit, batch),
                        self.stem,
                    ) {
                        (Filter::Plain(filter), Some(conv), _) => {
                            let input = unit.input.map_or(source, |input| values[input]);
                            let addend = unit.shortcut.map(|value| values[value]);
                            Convolve {
                                addend,
                                ..Convolve::plain(conv, Purpose::Inference, input, filter, output)
                            }
                        }
                        (Filter::Stem(ready), _, Some(stem)) => {
                            let convolve = stem.forward(
                                self.machine,
                                &mut self.program,
                                source,
                                ready,
                                output,
                            );
                            self.machine.release(convolve.input);
                            convolve
                        }
                        _ => unreachable!("a filter is made for the convolution that it meets"),
                    };
                    let activation = if unit.relu {
                        Activation::Relu
                    } else {
                        Activation::Identity
                    };
                    self.program.push(
                        &layer.name,
                        Convolve {
                            bias: Some(bias),
                            activation,
                            ..plain
                        },
                    );
                }
                (&Operation::MaxPool { input, window }, _) => {
                    let grid = layers[input].output;
                    self.program.push(
                        &layer.name,
                        MaxPool {
                            grid,
                            window,
                            input: values[input],
                            winners: None,
                            output,
                        },
                    );
                }
                (Operation::Residual(residual), Some((Filter::Plain(filter), bias))) => {
                    let conv = self
                        .architecture
                        .conv(layer, residual.input, Window::POINT, batch);
                    self.program.push(
                        &layer.name,
                        residual.forward(conv, Purpose::Inference, &values, [filter, bias, output]),
                    );
                }
                (Operation::Concatenate(inputs), _) => {
                    let joins = branches::joins(
                        self.architecture,
                        inputs,
                        inputs.iter().map(|&input| values[input]),
                        output,
                    );
                    joins
                        .into_iter()
                        .for_each(|join| self.program.push(&layer.name, join));
                }
                (&Operation::Average(input), _) => {
                    branches::average(
                        self.machine,
                        &mut self.program,
                        layer,
                        [layers[input].output, layer.output],
                        [values[input], output],
                        None,
                    );
                }
                (Operation::Unit(_) | Operation::Residual(_), _) => {
                    unreachable!("every convolution is folded")
                }
            }
            for input in layer
                .operation
                .inputs()
                .into_iter()
                .filter(|&input| self.readers[input] == index)
            {
                self.machine.release(values[input]);
            }
            values.push(output);
        }
    }
}
