//! MTCNN's cascade, with facenet-pytorch's defaults and its exact handling of edges.
//!
//! The first network slides over the picture at many scales, and proposes frames. The second and the third each
//! look closer at what is left, drop some frames and correct the rest. The third also finds the eyes.

use std::ops::Range;

use super::area::{Region, Sums};
use super::boxes::{Detection, Frame, Overlap, Proposal, squared};
use super::nets::Net;
use super::weights::DetectorWeights;
use crate::data::picture::Picture;
use crate::engine::{Device, Grid, Machine};
use crate::util::error::Result;

/// The smallest face that is looked for, in pixels.
const MIN_FACE: f64 = 20.0;
/// Each level of the pyramid is this share of the size of the one before.
const PYRAMID_STEP: f64 = 0.709;

// The networks, in order.
const PROPOSE: usize = 0;
const REFINE: usize = 1;
const OUTPUT: usize = 2;
/// The size of the square that each network looks at.
const SIZES: [usize; 3] = [12, 24, 48];
/// The probability that a frame needs to pass each network.
const THRESHOLDS: [f32; 3] = [0.6, 0.7, 0.7];

/// Of two frames that overlap by more than this, the less probable is dropped.
const MAX_OVERLAP: f32 = 0.7;
/// The same, within one level of the pyramid.
const MAX_OVERLAP_IN_LEVEL: f32 = 0.5;

/// Pixels that go through a network at a time, so that its layers stay in cache.
const PIXELS_AT_ONCE: usize = 1 << 15;
/// The fewest rows of the first network's output that are computed at a time.
const MIN_BAND: usize = 48;

/// A network's outputs are two logits (no face, face), four offsets and, from the last network, the landmarks.
const FIRST_OFFSET: usize = 2;
/// Five x values and then five y values, of which the eyes are the first two.
const LANDMARKS: Range<usize> = 6..16;

/// A detector for one thread.
pub struct Detector {
    machine: Machine,
    grey_nets: Vec<Net>,
    colour_nets: Vec<Net>,
    sums: Sums,
    /// The images that the next network will be run on.
    input: Vec<f32>,
}

impl Detector {
    /// It runs on the CPU even beside a GPU, so that prepared faces are the same everywhere.
    pub fn new(weights: &DetectorWeights) -> Result<Self> {
        let mut machine = Machine::new(Device::Cpu.open()?);
        let mut load = |channels: usize| -> Result<Vec<Net>> {
            weights
                .nets
                .iter()
                .map(|layers| Net::new(layers, channels, &mut machine))
                .collect()
        };
        Ok(Self {
            grey_nets: load(1)?,
            colour_nets: load(3)?,
            machine,
            sums: Sums::default(),
            input: Vec::new(),
        })
    }

    /// Every face, most probable first.
    pub fn detect(&mut self, picture: &Picture) -> Result<Vec<Detection>> {
        self.sums.load(picture);
        let proposed = self.scan_pyramid(picture)?;
        let refined = self.check_device(picture, REFINE, &next_frames(proposed, 0.0))?;
        let mut faces = self.check_device(picture, OUTPUT, &next_frames(refined, 1.0))?;
        for face in &mut faces {
            face.found.frame = face.corrected(1.0);
        }
        // Frames that overhang a small picture are cut to the same crop and tie exactly. Here facenet-pytorch keeps the last.
        faces.reverse();
        let faces = Overlap::Smaller.suppress(faces, MAX_OVERLAP);
        Ok(faces.into_iter().map(|face| face.found).collect())
    }

    /// Runs one network on `self.input`, and empties that.
    fn run(&mut self, net: usize, grid: Grid) -> Result<(Vec<f32>, Grid)> {
        let nets = if grid.channels == 1 {
            &self.grey_nets
        } else {
            &self.colour_nets
        };
        let result = nets[net].run(&mut self.machine, &self.input, grid);
        self.input.clear();
        result
    }

    fn scan_pyramid(&mut self, picture: &Picture) -> Result<Vec<Proposal>> {
        let window = SIZES[PROPOSE] as f64;
        let shorter_edge = picture.width.min(picture.height) as f64;
        let mut proposals = Vec::new();
        let mut scale = window / MIN_FACE;
        while shorter_edge * scale >= window {
            let level = self.scan_level(picture, scale)?;
            proposals.extend(Overlap::Union.suppress(level, MAX_OVERLAP_IN_LEVEL));
            scale *= PYRAMID_STEP;
        }
        Ok(proposals)
    }

    /// Slides the first network over one level of the pyramid, a band of rows at a time.
    fn scan_level(&mut self, picture: &Picture, scale: f64) -> Result<Vec<Proposal>> {
        let scaled = |length: usize| (length as f64 * scale + 1.0) as usize;
        let width = scaled(picture.width);
        let height = scaled(picture.height);
        let whole = Region {
            columns: 0..picture.width,
            rows: 0..picture.height,
        };
        // Output row `j` sees the twelve rows from `2 j`. The last may hang over the edge by one.
        let window = SIZES[PROPOSE];
        let output_rows = (height + 3 - window) / 2;
        let band = (PIXELS_AT_ONCE / width / 2).max(MIN_BAND);
        let mut proposals = Vec::new();
        for first in (0..output_rows).step_by(band) {
            let last = first + band - 1;
            let rows = 2 * first..height.min(2 * last + window);
            let grid = Grid {
                height: rows.len(),
                width,
                channels: picture.channels,
            };
            self.sums
                .resize(&whole, [width, height], rows, &mut self.input);
            let (outputs, grid) = self.run(PROPOSE, grid)?;
            for (index, outputs) in outputs.chunks(grid.channels).enumerate() {
                // The first test spares most positions an exponential.
                if outputs[1] > outputs[0] && probability(outputs) >= THRESHOLDS[PROPOSE] {
                    let x = 2 * (index % grid.width);
                    let y = 2 * (first + index / grid.width);
                    let frame = [x + 1, y + 1, x + window, y + window]
                        .map(|edge| (edge as f32 / scale as f32).floor());
                    proposals.push(proposal(outputs, frame));
                }
            }
        }
        Ok(proposals)
    }

    /// Shows each frame to a later network, and keeps those that it takes for faces.
    fn check_device(
        &mut self,
        picture: &Picture,
        net: usize,
        frames: &[Frame],
    ) -> Result<Vec<Proposal>> {
        let crops: Vec<_> = frames
            .iter()
            .filter_map(|&frame| Crop::of(frame, picture))
            .collect();
        let size = SIZES[net];
        let mut proposals = Vec::new();
        for batch in crops.chunks(PIXELS_AT_ONCE / (size * size)) {
            for crop in batch {
                self.sums
                    .resize(&crop.region, [size; 2], 0..size, &mut self.input);
            }
            let (outputs, grid) = self.run(net, Grid::square(size, picture.channels))?;
            for (outputs, crop) in outputs.chunks(grid.channels).zip(batch) {
                if probability(outputs) > THRESHOLDS[net] {
                    let mut proposal = proposal(outputs, crop.frame);
                    if let Some(landmarks) = outputs.get(LANDMARKS) {
                        proposal.found.eyes = eyes(landmarks, crop.frame);
                    }
                    proposals.push(proposal);
                }
            }
        }
        Ok(proposals)
    }
}

/// A frame, and its pixels. It is cut off at the picture's edges and stretched, not padded.
struct Crop {
    frame: Frame,
    region: Region,
}

impl Crop {
    /// `None` if no pixel is left.
    fn of(frame: Frame, picture: &Picture) -> Option<Self> {
        let inside = |low: f32, high: f32, limit: usize| {
            (low as usize).max(1) - 1..(high as usize).min(limit)
        };
        let [left, top, right, bottom] = frame;
        let columns = inside(left, right, picture.width);
        let rows = inside(top, bottom, picture.height);
        if columns.is_empty() || rows.is_empty() {
            return None;
        }
        Some(Self {
            frame,
            region: Region { columns, rows },
        })
    }
}

/// The squares that the next network looks at. `extra` is as in [`Proposal::corrected`].
fn next_frames(proposals: Vec<Proposal>, extra: f32) -> Vec<Frame> {
    let kept = Overlap::Union.suppress(proposals, MAX_OVERLAP);
    kept.iter()
        .map(|proposal| squared(proposal.corrected(extra)))
        .collect()
}

/// The softmax of the two logits, for a face.
fn probability(outputs: &[f32]) -> f32 {
    1.0 / (1.0 + (outputs[0] - outputs[1]).exp())
}

fn proposal(outputs: &[f32], frame: Frame) -> Proposal {
    let found = Detection {
        probability: probability(outputs),
        frame,
        ..Detection::default()
    };
    Proposal {
        found,
        offsets: std::array::from_fn(|edge| outputs[FIRST_OFFSET + edge]),
    }
}

/// The eyes in the picture's pixels, from landmarks that are shares of the frame.
fn eyes(landmarks: &[f32], [left, top, right, bottom]: Frame) -> [[f32; 2]; 2] {
    let (xs, ys) = landmarks.split_at(landmarks.len() / 2);
    std::array::from_fn(|eye| {
        let x = left + (right - left + 1.0) * xs[eye] - 1.0;
        let y = top + (bottom - top + 1.0) * ys[eye] - 1.0;
        [x, y]
    })
}
