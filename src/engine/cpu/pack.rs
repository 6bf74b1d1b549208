//! Lays weights out in the panels that a strip reads.

use std::ops::Range;

use super::isa::Widths;
use super::strip::blocks;
use crate::engine::{Conv, Purpose};

/// A convolution's weights, seen as one matrix for each tap: `[channel][filter]` going forward, and its
/// transpose for the input gradient.
pub struct Matrices<'a> {
    pub conv: Conv,
    pub purpose: Purpose,
    pub weights: &'a [f32],
    pub scale: Option<&'a [f32]>,
}

/// The rows and columns of each tap's matrix.
pub fn extent(conv: &Conv, purpose: Purpose) -> (usize, usize) {
    match purpose {
        Purpose::InputGradient => (conv.filters, conv.input.channels),
        _ => (conv.input.channels, conv.filters),
    }
}

impl Matrices<'_> {
    /// Copies a block of one tap's matrix into rows of `panel.len() / rows.len()` floats, padded with zeros.
    #[inline(always)]
    pub fn copy(&self, tap: usize, rows: Range<usize>, columns: Range<usize>, panel: &mut [f32]) {
        let (filters, width) = (self.conv.filters, panel.len() / rows.len());
        let weights = &self.weights[tap * self.conv.input.channels * filters..];
        if columns.len() < width {
            panel.fill(0.0);
        }
        if self.purpose == Purpose::InputGradient {
            // In short runs, so that the lines being filled stay in cache.
            for run in blocks(rows.len(), 64) {
                for (slot, channel) in columns.clone().enumerate() {
                    let source = &weights[channel * filters + rows.start..][run.clone()];
                    for (row, &weight) in panel[run.start * width..]
                        .chunks_exact_mut(width)
                        .zip(source)
                    {
                        row[slot] = weight;
                    }
                }
            }
            return;
        }
        for (row, channel) in panel.chunks_exact_mut(width).zip(rows) {
            let row = &mut row[..columns.len()];
            copy_short(row, &weights[channel * filters..][columns.clone()]);
            if let Some(scale) = self.scale {
                row.iter_mut()
                    .zip(&scale[columns.clone()])
                    .for_each(|(weight, scale)| *weight *= scale);
            }
        }
    }
}

/// `copy_from_slice` for a few vectors' worth, where a call to `memcpy` would cost more than the copy.
#[inline(always)]
pub fn copy_short(to: &mut [f32], from: &[f32]) {
    match (to.len(), from.len()) {
        (16, 16) => to[..16].copy_from_slice(&from[..16]),
        (64, 64) => to[..64].copy_from_slice(&from[..64]),
        _ => to.copy_from_slice(from),
    }
}

/// The floats that a packed matrix takes.
pub fn packed_len(widths: Widths, depth: usize, columns: usize) -> usize {
    depth * columns.next_multiple_of(widths.lanes)
}
