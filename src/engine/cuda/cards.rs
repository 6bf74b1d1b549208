//! Finds the GPUs and the libraries, and compiles our kernels for them.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaModule, DriverError};
use cudarc::nvrtc::{CompileError, CompileOptions, Ptx};

/// bf16 arithmetic begins with Ampere.
const OLDEST: (i32, i32) = (8, 0);

#[derive(Clone, Debug)]
pub struct Card {
    /// The model and cuDNN's version, which together decide the rounding.
    pub kind: String,
    pub free_bytes: usize,
    pub(super) context: Arc<CudaContext>,
    pub(super) module: Arc<CudaModule>,
}

impl PartialEq for Card {
    fn eq(&self, other: &Self) -> bool {
        self.context.ordinal() == other.context.ordinal()
    }
}

impl Eq for Card {}

fn need(name: &str, is_present: unsafe fn() -> bool) -> Result<(), String> {
    // SAFETY: this loads one of NVIDIA's libraries by its usual name, which runs only that library's set-up.
    if unsafe { is_present() } {
        return Ok(());
    }
    Err(format!("{name} was not found; install it and put its folder on LD_LIBRARY_PATH, or use `--device cpu`"))
}

fn gpu_count() -> Result<usize, String> {
    need("NVIDIA's driver (libcuda)", cudarc::driver::sys::is_culib_present)?;
    match CudaContext::device_count() {
        Ok(count) if count > 0 => Ok(count as usize),
        _ => Err("the driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use `--device cpu`".into()),
    }
}

pub fn has_gpu() -> bool {
    gpu_count().is_ok()
}

/// Our kernels, as PTX for one compute capability. This needs NVRTC, and no GPU.
pub fn compile((major, minor): (i32, i32)) -> Result<Ptx, String> {
    need("NVRTC 13 (libnvrtc)", cudarc::nvrtc::sys::is_culib_present)?;
    let options = CompileOptions {
        options: vec![format!("--gpu-architecture=compute_{major}{minor}")],
        ..CompileOptions::default()
    };
    cudarc::nvrtc::compile_ptx_with_opts(include_str!("kernels.cu"), options).map_err(|cause| match cause {
        CompileError::CompileError { log, .. } => {
            format!("NVRTC cannot compile the kernels: {}", log.to_string_lossy())
        }
        other => format!("NVRTC failed: {other:?}"),
    })
}

/// The GPUs with these numbers, or all of them.
pub fn cards(numbers: &[usize]) -> Result<Vec<Card>, String> {
    let count = gpu_count()?;
    need("cuDNN 9 (libcudnn)", cudarc::cudnn::sys::is_culib_present)?;
    need("cuBLASLt 13 (libcublasLt)", cudarc::cublaslt::sys::is_culib_present)?;
    let numbers = if numbers.is_empty() { (0..count).collect() } else { numbers.to_vec() };
    let cards = numbers.into_iter().map(|number| card(number, count)).collect::<Result<Vec<_>, _>>()?;
    match cards.iter().find(|card| card.kind != cards[0].kind) {
        Some(other) => Err(format!(
            "{} and {} round differently; choose GPUs of one kind with `--device cuda:N,M`",
            cards[0].kind, other.kind
        )),
        None => Ok(cards),
    }
}

fn card(number: usize, count: usize) -> Result<Card, String> {
    if number >= count {
        return Err(format!("there is no GPU {number}; this machine's are numbered 0 to {}", count - 1));
    }
    let failed = |cause: DriverError| {
        format!(
            "GPU {number} failed with {:?}; check `nvidia-smi`, and that the driver is no older than NVRTC",
            cause.0
        )
    };
    let context = CudaContext::new(number).map_err(failed)?;
    // SAFETY: every buffer is used on one stream only, so cudarc has nothing to order.
    unsafe { context.disable_event_tracking() };
    let (name, capability) = (context.name().map_err(failed)?, context.compute_capability().map_err(failed)?);
    if capability < OLDEST {
        return Err(format!("{name} has no bf16 arithmetic; use an Ampere GPU or a later one, or `--device cpu`"));
    }
    Ok(Card {
        kind: format!("cuda ({name}, cuDNN {})", cudarc::cudnn::result::get_version()),
        module: context.load_module(compile(capability)?).map_err(failed)?,
        free_bytes: context.mem_get_info().map_err(failed)?.0,
        context,
    })
}
