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

const NHWC: sys::cudnnTensorFormat_t = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;
const TENSOR_CORES: sys::cudnnMathType_t = sys::cudnnMathType_t::CUDNN_TENSOR_OP_MATH;

/// An entry of cuDNN's ranking. The algorithm was ranked with this math type, and must be run with it.
#[derive(Clone, Copy)]
struct Choice<Algorithm> {
    algorithm: Algorithm,
    math: sys::cudnnMathType_t,
}

struct Plan {
    input: sys::cudnnTensorDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    filter: sys::cudnnFilterDescriptor_t,
    conv: sys::cudnnConvolutionDescriptor_t,
    forward: Option<Choice<sys::cudnnConvolutionFwdAlgo_t>>,
    to_input: Option<Choice<sys::cudnnConvolutionBwdDataAlgo_t>>,
    to_filter: Option<Choice<sys::cudnnConvolutionBwdFilterAlgo_t>>,
}

impl Plan {
    fn set_math(&mut self, math: sys::cudnnMathType_t) -> Result<()> {
        // SAFETY: the descriptor is live.
        unsafe { result::set_convolution_math_type(self.conv, math) }
            .in_call("cudnnSetConvolutionMathType")
    }
}

pub struct Cudnn {
    handle: sys::cudnnHandle_t,
    workspace: Address,
    plans: HashMap<Conv, Plan>,
}

/// Runs one of cuDNN's three convolutions, which differ only in their names and their operands' order.
/// The algorithm is the first that the heuristics rank which is deterministic and fits the workspace.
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
            let (handle, workspace) = (self.handle, self.workspace as *mut c_void);
            let plan = self.plan(conv)?;
            if plan.$choice.is_none() {
                plan.set_math(TENSOR_CORES)?;
                // SAFETY: zero is a valid value of every field.
                let (mut ranked, mut count): ([$ranked; 16], _) =
                    (unsafe { std::mem::zeroed() }, 0);
                // SAFETY: the descriptors are live, and there is room for 16 results.
                unsafe {
                    sys::$rank(
                        handle,
                        plan.$first,
                        plan.$second,
                        plan.conv,
                        plan.$result,
                        16,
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
            let (one, beta) = (1.0_f32, f32::from(accumulate));
            // SAFETY: the descriptors are live, and the caller vouches for the addresses.
            let status = unsafe {
                sys::$run(
                    handle,
                    (&raw const one).cast(),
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
        let place = match self.plans.entry(conv) {
            Entry::Occupied(plan) => return Ok(plan.into_mut()),
            Entry::Vacant(place) => place,
        };
        let plan = Plan {
            input: result::create_tensor_descriptor().in_call("cudnnCreateTensorDescriptor")?,
            output: result::create_tensor_descriptor().in_call("cudnnCreateTensorDescriptor")?,
            filter: result::create_filter_descriptor().in_call("cudnnCreateFilterDescriptor")?,
            conv: result::create_convolution_descriptor()
                .in_call("cudnnCreateConvolutionDescriptor")?,
            forward: None,
            to_input: None,
            to_filter: None,
        };
        let (window, half) = (conv.window, DataType::CUDNN_DATA_BFLOAT16);
        let dimensions = |count: usize, grid: Grid| {
            [count, grid.channels, grid.height, grid.width].map(|extent| extent as i32)
        };
        let filter = Grid {
            height: window.size[0],
            width: window.size[1],
            channels: conv.input.channels,
        };
        let ([pad_down, pad_across], stride) =
            (window.pad.map(|pad| pad as i32), window.stride as i32);
        // SAFETY: the descriptors were just made.
        unsafe {
            result::set_tensor4d_descriptor(
                plan.input,
                NHWC,
                half,
                dimensions(conv.batch, conv.input),
            )
            .in_call("cudnnSetTensor4dDescriptor")?;
            result::set_tensor4d_descriptor(
                plan.output,
                NHWC,
                half,
                dimensions(conv.batch, conv.output()),
            )
            .in_call("cudnnSetTensor4dDescriptor")?;
            result::set_filter4d_descriptor(
                plan.filter,
                half,
                NHWC,
                dimensions(conv.filters, filter),
            )
            .in_call("cudnnSetFilter4dDescriptor")?;
            let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
            result::set_convolution2d_descriptor(
                plan.conv,
                pad_down,
                pad_across,
                stride,
                stride,
                1,
                1,
                mode,
                DataType::CUDNN_DATA_FLOAT,
            )
            .in_call("cudnnSetConvolution2dDescriptor")?;
        }
        Ok(place.insert(plan))
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        // SAFETY: each handle is live and destroyed once. A failure only leaks it.
        unsafe {
            for plan in self.plans.values() {
                let _ = [plan.input, plan.output]
                    .map(|tensor| result::destroy_tensor_descriptor(tensor));
                let _ = (
                    result::destroy_filter_descriptor(plan.filter),
                    result::destroy_convolution_descriptor(plan.conv),
                );
            }
            let _ = result::destroy_handle(self.handle);
        }
    }
}
