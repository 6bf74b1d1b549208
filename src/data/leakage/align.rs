//! Lays one picture over another, by the inverse compositional method (Baker and Matthews, IJCV 2004).

use std::array;

use super::warp::Warp;
use crate::data::picture::Picture;

/// The share of the width and height, at each edge, that is left out. A tilt or a crop changes what lies there.
pub const MARGIN: f32 = 0.1;
/// No copy is sought that has moved farther than this, as a share of its size.
const MAX_MOVEMENT: f32 = 0.16;
/// A step fits the six numbers of a warp, and then a contrast and a brightness.
const UNKNOWNS: usize = 8;
const CONTRAST: usize = 6;
const BRIGHTNESS: usize = 7;
/// Keeps a step finite where a picture has no structure along some direction.
const DAMPING: f32 = 1.0;
/// Positions are walked in fixed point, which is quicker, with this many bits after the point.
const FRACTION_BITS: u32 = 16;
const ONE: i64 = 1 << FRACTION_BITS;
/// Grey levels are taken from here, which keeps sums of squares small.
const MID_GREY: f32 = 128.0;

/// A grey picture's pixels. It is at least two wide and two high.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// Row by row from the top.
    pub pixels: &'a [u8],
}

impl<'a> Plane<'a> {
    /// The pixels of a picture with one channel.
    pub fn of(grey: &'a Picture) -> Self {
        Self {
            width: grey.width,
            height: grey.height,
            pixels: &grey.pixels,
        }
    }

    /// The grid of its pixels that lie within a margin.
    pub fn grid(&self, margin: f32) -> Grid {
        let size = [self.width, self.height];
        Grid {
            size,
            first: size.map(|size| (size as f32 * margin).round() as usize),
        }
    }

    /// Its level at each pixel of a grid of its own size, or those of its mirror image.
    fn levels(&self, grid: Grid, mirrored: bool) -> Vec<f32> {
        let [columns, rows] = grid.shape();
        let mut levels = Vec::with_capacity(columns * rows);
        for row in self
            .pixels
            .chunks(self.width)
            .skip(grid.first[1])
            .take(rows)
        {
            let inner = row[grid.first[0]..][..columns]
                .iter()
                .map(|&level| f32::from(level));
            if mirrored {
                levels.extend(inner.rev());
            } else {
                levels.extend(inner);
            }
        }
        levels
    }

    /// Its level at each place to which `warp` takes a pixel of `grid`. Beyond an edge, that is the edge's level.
    pub fn sample(&self, grid: Grid, warp: Warp) -> Vec<f32> {
        if warp.movement() == 0.0 && grid.size == [self.width, self.height] {
            return self.levels(grid, warp.is_mirrored());
        }
        let size = [self.width as f32, self.height as f32];
        let in_pixels = |column, row| {
            let place = warp.apply(grid.place(column, row));
            [0, 1].map(|axis| (place[axis] + 0.5) * size[axis] - 0.5)
        };
        let [first_column, first_row] = grid.first;
        let start = in_pixels(first_column, first_row);
        let fixed = |position: f32| (position * ONE as f32).round() as i64;
        let step_to = |end: [f32; 2]| [0, 1].map(|axis| fixed(end[axis] - start[axis]));
        let across = step_to(in_pixels(first_column + 1, first_row));
        let down = step_to(in_pixels(first_column, first_row + 1));
        let last = [self.width, self.height].map(|size| (size as i64 - 1) * ONE - 1);

        let [columns, rows] = grid.shape();
        let mut levels = vec![0.0; columns * rows];
        for (row, levels) in (0..).zip(levels.chunks_mut(columns)) {
            let mut x = fixed(start[0]) + row * down[0];
            let mut y = fixed(start[1]) + row * down[1];
            for level in levels {
                *level = self.between_pixels(x.min(last[0]).max(0), y.min(last[1]).max(0));
                x += across[0];
                y += across[1];
            }
        }
        levels
    }

    /// Bilinear interpolation, at a position in fixed point that has a pixel to its right and one below.
    fn between_pixels(&self, x: i64, y: i64) -> f32 {
        let [column, row] = [x, y].map(|position| (position >> FRACTION_BITS) as usize);
        let [rightwards, downwards] = [x, y].map(|position| position & (ONE - 1));
        let mix = |from: i64, to: i64, share: i64| from * ONE + (to - from) * share;
        let square = &self.pixels[row * self.width + column..][..self.width + 2];
        let along = |start: usize| mix(square[start].into(), square[start + 1].into(), rightwards);
        mix(along(0), along(self.width), downwards) as f32 / (ONE * ONE) as f32
    }
}

/// The pixels of a plane, less as many at each edge as lie before `first`.
#[derive(Clone, Copy)]
pub struct Grid {
    size: [usize; 2],
    first: [usize; 2],
}

impl Grid {
    /// All the pixels of a plane of this size.
    pub fn whole(width: usize, height: usize) -> Self {
        Self {
            size: [width, height],
            first: [0; 2],
        }
    }

    /// Its columns and its rows.
    pub fn shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis] - 2 * self.first[axis])
    }

    fn place(&self, column: usize, row: usize) -> [f32; 2] {
        let [width, height] = self.size;
        [(column, width), (row, height)].map(|(at, size)| (at as f32 + 0.5) / size as f32 - 0.5)
    }
}

/// One step towards the best warp.
#[derive(Clone, Copy)]
pub struct Step {
    /// The better warp.
    pub warp: Warp,
    /// The difference that is expected to remain under it, as a share of the contrast.
    pub misfit: f32,
}

/// A picture that others are laid over.
pub struct Template {
    grid: Grid,
    /// How each pixel of the grid changes with each unknown.
    slopes: Vec<[f32; UNKNOWNS]>,
    /// The inverse of the matrix of the normal equations.
    inverse: [[f32; UNKNOWNS]; UNKNOWNS],
}

impl Template {
    /// The plane must be large enough for its margin to hold a pixel.
    pub fn new(plane: Plane) -> Self {
        let grid = plane.grid(MARGIN);
        let Plane { width, height, .. } = plane;
        let [columns, rows] = grid.shape();
        let level = |column: usize, row: usize| f32::from(plane.pixels[row * width + column]);
        let mut slopes = Vec::with_capacity(columns * rows);
        let mut normal = [[0.0; UNKNOWNS]; UNKNOWNS];
        for row in (grid.first[1]..).take(rows) {
            for column in (grid.first[0]..).take(columns) {
                let [x, y] = grid.place(column, row);
                let across = (level(column + 1, row) - level(column - 1, row)) * 0.5 * width as f32;
                let down = (level(column, row + 1) - level(column, row - 1)) * 0.5 * height as f32;
                let own = level(column, row) - MID_GREY;
                let slope = [
                    across * x,
                    across * y,
                    across,
                    down * x,
                    down * y,
                    down,
                    own,
                    1.0,
                ];
                for (sums, factor) in normal.iter_mut().zip(slope) {
                    add_multiple(sums, &slope, factor);
                }
                slopes.push(slope);
            }
        }
        for (unknown, sums) in normal.iter_mut().enumerate().take(BRIGHTNESS) {
            sums[unknown] += DAMPING;
        }
        Self {
            grid,
            slopes,
            inverse: inverted(normal),
        }
    }

    /// Improves a warp from this picture to `other`. It is `None` if they have nothing in common under it.
    pub fn step(&self, other: Plane, warp: Warp) -> Option<Step> {
        let mut products = [0.0; UNKNOWNS];
        let mut squares = 0.0;
        for (slope, level) in self.slopes.iter().zip(other.sample(self.grid, warp)) {
            let level = level - MID_GREY;
            add_multiple(&mut products, slope, level);
            squares += level * level;
        }
        let mut solution = [0.0; UNKNOWNS];
        for (row, product) in self.inverse.iter().zip(products) {
            add_multiple(&mut solution, row, product);
        }
        let explained: f32 = solution.iter().zip(products).map(|(a, b)| a * b).sum();
        let variation = squares - products[BRIGHTNESS].powi(2) / self.slopes.len() as f32;
        let contrast = solution[CONTRAST];
        let movement = [0, 3].map(|row| array::from_fn(|term| solution[row + term] / contrast));
        let warp = warp.undoing(movement);
        let misfit = ((squares - explained).max(0.0) / variation).sqrt();
        let is_sound = contrast > 0.0
            && variation > 0.0
            && warp.is_finite()
            && warp.movement() <= MAX_MOVEMENT;
        is_sound.then_some(Step { warp, misfit })
    }
}

fn add_multiple(sums: &mut [f32; UNKNOWNS], values: &[f32; UNKNOWNS], factor: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value * factor;
    }
}

/// Gauss-Jordan elimination in place. A positive definite matrix needs no exchange of rows.
fn inverted(mut matrix: [[f32; UNKNOWNS]; UNKNOWNS]) -> [[f32; UNKNOWNS]; UNKNOWNS] {
    for pivot in 0..UNKNOWNS {
        let divisor = std::mem::replace(&mut matrix[pivot][pivot], 1.0);
        matrix[pivot] = matrix[pivot].map(|value| value / divisor);
        let pivot_row = matrix[pivot];
        for row in (0..UNKNOWNS).filter(|&row| row != pivot) {
            let factor = std::mem::take(&mut matrix[row][pivot]);
            add_multiple(&mut matrix[row], &pivot_row, -factor);
        }
    }
    matrix
}
