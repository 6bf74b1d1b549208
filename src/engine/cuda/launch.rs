//! Launches our own kernels. Each call's arguments follow its function in `kernels.cu`.

use std::collections::hash_map::Entry;

use cudarc::driver::{LaunchConfig, PushKernelArg};

use super::failure::{Failure, InCall};
use super::{Address, Cuda};
use crate::engine::{
    self as kernels, GREY_CENTRE, GREY_SCALE, Gate, Grid, Kernel, NORM_MOMENTUM, Span, Window,
};

type Result<T> = std::result::Result<T, Failure>;

const BLOCK: usize = 256;
/// The most blocks that share a batch norm's rows: a few for each multiprocessor of a large GPU.
const SLABS: usize = 1024;

/// Every argument is 64 bits wide: a pointer, a `Size` or a `double`.
#[derive(Clone, Copy)]
pub enum Argument {
    Span(Span),
    Bits(u64),
}

macro_rules! argument_from {
    ($($value:ident: $type:ty => $argument:expr),*) => {
        $(impl From<$type> for Argument {
            fn from($value: $type) -> Self { $argument }
        })*
    };
}

argument_from!(
    span: Span => Self::Span(span),
    span: Option<Span> => span.map_or(Self::Bits(0), Self::Span),
    address: Address => Self::Bits(address),
    size: usize => Self::Bits(size as u64),
    flag: bool => Self::Bits(flag.into()),
    number: f32 => Self::Bits(f64::from(number).to_bits())
);

macro_rules! arguments {
    ($($value:expr),*) => { vec![$($crate::engine::cuda::launch::Argument::from($value)),*] };
}
pub(super) use arguments;

#[derive(Clone, Copy)]
pub enum Threads {
    Flat(usize),
    /// Tiles of 32 x 32 over a matrix of these rows and columns.
    Tiles([usize; 2]),
    /// Batch norm's layout over a matrix of rows and of groups of channels.
    Columns([usize; 2]),
}

impl Threads {
    /// The grid's and the block's extents.
    fn shape(self) -> [[usize; 2]; 2] {
        match self {
            Self::Flat(count) => [[count.div_ceil(BLOCK), 1], [BLOCK, 1]],
            Self::Tiles([rows, columns]) => [[columns.div_ceil(32), rows.div_ceil(32)], [32, 8]],
            Self::Columns([rows, groups]) => {
                let (across, blocks) = (groups.min(32), groups.div_ceil(32));
                [
                    [
                        blocks,
                        rows.div_ceil(4 * (BLOCK / across)).min(SLABS / blocks),
                    ],
                    [across, BLOCK / across],
                ]
            }
        }
    }
}

/// Values move eight at a time, and kernels index those groups in 32 bits.
pub fn groups(values: usize) -> usize {
    assert!(
        values.is_multiple_of(8) && u32::try_from(values / 8).is_ok(),
        "channels come in eights"
    );
    values / 8
}

fn with_window(mut arguments: Vec<Argument>, window: Window, grid: Grid) -> Vec<Argument> {
    let output = window.over(grid, 1);
    let [size, pad] = [window.size, window.pad];
    arguments.extend(arguments![
        grid.height,
        grid.width,
        output.height,
        output.width,
        size[0],
        size[1],
        window.stride,
        pad[0],
        pad[1]
    ]);
    arguments
}

impl Cuda {
    pub(super) fn call(
        &mut self,
        name: &'static str,
        threads: Threads,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        let bits = |argument| match argument {
            Argument::Span(span) => self.address(span),
            Argument::Bits(bits) => bits,
        };
        let words: Vec<u64> = arguments.into_iter().map(bits).collect();
        let function = match self.functions.entry(name) {
            Entry::Occupied(function) => function.into_mut(),
            Entry::Vacant(place) => place.insert(
                self.module
                    .load_function(name)
                    .in_call("cuModuleGetFunction")?,
            ),
        };
        let mut launch = self.stream.launch_builder(function);
        for word in &words {
            launch.arg(word);
        }
        let [grid_dim, block_dim] = threads
            .shape()
            .map(|[across, down]| (across as u32, down as u32, 1));
        // SAFETY: the arguments follow the function's, and each function stays within the counts that it is given.
        unsafe {
            launch.launch(LaunchConfig {
                grid_dim,
                block_dim,
                shared_mem_bytes: 0,
            })
        }
        .in_call("cuLaunchKernel")?;
        Ok(())
    }

    pub(super) fn dispatch(&mut self, kernel: &Kernel) -> Result<()> {
        let (name, count, arguments) = match *kernel {
            Kernel::Convolve(ref kernel) => return self.convolve(kernel),
            Kernel::InputGradient(ref kernel) => return self.input_gradient(kernel),
            Kernel::WeightGradient(ref kernel) => return self.weight_gradient(kernel),
            Kernel::Matmul(ref kernel) => return self.matmul(kernel),
            Kernel::Normalise(ref kernel) => return self.normalise(kernel),
            Kernel::NormaliseGradient(ref kernel) => return self.normalise_gradient(kernel),
            Kernel::Pack(kernels::Pack {
                conv,
                weights,
                scale,
                filter,
                ..
            }) => {
                return self.call(
                    "pack",
                    Threads::Tiles([conv.depth(), conv.filters]),
                    arguments![weights, scale, filter, conv.depth(), conv.filters],
                );
            }
            Kernel::Patches(kernels::Patches {
                side,
                window,
                depth,
                faces,
                output,
            }) => {
                let arguments = with_window(
                    arguments![faces, output, groups(output.len), groups(depth)],
                    window,
                    Grid::square(side, 1),
                );
                (
                    "patches",
                    groups(output.len),
                    [arguments, arguments![GREY_CENTRE, GREY_SCALE]].concat(),
                )
            }
            Kernel::Fold(kernels::Fold {
                affine,
                running,
                epsilon,
                output,
            }) => (
                "fold",
                affine.len / 2,
                arguments![affine, running, output, affine.len / 2, epsilon],
            ),
            Kernel::MaxPool(kernels::MaxPool {
                grid,
                window,
                input,
                winners,
                output,
            }) => {
                let arguments = arguments![
                    input,
                    winners,
                    output,
                    groups(output.len),
                    groups(grid.channels)
                ];
                (
                    "max_pool",
                    groups(output.len),
                    with_window(arguments, window, grid),
                )
            }
            Kernel::MaxPoolGradient(kernels::MaxPoolGradient {
                grid,
                window,
                gradient,
                winners,
                output,
            }) => {
                let arguments = arguments![
                    gradient,
                    winners,
                    output,
                    groups(output.len),
                    groups(grid.channels)
                ];
                (
                    "max_pool_gradient",
                    groups(output.len),
                    with_window(arguments, window, grid),
                )
            }
            Kernel::Average(kernels::Average {
                grid,
                input,
                output,
            }) => (
                "average",
                groups(output.len),
                arguments![
                    input,
                    output,
                    groups(output.len),
                    groups(grid.channels),
                    grid.pixels()
                ],
            ),
            Kernel::AverageGradient(kernels::AverageGradient {
                grid,
                gradient,
                output,
            }) => (
                "average_gradient",
                groups(output.len),
                arguments![
                    gradient,
                    output,
                    groups(output.len),
                    groups(grid.channels),
                    grid.pixels()
                ],
            ),
            Kernel::SumImages(kernels::SumImages { input, output }) => (
                "sum_images",
                groups(output.len),
                arguments![input, output, groups(output.len), input.len / output.len],
            ),
            Kernel::Mix(kernels::Mix { ref terms, output }) => {
                let term = |index: usize| {
                    terms
                        .get(index)
                        .map_or(arguments![0.0_f32, None], |&(factor, span)| {
                            arguments![factor, span]
                        })
                };
                (
                    "mix",
                    output.len,
                    [arguments![output, output.len], term(0), term(1), term(2)].concat(),
                )
            }
            Kernel::CopyChannels(kernels::CopyChannels {
                rows,
                from,
                to,
                count,
                input,
                output,
            }) => {
                let [all, count, reads, from, writes, to] = [
                    rows * count,
                    count,
                    input.len / rows,
                    from,
                    output.len / rows,
                    to,
                ]
                .map(groups);
                (
                    "copy_channels",
                    all,
                    arguments![input, output, all, count, reads, from, writes, to],
                )
            }
            Kernel::BiasGradient(kernels::BiasGradient {
                gradient,
                gate,
                output,
            }) => {
                let (threads, slabs, partials) = self.columns(gradient, output.len);
                self.call(
                    "gated_sums",
                    threads,
                    arguments![
                        gradient,
                        gate,
                        partials,
                        groups(gradient.len),
                        groups(output.len)
                    ],
                )?;
                (
                    "bias_gradient",
                    32 * output.len,
                    arguments![partials, output, slabs, output.len],
                )
            }
            Kernel::Multiply(kernels::Multiply { factors, output }) => (
                "multiply",
                output.len,
                arguments![factors, output, output.len],
            ),
            Kernel::ScaleRows(kernels::ScaleRows {
                factors,
                input,
                output,
            }) => (
                "scale_rows",
                output.len,
                arguments![factors, input, output, output.len, output.len / factors.len],
            ),
            Kernel::Rectify(kernels::Rectify { gate, values }) => (
                "rectify_floats",
                values.len,
                arguments![gate.unwrap_or(values), values, values.len],
            ),
            Kernel::Softmax(kernels::Softmax {
                width,
                input,
                logarithms,
                shares,
            }) => (
                "softmax",
                input.len / width,
                arguments![input, logarithms, shares, input.len / width, width],
            ),
            Kernel::Linear(kernels::Linear {
                classes,
                features,
                weights,
                logits,
            }) => (
                "linear",
                32 * logits.len,
                arguments![
                    features,
                    weights,
                    logits,
                    logits.len,
                    classes,
                    weights.len / classes - 1
                ],
            ),
            Kernel::CrossEntropy(kernels::CrossEntropy {
                classes,
                logits,
                targets,
                loss,
                gradient,
            }) => (
                "cross_entropy",
                32,
                arguments![logits, targets, loss, gradient, logits.len, classes],
            ),
            Kernel::LinearGradient(kernels::LinearGradient {
                classes,
                features,
                weights,
                gradient,
                weight_gradient,
                feature_gradient,
            }) => {
                let width = weights.len / classes - 1;
                if let Some(output) = feature_gradient {
                    self.call(
                        "linear_feature_gradient",
                        Threads::Flat(output.len),
                        arguments![weights, gradient, output, output.len, classes, width],
                    )?;
                }
                (
                    "linear_weight_gradient",
                    weights.len,
                    arguments![
                        features,
                        gradient,
                        weight_gradient,
                        gradient.len / classes,
                        classes,
                        width
                    ],
                )
            }
            Kernel::AdamW(kernels::AdamW(kernels::Sgd {
                parameters,
                gradients,
                momenta,
                rate,
                momentum,
                weight_decay,
                ..
            })) => {
                let constants = arguments![
                    momentum,
                    weight_decay,
                    kernels::ADAM_SQUARE_DECAY,
                    kernels::ADAM_EPSILON
                ];
                (
                    "adam_w",
                    parameters.len,
                    [
                        arguments![parameters, gradients, momenta, rate, parameters.len],
                        constants,
                    ]
                    .concat(),
                )
            }
            Kernel::Sgd(kernels::Sgd {
                parameters,
                gradients,
                momenta,
                rate,
                momentum,
                weight_decay,
                active,
            }) => {
                let count = parameters.len;
                let part = count / active.map_or(1, |active| active.len);
                (
                    "sgd",
                    count,
                    arguments![
                        parameters,
                        gradients,
                        momenta,
                        rate,
                        active,
                        count,
                        part,
                        momentum,
                        weight_decay
                    ],
                )
            }
        };
        self.call(name, Threads::Flat(count), arguments)
    }

    /// The threads of a batch norm, the number of slabs that they sum, and room for those sums.
    fn columns(&self, input: Span, channels: usize) -> (Threads, usize, Address) {
        let threads = Threads::Columns([input.len / channels, groups(channels)]);
        let slabs = threads.shape()[0][1];
        (
            threads,
            slabs,
            self.spare(slabs * 2 * channels * size_of::<f32>()),
        )
    }

    fn normalise(&mut self, kernel: &kernels::Normalise) -> Result<()> {
        let &kernels::Normalise {
            input,
            affine,
            running,
            saved,
            epsilon,
            shortcut,
            relu,
            output,
        } = kernel;
        let (channels, count) = (affine.len / 2, groups(input.len));
        let ((threads, slabs, partials), rows) =
            (self.columns(input, channels), input.len / channels);
        self.call(
            "moments",
            threads,
            arguments![input, partials, count, groups(channels)],
        )?;
        self.call(
            "statistics",
            Threads::Flat(32 * channels),
            arguments![
                input,
                partials,
                saved,
                running,
                slabs,
                channels,
                rows,
                epsilon,
                NORM_MOMENTUM
            ],
        )?;
        self.call(
            "normalise",
            threads,
            arguments![
                input,
                affine,
                saved,
                shortcut,
                output,
                count,
                groups(channels),
                relu
            ],
        )
    }

    fn normalise_gradient(&mut self, kernel: &kernels::NormaliseGradient) -> Result<()> {
        let &kernels::NormaliseGradient {
            input,
            gradient,
            gate,
            affine,
            saved,
            affine_gradient,
        } = kernel;
        let (channels, count, recompute) =
            (affine.len / 2, groups(input.len), gate == Gate::Recompute);
        let ((threads, slabs, partials), output) = (
            self.columns(input, channels),
            if let Gate::Output(span) = gate {
                Some(span)
            } else {
                None
            },
        );
        self.call(
            "gradient_sums",
            threads,
            arguments![
                input,
                gradient,
                output,
                affine,
                saved,
                partials,
                count,
                groups(channels),
                recompute
            ],
        )?;
        self.call(
            "affine_gradient",
            Threads::Flat(32 * channels),
            arguments![partials, saved, affine_gradient, slabs, channels],
        )?;
        self.call(
            "normalise_gradient",
            threads,
            arguments![
                input,
                gradient,
                affine,
                saved,
                affine_gradient,
                count,
                groups(channels),
                recompute
            ],
        )
    }
}
