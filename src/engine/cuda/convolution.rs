//! Convolutions through cuDNN, in NHWC, with deterministic algorithms only.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use cudarc::cudnn::result;
use cudarc::cudnn::sys::{self, cudnnDataType_t as DataType};
use cudarc::driver::CudaStream;

use super::failure::{Failure, InCall};
use super::{Address, WORKSPACE_BYTES};
use crate::engine::{Conv, Grid};

type Result<T> = std::result::Result<T, Failure>;

const BF16: DataType = DataType::CUDNN_DATA_BFLOAT16;
const NHWC: sys::cudnnTensorFormat_t = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;
const TENSOR_CORES: sys::cudnnMathType_t = sys::cudnnMathType_t::CUDNN_TENSOR_OP_MATH;

/// The most algorithms that cuDNN is asked to rank.
const MAX_RANKED: usize = 16;
/// No window has gaps.
const DILATION: i32 = 1;

/// An entry of cuDNN's ranking. The algorithm was ranked with this math type, and must be run with it.
#[derive(Clone, Copy)]
struct Choice<Algorithm> {
    algorithm: Algorithm,
    math: sys::cudnnMathType_t,
}

/// cuDNN's descriptors of one convolution, and the algorithm of each pass that has run.
struct Plan {
    input: sys::cudnnTensorDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    filter: sys::cudnnFilterDescriptor_t,
    conv: sys::cudnnConvolutionDescriptor_t,
    forward: Option<Choice<sys::cudnnConvolutionFwdAlgo_t>>,
    to_input: Option<Choice<sys::cudnnConvolutionBwdDataAlgo_t>>,
    to_filter: Option<Choice<sys::cudnnConvolutionBwdFilterAlgo_t>>,
}

/// A tensor's extents in the order that cuDNN takes them, whatever its layout is.
fn dimensions(count: usize, grid: Grid) -> [i32; 4] {
    [count, grid.channels, grid.height, grid.width].map(|extent| extent as i32)
}

impl Plan {
    fn new(conv: Conv) -> Result<Self> {
        let create_tensor =
            || result::create_tensor_descriptor().in_call("cudnnCreateTensorDescriptor");
        let plan = Self {
            input: create_tensor()?,
            output: create_tensor()?,
            filter: result::create_filter_descriptor().in_call("cudnnCreateFilterDescriptor")?,
            conv: result::create_convolution_descriptor()
                .in_call("cudnnCreateConvolutionDescriptor")?,
            forward: None,
            to_input: None,
            to_filter: None,
        };
        let window = conv.window;
        let taps = Grid {
            height: window.size[0],
            width: window.size[1],
            channels: conv.input.channels,
        };
        let input = dimensions(conv.batch, conv.input);
        let output = dimensions(conv.batch, conv.output());
        let filter = dimensions(conv.filters, taps);
        let [pad_down, pad_across] = window.pad;
        let stride = window.stride as i32;
        // SAFETY: the descriptors were just made.
        unsafe {
            result::set_tensor4d_descriptor(plan.input, NHWC, BF16, input)
                .in_call("cudnnSetTensor4dDescriptor")?;
            result::set_tensor4d_descriptor(plan.output, NHWC, BF16, output)
                .in_call("cudnnSetTensor4dDescriptor")?;
            result::set_filter4d_descriptor(plan.filter, BF16, NHWC, filter)
                .in_call("cudnnSetFilter4dDescriptor")?;
            result::set_convolution2d_descriptor(
                plan.conv,
                pad_down as i32,
                pad_across as i32,
                stride,
                stride,
                DILATION,
                DILATION,
                sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
                DataType::CUDNN_DATA_FLOAT,
            )
            .in_call("cudnnSetConvolution2dDescriptor")?;
        }
        Ok(plan)
    }

    fn set_math(&mut self, math: sys::cudnnMathType_t) -> Result<()> {
        // SAFETY: the descriptor is live.
        unsafe { result::set_convolution_math_type(self.conv, math) }
            .in_call("cudnnSetConvolutionMathType")
    }
}

/// A cuDNN handle, with a plan for each convolution that it has run.
pub struct Cudnn {
    handle: sys::cudnnHandle_t,
    workspace: Address,
    plans: HashMap<Conv, Plan>,
}

/// Defines a method that runs one of cuDNN's three convolutions, which differ only in their names and their operands' order.
/// The algorithm is the first that the heuristics rank which is deterministic and fits the workspace.
///
/// It takes the method's name, cuDNN's functions that rank and that run, the field of [`Plan`] that keeps the choice,
/// the type of a ranked entry, and the fields of [`Plan`] that describe the two operands and the result.
macro_rules! convolution {
    ($name:ident, $rank:ident, $run:ident, $choice:ident, $ranked:ty, [$first:ident, $second:ident, $result:ident]) => {
        /// # Safety
        /// The addresses must hold the two operands and the result, in bf16 and of this convolution's shapes.
        pub unsafe fn $name(
            &mut self,
            conv: Conv,
            [first, second, result]: [Address; 3],
            accumulate: bool,
        ) -> Result<()> {
            let handle = self.handle;
            let workspace = self.workspace as *mut c_void;
            let plan = self.plan(conv)?;
            if plan.$choice.is_none() {
                plan.set_math(TENSOR_CORES)?;
                // SAFETY: zero is a valid value of every field.
                let mut ranked: [$ranked; MAX_RANKED] = unsafe { std::mem::zeroed() };
                let mut count = 0;
                // SAFETY: the descriptors are live, and there is room for that many results.
                unsafe {
                    sys::$rank(
                        handle,
                        plan.$first,
                        plan.$second,
                        plan.conv,
                        plan.$result,
                        MAX_RANKED as i32,
                        &raw mut count,
                        ranked.as_mut_ptr(),
                    )
                }
                .result()
                .in_call(stringify!($rank))?;
                let suits = |option: &&$ranked| {
                    option.status.result().is_ok()
                        && option.memory <= WORKSPACE_BYTES
                        && option.determinism == sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC
                };
                let best = ranked[..count as usize].iter().find(suits);
                plan.$choice = best.map(|option| Choice {
                    algorithm: option.algo,
                    math: option.mathType,
                });
            }
            let Some(Choice { algorithm, math }) = plan.$choice else {
                return Err(Failure::new(
                    stringify!($rank),
                    "no deterministic algorithm that fits the workspace",
                ));
            };
            plan.set_math(math)?;
            let alpha = 1.0_f32;
            let beta = f32::from(accumulate);
            // SAFETY: the descriptors are live, and the caller vouches for the addresses.
            let status = unsafe {
                sys::$run(
                    handle,
                    (&raw const alpha).cast(),
                    plan.$first,
                    first as *const c_void,
                    plan.$second,
                    second as *const c_void,
                    plan.conv,
                    algorithm,
                    workspace,
                    WORKSPACE_BYTES,
                    (&raw const beta).cast(),
                    plan.$result,
                    result as *mut c_void,
                )
            };
            status.result().in_call(stringify!($run))
        }
    };
}

impl Cudnn {
    /// Works on `stream`, with [`WORKSPACE_BYTES`] at `workspace`.
    pub fn new(stream: &CudaStream, workspace: Address) -> Result<Self> {
        let cudnn = Self {
            handle: result::create_handle().in_call("cudnnCreate")?,
            workspace,
            plans: HashMap::new(),
        };
        // SAFETY: the handle is new, and its owner keeps the stream alive for longer.
        unsafe { result::set_stream(cudnn.handle, stream.cu_stream().cast()) }
            .in_call("cudnnSetStream")?;
        Ok(cudnn)
    }

    convolution!(
        forward,
        cudnnGetConvolutionForwardAlgorithm_v7,
        cudnnConvolutionForward,
        forward,
        sys::cudnnConvolutionFwdAlgoPerf_t,
        [input, filter, output]
    );
    convolution!(
        input_gradient,
        cudnnGetConvolutionBackwardDataAlgorithm_v7,
        cudnnConvolutionBackwardData,
        to_input,
        sys::cudnnConvolutionBwdDataAlgoPerf_t,
        [filter, output, input]
    );
    convolution!(
        filter_gradient,
        cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnConvolutionBackwardFilter,
        to_filter,
        sys::cudnnConvolutionBwdFilterAlgoPerf_t,
        [input, output, filter]
    );

    fn plan(&mut self, conv: Conv) -> Result<&mut Plan> {
        match self.plans.entry(conv) {
            Entry::Occupied(plan) => Ok(plan.into_mut()),
            Entry::Vacant(place) => Ok(place.insert(Plan::new(conv)?)),
        }
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        // SAFETY: each handle is live and destroyed once. A failure only leaks it.
        unsafe {
            for plan in self.plans.values() {
                let _ = result::destroy_tensor_descriptor(plan.input);
                let _ = result::destroy_tensor_descriptor(plan.output);
                let _ = result::destroy_filter_descriptor(plan.filter);
                let _ = result::destroy_convolution_descriptor(plan.conv);
            }
            let _ = result::destroy_handle(self.handle);
        }
    }
}
