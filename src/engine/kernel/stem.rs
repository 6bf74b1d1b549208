//! The kernels that let a three-channel stem read one grey channel.

use crate::engine::{Span, Window};

/// A grey byte `v` enters a network as `(v - GREY_CENTRE) / GREY_SCALE`: exact in bf16, and 1 for white.
pub const GREY_CENTRE: f32 = 127.0;
/// See [`GREY_CENTRE`].
pub const GREY_SCALE: f32 = 128.0;

/// Unrolls grey faces (bytes) into one row of `depth` values for each position of the window. Taps in the
/// padding, and columns past the last tap, are zero.
#[derive(Clone, Debug)]
pub struct Patches {
    /// The faces' width and height in pixels.
    pub size: usize,
    pub window: Window,
    pub depth: usize,
    pub faces: Span,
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
    /// Each span, with its weight.
    pub terms: Vec<(f32, Span)>,
    pub output: Span,
}

impl Mix {
    /// Copies floats.
    pub fn copy(input: Span, output: Span) -> Self {
        Self {
            terms: vec![(1.0, input)],
            output,
        }
    }
}
