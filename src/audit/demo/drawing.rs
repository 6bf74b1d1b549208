//! Draws faces. A person has a build, an expression moves the brows, eyes and mouth, and a style sets the rest.

use rand::RngExt;
use tiny_skia::{
    Color, FillRule, LineCap, Paint, Path, PathBuilder, Pixmap, Rect, Stroke, Transform,
};

use crate::data::picture::Picture;
use crate::record::emotion::Emotion;
use crate::util::random;

const SIDE: u32 = 64;

/// How one corpus differs from another. Shades run from 0 for black to 1.
pub struct Style {
    pub name: &'static str,
    pub setting: &'static str,
    background: f32,
    skin: f32,
    ink: f32,
    line: f32,
    /// The face's share of the picture.
    zoom: f32,
    /// How far the head turns and moves between shots.
    restlessness: f32,
    /// How strongly expressions are made.
    intensity: f32,
    grain: f32,
    clutter: usize,
}

impl Style {
    const STUDIO: Self = Self {
        name: "studio",
        setting: "lab",
        background: 0.95,
        skin: 0.72,
        ink: 0.08,
        line: 0.08,
        zoom: 0.95,
        restlessness: 0.25,
        intensity: 1.0,
        grain: 0.01,
        clutter: 0,
    };
    const SNAPSHOTS: Self = Self {
        name: "snapshots",
        setting: "wild",
        background: 0.45,
        skin: 0.62,
        ink: 0.22,
        zoom: 1.25,
        restlessness: 1.0,
        intensity: 0.75,
        grain: 0.08,
        clutter: 5,
        ..Self::STUDIO
    };
    pub const ALL: [Self; 4] = [
        Self::STUDIO,
        Self {
            name: "chalk",
            background: 0.12,
            skin: 0.22,
            ink: 0.92,
            line: 0.06,
            zoom: 0.85,
            ..Self::STUDIO
        },
        Self::SNAPSHOTS,
        Self {
            name: "night",
            background: 0.15,
            skin: 0.36,
            ink: 0.06,
            line: 0.12,
            zoom: 0.9,
            grain: 0.05,
            intensity: 0.85,
            ..Self::SNAPSHOTS
        },
    ];
}

/// The rise of the brows, the rise of their inner ends, the opening of the eyes, the smile, the opening of
/// the mouth, and its slant.
fn movements(emotion: Emotion) -> [f32; 6] {
    match emotion {
        Emotion::Anger => [-0.6, -1.0, -0.2, -0.2, 0.0, 0.0],
        Emotion::Disgust => [-0.5, -0.3, -0.8, -0.5, 0.3, 1.0],
        Emotion::Fear => [0.5, 1.0, 0.8, -0.5, 0.5, 0.0],
        Emotion::Happiness => [0.1, 0.0, -0.3, 1.0, 0.3, 0.0],
        Emotion::Sadness => [0.0, 0.9, -0.4, -1.0, 0.0, 0.0],
        Emotion::Surprise => [1.0, 0.0, 1.0, 0.0, 1.2, 0.0],
        Emotion::Neutral => [0.0; 6],
    }
}

struct Canvas {
    pixmap: Pixmap,
    /// From a face's own measures, in which the head is about 2 high.
    place: Transform,
    line: f32,
}

impl Canvas {
    fn paint(&mut self, path: Option<Path>, shade: f32, filled: bool) {
        let (Some(path), mut paint, shade) = (path, Paint::default(), shade.clamp(0.0, 1.0)) else {
            return;
        };
        paint.set_color(Color::from_rgba(shade, shade, shade, 1.0).unwrap_or(Color::BLACK));
        if filled {
            self.pixmap
                .fill_path(&path, &paint, FillRule::Winding, self.place, None);
        }
        self.pixmap.stroke_path(
            &path,
            &paint,
            &Stroke {
                width: self.line,
                line_cap: LineCap::Round,
                ..Stroke::default()
            },
            self.place,
            None,
        );
    }

    fn oval(&mut self, [x, y]: [f32; 2], [across, down]: [f32; 2], shade: f32) {
        self.paint(
            Rect::from_xywh(x - across, y - down, 2.0 * across, 2.0 * down)
                .and_then(PathBuilder::from_oval),
            shade,
            true,
        );
    }

    /// A curve between two points and back, pulled towards a height each way.
    fn curve(&mut self, from: [f32; 2], to: [f32; 2], pulls: [f32; 2], shade: f32) {
        let (mut path, middle) = (PathBuilder::new(), from[0].midpoint(to[0]));
        path.move_to(from[0], from[1]);
        path.quad_to(middle, pulls[0], to[0], to[1]);
        path.quad_to(middle, pulls[1], from[0], from[1]);
        self.paint(path.finish(), shade, true);
    }
}

pub fn draw(style: &Style, person: u32, emotion: Emotion) -> Picture {
    let (mut build, mut shot) = (
        random::stream(style.name, &[person]),
        random::stream(style.name, &[person, emotion as u32]),
    );
    let [head, spacing, mouth, tone, hair, habit, backdrop] =
        [(); 7].map(|()| build.random_range(-1.0_f32..1.0));
    let mut chance = || shot.random_range(-1.0_f32..1.0);
    let strength = style.intensity * (1.0 + 0.25 * chance());
    let [brow, knit, eye, smile, gape, slant] =
        movements(emotion).map(|movement| movement * strength + 0.15 * chance());

    let scale = 0.45 * SIDE as f32 * style.zoom * (1.0 + 0.1 * style.restlessness * chance());
    let [x, y] = [(); 2].map(|()| SIDE as f32 * (0.5 + 0.06 * style.restlessness * chance()));
    let place = Transform::from_translate(x, y)
        .pre_rotate(14.0 * style.restlessness * chance())
        .pre_scale(scale, scale);
    let mut canvas = Canvas {
        pixmap: Pixmap::new(SIDE, SIDE).expect("a fixed size"),
        place,
        line: style.line,
    };
    canvas.oval([0.0; 2], [4.0; 2], style.background + 0.05 * backdrop);
    for _ in 0..style.clutter {
        canvas.oval(
            [1.3 * chance(), 1.3 * chance()],
            [0.4 + 0.3 * chance(), 0.4 + 0.3 * chance()],
            style.background * (1.0 + 0.7 * chance()),
        );
    }
    canvas.oval(
        [0.0, -0.25],
        [0.85 + 0.08 * head, 0.82 + 0.1 * hair],
        style.ink.midpoint(style.skin) + 0.15 * hair,
    );
    canvas.oval(
        [0.0, 0.08],
        [0.74 + 0.08 * head, 0.9],
        style.skin + 0.08 * tone,
    );
    for side in [-1.0, 1.0] {
        let (x, height) = (side * (0.32 + 0.04 * spacing), -0.42 - 0.1 * brow);
        canvas.oval(
            [x, -0.14],
            [0.09, (0.045 + 0.05 * eye).max(0.004)],
            style.ink,
        );
        canvas.curve(
            [x - side * 0.16, height - 0.11 * knit],
            [x + side * 0.17, height + 0.06 * knit],
            [height - 0.06; 2],
            style.ink,
        );
    }
    canvas.curve(
        [-0.06, 0.2],
        [0.06, 0.2],
        [0.25; 2],
        style.ink.midpoint(style.skin),
    );
    let (half, corners, middle) = (
        0.3 + 0.05 * mouth - 0.1 * gape.max(0.0),
        0.53 - 0.1 * smile,
        0.53 + 0.22 * (smile + 0.15 * habit),
    );
    canvas.curve(
        [-half, corners + 0.08 * slant],
        [half, corners - 0.08 * slant],
        [middle - 0.25 * gape.max(0.0), middle + 0.3 * gape.max(0.0)],
        style.ink,
    );

    let pixels = canvas
        .pixmap
        .pixels()
        .iter()
        .map(|pixel| (f32::from(pixel.red()) + 255.0 * style.grain * chance()) as u8)
        .collect();
    Picture {
        width: SIDE as usize,
        height: SIDE as usize,
        channels: 1,
        pixels,
    }
}
