//! MTCNN's cascade, with facenet-pytorch's defaults and its exact handling of edges.

use super::area::Sums;
use super::boxes::{Detection, Frame, Overlap, Proposal, squared};
use super::nets::{DetectorWeights, Net};
use crate::data::picture::Picture;
use crate::engine::{Device, Grid, Machine};
use crate::util::error::Result;

const MIN_FACE: f64 = 20.0;
const PYRAMID_STEP: f64 = 0.709;
/// The side of what each network looks at.
const SIDES: [usize; 3] = [12, 24, 48];
const THRESHOLDS: [f32; 3] = [0.6, 0.7, 0.7];
/// Pixels that go through a network at a time, so that its layers stay in cache.
const PIXELS_AT_ONCE: usize = 1 << 15;

/// A detector for one thread.
pub struct Detector {
    machine: Machine,
    /// The three networks for grey pictures, then for colour.
    nets: Vec<Net>,
    sums: Sums,
    input: Vec<f32>,
}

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
        offsets: std::array::from_fn(|edge| outputs[2 + edge]),
    }
}

impl Detector {
    /// It runs on the CPU even beside a GPU, so that prepared faces are the same everywhere.
    pub fn new(weights: &DetectorWeights) -> Result<Self> {
        let mut machine = Machine::new(Device::Cpu.open()?);
        let nets = (0..6)
            .map(|index| {
                Net::new(
                    weights,
                    index % 3,
                    if index < 3 { 1 } else { 3 },
                    &mut machine,
                )
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            machine,
            nets,
            sums: Sums::default(),
            input: Vec::new(),
        })
    }

    /// Every face, most probable first.
    pub fn detect(&mut self, picture: &Picture) -> Result<Vec<Detection>> {
        self.sums.load(picture);
        let (mut proposals, mut scale) = (Vec::new(), SIDES[0] as f64 / MIN_FACE);
        while picture.width.min(picture.height) as f64 * scale >= SIDES[0] as f64 {
            proposals.extend(Overlap::Union.suppress(self.scan(picture, scale)?, 0.5));
            scale *= PYRAMID_STEP;
        }
        for (stage, extra) in [(1, 0.0), (2, 1.0)] {
            let frames: Vec<_> = Overlap::Union
                .suppress(proposals, 0.7)
                .iter()
                .map(|proposal| squared(proposal.corrected(extra)))
                .collect();
            proposals = self.examine(picture, stage, &frames)?;
        }
        proposals
            .iter_mut()
            .for_each(|proposal| proposal.found.frame = proposal.corrected(1.0));
        // Frames that overhang a small picture are cut to the same crop and tie exactly. Here the reference keeps the last.
        proposals.reverse();
        Ok(Overlap::Smaller
            .suppress(proposals, 0.7)
            .into_iter()
            .map(|proposal| proposal.found)
            .collect())
    }

    fn run(&mut self, stage: usize, grid: Grid) -> Result<(Vec<f32>, Grid)> {
        let result = self.nets[stage + if grid.channels == 1 { 0 } else { 3 }].run(
            &mut self.machine,
            &self.input,
            grid,
        );
        self.input.clear();
        result
    }

    /// Slides the first network over one level of the pyramid, a band of rows at a time.
    fn scan(&mut self, picture: &Picture, scale: f64) -> Result<Vec<Proposal>> {
        let [width, height] =
            [picture.width, picture.height].map(|side| (side as f64 * scale + 1.0) as usize);
        // Output row `j` sees the twelve rows from `2 j`.
        let (band, mut proposals) = ((PIXELS_AT_ONCE / width / 2).max(48), Vec::new());
        for first in (0..(height - 9) / 2).step_by(band) {
            let rows = 2 * first..height.min(2 * (first + band) + 10);
            let grid = Grid {
                height: rows.len(),
                width,
                channels: picture.channels,
            };
            self.sums.resize(
                [0..picture.width, 0..picture.height],
                [width, height],
                rows,
                &mut self.input,
            );
            let (outputs, grid) = self.run(0, grid)?;
            for (index, outputs) in outputs.chunks(grid.channels).enumerate() {
                if outputs[1] > outputs[0] && probability(outputs) >= THRESHOLDS[0] {
                    let (x, y) = (2 * (index % grid.width), 2 * (first + index / grid.width));
                    proposals.push(proposal(
                        outputs,
                        [x + 1, y + 1, x + 12, y + 12]
                            .map(|edge| (edge as f32 / scale as f32).floor()),
                    ));
                }
            }
        }
        Ok(proposals)
    }

    /// Shows each frame to a later network, and keeps those that it takes for faces.
    fn examine(
        &mut self,
        picture: &Picture,
        stage: usize,
        frames: &[Frame],
    ) -> Result<Vec<Proposal>> {
        // A frame is cut off at the picture's edges and stretched, not padded.
        let extent = |low: f32, high: f32, limit: usize| {
            (low as usize).max(1) - 1..(high as usize).min(limit)
        };
        let regions = frames.iter().map(|&frame| {
            (
                frame,
                [
                    extent(frame[0], frame[2], picture.width),
                    extent(frame[1], frame[3], picture.height),
                ],
            )
        });
        let regions: Vec<_> = regions
            .filter(|(_, [across, down])| !across.is_empty() && !down.is_empty())
            .collect();
        let (side, mut proposals) = (SIDES[stage], Vec::new());
        for regions in regions.chunks(PIXELS_AT_ONCE / (side * side)) {
            regions.iter().for_each(|(_, region)| {
                self.sums
                    .resize(region.clone(), [side; 2], 0..side, &mut self.input)
            });
            let (outputs, grid) = self.run(stage, Grid::square(side, picture.channels))?;
            for (outputs, &(frame, _)) in outputs
                .chunks(grid.channels)
                .zip(regions)
                .filter(|(outputs, _)| probability(outputs) > THRESHOLDS[stage])
            {
                let mut proposal = proposal(outputs, frame);
                // Five x values and then five y values, of which the eyes are the first two.
                if let Some(marks) = outputs.get(6..16) {
                    let mark = |eye: usize, axis: usize| {
                        frame[axis] + (frame[axis + 2] - frame[axis] + 1.0) * marks[5 * axis + eye]
                            - 1.0
                    };
                    proposal.found.eyes = [0, 1].map(|eye| [mark(eye, 0), mark(eye, 1)]);
                }
                proposals.push(proposal);
            }
        }
        Ok(proposals)
    }
}
