//! A model in ONNX, run by ONNX Runtime, which is loaded only when it is needed.

mod external_data;
mod input;
mod layout;
mod model;
mod output;
mod runtime;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use ort::environment::Environment;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::input::Input;
use self::layout::Layout;
use self::model::Model;
use self::runtime::OnnxRuntime;
use super::preprocessing::{Channels, Preprocessing, Resize};
use super::saved::Config;
use super::{Classifier, preprocessor};
use crate::data::resample::Filter;
use crate::nn::weights::Published;
use crate::util::error::{Error, InFile, Result};
use crate::util::toml_table::TomlTable;

/// What Optimum calls the model in the folder that it writes.
const EXPORTED_MODEL: &str = "model.onnx";

/// The keys that say what to run.
#[derive(Deserialize)]
struct Settings {
    /// A file, or a folder that Optimum wrote.
    model: PathBuf,
    /// ONNX Runtime's shared library.
    runtime: Option<PathBuf>,
    /// The order of the input's axes, where the model does not tell.
    layout: Option<Layout>,
    /// Which of several outputs holds the scores.
    output_name: Option<String>,
}

impl Settings {
    const NAMES: [&str; 4] = ["model", "runtime", "layout", "output_name"];
}

/// The other keys, for a file. What it does not record has no default: a wrong guess would load, and give wrong answers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileKeys {
    size: Option<usize>,
    channels: Channels,
    mean: Vec<f32>,
    deviation: Vec<f32>,
    #[serde(default)]
    filter: Filter,
    classes: Vec<String>,
    output: Output,
}

/// The other keys, for a folder, whose own files say all the rest.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FolderKeys {
    /// In place of the model's own names.
    classes: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Logits,
    Probabilities,
}

/// A model, with what it takes and what it gives.
struct Described {
    model: Model,
    input: Input,
    preprocessing: Preprocessing,
    classes: Vec<String>,
    output: Output,
}

/// Reads the keys of `kind = "onnx"`, and the model that they name.
pub fn load(mut keys: TomlTable) -> Result<Classifier> {
    let path = keys.path;
    let folder = keys.folder();
    let settings: Settings = keys.part(&Settings::NAMES)?;
    let library = match &settings.runtime {
        Some(runtime) => std::path::absolute(folder.join(runtime)).in_file(path)?,
        None => default_library(),
    };
    let open = |file: &Path| Model::read(file, load_library(&library, path)?);
    let place = folder.join(&settings.model);
    let described = if place.is_dir() {
        let keys: FolderKeys = keys.rest()?;
        keys.describe(
            open(&place.join(EXPORTED_MODEL))?,
            place,
            settings.layout,
            path,
        )?
    } else {
        // A folder that is missing must not be taken for a file that lacks its keys.
        std::fs::metadata(&place).in_file(&place)?;
        let keys: FileKeys = keys.rest()?;
        keys.describe(open(&place)?, settings.layout, path)?
    };
    described.into_classifier(settings.output_name, path)
}

impl FileKeys {
    fn describe(self, model: Model, layout: Option<Layout>, path: &Path) -> Result<Described> {
        let input = Input::read(&model.inputs, self.mean.len(), layout).in_file(path)?;
        let width = resolve_size(input.width(), self.size, path)?;
        let height = resolve_size(input.height(), self.size, path)?;
        let preprocessing = Preprocessing {
            size: [width, height],
            resize: Resize::Exactly([width, height]),
            filter: self.filter,
            channels: self.channels,
            mean: self.mean,
            deviation: self.deviation,
            channels_last: input.has_channels_last(),
        };
        Ok(Described {
            model,
            input,
            preprocessing,
            classes: self.classes,
            output: self.output,
        })
    }
}

impl FolderKeys {
    fn describe(
        self,
        model: Model,
        folder: PathBuf,
        layout: Option<Layout>,
        path: &Path,
    ) -> Result<Described> {
        let published = Published::in_folder(folder)?;
        let config = Config::read(&published)?;
        let mut preprocessing = preprocessor::read(&published.preprocessor()?, &config)?;
        let input = Input::read(&model.inputs, config.channels(), layout).in_file(path)?;
        preprocessing.channels_last = input.has_channels_last();
        Ok(Described {
            model,
            input,
            preprocessing,
            classes: config.classes(self.classes, path)?,
            output: Output::Logits,
        })
    }
}

impl Described {
    fn into_classifier(self, output_name: Option<String>, path: &Path) -> Result<Classifier> {
        self.preprocessing.check(path)?;
        let feed = self.input.feed(&self.preprocessing).in_file(path)?;
        let output = output::choose(&self.model, &feed, output_name, self.classes.len());
        let output = output.in_file(path)?;
        let mut settings = json!({
            "model": format!("sha256:{}", self.model.digest()),
            "preprocessing": self.preprocessing,
            "classes": self.classes,
            "output": self.output,
        });
        if self.model.outputs.len() > 1 {
            settings["output_name"] = json!(output);
        }
        let classifier = Classifier {
            settings,
            source: None,
            classes: self.classes,
            gives_logits: self.output == Output::Logits,
            preprocessing: self.preprocessing,
            runtime: Box::new(OnnxRuntime::new(self.model, feed, output).in_file(path)?),
        };
        classifier.checked(path)
    }
}

fn default_library() -> PathBuf {
    match std::env::var_os("ORT_DYLIB_PATH") {
        Some(library) => library.into(),
        None => format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}").into(),
    }
}

fn load_library(library: &Path, candidate: &Path) -> Result<Environment> {
    let remedy =
        "run `pip install onnxruntime`, and set `runtime` to the library in its `capi` folder";
    let builder = ort::init_from(library)
        .map_err(|cause| Error::in_file(candidate, format!("{cause}; {remedy}")))?;
    builder.with_telemetry(false).build().in_file(candidate)
}

/// The input's width or height: the model's own, or the candidate's `size` where the model leaves it open.
fn resolve_size(in_model: Option<usize>, given: Option<usize>, candidate: &Path) -> Result<usize> {
    let Some(size) = in_model else {
        let cause = "the model takes any size, so give `size`";
        return given.ok_or_else(|| Error::in_file(candidate, cause));
    };
    if given.is_some_and(|given| given != size) {
        let cause = format!("the model takes a side of {size}; remove `size`");
        return Err(Error::in_file(candidate, cause));
    }
    Ok(size)
}
