//! A list of kernels, which is what a model compiles to.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Kernel;
use crate::util::error::Error;

/// Kernels to run in order.
pub struct Program {
    /// Tells programs apart, for a back end that records them.
    pub id: u64,
    /// In the order in which they run.
    pub steps: Vec<Step>,
}

/// One kernel of a program.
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
    /// Adds a kernel of `layer` at the end.
    pub fn push(&mut self, layer: &str, kernel: impl Into<Kernel>) {
        self.steps.push(Step {
            layer: layer.to_owned(),
            kernel: kernel.into(),
        });
    }
}
