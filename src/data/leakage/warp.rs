//! Maps from places in one picture to places in another.
//!
//! A place is given as shares of a picture's width and height, from its centre, so sizes and shapes may differ.

use std::array;
use std::ops::Range;

/// The least angle of a turn, in radians.
const MIN_TURN: f32 = 0.015;
/// The most that a turned picture seems to shift, or to grow, as a share of its size.
const MAX_SLIP: f32 = 0.006;
/// How much a frame grows to hold the corners, for each radian. It is about 1, and more where it is rounded up.
const GROWTH_OF_FRAME: Range<f32> = 0.8..1.5;

/// An affine map from places in one picture to places in another. Each row holds the factors of x, y and 1.
#[derive(Clone, Copy)]
pub struct Warp([[f32; 3]; 2]);

impl Warp {
    /// The warp that leaves a picture as it is, or only mirrors it.
    pub fn still(mirrored: bool) -> Self {
        Window::WHOLE.to(mirrored)
    }

    /// Whether it exchanges left and right.
    pub fn is_mirrored(self) -> bool {
        self.0[0][0] < 0.0
    }

    /// The farthest that it moves a place along either axis, mirroring aside.
    pub fn movement(self) -> f32 {
        self.distance(Self::still(self.is_mirrored()))
    }

    /// The farthest apart, along either axis, that the two warps put a place.
    pub fn distance(self, other: Self) -> f32 {
        let [across, down] = [0, 1].map(|axis| {
            let [x, y, shift] =
                array::from_fn(|term| (self.0[axis][term] - other.0[axis][term]).abs());
            0.5 * (x + y) + shift
        });
        across.max(down)
    }

    /// Whether all its numbers are finite.
    pub fn is_finite(self) -> bool {
        self.0.as_flattened().iter().all(|term| term.is_finite())
    }

    /// The warp that takes each place back.
    pub fn inverse(self) -> Self {
        let [[xx, xy, x_shift], [yx, yy, y_shift]] = self.0;
        let determinant = xx * yy - xy * yx;
        let rows = [[yy, -xy], [-yx, xx]];
        Self(rows.map(|[x, y]| [x, y, -x * x_shift - y * y_shift].map(|term| term / determinant)))
    }

    /// By how much it lengthens a line.
    pub fn scale(self) -> f32 {
        let [[xx, xy, _], [yx, yy, _]] = self.0;
        (xx * yy - xy * yx).abs().sqrt()
    }

    /// By how much it turns a picture, either way, in radians. A shear is no turn.
    pub fn angle(self) -> f32 {
        let [[xx, xy, _], [yx, _, _]] = self.0;
        (-xy * yx * xx.signum()).max(0.0).sqrt()
    }

    /// Whether it only turns a picture about its centre, by about a degree or more. If the two pictures differ in
    /// size, the turned one's frame may have grown to hold its corners.
    pub fn is_turn(self, sizes_differ: bool) -> bool {
        let [[xx, _, x_shift], [_, yy, y_shift]] = self.0;
        let angle = self.angle();
        let growth = self.scale().ln().abs();
        let is_centred = x_shift.abs().max(y_shift.abs()) <= MAX_SLIP;
        let is_same_frame = growth <= MAX_SLIP && (xx.abs() - yy).abs() <= 2.0 * MAX_SLIP;
        let is_grown_frame = sizes_differ && GROWTH_OF_FRAME.contains(&(growth / angle));
        angle >= MIN_TURN && is_centred && (is_same_frame || is_grown_frame)
    }

    /// Where it takes a place.
    pub fn apply(self, [x, y]: [f32; 2]) -> [f32; 2] {
        self.0.map(|row| row[0] * x + row[1] * y + row[2])
    }

    /// This warp, after a small movement has been undone.
    pub fn undoing(self, movement: [[f32; 3]; 2]) -> Self {
        let [across, down] = movement;
        Self(self.0.map(|row| {
            array::from_fn(|term| row[term] - row[0] * across[term] - row[1] * down[term])
        }))
    }
}

/// A part of a picture that has the picture's shape.
#[derive(Clone, Copy)]
pub struct Window {
    /// The place of its centre.
    pub centre: [f32; 2],
    /// Its share of the width and of the height.
    pub size: f32,
}

impl Window {
    /// The whole picture.
    pub const WHOLE: Self = Self {
        centre: [0.0; 2],
        size: 1.0,
    };

    /// The warp from places in the window to places in the picture.
    pub fn out_of(self) -> Warp {
        let [x, y] = self.centre;
        Warp([[self.size, 0.0, x], [0.0, self.size, y]])
    }

    /// The warp from places in the picture to places in the window, or in its mirror image.
    pub fn to(self, mirrored: bool) -> Warp {
        let [x, y] = self.centre;
        let down = 1.0 / self.size;
        let across = if mirrored { -down } else { down };
        Warp([[across, 0.0, -x * across], [0.0, down, -y * down]])
    }
}
