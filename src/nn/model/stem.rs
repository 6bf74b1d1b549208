//! The first convolution, which has weights for three channels and reads one.
//!
//! Each channel is `gain * grey + level` inside the image and zero in the padding. So the convolution is
//! that of the grey image with the weights mixed by gain, plus that of an image of ones with the weights
//! mixed by level, which is the same for a whole batch. The parameters stay three-channel, so the updates
//! are exactly those of a network that is fed the grey image three times.

use super::graph::{Architecture, Operation};
use crate::engine::{
    Conv, Convolve, Element, GREY_CENTRE, GREY_SCALE, Grid, Machine, Mix, Pack, Patches, Program,
    Purpose, Span, SumImages, WeightGradient, Window,
};
use crate::util::error::Result;

pub struct Stem {
    name: String,
    side: usize,
    window: Window,
    /// The product over one image's patches.
    conv: Conv,
    /// The factor of each channel, for the grey image and for the ones.
    factors: [[f32; 3]; 2],
    /// The mixed weights, or their gradients, padded with rows that meet only zeros.
    mixed: [Span; 2],
    /// The patches of the image of ones.
    ones: Span,
}

/// The stem made ready for one set of weights.
#[derive(Clone, Copy)]
pub struct ReadyStem {
    purpose: Purpose,
    filter: Span,
    /// What the image of ones adds to every image.
    levels: Span,
}

impl Stem {
    /// `None` if the architecture reads no grey faces.
    pub fn new(architecture: &Architecture, machine: &mut Machine) -> Result<Option<Self>> {
        let first = architecture
            .layers
            .first()
            .filter(|_| !architecture.is_colour);
        let Some((layer, Operation::Unit(unit))) = first.map(|layer| (layer, &layer.operation))
        else {
            return Ok(None);
        };
        let depth = unit
            .window
            .taps()
            .next_multiple_of(machine.backend.preferences().channel_multiple);
        let input = Grid {
            channels: depth,
            ..layer.output
        };
        let conv = Conv {
            batch: 1,
            input,
            window: Window::POINT,
            filters: layer.output.channels,
        };
        let (scaling, side) = (architecture.scaling, architecture.side);
        let stem = Self {
            name: layer.name.clone(),
            side,
            window: unit.window,
            conv,
            factors: [
                scaling.deviation.map(|deviation| GREY_SCALE / deviation),
                [0, 1, 2].map(|channel| {
                    (GREY_CENTRE - scaling.mean[channel]) / scaling.deviation[channel]
                }),
            ],
            mixed: [
                machine.keep(Element::Float, conv.weights_len())?,
                machine.keep(Element::Float, conv.weights_len())?,
            ],
            ones: machine.keep(Element::Value, input.values())?,
        };
        let white = machine.keep(Element::Byte, side * side)?;
        machine
            .backend
            .write_bytes(white, &mut |bytes| bytes.fill(u8::MAX))?;
        machine.backend.launch(
            &Patches {
                side,
                window: unit.window,
                depth,
                faces: white,
                output: stem.ones,
            }
            .into(),
        )?;
        Ok(Some(stem))
    }

    /// Room for what [`Self::prepare`] writes.
    pub fn room(&self, machine: &mut Machine, purpose: Purpose) -> Result<ReadyStem> {
        let filter = machine.keep(
            Element::Value,
            machine.backend.filter_len(&self.conv, purpose),
        )?;
        Ok(ReadyStem {
            purpose,
            filter,
            levels: machine.keep(Element::Value, self.conv.output_len())?,
        })
    }

    pub fn prepare(
        &self,
        program: &mut Program,
        weights: Span,
        scale: Option<Span>,
        ready: ReadyStem,
    ) {
        let ReadyStem {
            purpose,
            filter,
            levels,
        } = ready;
        let pack = |program: &mut Program, image: usize| {
            let terms = (0..3)
                .map(|channel| (self.factors[image][channel], channel_part(weights, channel)))
                .collect();
            program.push(
                &self.name,
                Mix {
                    terms,
                    output: self.mixed[image].first(weights.len / 3),
                },
            );
            program.push(
                &self.name,
                Pack {
                    conv: self.conv,
                    purpose,
                    weights: self.mixed[image],
                    scale,
                    filter,
                },
            );
        };
        pack(program, 1);
        program.push(
            &self.name,
            Convolve::plain(self.conv, purpose, self.ones, filter, levels),
        );
        pack(program, 0);
    }

    /// Unrolls the faces. Returns the convolution that is then left to do, whose input is the caller's to release.
    pub fn forward(
        &self,
        machine: &mut Machine,
        program: &mut Program,
        faces: Span,
        ready: ReadyStem,
        output: Span,
    ) -> Convolve {
        let conv = Conv {
            batch: faces.len / (self.side * self.side),
            ..self.conv
        };
        let input = machine.borrow(Element::Value, conv.input_len());
        let (side, window, depth) = (self.side, self.window, conv.input.channels);
        program.push(
            &self.name,
            Patches {
                side,
                window,
                depth,
                faces,
                output: input,
            },
        );
        Convolve {
            addend: Some(ready.levels),
            ..Convolve::plain(conv, ready.purpose, input, ready.filter, output)
        }
    }

    pub fn backward(
        &self,
        machine: &mut Machine,
        program: &mut Program,
        patches: Span,
        gradient: Span,
        output: Span,
    ) {
        let conv = Conv {
            batch: gradient.len / self.conv.output_len(),
            ..self.conv
        };
        let total = machine.borrow(Element::Value, self.conv.output_len());
        program.push(
            &self.name,
            WeightGradient {
                conv,
                input: patches,
                gradient,
                output: self.mixed[0],
            },
        );
        program.push(
            &self.name,
            SumImages {
                input: gradient,
                output: total,
            },
        );
        program.push(
            &self.name,
            WeightGradient {
                conv: self.conv,
                input: self.ones,
                gradient: total,
                output: self.mixed[1],
            },
        );
        machine.release(total);
        for channel in 0..3 {
            let terms = (0..2)
                .map(|image| {
                    (
                        self.factors[image][channel],
                        self.mixed[image].first(output.len / 3),
                    )
                })
                .collect();
            program.push(
                &self.name,
                Mix {
                    terms,
                    output: channel_part(output, channel),
                },
            );
        }
    }
}

fn channel_part(weights: Span, channel: usize) -> Span {
    weights.part(channel * weights.len / 3, weights.len / 3)
}
