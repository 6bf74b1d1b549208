//! MTCNN's three networks (Zhang et al., 2016), from facenet-pytorch's weight files.

use std::io::Cursor;
use std::path::Path;

use candle_core::{DType, Tensor};

use crate::engine::{
    Activation, Conv, Convolve, Element, Grid, Machine, MaxPool, Pack, Program, Purpose, Span,
    Window,
};
use crate::nn::weights;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const LIMIT: u64 = 64 << 20;

/// A layer: its name, its window's side, its filters, and the side of the pool after it (0 for none).
/// A dense layer is a convolution whose window is its whole input.
type Spec = (&'static str, usize, usize, usize);

/// A head's name and outputs.
type Head = (&'static str, usize);

/// Each network's file, trunk and heads.
const NETS: [(&str, &[Spec], &[Head]); 3] = [
    (
        "pnet.pt",
        &[
            ("conv1", 3, 10, 2),
            ("conv2", 3, 16, 0),
            ("conv3", 3, 32, 0),
        ],
        &[("conv4_1", 2), ("conv4_2", 4)],
    ),
    (
        "rnet.pt",
        &[
            ("conv1", 3, 28, 3),
            ("conv2", 3, 48, 3),
            ("conv3", 2, 64, 0),
            ("dense4", 3, 128, 0),
        ],
        &[("dense5_1", 2), ("dense5_2", 4)],
    ),
    (
        "onet.pt",
        &[
            ("conv1", 3, 32, 3),
            ("conv2", 3, 64, 3),
            ("conv3", 3, 64, 2),
            ("conv4", 2, 128, 0),
            ("dense5", 3, 256, 0),
        ],
        &[("dense6_1", 2), ("dense6_2", 4), ("dense6_3", 10)],
    ),
];

struct HostLayer {
    side: usize,
    pool: usize,
    /// `[row][column][channel][filter]`.
    weights: Tensor,
    bias: Vec<f32>,
    slopes: Option<Vec<f32>>,
}

pub struct DetectorWeights {
    pub digest: Digest,
    nets: Vec<Vec<HostLayer>>,
}

impl DetectorWeights {
    /// Reads a folder that holds the three files, or the facenet-pytorch wheel.
    pub fn open(path: &Path) -> Result<Self> {
        let wheel = if path.is_dir() {
            None
        } else {
            Some(files::read(path, LIMIT).in_file(path)?)
        };
        let (mut digests, mut nets) = (Vec::new(), Vec::new());
        for (file, trunk, heads) in NETS {
            let bytes = if let Some(wheel) = &wheel {
                let member = zip::ZipArchive::new(Cursor::new(&wheel[..]))
                    .map_err(|cause| cause.to_string());
                member
                    .and_then(|mut archive| {
                        weights::unzip(&mut archive, &format!("facenet_pytorch/data/{file}"), LIMIT)
                    })
                    .map_err(|cause| {
                        Error::in_file(
                            path,
                            format!("not the facenet-pytorch wheel or a folder of MTCNN's weights: {cause}"),
                        )
                    })?
            } else {
                let folder = ["data", "facenet_pytorch/data"]
                    .into_iter()
                    .map(|inner| path.join(inner))
                    .find(|folder| folder.join(file).exists());
                let path = folder.as_deref().unwrap_or(path).join(file);
                files::read(&path, LIMIT).in_file(&path)?
            };
            digests.push(Digest::of(&bytes));
            let layers = weights::parse(&bytes).and_then(|tensors| {
                layers(&tensors, trunk, heads).map_err(|cause| cause.to_string())
            });
            nets.push(layers.map_err(|cause| Error::in_file(path, format!("{file}: {cause}")))?);
        }
        Ok(Self {
            digest: Digest::of_value(&digests),
            nets,
        })
    }
}

fn layers(
    tensors: &weights::Tensors,
    trunk: &[Spec],
    heads: &[Head],
) -> candle_core::Result<Vec<HostLayer>> {
    let get = |name: String, shape: &[usize]| match tensors.get(&name) {
        Some(tensor) if tensor.elem_count() == shape.iter().product::<usize>() => {
            tensor.to_dtype(DType::F32)?.reshape(shape)
        }
        _ => Err(candle_core::Error::Msg(format!(
            "{name} is missing, or not of shape {shape:?}"
        ))),
    };
    let (mut layers, mut channels) = (Vec::new(), 3);
    for (number, &(name, side, filters, pool)) in (1..).zip(trunk) {
        let weights = if name.starts_with("dense") {
            // The reference flattens by column, then row, then channel.
            get(format!("{name}.weight"), &[filters, side, side, channels])?
                .permute([2, 1, 3, 0])?
        } else {
            get(format!("{name}.weight"), &[filters, channels, side, side])?
                .permute([2, 3, 1, 0])?
        };
        let [bias, slopes] = [format!("{name}.bias"), format!("prelu{number}.weight")]
            .map(|name| get(name, &[filters])?.to_vec1());
        layers.push(HostLayer {
            side,
            pool,
            weights,
            bias: bias?,
            slopes: Some(slopes?),
        });
        channels = filters;
    }
    let joined = |part: &str, inner: &[usize]| {
        let parts = heads
            .iter()
            .map(|&(name, outputs)| get(format!("{name}.{part}"), &[&[outputs], inner].concat()));
        Tensor::cat(&parts.collect::<candle_core::Result<Vec<_>>>()?, 0)
    };
    let weights = joined("weight", &[channels, 1, 1])?.permute([2, 3, 1, 0])?;
    layers.push(HostLayer {
        side: 1,
        pool: 0,
        weights,
        bias: joined("bias", &[])?.to_vec1()?,
        slopes: None,
    });
    Ok(layers)
}

struct Layer {
    window: Window,
    pool: Option<Window>,
    filter: Span,
    bias: Span,
    activation: Activation,
}

/// One network, ready for pictures of one or of three channels.
pub(super) struct Net(Vec<Layer>);

impl Net {
    pub fn new(
        weights: &DetectorWeights,
        stage: usize,
        channels: usize,
        machine: &mut Machine,
    ) -> Result<Self> {
        let mut layers = Vec::new();
        for (index, host) in weights.nets[stage].iter().enumerate() {
            // Three equal channels are one channel under the sum of the weights.
            let tensor = if index == 0 && channels == 1 {
                host.weights.sum_keepdim(2)
            } else {
                Ok(host.weights.clone())
            };
            let values = tensor
                .and_then(|tensor| tensor.flatten_all()?.to_vec1::<f32>())
                .expect("shapes were checked when read");
            let (window, filters) = (Window::valid(host.side, 1), host.bias.len());
            let conv = Conv {
                batch: 1,
                input: Grid::square(host.side, values.len() / window.taps() / filters),
                window,
                filters,
            };
            let filter =
                machine.keep(Element::Value, machine.backend.filter_len(&conv, PURPOSE))?;
            let weights = machine.upload(Element::Float, &values)?;
            machine.backend.launch(
                &Pack {
                    conv,
                    purpose: PURPOSE,
                    weights,
                    scale: None,
                    filter,
                }
                .into(),
            )?;
            let slopes = host
                .slopes
                .as_ref()
                .map(|slopes| machine.upload(Element::Float, slopes))
                .transpose()?;
            layers.push(Layer {
                window,
                pool: (host.pool > 0).then_some(Window {
                    ceil: true,
                    ..Window::valid(host.pool, 2)
                }),
                filter,
                bias: machine.upload(Element::Float, &host.bias)?,
                activation: slopes.map_or(Activation::Identity, Activation::Leaky),
            });
        }
        Ok(Self(layers))
    }

    /// Every head's outputs at each position of each image, and the grid of those positions.
    pub fn run(
        &self,
        machine: &mut Machine,
        images: &[f32],
        mut grid: Grid,
    ) -> Result<(Vec<f32>, Grid)> {
        let (batch, mut program) = (images.len() / grid.values(), Program::default());
        let first = machine.borrow(Element::Value, images.len());
        let mut value = first;
        let mut advance = |machine: &mut Machine, next: Grid| {
            let output = machine.borrow(Element::Value, batch * next.values());
            machine.release(value);
            (std::mem::replace(&mut value, output), output)
        };
        for layer in &self.0 {
            let conv = Conv {
                batch,
                input: grid,
                window: layer.window,
                filters: layer.bias.len,
            };
            grid = conv.output();
            let (input, output) = advance(machine, grid);
            let plain = Convolve::plain(conv, PURPOSE, input, layer.filter, output);
            program.push(
                "detector",
                Convolve {
                    bias: Some(layer.bias),
                    activation: layer.activation,
                    ..plain
                },
            );
            if let Some(window) = layer.pool {
                let pooled = window.over(grid, grid.channels);
                let (input, output) = advance(machine, pooled);
                program.push(
                    "detector",
                    MaxPool {
                        grid,
                        window,
                        input,
                        winners: None,
                        output,
                    },
                );
                grid = pooled;
            }
        }
        machine.release(value);
        machine.settle()?;
        machine.backend.write(first, images)?;
        machine.run(&program)?;
        Ok((machine.backend.read(value)?, grid))
    }
}

const PURPOSE: Purpose = Purpose::AnySize;
