//! The first convolution, which has weights for three channels and reads one.
//!
//! Each channel is `gain * grey + level` inside the image and zero in the padding. So the convolution is
//! that of the grey image with the weights mixed by gain, plus that of an image of ones with the weights
//! mixed by level, which is the same for a whole batch. The parameters stay three-channel, so the updates
//! are exactly those of a network that is fed the grey image three times.

use super::graph::{Architecture, COLOURS, Operation, Scaling};
use crate::engine::{
    Conv, Convolve, Element, GREY_CENTRE, GREY_SCALE, Grid, Machine, Mix, Pack, Patches, Program,
    Purpose, Span, SumImages, WeightGradient, Window,
};
use crate::util::error::Result;

/// The first convolution of a network that reads grey faces, with its buffers on a device.
pub struct Stem {
    name: String,
    /// The width and height of the faces, in pixels.
    size: usize,
    window: Window,
    /// The product over one image's patches.
    conv: Conv,
    /// The term that reads the grey image.
    gain: Term,
    /// The term that reads the image of ones.
    level: Term,
    /// The patches of the image of ones.
    ones: Span,
}

/// One of the two convolutions whose sum is the stem.
struct Term {
    /// The factor of each channel's weights.
    factors: [f32; COLOURS],
    /// The mixed weights, or their gradients, padded with rows that meet only zeros.
    mixed: Span,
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
        if architecture.is_colour {
            return Ok(None);
        }
        let Some(layer) = architecture.layers.first() else {
            return Ok(None);
        };
        let Operation::Unit(unit) = &layer.operation else {
            return Ok(None);
        };
        let multiple = machine.backend.preferences().channel_multiple;
        let patches = Grid {
            channels: unit.window.taps().next_multiple_of(multiple),
            ..layer.output
        };
        let conv = Conv {
            batch: 1,
            input: patches,
            window: Window::POINT,
            filters: layer.output.channels,
        };
        let Scaling { mean, deviation } = architecture.scaling;
        let stem = Self {
            name: layer.name.clone(),
            size: architecture.size,
            window: unit.window,
            conv,
            gain: Term {
                factors: deviation.map(|deviation| GREY_SCALE / deviation),
                mixed: machine.keep(Element::Float, conv.weights_len())?,
            },
            level: Term {
                factors: std::array::from_fn(|channel| {
                    (GREY_CENTRE - mean[channel]) / deviation[channel]
                }),
                mixed: machine.keep(Element::Float, conv.weights_len())?,
            },
            ones: machine.keep(Element::Value, patches.values())?,
        };
        stem.write_ones(machine)?;
        Ok(Some(stem))
    }

    /// The engine scales white to 1, so the image of ones is a white face.
    fn write_ones(&self, machine: &mut Machine) -> Result<()> {
        let white = machine.keep(Element::Byte, self.size * self.size)?;
        machine
            .backend
            .write_bytes(white, &mut |bytes| bytes.fill(u8::MAX))?;
        machine
            .backend
            .launch(&self.patches(white, self.ones).into())
    }

    fn patches(&self, faces: Span, output: Span) -> Patches {
        Patches {
            size: self.size,
            window: self.window,
            depth: self.conv.input.channels,
            faces,
            output,
        }
    }

    /// Allocates what [`Self::prepare`] writes.
    pub fn allocate(&self, machine: &mut Machine, purpose: Purpose) -> Result<ReadyStem> {
        let filter_len = machine.backend.filter_len(&self.conv, purpose);
        Ok(ReadyStem {
            purpose,
            filter: machine.keep(Element::Value, filter_len)?,
            levels: machine.keep(Element::Value, self.conv.output_len())?,
        })
    }

    /// Adds the kernels that fill `ready` from the three-channel weights. `scale` has a factor for each filter.
    pub fn prepare(
        &self,
        program: &mut Program,
        weights: Span,
        scale: Option<Span>,
        ready: ReadyStem,
    ) {
        // The one filter serves the image of ones first, and is then left to the faces.
        self.pack(program, &self.level, weights, scale, ready);
        let levels = Convolve::plain(
            self.conv,
            ready.purpose,
            self.ones,
            ready.filter,
            ready.levels,
        );
        program.push(&self.name, levels);
        self.pack(program, &self.gain, weights, scale, ready);
    }

    /// Mixes the channels' weights into one term's, and packs them.
    fn pack(
        &self,
        program: &mut Program,
        term: &Term,
        weights: Span,
        scale: Option<Span>,
        ready: ReadyStem,
    ) {
        let weighted = |channel: usize| (term.factors[channel], channel_part(weights, channel));
        let mix = Mix {
            terms: (0..COLOURS).map(weighted).collect(),
            output: term.mixed.first(weights.len / COLOURS),
        };
        program.push(&self.name, mix);
        let pack = Pack {
            conv: self.conv,
            purpose: ready.purpose,
            weights: term.mixed,
            scale,
            filter: ready.filter,
        };
        program.push(&self.name, pack);
    }

    /// Cuts the faces into patches, and returns the convolution that is then left to do.
    ///
    /// The caller must release its input.
    pub fn forward(
        &self,
        machine: &mut Machine,
        program: &mut Program,
        faces: Span,
        ready: ReadyStem,
        output: Span,
    ) -> Convolve {
        let conv = Conv {
            batch: faces.len / (self.size * self.size),
            ..self.conv
        };
        let patches = machine.borrow(Element::Value, conv.input_len());
        program.push(&self.name, self.patches(faces, patches));
        Convolve {
            addend: Some(ready.levels),
            ..Convolve::plain(conv, ready.purpose, patches, ready.filter, output)
        }
    }

    /// Writes the gradient of the three-channel weights to `output`.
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
        let of_gain = WeightGradient {
            conv,
            input: patches,
            gradient,
            output: self.gain.mixed,
        };
        program.push(&self.name, of_gain);

        // Every image has the same ones, so their gradients can be summed first.
        let total = machine.borrow(Element::Value, self.conv.output_len());
        let sum = SumImages {
            input: gradient,
            output: total,
        };
        program.push(&self.name, sum);
        let of_level = WeightGradient {
            conv: self.conv,
            input: self.ones,
            gradient: total,
            output: self.level.mixed,
        };
        program.push(&self.name, of_level);
        machine.release(total);

        for channel in 0..COLOURS {
            let output = channel_part(output, channel);
            let weighted = |term: &Term| (term.factors[channel], term.mixed.first(output.len));
            let terms = vec![weighted(&self.gain), weighted(&self.level)];
            program.push(&self.name, Mix { terms, output });
        }
    }
}

/// One channel's share of the stem's weights, which are stored channel by channel.
fn channel_part(weights: Span, channel: usize) -> Span {
    let len = weights.len / COLOURS;
    weights.part(channel * len, len)
}
