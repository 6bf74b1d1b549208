//! Candidate faces, and the arithmetic that MTCNN does on them.

use serde::{Deserialize, Serialize};

/// Left, top, right, bottom. It may reach outside the picture.
pub type Frame = [f32; 4];

/// A face that the detector found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// How sure the detector is that this is a face.
    pub probability: f32,
    /// The box around it.
    pub frame: Frame,
    /// The x and y of the eye on the picture's left, and of the other.
    pub eyes: [[f32; 2]; 2],
}

impl Detection {
    /// The box's area in pixels.
    pub fn area(&self) -> f32 {
        area(self.frame, 0.0)
    }

    /// Intersection over union.
    pub fn overlap(&self, other: Frame) -> f32 {
        Overlap::Union.of(self.frame, other)
    }
}

/// A possible face, between two networks of the cascade.
#[derive(Clone, Copy)]
pub(super) struct Proposal {
    pub found: Detection,
    /// The network's correction to each edge, as a share of the frame's size.
    pub offsets: [f32; 4],
}

impl Proposal {
    /// The frame with the offsets applied. `extra` is added to its width and height: facenet-pytorch
    /// adds 0 after the first network, and 1 after the others.
    pub fn corrected(&self, extra: f32) -> Frame {
        let frame = self.found.frame;
        let size = [frame[2] - frame[0] + extra, frame[3] - frame[1] + extra];
        std::array::from_fn(|edge| frame[edge] + self.offsets[edge] * size[edge % 2])
    }
}

/// The square with the same centre as the frame, and its longer edge.
pub(super) fn squared([left, top, right, bottom]: Frame) -> Frame {
    let size = (right - left).max(bottom - top);
    let left = left + (right - left) * 0.5 - size * 0.5;
    let top = top + (bottom - top) * 0.5 - size * 0.5;
    [left, top, left + size, top + size]
}

fn area([left, top, right, bottom]: Frame, extra: f32) -> f32 {
    (right - left + extra).max(0.0) * (bottom - top + extra).max(0.0)
}

/// A measure of how much two frames overlap.
#[derive(Clone, Copy)]
pub(super) enum Overlap {
    /// Intersection over union.
    Union,
    /// Intersection over the smaller area, counting both edges' pixels.
    Smaller,
}

impl Overlap {
    fn of(self, one: Frame, other: Frame) -> f32 {
        let shared = [
            one[0].max(other[0]),
            one[1].max(other[1]),
            one[2].min(other[2]),
            one[3].min(other[3]),
        ];
        match self {
            Self::Union => {
                area(shared, 0.0) / (area(one, 0.0) + area(other, 0.0) - area(shared, 0.0))
            }
            Self::Smaller => area(shared, 1.0) / area(one, 1.0).min(area(other, 1.0)),
        }
    }

    /// Keeps, best first, each proposal that overlaps no kept one by more than `max_overlap`.
    pub fn suppress(self, mut proposals: Vec<Proposal>, max_overlap: f32) -> Vec<Proposal> {
        proposals.sort_by(|one, other| other.found.probability.total_cmp(&one.found.probability));
        let mut kept: Vec<Proposal> = Vec::new();
        for proposal in proposals {
            let overlaps =
                |better: &Proposal| self.of(better.found.frame, proposal.found.frame) > max_overlap;
            if !kept.iter().any(overlaps) {
                kept.push(proposal);
            }
        }
        kept
    }
}
