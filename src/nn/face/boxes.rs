//! Candidate faces, and the arithmetic that MTCNN does on them.

use serde::{Deserialize, Serialize};

/// Left, top, right, bottom. It may reach outside the picture.
pub type Frame = [f32; 4];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    pub probability: f32,
    pub frame: Frame,
    /// The x and y of the eye on the picture's left, and of the other.
    pub eyes: [[f32; 2]; 2],
}

impl Detection {
    pub fn area(&self) -> f32 {
        area(self.frame, 0.0)
    }

    /// Intersection over union.
    pub fn overlap(&self, other: Frame) -> f32 {
        Overlap::Union.of(self.frame, other)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Proposal {
    pub found: Detection,
    /// The network's correction to each edge, as a share of the frame's size.
    pub offsets: [f32; 4],
}

impl Proposal {
    /// Applies the offsets. The reference counts sizes with `extra` 0 after its first stage, and 1 later.
    pub fn corrected(&self, extra: f32) -> Frame {
        let frame = self.found.frame;
        let size = [frame[2] - frame[0] + extra, frame[3] - frame[1] + extra];
        std::array::from_fn(|edge| frame[edge] + self.offsets[edge] * size[edge % 2])
    }
}

pub(super) fn squared([left, top, right, bottom]: Frame) -> Frame {
    let side = (right - left).max(bottom - top);
    let (left, top) = (
        left + (right - left) * 0.5 - side * 0.5,
        top + (bottom - top) * 0.5 - side * 0.5,
    );
    [left, top, left + side, top + side]
}

fn area([left, top, right, bottom]: Frame, extra: f32) -> f32 {
    (right - left + extra).max(0.0) * (bottom - top + extra).max(0.0)
}

#[derive(Clone, Copy)]
pub(super) enum Overlap {
    Union,
    /// Over the smaller area, counting both edges' pixels.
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

    /// Keeps, best first, each proposal that overlaps no kept one by more than `most`.
    pub fn suppress(self, mut proposals: Vec<Proposal>, most: f32) -> Vec<Proposal> {
        proposals.sort_by(|one, other| other.found.probability.total_cmp(&one.found.probability));
        let mut kept: Vec<Proposal> = Vec::new();
        for proposal in proposals {
            if !kept
                .iter()
                .any(|better| self.of(better.found.frame, proposal.found.frame) > most)
            {
                kept.push(proposal);
            }
        }
        kept
    }
}
