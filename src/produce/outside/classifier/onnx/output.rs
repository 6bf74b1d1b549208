//! Finds the output that holds a model's scores, and reads it.

use half::{bf16, f16};
use ort::value::{DynValue, TensorElementType};

use super::input::Feed;
use super::model::Model;
use crate::produce::outside::classifier::RuntimeResult;
use crate::util::events;

/// The most outputs that a message lists.
const MAX_LISTED: usize = 12;

/// The name of the output with the scores: the one that is `wanted`, the only one, or the only one that has a number
/// for each class.
pub fn choose(
    model: &Model,
    feed: &Feed,
    wanted: Option<String>,
    classes: usize,
) -> RuntimeResult<String> {
    let names: Vec<_> = model
        .outputs
        .iter()
        .map(|(name, _)| name.as_str())
        .collect();
    match (wanted, &names[..]) {
        (Some(wanted), _) if names.contains(&wanted.as_str()) => Ok(wanted),
        (Some(wanted), _) => {
            Err(format!("the model has no output `{wanted}`, only {}", list(&names)).into())
        }
        (None, [only]) => Ok((*only).to_owned()),
        (None, _) => only_one_that_fits(model, feed, &names, classes),
    }
}

/// An exporter may leave an output's axes open, so the model is run to see them.
fn only_one_that_fits(
    model: &Model,
    feed: &Feed,
    names: &[&str],
    classes: usize,
) -> RuntimeResult<String> {
    let mut session = model.unoptimised_session()?;
    let outputs = session.run(ort::inputs![feed.blank()?])?;
    let fits = |name: &&str| {
        let shape = outputs[*name].dtype().tensor_shape();
        shape.is_some_and(|shape| shape.num_elements() == feed.batch_size * classes)
    };
    let fitting: Vec<_> = names.iter().copied().filter(fits).collect();
    let cause = match fitting[..] {
        [only] => {
            events::note(format_args!(
                "note: the scores are read from `{only}`, the model's only output of {classes} numbers"
            ));
            return Ok(only.to_owned());
        }
        [] => format!(
            "none of the model's outputs, {}, has {classes} scores",
            list(names)
        ),
        _ => format!(
            "the model's outputs {} each have {classes} numbers; set `output_name` to the one with the scores",
            list(&fitting)
        ),
    };
    Err(cause.into())
}

fn list(names: &[&str]) -> String {
    let quoted = |name| format!("`{name:.60}`");
    let mut listed: Vec<_> = names.iter().take(MAX_LISTED).map(quoted).collect();
    if names.len() > MAX_LISTED {
        listed.push("and more".into());
    }
    listed.join(", ")
}

/// The numbers of an output, picture by picture.
pub fn scores(output: &DynValue, batch_size: usize) -> RuntimeResult<Vec<f32>> {
    let Some(shape) = output.dtype().tensor_shape() else {
        return Err("the model's output is not a tensor of scores".into());
    };
    if batch_size > 1 && shape.first() != Some(&(batch_size as i64)) {
        let cause = format!(
            "the model takes {batch_size} pictures, and its output, {shape}, has no row for each"
        );
        return Err(cause.into());
    }
    Ok(match output.dtype().tensor_type() {
        Some(TensorElementType::Float32) => output.try_extract_tensor()?.1.to_vec(),
        Some(TensorElementType::Float64) => {
            as_floats(output.try_extract_tensor()?.1, |x: f64| x as f32)
        }
        Some(TensorElementType::Float16) => as_floats(output.try_extract_tensor()?.1, f16::to_f32),
        Some(TensorElementType::Bfloat16) => {
            as_floats(output.try_extract_tensor()?.1, bf16::to_f32)
        }
        _ => {
            return Err(
                "the model's output is not of floats; export it with its scores in floats".into(),
            );
        }
    })
}

fn as_floats<T: Copy>(values: &[T], convert: fn(T) -> f32) -> Vec<f32> {
    values.iter().copied().map(convert).collect()
}
