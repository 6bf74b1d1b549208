//! A network's description: fused layers in order, and where each named tensor lies in the flat buffers.

use std::ops::Range;

use crate::engine::{Conv, Grid, Window};
use crate::record::emotion::CLASSES;

/// The output of the layer with this index.
pub type Value = usize;

/// A trunk, whose last layer is averaged into features, and a linear classifier over them.
#[derive(Clone)]
pub struct Architecture {
    pub(super) side: usize,
    pub(super) scaling: Scaling,
    pub(super) layers: Vec<Layer>,
    pub(super) tensors: Vec<NamedTensor>,
    pub(super) features: usize,
    pub(super) parameters: usize,
    pub(super) statistics: usize,
    /// The channels that dropout acts on, and the share that it drops.
    pub(super) dropout: (usize, f32),
    /// Whether it reads scaled colour pictures in place of grey faces. Such a network is never trained.
    pub(super) is_colour: bool,
}

/// Input channel `c` is `(grey - mean[c]) / deviation[c]`, with grey from 0 to 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

#[derive(Clone)]
pub(super) struct Layer {
    pub name: String,
    pub output: Grid,
    pub operation: Operation,
}

#[derive(Clone)]
pub(super) enum Operation {
    Unit(Unit),
    Residual(Residual),
    MaxPool {
        input: Value,
        window: Window,
    },
    Concatenate(Vec<Value>),
    /// Each channel's mean, with dropout in training.
    Average(Value),
}

/// Convolution, batch norm, shortcut and ReLU.
#[derive(Clone)]
pub(super) struct Unit {
    /// `None` for the stem, which reads the faces.
    pub input: Option<Value>,
    pub window: Window,
    pub weights: Range<usize>,
    pub affine: Range<usize>,
    pub running: Range<usize>,
    pub epsilon: f32,
    pub shortcut: Option<Value>,
    pub relu: bool,
}

/// `relu(shortcut + scale * (conv(input) + bias))`, with a 1 x 1 window.
#[derive(Clone)]
pub(super) struct Residual {
    pub input: Value,
    pub shortcut: Value,
    /// The weights, and then the biases.
    pub parameters: Range<usize>,
    pub scale: f32,
    pub relu: bool,
}

pub(super) struct ResidualSpec {
    pub name: String,
    pub input: Value,
    pub shortcut: Value,
    pub scale: f32,
    pub relu: bool,
}

/// What a model's definition says of a [`Unit`].
pub(super) struct UnitSpec {
    /// The convolution's and the batch norm's names in a weights file.
    pub names: [String; 2],
    pub input: Option<Value>,
    pub window: Window,
    pub filters: usize,
    pub epsilon: f32,
    pub shortcut: Option<Value>,
    pub relu: bool,
}

#[derive(Clone)]
pub(super) struct NamedTensor {
    pub name: String,
    /// As PyTorch has it.
    pub shape: Vec<usize>,
    pub role: Role,
    pub start: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Stored `[tap][channel][filter]`.
    Filter,
    /// Stored `[channel][tap][filter]`, so that the channels can be mixed into one.
    StemFilter,
    Gamma,
    Beta,
    RunningMean,
    RunningVariance,
}

impl Role {
    pub fn is_statistic(self) -> bool {
        matches!(self, Self::RunningMean | Self::RunningVariance)
    }
}

impl Operation {
    pub fn inputs(&self) -> Vec<Value> {
        match self {
            Self::Unit(unit) => unit.input.into_iter().chain(unit.shortcut).collect(),
            Self::Residual(residual) => vec![residual.input, residual.shortcut],
            Self::MaxPool { input, .. } | Self::Average(input) => vec![*input],
            Self::Concatenate(inputs) => inputs.clone(),
        }
    }
}

impl Architecture {
    /// A classifier with no trunk, for features that are already computed.
    pub fn head_only(features: usize) -> Self {
        Self {
            features,
            ..Self::new(
                0,
                Scaling {
                    mean: [0.0; 3],
                    deviation: [1.0; 3],
                },
            )
        }
    }

    pub(super) fn new(side: usize, scaling: Scaling) -> Self {
        Self {
            side,
            scaling,
            layers: Vec::new(),
            tensors: Vec::new(),
            features: 0,
            parameters: 0,
            statistics: 0,
            dropout: (0, 0.0),
            is_colour: false,
        }
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    pub fn scaling(&self) -> Scaling {
        self.scaling
    }

    pub fn side(&self) -> usize {
        self.side
    }

    /// The classifier's place among the parameters: it comes last.
    pub fn head(&self) -> Range<usize> {
        self.parameters..self.parameters + CLASSES * (self.features + 1)
    }

    /// The values that one image makes on its way through the trunk.
    pub fn activations(&self) -> usize {
        self.layers.iter().map(|layer| layer.output.values()).sum()
    }

    pub(super) fn unit(&mut self, spec: UnitSpec) -> Value {
        let UnitSpec {
            names: [conv, norm],
            input,
            window,
            filters,
            epsilon,
            shortcut,
            relu,
        } = spec;
        let (grid, role) = match input {
            Some(input) => (self.layers[input].output, Role::Filter),
            None => (
                Grid::square(self.side, 3),
                if self.is_colour {
                    Role::Filter
                } else {
                    Role::StemFilter
                },
            ),
        };
        let weights = self.tensor(
            format!("{conv}.weight"),
            vec![filters, grid.channels, window.size[0], window.size[1]],
            role,
        );
        let mut pair = |parts: [(&str, Role); 2]| {
            let [first, second] = parts
                .map(|(part, role)| self.tensor(format!("{norm}.{part}"), vec![filters], role));
            first.start..second.end
        };
        let affine = pair([("weight", Role::Gamma), ("bias", Role::Beta)]);
        let running = pair([
            ("running_mean", Role::RunningMean),
            ("running_var", Role::RunningVariance),
        ]);
        let unit = Unit {
            input,
            window,
            weights,
            affine,
            running,
            epsilon,
            shortcut,
            relu,
        };
        self.push(conv, window.over(grid, filters), Operation::Unit(unit))
    }

    /// A unit over one pixel, whose weights PyTorch stores as a matrix.
    pub(super) fn dense(&mut self, spec: UnitSpec) -> Value {
        let (weights, value) = (self.tensors.len(), self.unit(spec));
        self.tensors[weights].shape.truncate(2);
        value
    }

    pub(super) fn residual(
        &mut self,
        ResidualSpec {
            name,
            input,
            shortcut,
            scale,
            relu,
        }: ResidualSpec,
    ) -> Value {
        let (channels, output) = (
            self.layers[input].output.channels,
            self.layers[shortcut].output,
        );
        let weights = self.tensor(
            format!("{name}.weight"),
            vec![output.channels, channels, 1, 1],
            Role::Filter,
        );
        let parameters = weights.start
            ..self
                .tensor(format!("{name}.bias"), vec![output.channels], Role::Beta)
                .end;
        self.push(
            name,
            output,
            Operation::Residual(Residual {
                input,
                shortcut,
                parameters,
                scale,
                relu,
            }),
        )
    }

    pub(super) fn concatenate(&mut self, name: &str, inputs: Vec<Value>) -> Value {
        let channels = inputs
            .iter()
            .map(|&input| self.layers[input].output.channels)
            .sum();
        self.push(
            name.to_owned(),
            Grid {
                channels,
                ..self.layers[inputs[0]].output
            },
            Operation::Concatenate(inputs),
        )
    }

    pub(super) fn average_with_dropout(&mut self, name: &str, input: Value, share: f32) -> Value {
        self.dropout = (self.layers[input].output.channels, share);
        self.push(
            name.to_owned(),
            Grid::square(1, self.dropout.0),
            Operation::Average(input),
        )
    }

    pub(super) fn max_pool(&mut self, name: &str, input: Value, window: Window) -> Value {
        let grid = self.layers[input].output;
        self.push(
            name.to_owned(),
            window.over(grid, grid.channels),
            Operation::MaxPool { input, window },
        )
    }

    fn push(&mut self, name: String, output: Grid, operation: Operation) -> Value {
        self.features = output.channels;
        self.layers.push(Layer {
            name,
            output,
            operation,
        });
        self.layers.len() - 1
    }

    fn tensor(&mut self, name: String, shape: Vec<usize>, role: Role) -> Range<usize> {
        let end = if role.is_statistic() {
            &mut self.statistics
        } else {
            &mut self.parameters
        };
        let place = *end..*end + shape.iter().product::<usize>();
        *end = place.end;
        self.tensors.push(NamedTensor {
            name,
            shape,
            role,
            start: place.start,
        });
        place
    }

    /// The convolution of a unit that is not the stem.
    pub(super) fn conv(&self, layer: &Layer, input: Value, window: Window, batch: usize) -> Conv {
        Conv {
            batch,
            input: self.layers[input].output,
            window,
            filters: layer.output.channels,
        }
    }

    /// The convolution of a unit, unless it is a stem that reads grey faces.
    pub(super) fn plain_conv(&self, layer: &Layer, unit: &Unit, batch: usize) -> Option<Conv> {
        let pictures = self.is_colour.then(|| Grid::square(self.side, 3));
        let input = unit
            .input
            .map(|input| self.layers[input].output)
            .or(pictures)?;
        Some(Conv {
            batch,
            input,
            window: unit.window,
            filters: layer.output.channels,
        })
    }

    /// The values of one image, as the network is given it.
    pub(super) fn image(&self) -> usize {
        self.side * self.side * if self.is_colour { 3 } else { 1 }
    }

    /// For each value, the last layer that reads it. The features read the last.
    pub(super) fn last_readers(&self) -> Vec<usize> {
        let mut readers = vec![self.layers.len(); self.layers.len()];
        for (index, layer) in self.layers.iter().enumerate() {
            layer
                .operation
                .inputs()
                .into_iter()
                .for_each(|input| readers[input] = index);
        }
        readers
    }
}
