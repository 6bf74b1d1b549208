//! A back end that runs every kernel on two others, and reports how far apart their results are.
//!
//! After each kernel both hold the same numbers again, so an error is blamed only on the kernel that made it.

use std::collections::HashMap;
use std::sync::mpsc::Sender;

use crate::engine::{AdamW, Backend, Conv, Element, Kernel, Preferences, Purpose, Span};
use crate::error::Result;

/// A kernel's name, and its error or failure.
pub type Finding = (&'static str, std::result::Result<f32, String>);

pub struct Shadowed {
    /// The tested one, and the reference.
    pair: [Box<dyn Backend>; 2],
    findings: Sender<Finding>,
    elements: HashMap<usize, Element>,
}

/// The length of the difference, over the length of what is wanted. It is NaN if anything found is.
pub fn relative_error(found: &[f32], wanted: &[f32]) -> f32 {
    let length =
        |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    (length(&mut found.iter().zip(wanted).map(|(found, wanted)| found - wanted))
        / length(&mut wanted.iter().copied()).max(1e-30)) as f32
}

impl Shadowed {
    pub fn new(tested: Box<dyn Backend>, reference: Box<dyn Backend>, findings: Sender<Finding>) -> Self {
        Self { pair: [tested, reference], findings, elements: HashMap::new() }
    }
}

/// What a kernel writes in a layout that all back ends share. Packed filters and a pool's winners are
/// checked through the kernels that read them.
fn results(kernel: &Kernel) -> Vec<Span> {
    match kernel {
        Kernel::Pack(_) => vec![],
        Kernel::Patches(kernel) => vec![kernel.output],
        Kernel::Convolve(kernel) => vec![kernel.output],
        Kernel::InputGradient(kernel) => vec![kernel.output],
        Kernel::WeightGradient(kernel) => vec![kernel.output],
        Kernel::Normalise(kernel) => vec![kernel.output, kernel.saved, kernel.running],
        Kernel::NormaliseGradient(kernel) => vec![kernel.input, kernel.gradient, kernel.affine_gradient],
        Kernel::Fold(kernel) => vec![kernel.output],
        Kernel::MaxPool(kernel) => vec![kernel.output],
        Kernel::MaxPoolGradient(kernel) => vec![kernel.output],
        Kernel::Average(kernel) => vec![kernel.output],
        Kernel::AverageGradient(kernel) => vec![kernel.output],
        Kernel::SumImages(kernel) => vec![kernel.output],
        Kernel::Mix(kernel) => vec![kernel.output],
        Kernel::CopyChannels(kernel) => vec![kernel.output],
        Kernel::BiasGradient(kernel) => vec![kernel.output, kernel.gradient],
        Kernel::Multiply(kernel) => vec![kernel.output],
        Kernel::Linear(kernel) => vec![kernel.logits],
        Kernel::CrossEntropy(kernel) => vec![kernel.loss, kernel.gradient],
        Kernel::LinearGradient(kernel) => kernel.feature_gradient.into_iter().chain([kernel.weight_gradient]).collect(),
        Kernel::Sgd(kernel) | Kernel::AdamW(AdamW(kernel)) => vec![kernel.parameters, kernel.momenta],
    }
}

impl Backend for Shadowed {
    fn allocate(&mut self, buffer: usize, element: Element, len: usize) -> Result<()> {
        self.elements.insert(buffer, element);
        self.pair.iter_mut().try_for_each(|backend| backend.allocate(buffer, element, len))
    }

    /// The reference gets the values as the tested back end rounded them.
    fn write(&mut self, span: Span, values: &[f32]) -> Result<()> {
        let [tested, reference] = &mut self.pair;
        tested.write(span, values)?;
        match self.elements[&span.buffer] {
            Element::Value => reference.write(span, &tested.read(span)?),
            _ => reference.write(span, values),
        }
    }

    fn write_bytes(&mut self, span: Span, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.pair.iter_mut().try_for_each(|backend| backend.write_bytes(span, fill))
    }

    fn read(&mut self, span: Span) -> Result<Vec<f32>> {
        self.pair[0].read(span)
    }

    fn filter_len(&self, conv: &Conv, purpose: Purpose) -> usize {
        self.pair[0].filter_len(conv, purpose).max(self.pair[1].filter_len(conv, purpose))
    }

    fn preferences(&self) -> Preferences {
        self.pair[0].preferences()
    }

    fn launch(&mut self, kernel: &Kernel) -> Result<()> {
        // This one writes only some channels, and the others may hold what each back end left there.
        if let Kernel::CopyChannels(copy) = kernel {
            let before = self.pair[1].read(copy.output)?;
            self.write(copy.output, &before)?;
        }
        self.pair[1].launch(kernel)?;
        let launched =
            self.pair[0].launch(kernel).and_then(|()| self.pair[0].wait()).map_err(|cause| cause.to_string());
        let mut findings: Vec<_> = launched.clone().err().map(Err).into_iter().collect();
        for span in results(kernel) {
            let wanted = self.pair[1].read(span)?;
            if launched.is_ok() {
                findings.push(Ok(relative_error(&self.pair[0].read(span)?, &wanted)));
            }
            self.write(span, &wanted)?;
        }
        // The receiver outlives this back end.
        findings.into_iter().for_each(|finding| drop(self.findings.send((kernel.name(), finding))));
        Ok(())
    }
}
