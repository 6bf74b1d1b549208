//! Adds layers to an architecture, and gives their tensors places in the flat buffers.

use std::ops::Range;

use super::graph::{
    Architecture, COLOURS, Dropout, Layer, NamedTensor, Operation, Residual, Role, Unit, Value,
};
use crate::engine::{Grid, Window};

/// The names of a unit's two parts in a file of weights.
pub(super) struct UnitNames {
    pub conv: String,
    pub norm: String,
}

impl UnitNames {
    pub fn new(conv: impl Into<String>, norm: impl Into<String>) -> Self {
        Self {
            conv: conv.into(),
            norm: norm.into(),
        }
    }
}

/// What a model's definition says of a [`Unit`].
pub(super) struct UnitSpec {
    pub names: UnitNames,
    pub input: Option<Value>,
    pub window: Window,
    pub filters: usize,
    pub epsilon: f32,
    pub shortcut: Option<Value>,
    pub relu: bool,
}

/// What a model's definition says of a [`Residual`].
pub(super) struct ResidualSpec {
    pub name: String,
    pub input: Value,
    pub shortcut: Value,
    pub scale: f32,
    pub relu: bool,
}

/// Each of these adds one layer, and returns its output.
impl Architecture {
    pub(super) fn unit(&mut self, spec: UnitSpec) -> Value {
        let UnitNames { conv, norm } = spec.names;
        let input = match spec.input {
            Some(input) => self.grid(input),
            None => Grid::square(self.size, COLOURS),
        };
        let reads_grey = spec.input.is_none() && !self.is_colour;
        let role = if reads_grey {
            Role::StemFilter
        } else {
            Role::Filter
        };
        let [height, width] = spec.window.size;
        let shape = vec![spec.filters, input.channels, height, width];
        let weights = self.add_tensor(format!("{conv}.weight"), shape, role);

        let mut norm_tensor =
            |part: &str, role| self.add_tensor(format!("{norm}.{part}"), vec![spec.filters], role);
        let scales = norm_tensor("weight", Role::Gamma);
        let shifts = norm_tensor("bias", Role::Beta);
        let means = norm_tensor("running_mean", Role::RunningMean);
        let variances = norm_tensor("running_var", Role::RunningVariance);
        let unit = Unit {
            input: spec.input,
            window: spec.window,
            weights,
            affine: scales.start..shifts.end,
            running: means.start..variances.end,
            epsilon: spec.epsilon,
            shortcut: spec.shortcut,
            relu: spec.relu,
        };
        let output = spec.window.over(input, spec.filters);
        self.add_layer(conv, output, Operation::Unit(unit))
    }

    /// A unit over one pixel, whose weights PyTorch stores as a matrix.
    pub(super) fn dense(&mut self, spec: UnitSpec) -> Value {
        let weights = self.tensors.len();
        let value = self.unit(spec);
        self.tensors[weights].shape.truncate(2);
        value
    }

    pub(super) fn residual(&mut self, spec: ResidualSpec) -> Value {
        let name = spec.name;
        let output = self.grid(spec.shortcut);
        let shape = vec![output.channels, self.grid(spec.input).channels, 1, 1];
        let weights = self.add_tensor(format!("{name}.weight"), shape, Role::Filter);
        let biases = self.add_tensor(format!("{name}.bias"), vec![output.channels], Role::Beta);
        let residual = Residual {
            input: spec.input,
            shortcut: spec.shortcut,
            parameters: weights.start..biases.end,
            scale: spec.scale,
            relu: spec.relu,
        };
        self.add_layer(name, output, Operation::Residual(residual))
    }

    pub(super) fn concatenate(&mut self, name: &str, inputs: Vec<Value>) -> Value {
        let output = Grid {
            channels: inputs.iter().map(|&input| self.grid(input).channels).sum(),
            ..self.grid(inputs[0])
        };
        self.add_layer(name.to_owned(), output, Operation::Concatenate(inputs))
    }

    pub(super) fn average_with_dropout(&mut self, name: &str, input: Value, share: f32) -> Value {
        let channels = self.grid(input).channels;
        self.dropout = Dropout { channels, share };
        let output = Grid::square(1, channels);
        self.add_layer(name.to_owned(), output, Operation::Average(input))
    }

    pub(super) fn max_pool(&mut self, name: &str, input: Value, window: Window) -> Value {
        let grid = self.grid(input);
        let output = window.over(grid, grid.channels);
        self.add_layer(
            name.to_owned(),
            output,
            Operation::MaxPool { input, window },
        )
    }

    fn add_layer(&mut self, name: String, output: Grid, operation: Operation) -> Value {
        self.features = output.channels;
        self.layers.push(Layer {
            name,
            output,
            operation,
        });
        self.layers.len() - 1
    }
}

impl Architecture {
    /// Gives a tensor the next place among the parameters or the statistics, and returns that place.
    fn add_tensor(&mut self, name: String, shape: Vec<usize>, role: Role) -> Range<usize> {
        let used = if role.is_statistic() {
            &mut self.statistics
        } else {
            &mut self.parameters
        };
        let start = *used;
        *used += shape.iter().product::<usize>();
        let place = start..*used;
        self.tensors.push(NamedTensor {
            name,
            shape,
            role,
            start,
        });
        place
    }
}
