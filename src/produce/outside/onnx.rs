//! A model in ONNX, run by ONNX Runtime, which is loaded when it is needed.

use std::path::PathBuf;
use std::sync::Arc;

use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::Tensor;
use serde::Deserialize;
use serde_json::json;

use super::classifier::{Channels, Classifier, Lane, Outcome, Preprocessing, Resize, Runtime};
use crate::data::resample::Filter;
use crate::nn::weights;
use crate::util::digest::Digest;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;
use crate::util::toml_table::TomlTable;

/// Nothing that the file does not record has a default: a wrong guess would load, and give wrong answers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    model: PathBuf,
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

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Logits,
    Probabilities,
}

struct Onnx {
    model: Vec<u8>,
    /// The weights that PyTorch's exporter writes beside a model, and their file's name.
    data: Option<(PathBuf, Arc<[u8]>)>,
    shape: Vec<i64>,
    environment: Environment,
}

impl Onnx {
    /// From the bytes that were hashed, so the model can read no other file.
    fn session(&self, level: GraphOptimizationLevel) -> Outcome<Session> {
        let mut builder = Session::builder(&self.environment)?
            .with_intra_threads(rayon::current_num_threads())?
            .with_optimization_level(level)?;
        if let Some((name, bytes)) = &self.data {
            builder = builder.with_external_initializer_file_in_memory(name, bytes.clone())?;
        }
        Ok(builder.commit_from_memory(&self.model)?)
    }
}

impl Runtime for Onnx {
    fn lane(&self) -> Outcome<Lane<'_>> {
        let mut session = self.session(GraphOptimizationLevel::All)?;
        Ok(Box::new(move |values| {
            let input = Tensor::from_array((self.shape.clone(), values))?;
            Ok(session.run(ort::inputs![input])?[0]
                .try_extract_tensor()?
                .1
                .to_vec())
        }))
    }
}

pub fn load(keys: TomlTable) -> Result<Classifier> {
    let (path, folder) = (keys.path, keys.folder());
    let Settings {
        model,
        runtime,
        size,
        channels,
        mean,
        deviation,
        filter,
        classes,
        output,
    } = keys.rest()?;
    let library = runtime
        .map(|runtime| std::path::absolute(folder.join(runtime)).in_file(path))
        .transpose()?;
    let library = library
        .or_else(|| std::env::var_os("ORT_DYLIB_PATH").map(PathBuf::from))
        .unwrap_or_else(|| {
            format!(
                "{}onnxruntime{}",
                std::env::consts::DLL_PREFIX,
                std::env::consts::DLL_SUFFIX
            )
            .into()
        });
    let remedy =
        "run `pip install onnxruntime`, and set `runtime` to the library in its `capi` folder";
    let environment = ort::init_from(library)
        .map_err(|cause| Error::in_file(path, format!("{cause}; {remedy}")))?;
    let environment = environment.with_telemetry(false).build().in_file(path)?;

    let model = folder.join(model);
    let (read, beside) = (
        |path| files::read(path, weights::LIMIT).in_file(path),
        model.with_added_extension("data"),
    );
    let data = beside.exists().then(|| read(&beside)).transpose()?;
    let data = data.map(|bytes| {
        (
            beside.file_name().unwrap_or_default().into(),
            Arc::from(bytes),
        )
    });
    let mut onnx = Onnx {
        model: read(&model)?,
        data,
        shape: Vec::new(),
        environment,
    };
    let digest = Digest::of_parts(
        [&onnx.model[..]]
            .into_iter()
            .chain(onnx.data.as_ref().map(|data| &*data.1)),
    );
    // Only to read its shapes.
    let session = onnx
        .session(GraphOptimizationLevel::Disable)
        .in_file(&model)?;
    let shapes: Vec<_> = session
        .inputs()
        .iter()
        .map(|input| input.dtype().tensor_shape().map(|shape| shape.to_vec()))
        .collect();
    let (channels_last, count, sides) = match (&shapes[..], session.outputs().len()) {
        ([Some(shape)], 1) => match shape[..] {
            [-1 | 1, count @ (1 | 3), height, width] if ![1, 3].contains(&width) => {
                (false, count, [width, height])
            }
            [-1 | 1, height, width, count @ (1 | 3)] if ![1, 3].contains(&height) => {
                (true, count, [width, height])
            }
            _ => {
                return Err(Error::in_file(
                    &model,
                    format!("its input, {shape:?}, is not one picture of 1 or 3 channels"),
                ));
            }
        },
        _ => {
            return Err(Error::in_file(
                &model,
                "it must have one input and one output",
            ));
        }
    };
    let side = |side: i64| match (usize::try_from(side), size) {
        (Ok(side), _) if size.is_none_or(|size| size == side) => Ok(side),
        (Ok(side), _) => Err(Error::in_file(
            path,
            format!("the model takes a side of {side}; remove `size`"),
        )),
        (Err(_), size) => {
            size.ok_or_else(|| Error::in_file(path, "the model takes any size, so give `size`"))
        }
    };
    let size = [side(sides[0])?, side(sides[1])?];
    if [mean.len(), deviation.len()] != [count as usize; 2]
        || (count == 1 && channels != Channels::Grey)
    {
        let cause = format!(
            "the model has {count} channels; `channels`, `mean` and `deviation` must agree with that"
        );
        return Err(Error::in_file(path, cause));
    }
    let [width, height] = size.map(|side| side as i64);
    onnx.shape = if channels_last {
        vec![1, height, width, count]
    } else {
        vec![1, count, height, width]
    };
    let preprocessing = Preprocessing {
        size,
        resize: Resize::Exactly(size),
        filter,
        channels,
        mean,
        deviation,
        channels_last,
    };
    let settings = json!({"model": format!("sha256:{digest}"), "preprocessing": preprocessing, "classes": classes, "output": output});
    Classifier {
        settings,
        classes,
        gives_logits: output == Output::Logits,
        preprocessing,
        runtime: Box::new(onnx),
    }
    .checked()
    .in_file(path)
}
