//! Compiles `kernels.cu` with NVRTC, which needs no GPU.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::{Ptx, sys};

use super::failure::Failure;

/// What the kernels are compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The GPU's own code, which a driver takes even if it is older than NVRTC. Compute capability 9.0 is 90.
    Machine(i32),
    /// PTX that the driver finishes, for a GPU that is newer than NVRTC.
    Portable,
}

impl Target {
    /// The GPU's own code if NVRTC knows this compute capability, and otherwise PTX.
    pub fn for_capability(capability: i32) -> Result<Self, Failure> {
        let mut count = 0;
        // SAFETY: it writes one number.
        unsafe { sys::nvrtcGetNumSupportedArchs(&raw mut count) }
            .result()
            .map_err(failed)?;
        let mut known = vec![0; count as usize];
        // SAFETY: there is room for that many.
        unsafe { sys::nvrtcGetSupportedArchs(known.as_mut_ptr()) }
            .result()
            .map_err(failed)?;
        Ok(if known.contains(&capability) {
            Self::Machine(capability)
        } else {
            Self::Portable
        })
    }
}

fn failed(error: NvrtcError) -> Failure {
    Failure::new("NVRTC", format!("{:?}", error.0))
}

/// Our kernels, as an image that the driver can load.
pub fn compile(target: Target) -> Result<Ptx, Failure> {
    let source = CString::new(include_str!("kernels.cu")).expect("the source is text");
    let program = result::create_program(&source, Some(c"kernels.cu")).map_err(failed)?;
    // SAFETY: the program was just made, and is destroyed once, after its last use.
    unsafe {
        let image = build(program, target);
        result::destroy_program(program).map_err(failed)?;
        image
    }
}

/// # Safety
/// `program` must be live.
unsafe fn build(program: sys::nvrtcProgram, target: Target) -> Result<Ptx, Failure> {
    let option = match target {
        Target::Machine(capability) => format!("--gpu-architecture=sm_{capability}"),
        Target::Portable => "--gpu-architecture=compute_80".to_owned(),
    };
    // SAFETY: the program is live, NVRTC ends its strings with a zero, and the cubin has the room that it asked for.
    unsafe {
        if let Err(error) = result::compile_program(program, &[option]) {
            let log = result::get_program_log(program).map_err(failed)?;
            let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
            return Err(Failure::new(
                "nvrtcCompileProgram",
                format!("{:?} ({})", error.0, log.trim()),
            ));
        }
        if target == Target::Portable {
            let ptx = result::get_ptx(program).map_err(failed)?;
            return Ok(Ptx::from_src(
                CStr::from_ptr(ptx.as_ptr()).to_string_lossy(),
            ));
        }
        let mut len = 0;
        sys::nvrtcGetCUBINSize(program, &raw mut len)
            .result()
            .map_err(failed)?;
        let mut cubin = vec![0_u8; len];
        sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast())
            .result()
            .map_err(failed)?;
        Ok(Ptx::from_binary(cubin))
    }
}
