//! The geometry of NHWC tensors and of the windows that slide over them.

use std::fmt;

/// One image's worth of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Grid {
    /// A grid of `size` by `size` pixels.
    pub fn square(size: usize, channels: usize) -> Self {
        Self {
            height: size,
            width: size,
            channels,
        }
    }

    /// The pixels of one image.
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// The values of one image, over all its channels.
    pub fn values(&self) -> usize {
        self.pixels() * self.channels
    }
}

/// What a convolution or a pool slides over its input. Pairs are (height, width).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: usize,
    pub pad: [usize; 2],
    /// Keep a last window that hangs over the edge, as PyTorch's `ceil_mode` does. Pools only.
    pub ceil: bool,
}

impl Window {
    /// One pixel, at stride 1.
    pub const POINT: Self = Self::valid(1, 1);

    /// A square window without padding.
    pub const fn valid(size: usize, stride: usize) -> Self {
        Self {
            size: [size; 2],
            stride,
            pad: [0; 2],
            ceil: false,
        }
    }

    /// A square window, padded so that stride 1 keeps the size.
    pub const fn same(size: usize, stride: usize) -> Self {
        Self {
            pad: [size / 2; 2],
            ..Self::valid(size, stride)
        }
    }

    /// The number of pixels under the window. Each is called a tap.
    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// The grid of this window's positions over `input`.
    pub fn over(&self, input: Grid, channels: usize) -> Grid {
        let overhang = if self.ceil { self.stride - 1 } else { 0 };
        let positions = |extent: usize, axis: usize| {
            (extent + 2 * self.pad[axis] + overhang - self.size[axis]) / self.stride + 1
        };
        Grid {
            height: positions(input.height, 0),
            width: positions(input.width, 1),
            channels,
        }
    }

    /// The input pixel under `tap` at output position (`y`, `x`), or `None` in the padding.
    #[inline(always)]
    pub fn source(&self, input: Grid, [y, x]: [usize; 2], tap: [usize; 2]) -> Option<usize> {
        let row = (y * self.stride + tap[0]).wrapping_sub(self.pad[0]);
        let column = (x * self.stride + tap[1]).wrapping_sub(self.pad[1]);
        (row < input.height && column < input.width).then(|| row * input.width + column)
    }

    /// Every tap's (row, column), in the order that weights store them.
    pub fn each_tap(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        let [height, width] = self.size;
        (0..height).flat_map(move |y| (0..width).map(move |x| [y, x]))
    }
}

/// A convolution. Its weights are laid out `[tap][input channel][filter]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    pub batch: usize,
    pub input: Grid,
    pub window: Window,
    /// The output's channels.
    pub filters: usize,
}

impl Conv {
    /// The grid of one image's output.
    pub fn output(&self) -> Grid {
        self.window.over(self.input, self.filters)
    }

    /// The number of products summed into each output value.
    pub fn depth(&self) -> usize {
        self.window.taps() * self.input.channels
    }

    /// The number of weights.
    pub fn weights_len(&self) -> usize {
        self.depth() * self.filters
    }

    /// The values of the whole batch's input.
    pub fn input_len(&self) -> usize {
        self.batch * self.input.values()
    }

    /// The values of the whole batch's output.
    pub fn output_len(&self) -> usize {
        self.batch * self.output().values()
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} x {} x {}",
            self.height, self.width, self.channels
        )
    }
}

impl fmt::Display for Conv {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            batch,
            input,
            window,
            filters,
        } = self;
        let [height, width] = window.size;
        write!(
            formatter,
            "{batch} x {input} by {filters} filters of {height} x {width}, stride {}",
            window.stride
        )
    }
}
