//! A trunk's weights as inference uses them: packed, with batch norm folded into the filters.

use super::branches::Packed;
use super::graph::{Architecture, Layer, Operation, Residual, Unit};
use super::network::Weights;
use super::stem::{ReadyStem, Stem};
use crate::engine::{Conv, Element, Fold, Machine, Pack, Program, Purpose, Span, Window};
use crate::util::error::Result;

/// What inference needs of one layer's weights.
#[derive(Clone, Copy)]
pub(super) enum FoldedLayer {
    /// An ordinary convolution.
    Conv(Packed),
    /// The first convolution, where it reads grey faces.
    Stem { ready: ReadyStem, bias: Span },
    /// A layer with no weights.
    Nothing,
}

/// The folded weights of a whole trunk.
pub struct Folded {
    /// Computes them. Run it whenever the weights have changed.
    pub refresh: Program,
    /// One for each layer.
    pub(super) layers: Vec<FoldedLayer>,
}

impl Folded {
    /// Allocates the folded weights, which hold nothing until [`Self::refresh`] has run.
    pub fn new(
        architecture: &Architecture,
        machine: &mut Machine,
        weights: Weights,
        stem: Option<&Stem>,
    ) -> Result<Self> {
        let mut folder = Folder {
            architecture,
            maps: machine.keep(Element::Float, architecture.statistics)?,
            machine,
            weights,
            stem,
            refresh: Program::default(),
        };
        let mut layers = Vec::new();
        for layer in &architecture.layers {
            layers.push(match &layer.operation {
                Operation::Unit(unit) => folder.unit(layer, unit)?,
                Operation::Residual(residual) => folder.residual(layer, residual)?,
                _ => FoldedLayer::Nothing,
            });
        }
        Ok(Self {
            refresh: folder.refresh,
            layers,
        })
    }
}

/// Builds a [`Folded`], a layer at a time.
struct Folder<'a> {
    architecture: &'a Architecture,
    machine: &'a mut Machine,
    weights: Weights,
    stem: Option<&'a Stem>,
    /// Each batch norm as its scales and then its biases, laid out as the statistics are.
    maps: Span,
    refresh: Program,
}

impl Folder<'_> {
    fn unit(&mut self, layer: &Layer, unit: &Unit) -> Result<FoldedLayer> {
        let map = self.maps.at(&unit.running);
        let fold = Fold {
            affine: self.weights.parameters.at(&unit.affine),
            running: self.weights.statistics.at(&unit.running),
            epsilon: unit.epsilon,
            output: map,
        };
        self.refresh.push(&layer.name, fold);

        let channels = layer.output.channels;
        let scale = Some(map.first(channels));
        let bias = map.part(channels, channels);
        let weights = self.weights.parameters.at(&unit.weights);
        let Some(conv) = self.architecture.plain_conv(layer, unit, 1) else {
            let stem = self.stem.expect("grey faces have a stem");
            let ready = stem.allocate(self.machine, Purpose::Inference)?;
            stem.prepare(&mut self.refresh, weights, scale, ready);
            return Ok(FoldedLayer::Stem { ready, bias });
        };
        let pack = self.packing(conv, weights, scale)?;
        let filter = pack.filter;
        self.refresh.push(&layer.name, pack);
        Ok(FoldedLayer::Conv(Packed { filter, bias }))
    }

    fn residual(&mut self, layer: &Layer, residual: &Residual) -> Result<FoldedLayer> {
        let conv = self
            .architecture
            .conv(layer, residual.input, Window::POINT, 1);
        let parameters = self.weights.parameters.at(&residual.parameters);
        let pack = self.packing(conv, parameters, None)?;
        let filter = pack.filter;
        let bias = self.machine.keep(Element::Float, conv.filters)?;
        residual.prepare(
            self.machine,
            &mut self.refresh,
            &layer.name,
            pack,
            Some(bias),
        );
        Ok(FoldedLayer::Conv(Packed { filter, bias }))
    }

    /// The kernel that packs `weights` into a new filter.
    fn packing(&mut self, conv: Conv, weights: Span, scale: Option<Span>) -> Result<Pack> {
        let purpose = Purpose::Inference;
        let len = self.machine.backend.filter_len(&conv, purpose);
        Ok(Pack {
            conv,
            purpose,
            weights,
            scale,
            filter: self.machine.keep(Element::Value, len)?,
        })
    }
}
