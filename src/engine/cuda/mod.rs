//! The CUDA back end: bf16 activations, f32 parameters and statistics.
//!
//! A back end has a stream of its own, so fits can share a GPU. A program runs kernel by kernel once, which
//! makes its plans, and from then on as a recorded graph. Algorithms are chosen by the libraries' heuristics
//! and never by timing, so a rerun on the same kind of GPU repeats every bit.

mod cards;
mod convolution;
mod launch;
mod matmul;
mod products;
mod staging;

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUresult, CUstreamCaptureMode};
use cudarc::driver::{CudaFunction, CudaGraph, CudaModule, CudaSlice, CudaStream, DevicePtr, DriverError};
use half::bf16;

pub use self::cards::{Card, cards, compile, has_gpu};
use self::convolution::Cudnn;
use self::matmul::Blas;
use self::staging::Staging;
use super::{Backend, Conv, Element, Kernel, Preferences, Program, Purpose, Span};
use crate::error::{Error, Result};

/// For the libraries' algorithms.
const WORKSPACE_BYTES: usize = 512 << 20;
/// For what one of our kernels hands to the next: partial sums, a bias or a weight gradient in bf16.
const SPARE_BYTES: usize = 32 << 20;

/// An address on the device, where 0 is none.
type Address = u64;

impl From<DriverError> for Error {
    fn from(cause: DriverError) -> Self {
        Self::Incomplete(match cause.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                "the GPU is out of memory; stop what else runs on it, use a larger one, or lower the recipe's `batch_size`".into()
            }
            code => format!("the GPU failed with {code:?}; check it with `fer-audit doctor`"),
        })
    }
}

pub struct Cuda {
    /// `None` for a program that has run once and is not yet recorded.
    graphs: HashMap<u64, Option<CudaGraph>>,
    cudnn: Cudnn,
    blas: Blas,
    staging: Staging,
    functions: HashMap<&'static str, CudaFunction>,
    module: Arc<CudaModule>,
    buffers: HashMap<usize, (CudaSlice<u8>, Element)>,
    /// The workspace, then the spare bytes.
    scratch: CudaSlice<u8>,
    stream: Arc<CudaStream>,
}

// SAFETY: the libraries' handles may move between threads, and `&mut self` keeps each to one at a time.
unsafe impl Send for Cuda {}

impl Cuda {
    pub fn open(card: &Card) -> Result<Self> {
        let stream = card.context.new_stream()?;
        let scratch = stream.alloc_zeros(WORKSPACE_BYTES + SPARE_BYTES)?;
        let workspace = scratch.device_ptr(&stream).0;
        Ok(Self {
            graphs: HashMap::new(),
            cudnn: Cudnn::new(&stream, workspace)?,
            blas: Blas::new(&stream, workspace)?,
            staging: Staging::default(),
            functions: HashMap::new(),
            module: card.module.clone(),
            buffers: HashMap::new(),
            scratch,
            stream,
        })
    }

    fn address(&self, span: Span) -> Address {
        let (buffer, element) = &self.buffers[&span.buffer];
        buffer.device_ptr(&self.stream).0 + (span.start * width(*element)) as u64
    }

    fn spare(&self, bytes: usize) -> Address {
        assert!(bytes <= SPARE_BYTES, "no layer is this large");
        self.scratch.device_ptr(&self.stream).0 + WORKSPACE_BYTES as u64
    }

    fn launch_all(&mut self, program: &Program) -> Result<()> {
        program.steps.iter().try_for_each(|step| self.launch(&step.kernel))
    }
}

fn width(element: Element) -> usize {
    match element {
        Element::Byte => 1,
        Element::Value => 2,
        Element::Float => 4,
    }
}

impl Backend for Cuda {
    fn allocate(&mut self, buffer: usize, element: Element, len: usize) -> Result<()> {
        if self.buffers.contains_key(&buffer) {
            // Recorded graphs hold the old address.
            self.stream.synchronize()?;
            self.graphs.clear();
            self.buffers.remove(&buffer);
        }
        self.buffers.insert(buffer, (self.stream.alloc_zeros((len * width(element)).max(16))?, element));
        Ok(())
    }

    fn write(&mut self, span: Span, values: &[f32]) -> Result<()> {
        if self.buffers[&span.buffer].1 == Element::Float {
            return self.write_bytes(span, &mut |bytes| bytes.copy_from_slice(bytemuck::cast_slice(values)));
        }
        self.write_bytes(span, &mut |bytes| {
            bytes
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(values)
                .for_each(|(place, &value)| *place = bf16::from_f32(value).to_le_bytes());
        })
    }

    fn write_bytes(&mut self, span: Span, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let (buffer, element) = self.buffers.get_mut(&span.buffer).expect("buffers are allocated before use");
        let mut place = buffer.slice_mut(span.start * width(*element)..span.range().end * width(*element));
        self.staging.send(&self.stream, &mut place, fill)
    }

    fn read(&mut self, span: Span) -> Result<Vec<f32>> {
        let (buffer, element) = &self.buffers[&span.buffer];
        let bytes =
            self.stream.clone_dtoh(&buffer.slice(span.start * width(*element)..span.range().end * width(*element)))?;
        self.stream.synchronize()?;
        Ok(match element {
            Element::Float => bytemuck::pod_collect_to_vec(&bytes),
            _ => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).to_f32()).collect(),
        })
    }

    fn filter_len(&self, conv: &Conv, _: Purpose) -> usize {
        conv.weights_len()
    }

    fn preferences(&self) -> Preferences {
        Preferences { channel_multiple: 8, cached_values: usize::MAX }
    }

    fn launch(&mut self, kernel: &Kernel) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        self.dispatch(kernel)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }

    fn run(&mut self, program: &Program) -> Result<()> {
        let graph = match self.graphs.remove(&program.id) {
            None => self.launch_all(program).map(|()| None)?,
            Some(Some(graph)) => Some(graph),
            Some(None) => {
                // Relaxed, because other fits go on allocating and waiting on their own streams.
                self.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
                let recorded = self.launch_all(program);
                let graph =
                    self.stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
                recorded?;
                graph?
            }
        };
        graph.as_ref().map(CudaGraph::launch).transpose()?;
        self.graphs.insert(program.id, graph);
        Ok(())
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Nothing may be freed under a running kernel. A failure here has already been reported.
        let _ = self.stream.synchronize();
    }
}
