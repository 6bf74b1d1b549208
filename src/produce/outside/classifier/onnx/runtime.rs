//! Runs a model on the CPU, or on a GPU if ONNX Runtime was built with CUDA.

use ort::ep::{CUDA, ExecutionProvider};

use super::input::Feed;
use super::model::Model;
use super::output;
use crate::engine::Device;
use crate::produce::outside::classifier::{Forward, Runtime, RuntimeResult};
use crate::record::evidence::DeviceKind;

/// A model's own nodes decide its precision, and the tool does not read them.
const PRECISION: &str = "as exported";

/// A model, with how to feed it and where to read its scores.
pub struct OnnxRuntime {
    model: Model,
    feed: Feed,
    output: String,
    has_cuda: bool,
}

impl OnnxRuntime {
    /// `output` names one of the model's outputs.
    pub fn new(model: Model, feed: Feed, output: String) -> ort::Result<Self> {
        Ok(Self {
            model,
            feed,
            output,
            has_cuda: CUDA::is_available()?,
        })
    }
}

impl Runtime for OnnxRuntime {
    fn start(&self, device: Device) -> RuntimeResult<Forward<'_>> {
        let mut session = self.model.session(device.gpu().map(|gpu| gpu.number))?;
        Ok(Box::new(move |values| {
            let outputs = session.run(ort::inputs![self.feed.tensor(values)?])?;
            output::scores(&outputs[self.output.as_str()], self.feed.batch_size)
        }))
    }

    fn batch_size(&self) -> usize {
        self.feed.batch_size
    }

    fn why_no_gpu(&self) -> Option<&'static str> {
        let cause =
            "this ONNX Runtime has no CUDA; `pip install onnxruntime-gpu` gives one that has";
        (!self.has_cuda).then_some(cause)
    }

    fn device_kind(&self, device: Device) -> DeviceKind {
        let device = match device.gpu() {
            Some(gpu) => format!("cuda ({}, ONNX Runtime {})", gpu.name, build()),
            None => device.kind().into(),
        };
        DeviceKind {
            device,
            precision: PRECISION.into(),
        }
    }
}

/// The commit that the library was built from, which decides its kernels.
fn build() -> &'static str {
    let mut facts = ort::info().split(',');
    let commit = facts.find_map(|fact| fact.trim().strip_prefix("git-commit-id="));
    commit.unwrap_or("of an unknown build")
}
