//! Convolutions through cuDNN, in NHWC, with deterministic algorithms only.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use cudarc::cudnn::result::{self, CudnnError};
use cudarc::cudnn::sys::{self, cudnnDataType_t as DataType};
use cudarc::driver::CudaStream;

use super::{Address, WORKSPACE_BYTES};
use crate::engine::{Conv, Grid};
use crate::error::{Error, Result};

const NHWC: sys::cudnnTensorFormat_t = sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;

impl From<CudnnError> for Error {
    fn from(cause: CudnnError) -> Self {
        Self::Incomplete(format!(
            "cuDNN failed with {:?}; check the GPU's free memory, and run `fer-audit doctor`",
            cause.0
        ))
    }
}

struct Plan {
    input: sys::cudnnTensorDescriptor_t,
    output: sys::cudnnTensorDescriptor_t,
    filter: sys::cudnnFilterDescriptor_t,
    conv: sys::cudnnConvolutionDescriptor_t,
    forward: Option<sys::cudnnConvolutionFwdAlgo_t>,
    to_input: Option<sys::cudnnConvolutionBwdDataAlgo_t>,
    to_filter: Option<sys::cudnnConvolutionBwdFilterAlgo_t>,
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
                // SAFETY: zero is a valid value of every field.
                let (mut ranked, mut count): ([$ranked; 16], _) = (unsafe { std::mem::zeroed() }, 0);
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
                .result()?;
                let suits = |option: &&$ranked| {
                    option.status.result().is_ok()
                        && option.memory <= WORKSPACE_BYTES
                        && option.determinism == sys::cudnnDeterminism_t::CUDNN_DETERMINISTIC
                };
                plan.$choice = ranked[..count as usize].iter().find(suits).map(|option| option.algo);
            }
            let algorithm = plan.$choice.ok_or_else(|| {
                Error::Input(format!(
                    "cuDNN has no deterministic algorithm for {conv:?}; lower `batch_size`, or use `--device cpu`"
                ))
            })?;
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
            Ok(status.result()?)
        }
    };
}

impl Cudnn {
    pub fn new(stream: &CudaStream, workspace: Address) -> Result<Self> {
        let cudnn = Self { handle: result::create_handle()?, workspace, plans: HashMap::new() };
        // SAFETY: the handle is new, and its owner keeps the stream alive for longer.
        unsafe { result::set_stream(cudnn.handle, stream.cu_stream().cast()) }?;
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
            input: result::create_tensor_descriptor()?,
            output: result::create_tensor_descriptor()?,
            filter: result::create_filter_descriptor()?,
            conv: result::create_convolution_descriptor()?,
            forward: None,
            to_input: None,
            to_filter: None,
        };
        let (window, half) = (conv.window, DataType::CUDNN_DATA_BFLOAT16);
        let dimensions =
            |count: usize, grid: Grid| [count, grid.channels, grid.height, grid.width].map(|extent| extent as i32);
        let filter = Grid { height: window.size[0], width: window.size[1], channels: conv.input.channels };
        let ([pad_down, pad_across], stride) = (window.pad.map(|pad| pad as i32), window.stride as i32);
        // SAFETY: the descriptors were just made.
        unsafe {
            result::set_tensor4d_descriptor(plan.input, NHWC, half, dimensions(conv.batch, conv.input))?;
            result::set_tensor4d_descriptor(plan.output, NHWC, half, dimensions(conv.batch, conv.output()))?;
            result::set_filter4d_descriptor(plan.filter, half, NHWC, dimensions(conv.filters, filter))?;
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
            )?;
            result::set_convolution_math_type(plan.conv, sys::cudnnMathType_t::CUDNN_TENSOR_OP_MATH)?;
        }
        Ok(place.insert(plan))
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        // SAFETY: each handle is live and destroyed once. A failure only leaks it.
        unsafe {
            for plan in self.plans.values() {
                let _ = [plan.input, plan.output].map(|tensor| result::destroy_tensor_descriptor(tensor));
                let _ =
                    (result::destroy_filter_descriptor(plan.filter), result::destroy_convolution_descriptor(plan.conv));
            }
            let _ = result::destroy_handle(self.handle);
        }
    }
}
