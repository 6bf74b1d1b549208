//! Measures how two pictures differ in each small patch.

use super::align::{MARGIN, Plane};
use super::tones::Tones;
use super::warp::Warp;
use crate::data::picture::Picture;

const PATCH_SIZE: usize = 2;
/// Rounding to whole levels can leave this much in a patch, however faint the picture is.
const ROUNDING: f32 = 1.0;
/// A picture has lost its highlights or shadows if it has this share more of clipped pixels than the other.
const MIN_CLIPPED_SHARE: f32 = 0.01;
/// Two shots of one scene differ in one patch by at least this many times as much as they do in most.
const MIN_CONCENTRATION: f32 = 2.4;

/// The most that a patch of a copy may differ (root mean square). The two parts add as independent errors do.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// As a share of the picture's contrast.
    pub of_contrast: f32,
    /// As a share of the step between neighbouring pixels in the patch.
    pub of_edges: f32,
}

/// How two pictures differ, patch by patch, once they have the same tones.
pub struct Difference {
    /// The mean square of the difference in each patch.
    errors: Field,
    /// The mean square of the steps between neighbouring pixels in each patch.
    edges: Field,
    contrast: f32,
    /// Whether one of them has lost highlights or shadows.
    pub is_clipped: bool,
}

impl Difference {
    /// Lays `other` over `one` by `warp`, and leaves out a `margin` of `one`.
    pub fn new(one: &Picture, other: &Picture, warp: Warp, margin: f32) -> Self {
        let grid = Plane::of(one).grid(margin);
        let mut tones = [
            Tones::of(Plane::of(one).sample(grid, Warp::still(false))),
            Tones::of(Plane::of(other).sample(grid, warp)),
        ];
        // What was clipped cannot be brought back, so the picture that has lost less takes the other's tones.
        tones.sort_by_key(Tones::clipped);
        let [source, target] = tones;
        let matched = source.matched_to(&target);
        let pairs = source.levels.iter().zip(&target.levels);
        let differences = pairs.map(|(&from, &to)| matched[usize::from(from)] - f32::from(to));

        let [columns, _] = grid.shape();
        let mut errors = Field::new(differences.collect(), columns).halved();
        errors.values.iter_mut().for_each(|error| *error *= *error);
        let lost = (target.clipped() - source.clipped()) as f32;
        Self {
            errors: errors.patch_means(),
            edges: Field::steps(&target.levels, columns).halved().patch_means(),
            contrast: target.deviation(),
            is_clipped: lost >= MIN_CLIPPED_SHARE * target.levels.len() as f32,
        }
    }

    /// The share of a tolerance that the worst patch takes.
    pub fn share_of(&self, tolerance: Tolerance) -> f32 {
        self.worst_share(self.errors.values.iter().zip(&self.edges.values), tolerance)
    }

    /// The same, of the patches within the margin.
    pub fn inner_share_of(&self, tolerance: Tolerance) -> f32 {
        self.worst_share(self.errors.inner().zip(self.edges.inner()), tolerance)
    }

    fn worst_share<'a>(
        &self,
        patches: impl Iterator<Item = (&'a f32, &'a f32)>,
        tolerance: Tolerance,
    ) -> f32 {
        let everywhere = (tolerance.of_contrast * self.contrast).powi(2) + ROUNDING.powi(2);
        let shares =
            patches.map(|(error, edge)| error / (everywhere + tolerance.of_edges.powi(2) * edge));
        shares.fold(0.0, f32::max).sqrt()
    }

    /// Whether, within the margin, they differ in one place far more than elsewhere, for the edges that each has.
    pub fn is_concentrated(&self) -> bool {
        let mean_edge = self.edges.values.iter().sum::<f32>() / self.edges.values.len() as f32;
        let patches = self.errors.inner().zip(self.edges.inner());
        let mut ratios: Vec<_> = patches
            .map(|(error, edge)| error / (edge + mean_edge + 1.0))
            .collect();
        let worst = ratios.iter().copied().fold(0.0, f32::max);
        let upper_quartile = ratios.len() * 3 / 4;
        let (_, &mut usual, _) = ratios.select_nth_unstable_by(upper_quartile, f32::total_cmp);
        worst > MIN_CONCENTRATION.powi(2) * usual
    }
}

/// A number for each pixel, row by row.
struct Field {
    values: Vec<f32>,
    columns: usize,
}

impl Field {
    fn new(values: Vec<f32>, columns: usize) -> Self {
        Self { values, columns }
    }

    /// The square of the step from each pixel to the one on its right, plus that to the one below.
    fn steps(levels: &[u8], columns: usize) -> Self {
        let square = |from: u8, to: u8| f32::from(from.abs_diff(to)).powi(2);
        let mut values = vec![0.0; levels.len()];
        for ((value, &level), &below) in values.iter_mut().zip(levels).zip(&levels[columns..]) {
            *value = square(level, below);
        }
        for (values, row) in values.chunks_mut(columns).zip(levels.chunks(columns)) {
            for ((value, &level), &right) in values.iter_mut().zip(row).zip(&row[1..]) {
                *value += square(level, right);
            }
        }
        Self::new(values, columns)
    }

    /// The field at half its size, by a triangle filter.
    fn halved(&self) -> Self {
        self.filtered([0.125, 0.375, 0.375, 0.125], 2)
    }

    fn patch_means(&self) -> Self {
        self.filtered([1.0 / PATCH_SIZE as f32; PATCH_SIZE], 1)
    }

    /// The values within the margin. There is at least one.
    fn inner(&self) -> impl Iterator<Item = &f32> {
        let within = |size: usize| {
            let margin = (size as f32 * MARGIN).round() as usize;
            margin..size - margin
        };
        let rows = within(self.values.len() / self.columns);
        let columns = within(self.columns);
        rows.flat_map(move |row| &self.values[row * self.columns..][columns.clone()])
    }

    /// Applies the weights down and then across, at every `stride` pixels where they fit.
    fn filtered<const TAPS: usize>(&self, weights: [f32; TAPS], stride: usize) -> Self {
        let columns = self.columns;
        let mut values = Vec::with_capacity(self.values.len() / stride);
        let mut blended = vec![0.0; columns];
        for rows in self
            .values
            .windows(TAPS * columns)
            .step_by(stride * columns)
        {
            blended.fill(0.0);
            for (row, weight) in rows.chunks(columns).zip(weights) {
                for (sum, value) in blended.iter_mut().zip(row) {
                    *sum += weight * value;
                }
            }
            let blend = |run: &[f32]| {
                run.iter()
                    .zip(weights)
                    .map(|(value, weight)| value * weight)
                    .sum::<f32>()
            };
            values.extend(blended.windows(TAPS).step_by(stride).map(blend));
        }
        Self::new(values, (columns - TAPS) / stride + 1)
    }
}
