//! A back end that times another's kernels, one by one.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::{Backend, Conv, Element, Face, Kernel, Preferences, Program, Purpose, Span};
use crate::util::error::Result;

/// How long one step of a program took.
pub struct Timing {
    pub layer: String,
    pub kernel: &'static str,
    pub time: Duration,
}

/// Runs programs on `inner`, waits after each step, and sends its time to `timings`.
pub struct Profiled {
    pub inner: Box<dyn Backend>,
    pub timings: Sender<Timing>,
}

impl Backend for Profiled {
    fn allocate(&mut self, buffer: usize, element: Element, len: usize) -> Result<()> {
        self.inner.allocate(buffer, element, len)
    }

    fn write(&mut self, span: Span, values: &[f32]) -> Result<()> {
        self.inner.write(span, values)
    }

    fn write_bytes(&mut self, span: Span, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.inner.write_bytes(span, fill)
    }

    fn read(&mut self, span: Span) -> Result<Vec<f32>> {
        self.inner.read(span)
    }

    fn read_bytes(&mut self, span: Span) -> Result<Vec<u8>> {
        self.inner.read_bytes(span)
    }

    fn write_faces(&mut self, span: Span, faces: &[Face]) -> Result<()> {
        self.inner.write_faces(span, faces)
    }

    fn filter_len(&self, conv: &Conv, purpose: Purpose) -> usize {
        self.inner.filter_len(conv, purpose)
    }

    fn preferences(&self) -> Preferences {
        self.inner.preferences()
    }

    fn launch(&mut self, kernel: &Kernel) -> Result<()> {
        self.inner.launch(kernel)
    }

    fn wait(&mut self) -> Result<()> {
        self.inner.wait()
    }

    fn run(&mut self, program: &Program) -> Result<()> {
        // The batch's copy is no part of the first kernel's time.
        self.wait()?;
        for step in &program.steps {
            let start = Instant::now();
            self.launch(&step.kernel)
                .and_then(|()| self.wait())
                .map_err(|error| step.blame(error))?;
            // Whoever asked for timings may have stopped listening.
            let _ = self.timings.send(Timing {
                layer: step.layer.clone(),
                kernel: step.kernel.name(),
                time: start.elapsed(),
            });
        }
        Ok(())
    }
}
