//! A model in ONNX, run by ONNX Runtime, which is loaded only when it is needed.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::Tensor;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::preprocessing::{Channels, Preprocessing, Resize};
use super::{Classifier, Forward, Runtime, RuntimeResult, onnx_data};
use crate::data::resample::Filter;
use crate::nn::weights;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;
use crate::util::toml_table::TomlTable;

/// What the model's file does not record has no default: a wrong guess would load, and give wrong answers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    model: PathBuf,
    /// ONNX Runtime's shared library.
    runtime: Option<PathBuf>,
    size: Option<usize>,
    channels: Channels,
    mean: Vec<f32>,
    deviation: Vec<f32>,
    #[serde(default)]
    filter: Filter,
    classes: Vec<String>,
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Logits,
    Probabilities,
}

/// Reads the keys of `kind = "onnx"`, and the model that they name.
pub fn load(keys: TomlTable) -> Result<Classifier> {
    let path = keys.path;
    let folder = keys.folder();
    let settings: Settings = keys.rest()?;
    let library = match &settings.runtime {
        Some(runtime) => std::path::absolute(folder.join(runtime)).in_file(path)?,
        None => default_library(),
    };
    let environment = load_library(library, path)?;

    let model_path = folder.join(&settings.model);
    let model = Model::read(&model_path, environment)?;
    let input = model.input(&model_path)?;
    let width = resolve_size(input.width, settings.size, path)?;
    let height = resolve_size(input.height, settings.size, path)?;
    check_channels(&settings, input.channels as usize, path)?;

    let preprocessing = Preprocessing {
        size: [width, height],
        resize: Resize::Exactly([width, height]),
        filter: settings.filter,
        channels: settings.channels,
        mean: settings.mean,
        deviation: settings.deviation,
        channels_last: input.channels_last,
    };
    let shape = if input.channels_last {
        vec![1, height as i64, width as i64, input.channels]
    } else {
        vec![1, input.channels, height as i64, width as i64]
    };
    let classifier = Classifier {
        settings: json!({
            "model": format!("sha256:{}", model.digest()),
            "preprocessing": preprocessing,
            "classes": settings.classes,
            "output": settings.output,
        }),
        source: None,
        classes: settings.classes,
        gives_logits: settings.output == Output::Logits,
        preprocessing,
        runtime: Box::new(OnnxRuntime { model, shape }),
    };
    classifier.checked(path)
}

fn default_library() -> PathBuf {
    match std::env::var_os("ORT_DYLIB_PATH") {
        Some(library) => library.into(),
        None => format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}").into(),
    }
}

fn load_library(library: PathBuf, candidate: &Path) -> Result<Environment> {
    let remedy =
        "run `pip install onnxruntime`, and set `runtime` to the library in its `capi` folder";
    let builder = ort::init_from(library)
        .map_err(|cause| Error::in_file(candidate, format!("{cause}; {remedy}")))?;
    builder.with_telemetry(false).build().in_file(candidate)
}

/// The input's width or height: the model's own, or the candidate's `size` where the model leaves it open.
fn resolve_size(in_model: i64, given: Option<usize>, candidate: &Path) -> Result<usize> {
    let Ok(size) = usize::try_from(in_model) else {
        let cause = "the model takes any size, so give `size`";
        return given.ok_or_else(|| Error::in_file(candidate, cause));
    };
    if given.is_some_and(|given| given != size) {
        let cause = format!("the model takes a side of {size}; remove `size`");
        return Err(Error::in_file(candidate, cause));
    }
    Ok(size)
}

fn check_channels(settings: &Settings, count: usize, candidate: &Path) -> Result<()> {
    let scales_agree = settings.mean.len() == count && settings.deviation.len() == count;
    let colours_agree = count != 1 || settings.channels == Channels::Grey;
    if scales_agree && colours_agree {
        return Ok(());
    }
    let cause = format!(
        "the model has {count} channels; `channels`, `mean` and `deviation` must agree with that"
    );
    Err(Error::in_file(candidate, cause))
}

/// A model's files, in memory.
struct Model {
    bytes: Vec<u8>,
    external_data: Vec<ExternalData>,
    environment: Environment,
}

/// A file of weights that a model refers to.
struct ExternalData {
    /// As the model spells it.
    file_name: String,
    bytes: Arc<[u8]>,
}

/// The shape of a model's input. A negative width or height stands for any.
struct InputShape {
    channels: i64,
    width: i64,
    height: i64,
    channels_last: bool,
}

impl Model {
    fn read(path: &Path, environment: Environment) -> Result<Self> {
        let bytes = files::read(path, weights::LIMIT).in_file(path)?;
        let mut external_data = Vec::new();
        for file_name in onnx_data::locations(&bytes).in_file(path)? {
            let data_path = files::folder_of(path).join(&file_name);
            let bytes = files::read(&data_path, weights::LIMIT).in_file(&data_path)?;
            external_data.push(ExternalData {
                file_name,
                bytes: bytes.into(),
            });
        }
        Ok(Self {
            bytes,
            external_data,
            environment,
        })
    }

    /// Of the model and all its external data.
    fn digest(&self) -> Digest {
        match &self.external_data[..] {
            [] => Digest::of(&self.bytes),
            [data] => Digest::of_parts([&self.bytes[..], &data.bytes[..]]),
            several => {
                let digests = several.iter().map(|data| Digest::of(&data.bytes));
                Digest::of_value(&(Digest::of(&self.bytes), Vec::from_iter(digests)))
            }
        }
    }

    /// A session is made from the bytes that were hashed, so the model can read no other file.
    fn session(&self, level: GraphOptimizationLevel) -> RuntimeResult<Session> {
        let mut builder = Session::builder(&self.environment)?
            .with_intra_threads(rayon::current_num_threads())?
            .with_optimization_level(level)?;
        for data in &self.external_data {
            builder = builder
                .with_external_initializer_file_in_memory(&data.file_name, data.bytes.clone())?;
        }
        Ok(builder.commit_from_memory(&self.bytes)?)
    }

    /// The shape of its one input, which must be a single picture.
    fn input(&self, path: &Path) -> Result<InputShape> {
        let session = self
            .session(GraphOptimizationLevel::Disable)
            .in_file(path)?;
        let shape = match (session.inputs(), session.outputs().len()) {
            ([input], 1) => input.dtype().tensor_shape().map(|shape| shape.to_vec()),
            _ => None,
        };
        let Some(shape) = shape else {
            return Err(Error::in_file(
                path,
                "it must have one input and one output",
            ));
        };
        InputShape::of_picture(&shape).ok_or_else(|| {
            let cause = format!("its input, {shape:?}, is not one picture of 1 or 3 channels");
            Error::in_file(path, cause)
        })
    }
}

impl InputShape {
    /// Reads a batch of one picture or of any number, with its channels first or last.
    fn of_picture(shape: &[i64]) -> Option<Self> {
        let could_be_channels = |len: i64| len == 1 || len == 3;
        let [-1 | 1, first, middle, last] = *shape else {
            return None;
        };
        match (could_be_channels(first), could_be_channels(last)) {
            (true, false) => Some(Self {
                channels: first,
                height: middle,
                width: last,
                channels_last: false,
            }),
            (false, true) => Some(Self {
                height: first,
                width: middle,
                channels: last,
                channels_last: true,
            }),
            _ => None,
        }
    }
}

struct OnnxRuntime {
    model: Model,
    /// Of the input, for one picture.
    shape: Vec<i64>,
}

impl Runtime for OnnxRuntime {
    fn start(&self) -> RuntimeResult<Forward<'_>> {
        let mut session = self.model.session(GraphOptimizationLevel::All)?;
        Ok(Box::new(move |values| {
            let input = Tensor::from_array((self.shape.clone(), values))?;
            let outputs = session.run(ort::inputs![input])?;
            let (_, scores) = outputs[0].try_extract_tensor()?;
            Ok(scores.to_vec())
        }))
    }
}
