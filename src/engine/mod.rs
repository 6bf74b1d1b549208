//! The numerical engine: kernels as data, and the back ends that run them.
//!
//! A model compiles to a [`Program`], a list of [`Kernel`]s over planned buffers. A [`Backend`] only
//! holds buffers and runs kernels, so the forward and backward passes are written once for all devices.

#![expect(unsafe_code, reason = "the matrix kernels work through raw pointers")]

pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod device;
mod kernel;
mod memory;
pub mod profile;
mod shape;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};

pub use device::{Device, DeviceChoice, HeldFaces};
pub use kernel::*;
pub use memory::{Element, Machine, Span};
pub use shape::{Conv, Grid, Window};

use crate::util::error::{Error, Result};

/// Raised whenever a change alters any computed value, so that stored results are not reused.
pub const NUMERICS: u32 = 1;

/// A square grey face, and whether to mirror it.
pub type Face<'a> = (&'a [u8], bool);

/// Lays faces end to end in `bytes`.
pub fn copy_faces(faces: &[Face], mut bytes: &mut [u8]) {
    for &(face, mirror) in faces {
        let place = bytes
            .split_off_mut(..face.len())
            .expect("there is room for every face");
        place.copy_from_slice(face);
        if mirror {
            place
                .chunks_exact_mut(face.len().isqrt())
                .for_each(<[u8]>::reverse);
        }
    }
}

/// A device that holds buffers and runs kernels, in the order given.
pub trait Backend: Send {
    /// Replaces buffer number `buffer` with `len` zeros.
    fn allocate(&mut self, buffer: usize, element: Element, len: usize) -> Result<()>;
    fn write(&mut self, span: Span, values: &[f32]) -> Result<()>;
    /// Has `fill` write the span's bytes.
    fn write_bytes(&mut self, span: Span, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;
    /// Waits for earlier work, and returns the span's values.
    fn read(&mut self, span: Span) -> Result<Vec<f32>>;
    /// The same, for a span of bytes.
    fn read_bytes(&mut self, span: Span) -> Result<Vec<u8>>;
    /// The length of the buffer that [`Pack`] fills for this convolution.
    fn filter_len(&self, conv: &Conv, purpose: Purpose) -> usize;
    fn preferences(&self) -> Preferences;
    fn launch(&mut self, kernel: &Kernel) -> Result<()>;

    /// Lays faces end to end in a span of bytes.
    fn write_faces(&mut self, span: Span, faces: &[Face]) -> Result<()> {
        self.write_bytes(span, &mut |bytes| copy_faces(faces, bytes))
    }

    /// Waits for everything launched so far.
    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn run(&mut self, program: &Program) -> Result<()> {
        program
            .steps
            .iter()
            .try_for_each(|step| self.launch(&step.kernel))
    }
}

/// How a back end likes its work cut. None of it changes a result.
#[derive(Clone, Copy)]
pub struct Preferences {
    /// Channel counts that the compiler is free to pad are rounded up to a multiple of this.
    pub channel_multiple: usize,
    /// Inference takes a few images at a time through layers whose batch would hold more values than this.
    pub cached_values: usize,
}

/// Kernels to run in order.
pub struct Program {
    /// Tells programs apart, for a back end that records them.
    pub id: u64,
    pub steps: Vec<Step>,
}

pub struct Step {
    /// The layer that the kernel belongs to, for profiles and errors.
    pub layer: String,
    pub kernel: Kernel,
}

impl Step {
    /// Names this step's layer in its kernel's error.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("layer {}", self.layer))
    }
}

impl Default for Program {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            steps: Vec::new(),
        }
    }
}

impl Program {
    pub fn push(&mut self, layer: &str, kernel: impl Into<Kernel>) {
        self.steps.push(Step {
            layer: layer.to_owned(),
            kernel: kernel.into(),
        });
    }
}
