//! Matrix products through cuBLASLt, for the convolutions that are nothing more.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::{
    self, cublasLtEpilogue_t as Epilogue, cublasLtMatmulDescAttributes_t as Attribute, cudaDataType,
};
use cudarc::driver::CudaStream;

use super::{Address, WORKSPACE_BYTES};
use crate::error::{Error, Result};

impl From<CublasError> for Error {
    fn from(cause: CublasError) -> Self {
        Self::Incomplete(format!(
            "cuBLASLt failed with {:?}; check the GPU's free memory, and run `fer-audit doctor`",
            cause.0
        ))
    }
}

/// `D = relu(op(A) op(B) + C + bias)` in cuBLAS's column-major terms, where D has `rows` by `columns`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Product {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub transposed: [bool; 2],
    pub float_output: bool,
    pub has_bias: bool,
    pub relu: bool,
}

struct Plan {
    description: sys::cublasLtMatmulDesc_t,
    /// Of A, of B, and of both C and D.
    layouts: [sys::cublasLtMatrixLayout_t; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

pub struct Blas {
    handle: sys::cublasLtHandle_t,
    stream: sys::cudaStream_t,
    workspace: Address,
    plans: HashMap<Product, Plan>,
}

/// # Safety
/// `description` must be live, and `T` the attribute's type.
unsafe fn set<T>(description: sys::cublasLtMatmulDesc_t, attribute: Attribute, value: T) -> Result<()> {
    // SAFETY: the caller's conditions; the value is copied.
    Ok(unsafe { result::set_matmul_desc_attribute(description, attribute, (&raw const value).cast(), size_of::<T>()) }?)
}

impl Blas {
    pub fn new(stream: &CudaStream, workspace: Address) -> Result<Self> {
        Ok(Self {
            handle: result::create_handle()?,
            stream: stream.cu_stream().cast(),
            workspace,
            plans: HashMap::new(),
        })
    }

    /// # Safety
    /// The addresses must hold matrices of the product's shape. `addend` and the bf16 `bias` may be 0.
    pub unsafe fn multiply(&mut self, product: Product, [a, b, addend, bias, output]: [Address; 5]) -> Result<()> {
        let Plan { description, layouts, algorithm } = match self.plans.entry(product) {
            Entry::Occupied(plan) => plan.into_mut(),
            Entry::Vacant(place) => place.insert(Plan::new(self.handle, product, bias)?),
        };
        let (one, beta, addend) = (1.0_f32, f32::from(addend != 0), if addend == 0 { output } else { addend });
        // SAFETY: the plan is live and of this shape, and the caller vouches for the addresses.
        unsafe {
            set(*description, Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
            result::matmul(
                self.handle,
                *description,
                (&raw const one).cast(),
                (&raw const beta).cast(),
                a as *const c_void,
                layouts[0],
                b as *const c_void,
                layouts[1],
                addend as *const c_void,
                layouts[2],
                output as *mut c_void,
                layouts[2],
                algorithm,
                self.workspace as *mut c_void,
                WORKSPACE_BYTES,
                self.stream,
            )?;
        }
        Ok(())
    }
}

impl Plan {
    fn new(handle: sys::cublasLtHandle_t, product: Product, bias: Address) -> Result<Self> {
        use sys::cublasLtMatmulPreferenceAttributes_t as Preference;
        let Product { rows, columns, depth, transposed, .. } = product;
        let layout = |kind, [rows, columns]: [usize; 2], transposed: bool| {
            let (rows, columns) = if transposed { (columns, rows) } else { (rows, columns) };
            result::create_matrix_layout(kind, rows as u64, columns as u64, rows as i64)
        };
        let (half, float) = (cudaDataType::CUDA_R_16BF, cudaDataType::CUDA_R_32F);
        let output = layout(if product.float_output { float } else { half }, [rows, columns], false)?;
        let layouts =
            [layout(half, [rows, depth], transposed[0])?, layout(half, [depth, columns], transposed[1])?, output];
        let (description, preference) = (
            result::create_matmul_desc(sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, float)?,
            result::create_matmul_pref()?,
        );
        let epilogue = match (product.has_bias, product.relu) {
            (false, false) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
            (false, true) => Epilogue::CUBLASLT_EPILOGUE_RELU,
            (true, false) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
            (true, true) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        };
        // A split sum is joined in f32, and a span is only known to start on 16 bytes.
        let settings = [
            (
                Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32,
            ),
            (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 16),
            (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 16),
            (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 16),
            (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 16),
        ];
        // SAFETY: all handles were just made, and each value has its attribute's documented type.
        let found = unsafe {
            set(description, Attribute::CUBLASLT_MATMUL_DESC_TRANSA, i32::from(transposed[0]))?;
            set(description, Attribute::CUBLASLT_MATMUL_DESC_TRANSB, i32::from(transposed[1]))?;
            set(description, Attribute::CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
            set(description, Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
            let bytes = WORKSPACE_BYTES as u64;
            result::set_matmul_pref_attribute(
                preference,
                Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                (&raw const bytes).cast(),
                8,
            )?;
            for (name, value) in settings {
                result::set_matmul_pref_attribute(preference, name, (&raw const value).cast(), 4)?;
            }
            let found = result::get_matmul_algo_heuristic(
                handle,
                description,
                layouts[0],
                layouts[1],
                output,
                output,
                preference,
            );
            result::destroy_matmul_pref(preference)?;
            found?
        };
        Ok(Self { description, layouts, algorithm: found.algo })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: each handle is live and destroyed once. A failure only leaks it.
        unsafe {
            for plan in self.plans.values() {
                let _ = (
                    result::destroy_matmul_desc(plan.description),
                    plan.layouts.map(|layout| result::destroy_matrix_layout(layout)),
                );
            }
            let _ = result::destroy_handle(self.handle);
        }
    }
}
