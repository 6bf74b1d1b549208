//! A model's files in memory, and the sessions that are made of them.

use std::path::Path;
use std::sync::Arc;

use ort::environment::Environment;
use ort::ep::cuda::{CUDA, ConvAlgorithmSearch};
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::value::{Outlet, ValueType};

use super::external_data;
use crate::nn::weights;
use crate::produce::outside::classifier::RuntimeResult;
use crate::util::digest::Digest;
use crate::util::error::{InFile, Result};
use crate::util::files;

/// A model that ONNX Runtime can load.
pub struct Model {
    bytes: Vec<u8>,
    external_data: Vec<ExternalData>,
    environment: Environment,
    /// The name and the type of each input.
    pub inputs: Vec<(String, ValueType)>,
    /// The name and the type of each output.
    pub outputs: Vec<(String, ValueType)>,
}

/// A file of weights that a model refers to.
struct ExternalData {
    /// As the model spells it.
    file_name: String,
    bytes: Arc<[u8]>,
}

impl Model {
    /// Reads a model, and every file that it refers to.
    pub fn read(path: &Path, environment: Environment) -> Result<Self> {
        let bytes = files::read(path, weights::LIMIT).in_file(path)?;
        let mut external_data = Vec::new();
        for file_name in external_data::locations(&bytes).in_file(path)? {
            let data_path = files::folder_of(path).join(&file_name);
            let bytes = files::read(&data_path, weights::LIMIT).in_file(&data_path)?;
            external_data.push(ExternalData {
                file_name,
                bytes: bytes.into(),
            });
        }
        let mut model = Self {
            bytes,
            external_data,
            environment,
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        let session = model.unoptimised_session().in_file(path)?;
        let describe = |outlet: &Outlet| (outlet.name().to_owned(), outlet.dtype().clone());
        model.inputs = session.inputs().iter().map(describe).collect();
        model.outputs = session.outputs().iter().map(describe).collect();
        Ok(model)
    }

    /// Of the model and all its external data.
    pub fn digest(&self) -> Digest {
        match &self.external_data[..] {
            [] => Digest::of(&self.bytes),
            [data] => Digest::of_parts([&self.bytes[..], &data.bytes[..]]),
            several => {
                let digests = several.iter().map(|data| Digest::of(&data.bytes));
                Digest::of_value(&(Digest::of(&self.bytes), Vec::from_iter(digests)))
            }
        }
    }

    /// A session that starts quickly, for looking at the model.
    pub fn unoptimised_session(&self) -> RuntimeResult<Session> {
        let mut builder = self.builder(GraphOptimizationLevel::Disable)?;
        Ok(builder.commit_from_memory(&self.bytes)?)
    }

    /// A session on the GPU with this number, or on the CPU.
    pub fn session(&self, gpu: Option<usize>) -> RuntimeResult<Session> {
        let mut builder = self.builder(GraphOptimizationLevel::All)?;
        let Some(number) = gpu else {
            return Ok(builder.commit_from_memory(&self.bytes)?);
        };
        self.session_on_gpu(builder, number).map_err(|cause| {
            let remedy = "install the CUDA and cuDNN that it was built for, or use `--device cpu`";
            format!("ONNX Runtime cannot run it on GPU {number}: {cause}; {remedy}").into()
        })
    }

    /// By default, ONNX Runtime would round products to 10 bits, choose algorithms by timing them, and use the CPU
    /// if the GPU does not start.
    fn session_on_gpu(&self, builder: SessionBuilder, number: usize) -> RuntimeResult<Session> {
        let cuda = CUDA::default()
            .with_device_id(number.try_into()?)
            .with_tf32(false)
            .with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic);
        let mut builder = builder
            .with_deterministic_compute(true)?
            .with_execution_providers([cuda.build().error_on_failure()])?;
        Ok(builder.commit_from_memory(&self.bytes)?)
    }

    /// A session is made from the bytes that were hashed, so the model can read no other file.
    fn builder(&self, level: GraphOptimizationLevel) -> RuntimeResult<SessionBuilder> {
        let mut builder = Session::builder(&self.environment)?
            .with_intra_threads(rayon::current_num_threads())?
            .with_optimization_level(level)?;
        for data in &self.external_data {
            builder = builder
                .with_external_initializer_file_in_memory(&data.file_name, data.bytes.clone())?;
        }
        Ok(builder)
    }
}
