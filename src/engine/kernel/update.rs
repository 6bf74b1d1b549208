//! The optimisers' updates of all parameters.

use crate::engine::Span;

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

/// AdamW's decay of its second moments: PyTorch's default.
pub const ADAM_SQUARE_DECAY: f32 = 0.999;
/// What keeps AdamW's divisor from zero: PyTorch's default.
pub const ADAM_EPSILON: f32 = 1e-8;

/// PyTorch's AdamW, over the same buffers as [`Sgd`], where `momentum` is the first beta. `momenta` holds every
/// first moment and then every second. `rate` holds the rate, and this step's bias correction of each moment.
#[derive(Clone, Debug)]
pub struct AdamW(pub Sgd);
