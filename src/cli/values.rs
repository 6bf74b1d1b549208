//! How the values of arguments are read.
//!
//! The enums mirror the library's, so that only `cli/` knows of clap. Their variants' comments are the help text.

use std::ops::RangeInclusive;

use clap::ValueEnum;

use crate::nn::bench::Work;
use crate::nn::model::Backbone;
use crate::record::protocol::Experiment;

/// A value of `--conditions`.
#[derive(Clone, Copy, ValueEnum)]
pub enum ExperimentValue {
    /// Each corpus alone, scored on itself and on every other
    RoundRobin,
    /// All but one corpus of a setting, scored on that one and on the other setting
    Settings,
    /// All corpora but the target; these cells decide the verdict
    LeaveOneOut,
}

impl From<ExperimentValue> for Experiment {
    fn from(value: ExperimentValue) -> Self {
        match value {
            ExperimentValue::RoundRobin => Self::RoundRobin,
            ExperimentValue::Settings => Self::Settings,
            ExperimentValue::LeaveOneOut => Self::LeaveOneOut,
        }
    }
}

/// A value of `--backbone`. Transformers are left out, since only their own files give their shape.
#[derive(Clone, Copy, ValueEnum)]
pub enum BackboneValue {
    /// Five convolutions, for the demo and for quick checks.
    Small,
    Resnet18,
    Resnet50,
    /// Caffe's ResNet-50, as cydonia999/VGGFace2-pytorch publishes it.
    Resnet50Vggface2,
    /// The same, as Samuel Albanie's `_dag` files publish it.
    Resnet50Vggface2Dag,
    /// facenet-pytorch's.
    InceptionResnetV1,
}

impl From<BackboneValue> for Backbone {
    fn from(value: BackboneValue) -> Self {
        match value {
            BackboneValue::Small => Self::Small,
            BackboneValue::Resnet18 => Self::Resnet18,
            BackboneValue::Resnet50 => Self::Resnet50,
            BackboneValue::Resnet50Vggface2 => Self::Resnet50Vggface2,
            BackboneValue::Resnet50Vggface2Dag => Self::Resnet50Vggface2Dag,
            BackboneValue::InceptionResnetV1 => Self::InceptionResnetV1,
        }
    }
}

/// What `bench` measures.
#[derive(Clone, Copy, ValueEnum)]
pub enum WorkValue {
    /// Gather, flip, forward, backward and update
    Train,
    /// Gather and forward, in evaluation mode
    Infer,
}

impl From<WorkValue> for Work {
    fn from(value: WorkValue) -> Self {
        match value {
            WorkValue::Train => Self::Train,
            WorkValue::Infer => Self::Infer,
        }
    }
}

/// The parser of a number that must lie in `range`.
pub fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| match text.parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ => Err(format!(
            "use a number from {} to {}",
            range.start(),
            range.end()
        )),
    }
}
