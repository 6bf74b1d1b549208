//! What a model's input is: the lengths of its axes, and the type of its numbers.

use std::fmt;

use half::{bf16, f16};
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor, TensorElementType, ValueType};

use super::layout::{Axis, Layout, Role, shape};
use crate::produce::outside::classifier::preprocessing::{Channels, Preprocessing};

/// The most numbers in one batch. It keeps a model's own word on its batch from taking all memory.
const MAX_VALUES: usize = 1 << 28;

/// Why a model cannot be fed pictures.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InputError {
    #[error("the model must have one input, a picture, and has these: {0:.200}")]
    NotOne(String),
    #[error("the model's input, {0}, is not a picture of 1 or 3 channels")]
    NoPicture(String),
    #[error("the model's input, {0}, does not have the axes that `layout` gives")]
    OtherLayout(String),
    #[error("the model's input, {0}, does not tell the order of its axes; set `layout` to {1}")]
    Ambiguous(String, String),
    #[error("the model takes {0}, and only floats and bytes can be given")]
    Element(String),
    #[error("the model has {0} channels; `channels`, `mean` and `deviation` must agree with that")]
    Channels(usize),
    #[error(
        "`mean` and `deviation` must each have one number or three, and three for a picture in colour"
    )]
    OpenChannels,
    #[error(
        "the model takes bytes, which cannot be scaled; each `mean` must be 0, and each `deviation` 1"
    )]
    ScaledBytes,
    #[error("the model's input, {0}, is not of the {1} x {2} pixels that its preprocessor gives")]
    Size(String, usize, usize),
    #[error("the model's input, {0}, is too large; export it with a smaller batch")]
    TooLarge(String),
}

/// A model's one input.
pub struct Input {
    axes: Vec<Axis>,
    layout: Layout,
    element: TensorElementType,
}

impl Input {
    /// `channels` is how many the candidate scales, and `layout` is the order that it gives, if any.
    pub fn read(
        inputs: &[(String, ValueType)],
        channels: usize,
        layout: Option<Layout>,
    ) -> Result<Self, InputError> {
        let [
            (
                _,
                ValueType::Tensor {
                    ty,
                    shape: lengths,
                    dimension_symbols,
                },
            ),
        ] = inputs
        else {
            let names: Vec<_> = inputs.iter().map(|(name, _)| format!("`{name}`")).collect();
            return Err(InputError::NotOne(names.join(", ")));
        };
        let mut axes = Vec::new();
        for (index, &length) in lengths.iter().enumerate() {
            axes.push(Axis {
                length: usize::try_from(length).ok(),
                name: dimension_symbols.get(index).cloned().unwrap_or_default(),
            });
        }
        let layout = match layout {
            Some(layout) if layout.fits(&axes, Axis::length_suits) => layout,
            Some(_) => return Err(InputError::OtherLayout(shape(&axes))),
            None => Layout::of(&axes, channels)?,
        };
        Ok(Self {
            axes,
            layout,
            element: *ty,
        })
    }

    /// The length that the model fixes for a role. An axis that it lacks is as one of length 1.
    fn length(&self, role: Role) -> Option<usize> {
        match self.layout.roles().iter().position(|&own| own == role) {
            Some(index) => self.axes[index].length,
            None => Some(1),
        }
    }

    /// The pictures' width, unless the model leaves it open.
    pub fn width(&self) -> Option<usize> {
        self.length(Role::Width)
    }

    /// The pictures' height, unless the model leaves it open.
    pub fn height(&self) -> Option<usize> {
        self.length(Role::Height)
    }

    /// Whether it holds each pixel's channels together.
    pub fn has_channels_last(&self) -> bool {
        self.layout.roles().last() == Some(&Role::Channels)
    }

    /// Settles the open axes by how the pictures are prepared, which must suit the fixed ones.
    pub fn feed(&self, preprocessing: &Preprocessing) -> Result<Feed, InputError> {
        let channels = self.check_channels(preprocessing)?;
        let convert = self.conversion(preprocessing)?;
        let [width, height] = preprocessing.size;
        if self.width().unwrap_or(width) != width || self.height().unwrap_or(height) != height {
            return Err(InputError::Size(shape(&self.axes), width, height));
        }
        let batch_size = self.length(Role::Batch).unwrap_or(1);
        if batch_size.saturating_mul(channels * width * height) > MAX_VALUES {
            return Err(InputError::TooLarge(shape(&self.axes)));
        }
        let length = |role: &Role| match role {
            Role::Batch => batch_size,
            Role::Channels => channels,
            Role::Height => height,
            Role::Width => width,
        };
        Ok(Feed {
            shape: self.layout.roles().iter().map(length).collect(),
            batch_size,
            convert,
        })
    }

    fn check_channels(&self, preprocessing: &Preprocessing) -> Result<usize, InputError> {
        let fixed = self.length(Role::Channels);
        let count = fixed.unwrap_or(preprocessing.mean.len());
        let scales_agree =
            preprocessing.mean.len() == count && preprocessing.deviation.len() == count;
        let colours_agree = count == 3 || (count == 1 && preprocessing.channels == Channels::Grey);
        if scales_agree && colours_agree {
            return Ok(count);
        }
        Err(fixed.map_or(InputError::OpenChannels, InputError::Channels))
    }

    fn conversion(&self, preprocessing: &Preprocessing) -> Result<Convert, InputError> {
        let is_unscaled = preprocessing.mean.iter().all(|&mean| mean == 0.0)
            && preprocessing
                .deviation
                .iter()
                .all(|&deviation| deviation == 1.0);
        Ok(match self.element {
            TensorElementType::Float32 => {
                |shape, values| Ok(Tensor::from_array((shape, values))?.into_dyn())
            }
            TensorElementType::Float64 => |shape, values| converted(shape, values, f64::from),
            TensorElementType::Float16 => |shape, values| converted(shape, values, f16::from_f32),
            TensorElementType::Bfloat16 => |shape, values| converted(shape, values, bf16::from_f32),
            TensorElementType::Uint8 if is_unscaled => {
                |shape, values| converted(shape, values, |value| value as u8)
            }
            TensorElementType::Uint8 => return Err(InputError::ScaledBytes),
            other => return Err(InputError::Element(other.to_string())),
        })
    }
}

/// Makes a tensor of the model's type, from a shape and its values.
type Convert = fn(Vec<usize>, Vec<f32>) -> ort::Result<DynValue>;

fn converted<T: PrimitiveTensorElementType + fmt::Debug + Clone + 'static>(
    shape: Vec<usize>,
    values: Vec<f32>,
    convert: fn(f32) -> T,
) -> ort::Result<DynValue> {
    let values: Vec<_> = values.into_iter().map(convert).collect();
    Ok(Tensor::from_array((shape, values))?.into_dyn())
}

/// Turns a batch of prepared pictures into a model's input.
pub struct Feed {
    shape: Vec<usize>,
    /// How many pictures the model takes at once.
    pub batch_size: usize,
    convert: Convert,
}

impl Feed {
    /// The input for a whole batch.
    pub fn tensor(&self, values: Vec<f32>) -> ort::Result<DynValue> {
        (self.convert)(self.shape.clone(), values)
    }

    /// A batch of zeros.
    pub fn blank(&self) -> ort::Result<DynValue> {
        self.tensor(vec![0.0; self.shape.iter().product()])
    }
}
