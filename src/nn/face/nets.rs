//! Runs one of MTCNN's networks on the engine.

use super::weights::LayerWeights;
use crate::engine::{
    Activation, Conv, Convolve, Element, Grid, Machine, MaxPool, Pack, Program, Purpose, Span,
    Window,
};
use crate::util::error::Result;

/// The first network sees pictures of every size.
const PURPOSE: Purpose = Purpose::AnySize;
const POOL_STRIDE: usize = 2;
/// The layer's name in profiles and errors.
const LAYER_NAME: &str = "detector";

struct Layer {
    window: Window,
    pool: Option<Window>,
    filter: Span,
    bias: Span,
    activation: Activation,
}

impl Layer {
    /// Puts the weights on the machine. `takes_grey` makes a layer for three channels take one.
    fn new(source: &LayerWeights, takes_grey: bool, machine: &mut Machine) -> Result<Self> {
        // Three equal channels are one channel under the sum of the weights.
        let tensor = if takes_grey {
            source.weights.sum_keepdim(2)
        } else {
            Ok(source.weights.clone())
        };
        let values = tensor
            .and_then(|tensor| tensor.flatten_all()?.to_vec1::<f32>())
            .expect("shapes were checked when read");
        let window = Window::valid(source.window, 1);
        let filters = source.bias.len();
        let channels = values.len() / window.taps() / filters;
        let conv = Conv {
            batch: 1,
            input: Grid::square(source.window, channels),
            window,
            filters,
        };
        let filter = machine.keep(Element::Value, machine.backend.filter_len(&conv, PURPOSE))?;
        let weights = machine.upload(Element::Float, &values)?;
        let pack = Pack {
            conv,
            purpose: PURPOSE,
            weights,
            scale: None,
            filter,
        };
        machine.backend.launch(&pack.into())?;
        let activation = match &source.slopes {
            Some(slopes) => Activation::Leaky(machine.upload(Element::Float, slopes)?),
            None => Activation::Identity,
        };
        let pool = source.pool.map(|size| Window {
            ceil: true,
            ..Window::valid(size, POOL_STRIDE)
        });
        Ok(Self {
            window,
            pool,
            filter,
            bias: machine.upload(Element::Float, &source.bias)?,
            activation,
        })
    }
}

/// One network, ready for pictures of one or of three channels.
pub(super) struct Net {
    layers: Vec<Layer>,
}

impl Net {
    /// Puts the network on `machine`, for pictures of this many channels.
    pub fn new(weights: &[LayerWeights], channels: usize, machine: &mut Machine) -> Result<Self> {
        let mut layers = Vec::new();
        for (index, layer) in weights.iter().enumerate() {
            let takes_grey = index == 0 && channels == 1;
            layers.push(Layer::new(layer, takes_grey, machine)?);
        }
        Ok(Self { layers })
    }

    /// Every head's outputs at each position of each image, and the grid of those positions.
    pub fn run(
        &self,
        machine: &mut Machine,
        images: &[f32],
        mut grid: Grid,
    ) -> Result<(Vec<f32>, Grid)> {
        let batch = images.len() / grid.values();
        let mut program = Program::default();
        let first = machine.borrow(Element::Value, images.len());
        let mut latest = first;
        for layer in &self.layers {
            let conv = Conv {
                batch,
                input: grid,
                window: layer.window,
                filters: layer.bias.len,
            };
            let output = machine.borrow(Element::Value, conv.output_len());
            let convolve = Convolve {
                bias: Some(layer.bias),
                activation: layer.activation,
                ..Convolve::plain(conv, PURPOSE, latest, layer.filter, output)
            };
            program.push(LAYER_NAME, convolve);
            machine.release(latest);
            latest = output;
            grid = conv.output();

            if let Some(window) = layer.pool {
                let pooled = window.over(grid, grid.channels);
                let output = machine.borrow(Element::Value, batch * pooled.values());
                let pool = MaxPool {
                    grid,
                    window,
                    input: latest,
                    winners: None,
                    output,
                };
                program.push(LAYER_NAME, pool);
                machine.release(latest);
                latest = output;
                grid = pooled;
            }
        }
        machine.release(latest);
        machine.settle()?;
        machine.backend.write(first, images)?;
        machine.run(&program)?;
        Ok((machine.backend.read(latest)?, grid))
    }
}
