//! Everything that a back end must be able to do. Spans hold values unless a field says floats.

use std::fmt;

use super::{Conv, Grid, Span, Window};

/// A grey byte `v` enters a network as `(v - GREY_CENTRE) / GREY_SCALE`: exact in bf16, and 1 for white.
pub const GREY_CENTRE: f32 = 127.0;
pub const GREY_SCALE: f32 = 128.0;
/// The weight of a batch's statistics in the running ones.
pub const NORM_MOMENTUM: f32 = 0.1;

macro_rules! kernels {
    ($($name:ident),*) => {
        #[derive(Clone, Debug)]
        pub enum Kernel { $($name($name)),* }

        impl Kernel {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name)),* }
            }
        }

        $(impl From<$name> for Kernel {
            fn from(kernel: $name) -> Self { Self::$name(kernel) }
        })*
    };
}

kernels!(
    Patches,
    Pack,
    Convolve,
    InputGradient,
    WeightGradient,
    Normalise,
    NormaliseGradient,
    Fold,
    MaxPool,
    MaxPoolGradient,
    Average,
    AverageGradient,
    SumImages,
    Mix,
    CopyChannels,
    BiasGradient,
    Multiply,
    Matmul,
    ScaleRows,
    Rectify,
    Softmax,
    Linear,
    CrossEntropy,
    LinearGradient,
    Sgd,
    AdamW
);

/// Its name, with its shape if it has one.
impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        match self {
            Self::Pack(Pack { conv, .. })
            | Self::Convolve(Convolve { conv, .. })
            | Self::InputGradient(InputGradient { conv, .. })
            | Self::WeightGradient(WeightGradient { conv, .. }) => write!(formatter, " of {conv}"),
            Self::Normalise(Normalise { input, affine, .. })
            | Self::NormaliseGradient(NormaliseGradient { input, affine, .. }) => {
                let channels = affine.len / 2;
                write!(
                    formatter,
                    " of {} rows and {channels} channels",
                    input.len / channels
                )
            }
            Self::MaxPool(MaxPool { grid, .. })
            | Self::MaxPoolGradient(MaxPoolGradient { grid, .. })
            | Self::Average(Average { grid, .. })
            | Self::AverageGradient(AverageGradient { grid, .. }) => {
                write!(formatter, " over {grid}")
            }
            Self::Matmul(
                product @ Matmul {
                    rows,
                    columns,
                    depth,
                    ..
                },
            ) => {
                write!(
                    formatter,
                    " of {} x ({rows} x {depth}) by ({depth} x {columns})",
                    product.count()
                )
            }
            _ => Ok(()),
        }
    }
}

/// Unrolls grey faces (bytes) into one row of `depth` values for each position of the window. Taps in the
/// padding, and columns past the last tap, are zero.
#[derive(Clone, Debug)]
pub struct Patches {
    pub side: usize,
    pub window: Window,
    pub depth: usize,
    pub faces: Span,
    pub output: Span,
}

/// What a packed filter will be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The forward pass of training, whose rounding errors batch norm and ReLU magnify.
    Training,
    Inference,
    /// Inference with one filter for inputs of any height and width.
    AnySize,
    InputGradient,
}

/// Lays weights (floats) out as the back end wants them, each filter times its `scale` (floats).
/// The result does not depend on `conv.batch`.
#[derive(Clone, Debug)]
pub struct Pack {
    pub conv: Conv,
    pub purpose: Purpose,
    pub weights: Span,
    pub scale: Option<Span>,
    pub filter: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Identity,
    Relu,
    /// PReLU, with one slope (float) for each channel.
    Leaky(Span),
}

/// `output = activation(conv(input) + bias + addend)`. An addend of one image is added to every image.
#[derive(Clone, Debug)]
pub struct Convolve {
    pub conv: Conv,
    pub purpose: Purpose,
    pub input: Span,
    pub filter: Span,
    /// Floats.
    pub bias: Option<Span>,
    pub addend: Option<Span>,
    pub activation: Activation,
    pub output: Span,
}

impl Convolve {
    /// With no epilogue.
    pub fn plain(conv: Conv, purpose: Purpose, input: Span, filter: Span, output: Span) -> Self {
        Self {
            conv,
            purpose,
            input,
            filter,
            bias: None,
            addend: None,
            activation: Activation::Identity,
            output,
        }
    }
}

#[derive(Clone, Debug)]
pub struct InputGradient {
    pub conv: Conv,
    pub gradient: Span,
    pub filter: Span,
    /// Add to what `output` holds.
    pub accumulate: bool,
    pub output: Span,
}

#[derive(Clone, Debug)]
pub struct WeightGradient {
    pub conv: Conv,
    pub input: Span,
    pub gradient: Span,
    /// Floats.
    pub output: Span,
}

/// Batch norm in training mode, then the shortcut, then ReLU.
#[derive(Clone, Debug)]
pub struct Normalise {
    pub input: Span,
    /// Floats: every gamma, then every beta.
    pub affine: Span,
    /// Floats, updated: every mean, then every unbiased variance.
    pub running: Span,
    /// Floats, written: every mean, then every reciprocal deviation.
    pub saved: Span,
    pub epsilon: f32,
    pub shortcut: Option<Span>,
    pub relu: bool,
    pub output: Span,
}

/// How the backward pass learns where ReLU let a value through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// There was no shortcut, so the input says it.
    Recompute,
    /// From the forward output. The gradient is gated in place, which makes it the shortcut's gradient.
    Output(Span),
}

#[derive(Clone, Debug)]
pub struct NormaliseGradient {
    /// The forward input, which is replaced by its gradient.
    pub input: Span,
    pub gradient: Span,
    pub gate: Gate,
    pub affine: Span,
    pub saved: Span,
    pub affine_gradient: Span,
}

/// Turns batch norm in evaluation mode into every scale, then every bias. All floats.
#[derive(Clone, Debug)]
pub struct Fold {
    pub affine: Span,
    pub running: Span,
    pub epsilon: f32,
    pub output: Span,
}

#[derive(Clone, Debug)]
pub struct MaxPool {
    pub grid: Grid,
    pub window: Window,
    pub input: Span,
    /// Bytes, written: the first tap that holds each maximum.
    pub winners: Option<Span>,
    pub output: Span,
}

#[derive(Clone, Debug)]
pub struct MaxPoolGradient {
    pub grid: Grid,
    pub window: Window,
    pub gradient: Span,
    pub winners: Span,
    pub output: Span,
}

/// Each image's mean over its pixels, as floats.
#[derive(Clone, Debug)]
pub struct Average {
    pub grid: Grid,
    pub input: Span,
    pub output: Span,
}

#[derive(Clone, Debug)]
pub struct AverageGradient {
    pub grid: Grid,
    /// Floats.
    pub gradient: Span,
    pub output: Span,
}

/// Adds up the images of a batch, each as long as `output`.
#[derive(Clone, Debug)]
pub struct SumImages {
    pub input: Span,
    pub output: Span,
}

/// A weighted sum of at most three float spans.
#[derive(Clone, Debug)]
pub struct Mix {
    pub terms: Vec<(f32, Span)>,
    pub output: Span,
}

impl Mix {
    pub fn copy(input: Span, output: Span) -> Self {
        Self {
            terms: vec![(1.0, input)],
            output,
        }
    }
}

/// Copies `count` channels of each of `rows` pixels, from channel `from` of the input to channel `to` of the output.
#[derive(Clone, Debug)]
pub struct CopyChannels {
    pub rows: usize,
    pub from: usize,
    pub to: usize,
    pub count: usize,
    pub input: Span,
    pub output: Span,
}

/// Zeroes the gradient in place where `gate`, a ReLU's output, is not positive. Then sums each channel into floats.
#[derive(Clone, Debug)]
pub struct BiasGradient {
    pub gradient: Span,
    pub gate: Option<Span>,
    pub output: Span,
}

/// Multiplies floats in place, element by element.
#[derive(Clone, Debug)]
pub struct Multiply {
    pub factors: Span,
    pub output: Span,
}

/// One side of a [`Matmul`]: a matrix for each product, or one for them all. Floats, row by row.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub span: Span,
    /// Whether the product is of the stored matrix's transpose.
    pub transposed: bool,
}

impl Matrix {
    pub fn plain(span: Span) -> Self {
        Self {
            span,
            transposed: false,
        }
    }

    pub fn transposed(span: Span) -> Self {
        Self {
            span,
            transposed: true,
        }
    }
}

/// As many products of `rows` x `depth` by `depth` x `columns` as `output` has room for. All floats.
#[derive(Clone, Debug)]
pub struct Matmul {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Matrix,
    pub right: Matrix,
    /// Add to what `output` holds.
    pub accumulate: bool,
    pub output: Span,
}

impl Matmul {
    pub fn new(
        [rows, depth, columns]: [usize; 3],
        left: Matrix,
        right: Matrix,
        output: Span,
    ) -> Self {
        let product = Self {
            rows,
            depth,
            columns,
            left,
            right,
            accumulate: false,
            output,
        };
        let count = product.count();
        assert_eq!(output.len, count * rows * columns);
        assert!(
            [1, count]
                .map(|count| count * rows * depth)
                .contains(&left.span.len)
        );
        assert!(
            [1, count]
                .map(|count| count * depth * columns)
                .contains(&right.span.len)
        );
        product
    }

    pub fn accumulating(self) -> Self {
        Self {
            accumulate: true,
            ..self
        }
    }

    pub fn count(&self) -> usize {
        self.output.len / (self.rows * self.columns)
    }

    /// The distance from one product's left matrix to the next one's.
    pub fn left_stride(&self) -> usize {
        let len = self.rows * self.depth;
        if self.left.span.len == len { 0 } else { len }
    }

    pub fn right_stride(&self) -> usize {
        let len = self.depth * self.columns;
        if self.right.span.len == len { 0 } else { len }
    }
}

/// Multiplies each row by its own factor. All floats.
#[derive(Clone, Debug)]
pub struct ScaleRows {
    pub factors: Span,
    pub input: Span,
    pub output: Span,
}

/// Zeroes floats in place where `gate` is not positive. With no gate they are their own, which is ReLU.
#[derive(Clone, Debug)]
pub struct Rectify {
    pub gate: Option<Span>,
    pub values: Span,
}

/// The softmax of each row, and its logarithm. All floats.
#[derive(Clone, Debug)]
pub struct Softmax {
    pub width: usize,
    pub input: Span,
    pub logarithms: Span,
    pub shares: Span,
}

/// A classifier. All floats; `weights` is `[class][feature]` followed by each class's bias.
#[derive(Clone, Debug)]
pub struct Linear {
    pub classes: usize,
    pub features: Span,
    pub weights: Span,
    pub logits: Span,
}

/// Adds `-sum(targets * log softmax(logits))` to `loss`, and writes its gradient. All floats.
/// A row of targets sums to that image's weight in the loss.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    pub classes: usize,
    pub logits: Span,
    pub targets: Span,
    pub loss: Span,
    pub gradient: Span,
}

#[derive(Clone, Debug)]
pub struct LinearGradient {
    pub classes: usize,
    pub features: Span,
    pub weights: Span,
    pub gradient: Span,
    pub weight_gradient: Span,
    pub feature_gradient: Option<Span>,
}

/// PyTorch's SGD with momentum, over flat float buffers. `rate` holds one float.
#[derive(Clone, Debug)]
pub struct Sgd {
    pub parameters: Span,
    pub gradients: Span,
    pub momenta: Span,
    pub rate: Span,
    pub momentum: f32,
    pub weight_decay: f32,
    /// One float for each equal part of the parameters. A part whose float is zero is left alone. Not for AdamW.
    pub active: Option<Span>,
}

/// AdamW's decay of its second moments, and what keeps its divisor from zero: PyTorch's defaults.
pub const ADAM_SQUARE_DECAY: f32 = 0.999;
pub const ADAM_EPSILON: f32 = 1e-8;

/// PyTorch's AdamW, over the same buffers as [`Sgd`], where `momentum` is the first beta. `momenta` holds every
/// first moment and then every second. `rate` holds the rate, and this step's bias correction of each moment.
#[derive(Clone, Debug)]
pub struct AdamW(pub Sgd);
