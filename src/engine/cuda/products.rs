//! The kernels that are products. Those of floats, and 1 x 1 windows, go to cuBLASLt. Other windows go to cuDNN.

use super::Cuda;
use super::failure::Failure;
use super::launch::{Threads, arguments, groups};
use super::matmul::{Precision, Product};
use crate::engine::{Activation, Conv, Convolve, InputGradient, Matmul, WeightGradient, Window};

type Result<T> = std::result::Result<T, Failure>;

/// The pixels of a convolution that is a plain product.
fn plain_pixels(conv: &Conv) -> Option<usize> {
    (conv.window == Window::POINT).then(|| conv.batch * conv.input.pixels())
}

impl Cuda {
    /// cuBLAS reads matrices by columns, so it is given the transposed product, with the operands swapped.
    pub(super) fn matmul(&mut self, kernel: &Matmul) -> Result<()> {
        let product = Product {
            rows: kernel.columns,
            columns: kernel.rows,
            depth: kernel.depth,
            transposed: [kernel.right.transposed, kernel.left.transposed],
            precision: Precision::Float,
            count: kernel.count(),
            shared: [kernel.right_stride() == 0, kernel.left_stride() == 0],
            ..Product::default()
        };
        let [right, left, output] =
            [kernel.right.span, kernel.left.span, kernel.output].map(|span| self.address(span));
        let addend = if kernel.accumulate { output } else { 0 };
        // SAFETY: the kernel's spans hold its matrices.
        unsafe {
            self.blas
                .multiply(product, [right, left, addend, 0, output])
        }
    }

    pub(super) fn convolve(&mut self, kernel: &Convolve) -> Result<()> {
        let &Convolve {
            conv,
            bias,
            addend,
            activation,
            ..
        } = kernel;
        let [input, filter, output] =
            [kernel.input, kernel.filter, kernel.output].map(|span| self.address(span));
        let (relu, slopes) = (
            activation == Activation::Relu,
            if let Activation::Leaky(slopes) = activation {
                Some(slopes)
            } else {
                None
            },
        );
        if let Some(columns) = plain_pixels(&conv) {
            let product = Product {
                rows: conv.filters,
                columns,
                depth: conv.depth(),
                transposed: [true, false],
                ..Product::default()
            };
            if slopes.is_none() && addend.is_none_or(|addend| addend.len == kernel.output.len) {
                // cuBLASLt wants the bias in the output's type.
                let narrowed = bias.map_or(0, |bias| self.spare(2 * bias.len));
                if let Some(bias) = bias {
                    self.call(
                        "narrow_all",
                        Threads::Flat(bias.len),
                        arguments![bias, narrowed, bias.len],
                    )?;
                }
                let addresses = [
                    filter,
                    input,
                    addend.map_or(0, |span| self.address(span)),
                    narrowed,
                    output,
                ];
                // SAFETY: the kernel's spans have its convolution's shapes.
                return unsafe {
                    self.blas.multiply(
                        Product {
                            has_bias: bias.is_some(),
                            relu,
                            ..product
                        },
                        addresses,
                    )
                };
            }
            // SAFETY: as above.
            unsafe { self.blas.multiply(product, [filter, input, 0, 0, output]) }?;
        } else {
            // SAFETY: as above.
            unsafe { self.cudnn.forward(conv, [input, filter, output], false) }?;
        }
        if bias.is_none() && addend.is_none() && activation == Activation::Identity {
            return Ok(());
        }
        let (count, period) = (
            groups(kernel.output.len),
            addend.map_or(1, |addend| groups(addend.len)),
        );
        self.call(
            "finish",
            Threads::Flat(count),
            arguments![
                output,
                bias,
                addend,
                slopes,
                count,
                groups(conv.filters),
                period,
                relu
            ],
        )
    }

    pub(super) fn input_gradient(&mut self, kernel: &InputGradient) -> Result<()> {
        let [filter, gradient, output] =
            [kernel.filter, kernel.gradient, kernel.output].map(|span| self.address(span));
        let conv = kernel.conv;
        let Some(columns) = plain_pixels(&conv) else {
            // SAFETY: the kernel's spans have its convolution's shapes.
            return unsafe {
                self.cudnn
                    .input_gradient(conv, [filter, gradient, output], kernel.accumulate)
            };
        };
        let product = Product {
            rows: conv.depth(),
            columns,
            depth: conv.filters,
            ..Product::default()
        };
        // SAFETY: as above.
        unsafe {
            self.blas.multiply(
                product,
                [
                    filter,
                    gradient,
                    if kernel.accumulate { output } else { 0 },
                    0,
                    output,
                ],
            )
        }
    }

    pub(super) fn weight_gradient(&mut self, kernel: &WeightGradient) -> Result<()> {
        let [input, gradient, output] =
            [kernel.input, kernel.gradient, kernel.output].map(|span| self.address(span));
        let conv = kernel.conv;
        if let Some(depth) = plain_pixels(&conv) {
            let product = Product {
                rows: conv.filters,
                columns: conv.depth(),
                depth,
                transposed: [false, true],
                precision: Precision::HalfToFloat,
                ..Product::default()
            };
            // SAFETY: the kernel's spans have its convolution's shapes.
            return unsafe { self.blas.multiply(product, [gradient, input, 0, 0, output]) };
        }
        let packed = self.spare(2 * conv.weights_len());
        // SAFETY: as above, and the spare bytes were checked to hold a filter.
        unsafe {
            self.cudnn
                .filter_gradient(conv, [input, gradient, packed], false)
        }?;
        self.call(
            "unpack",
            Threads::Tiles([conv.filters, conv.depth()]),
            arguments![packed, output, conv.depth(), conv.filters],
        )
    }
}
