//! Matrix products through cuBLASLt.

mod attributes;
mod product;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use cudarc::cublaslt::result;
use cudarc::cublaslt::sys::{
    self, cublasLtMatmulDescAttributes_t as Attribute,
    cublasLtMatmulPreferenceAttributes_t as Preference, cudaDataType,
};
use cudarc::driver::CudaStream;

use self::attributes::{prefer, set};
pub use self::product::{Operands, Precision, Product};
use super::failure::{Failure, InCall};
use super::{Address, WORKSPACE_BYTES};

type Result<T> = std::result::Result<T, Failure>;

/// The alignments that cuBLASLt may assume of A, B, C and D.
const ALIGNMENTS: [Preference; 4] = [
    Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
    Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
    Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
    Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
];

/// cuBLASLt's description of one product, and the algorithm that its heuristics chose.
struct Plan {
    description: sys::cublasLtMatmulDesc_t,
    layouts: [sys::cublasLtMatrixLayout_t; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

/// A cuBLASLt handle, with a plan for each product that it has run.
pub struct Blas {
    handle: sys::cublasLtHandle_t,
    stream: sys::cudaStream_t,
    workspace: Address,
    /// By the product and its alignment.
    plans: HashMap<(Product, u32), Plan>,
}

impl Blas {
    /// Works on `stream`, with [`WORKSPACE_BYTES`] at `workspace`.
    pub fn new(stream: &CudaStream, workspace: Address) -> Result<Self> {
        Ok(Self {
            handle: result::create_handle().in_call("cublasLtCreate")?,
            stream: stream.cu_stream().cast(),
            workspace,
            plans: HashMap::new(),
        })
    }

    /// Puts the product on the stream.
    ///
    /// # Safety
    /// The addresses must hold matrices of the product's shape.
    pub unsafe fn multiply(&mut self, product: Product, operands: Operands) -> Result<()> {
        let Operands {
            a,
            b,
            addend,
            bias,
            output,
        } = operands;
        let alignment = product.alignment(&[a, b, addend, output]);
        let Plan {
            description,
            layouts,
            algorithm,
        } = match self.plans.entry((product, alignment)) {
            Entry::Occupied(plan) => plan.into_mut(),
            Entry::Vacant(place) => place.insert(Plan::new(self.handle, product, alignment, bias)?),
        };
        let alpha = 1.0_f32;
        let beta = f32::from(addend != 0);
        let addend = if addend == 0 { output } else { addend };
        // SAFETY: the plan is live and of this shape, and the caller vouches for the addresses.
        unsafe {
            set(
                *description,
                Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                bias,
            )?;
            result::matmul(
                self.handle,
                *description,
                (&raw const alpha).cast(),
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
            )
            .in_call("cublasLtMatmul")
        }
    }
}

impl Plan {
    fn new(
        handle: sys::cublasLtHandle_t,
        product: Product,
        alignment: u32,
        bias: Address,
    ) -> Result<Self> {
        let layouts = product.layouts()?;
        let [a, b, output] = layouts;
        let description = result::create_matmul_desc(
            sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
            cudaDataType::CUDA_R_32F,
        )
        .in_call("cublasLtMatmulDescCreate")?;
        let preference = result::create_matmul_pref().in_call("cublasLtMatmulPreferenceCreate")?;
        // A sum that is split is joined in f32.
        let reduction =
            sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        // SAFETY: all handles were just made, and each value has its attribute's documented type.
        let found = unsafe {
            set(
                description,
                Attribute::CUBLASLT_MATMUL_DESC_TRANSA,
                i32::from(product.transposed[0]),
            )?;
            set(
                description,
                Attribute::CUBLASLT_MATMUL_DESC_TRANSB,
                i32::from(product.transposed[1]),
            )?;
            set(
                description,
                Attribute::CUBLASLT_MATMUL_DESC_EPILOGUE,
                product.epilogue(),
            )?;
            set(
                description,
                Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                bias,
            )?;
            prefer(
                preference,
                Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                WORKSPACE_BYTES as u64,
            )?;
            prefer(
                preference,
                Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                reduction,
            )?;
            for attribute in ALIGNMENTS {
                prefer(preference, attribute, alignment)?;
            }
            let found = result::get_matmul_algo_heuristic(
                handle,
                description,
                a,
                b,
                output,
                output,
                preference,
            );
            result::destroy_matmul_pref(preference).in_call("cublasLtMatmulPreferenceDestroy")?;
            found.in_call("cublasLtMatmulAlgoGetHeuristic")?
        };
        Ok(Self {
            description,
            layouts,
            algorithm: found.algo,
        })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: each handle is live and destroyed once. A failure only leaks it.
        unsafe {
            for plan in self.plans.values() {
                let _ = result::destroy_matmul_desc(plan.description);
                for layout in plan.layouts {
                    let _ = result::destroy_matrix_layout(layout);
                }
            }
            let _ = result::destroy_handle(self.handle);
        }
    }
}
