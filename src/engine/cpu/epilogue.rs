//! What follows a convolution's sum: a bias, an addend and an activation.

use super::buffers::Shared;
use super::strip::Finish;

/// What happens to a sum before it is stored.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub bias: Option<&'a [f32]>,
    pub addend: Addend<'a>,
    pub finish: Finish<'a>,
}

impl Epilogue<'_> {
    /// Stores the sum as it is or, if `accumulate`, adds it to what the output holds.
    pub fn plain(accumulate: bool) -> Self {
        let addend = if accumulate {
            Addend::Output
        } else {
            Addend::Nothing
        };
        Self {
            bias: None,
            addend,
            finish: Finish::Identity,
        }
    }
}

/// What is added to a sum, besides the bias.
#[derive(Clone, Copy)]
pub enum Addend<'a> {
    Nothing,
    /// What the output already holds.
    Output,
    /// A whole batch, or one image for all.
    Values(&'a [f32]),
}

impl Addend<'_> {
    /// Where the addend of the `len` outputs at `offset` lies.
    #[inline(always)]
    pub fn at(&self, output: Shared, offset: usize, len: usize) -> Option<*const f32> {
        match self {
            Self::Nothing => None,
            Self::Output => Some(output.at(offset, len).cast_const()),
            Self::Values(values) if offset < values.len() => Some(values[offset..][..len].as_ptr()),
            Self::Values(values) => Some(values[offset % values.len()..][..len].as_ptr()),
        }
    }
}
