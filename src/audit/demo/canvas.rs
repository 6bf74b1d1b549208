//! Grey shapes on a square picture, placed in a face's own coordinates.

use tiny_skia::{
    Color, FillRule, LineCap, Paint, Path, PathBuilder, Pixmap, Rect, Stroke, Transform,
};

/// A picture being drawn. Points are `[x, y]` from the middle of the face, where the head is about 2 high.
pub struct Canvas {
    pixmap: Pixmap,
    /// From the face's coordinates to pixels.
    transform: Transform,
    line_width: f32,
}

impl Canvas {
    /// An empty picture, `size` pixels each way.
    pub fn new(size: u32, transform: Transform, line_width: f32) -> Self {
        Self {
            pixmap: Pixmap::new(size, size).expect("a fixed size"),
            transform,
            line_width,
        }
    }

    /// A filled ellipse, by its centre and its two radii.
    pub fn oval(&mut self, [x, y]: [f32; 2], [across, down]: [f32; 2], shade: f32) {
        let bounds = Rect::from_xywh(x - across, y - down, 2.0 * across, 2.0 * down);
        if let Some(path) = bounds.and_then(PathBuilder::from_oval) {
            self.fill_and_stroke(&path, shade);
        }
    }

    /// A curve between two points and back, pulled towards a height each way.
    pub fn curve(&mut self, from: [f32; 2], to: [f32; 2], pulls: [f32; 2], shade: f32) {
        let middle = from[0].midpoint(to[0]);
        let mut builder = PathBuilder::new();
        builder.move_to(from[0], from[1]);
        builder.quad_to(middle, pulls[0], to[0], to[1]);
        builder.quad_to(middle, pulls[1], from[0], from[1]);
        if let Some(path) = builder.finish() {
            self.fill_and_stroke(&path, shade);
        }
    }

    /// The grey level of each pixel, row by row.
    pub fn levels(&self) -> impl Iterator<Item = u8> {
        self.pixmap.pixels().iter().map(|pixel| pixel.red())
    }

    fn fill_and_stroke(&mut self, path: &Path, shade: f32) {
        let shade = shade.clamp(0.0, 1.0);
        let mut paint = Paint::default();
        paint.set_color(Color::from_rgba(shade, shade, shade, 1.0).unwrap_or(Color::BLACK));
        let stroke = Stroke {
            width: self.line_width,
            line_cap: LineCap::Round,
            ..Stroke::default()
        };
        self.pixmap
            .fill_path(path, &paint, FillRule::Winding, self.transform, None);
        self.pixmap
            .stroke_path(path, &paint, &stroke, self.transform, None);
    }
}
