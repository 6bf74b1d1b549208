//! Matrix products through cuBLASLt.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use cudarc::cublaslt::result;
use cudarc::cublaslt::sys::{
    self, cublasLtEpilogue_t as Epilogue, cublasLtMatmulDescAttributes_t as Attribute,
    cublasLtMatmulPreferenceAttributes_t as Preference,
    cublasLtMatrixLayoutAttribute_t as LayoutAttribute, cudaDataType,
};
use cudarc::driver::CudaStream;

use super::failure::{Failure, InCall};
use super::{Address, WORKSPACE_BYTES};

type Result<T> = std::result::Result<T, Failure>;

/// The types of a product's operands and result. Sums are always f32.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// bf16 operands and result.
    #[default]
    Half,
    /// bf16 operands, and an f32 result.
    HalfToFloat,
    /// f32 operands and result.
    Float,
}

/// `D = relu(op(A) op(B) + C + bias)` in cuBLAS's column-major terms, where D has `rows` by `columns`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Product {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Whether A, and whether B, is stored transposed.
    pub transposed: [bool; 2],
    pub precision: Precision,
    pub has_bias: bool,
    pub relu: bool,
    /// The number of products, whose matrices lie end to end.
    pub count: usize,
    /// Whether all of them have one A, and one B.
    pub shared: [bool; 2],
}

impl Default for Product {
    fn default() -> Self {
        Self {
            rows: 0,
            columns: 0,
            depth: 0,
            transposed: [false; 2],
            precision: Precision::default(),
            has_bias: false,
            relu: false,
            count: 1,
            shared: [false; 2],
        }
    }
}

impl Product {
    /// The bytes to which every column of every matrix is aligned. Channels come in eights, but floats need not.
    fn alignment(&self, addresses: &[Address]) -> u32 {
        let has_whole_vectors = [self.rows, self.columns, self.depth]
            .iter()
            .all(|extent| extent.is_multiple_of(4));
        let starts_aligned = addresses.iter().all(|address| address.is_multiple_of(16));
        if self.precision != Precision::Float || (has_whole_vectors && starts_aligned) {
            16
        } else {
            4
        }
    }

    fn epilogue(&self) -> Epilogue {
        match (self.has_bias, self.relu) {
            (false, false) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
            (false, true) => Epilogue::CUBLASLT_EPILOGUE_RELU,
            (true, false) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
            (true, true) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        }
    }

    /// Of A, of B, and of both C and D.
    fn layouts(&self) -> Result<[sys::cublasLtMatrixLayout_t; 3]> {
        let (operand, output) = match self.precision {
            Precision::Half => (cudaDataType::CUDA_R_16BF, cudaDataType::CUDA_R_16BF),
            Precision::HalfToFloat => (cudaDataType::CUDA_R_16BF, cudaDataType::CUDA_R_32F),
            Precision::Float => (cudaDataType::CUDA_R_32F, cudaDataType::CUDA_R_32F),
        };
        let a = if self.transposed[0] {
            [self.depth, self.rows]
        } else {
            [self.rows, self.depth]
        };
        let b = if self.transposed[1] {
            [self.columns, self.depth]
        } else {
            [self.depth, self.columns]
        };
        Ok([
            self.layout(operand, a, self.shared[0])?,
            self.layout(operand, b, self.shared[1])?,
            self.layout(output, [self.rows, self.columns], false)?,
        ])
    }

    fn layout(
        &self,
        kind: cudaDataType,
        [rows, columns]: [usize; 2],
        is_shared: bool,
    ) -> Result<sys::cublasLtMatrixLayout_t> {
        let layout = result::create_matrix_layout(kind, rows as u64, columns as u64, rows as i64)
            .in_call("cublasLtMatrixLayoutCreate")?;
        if self.count > 1 {
            let stride = if is_shared { 0 } else { rows * columns };
            // SAFETY: the layout was just made, and each value has its attribute's documented type.
            unsafe {
                set_layout(
                    layout,
                    LayoutAttribute::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                    self.count as i32,
                )?;
                set_layout(
                    layout,
                    LayoutAttribute::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                    stride as i64,
                )?;
            }
        }
        Ok(layout)
    }
}

/// The addresses of a [`Product`]'s matrices.
#[derive(Clone, Copy)]
pub struct Operands {
    a: Address,
    b: Address,
    /// C, or 0 for none.
    pub addend: Address,
    /// In bf16, or 0 for none.
    pub bias: Address,
    output: Address,
}

impl Operands {
    /// For `output = A B`.
    pub fn new(a: Address, b: Address, output: Address) -> Self {
        Self {
            a,
            b,
            addend: 0,
            bias: 0,
            output,
        }
    }

    /// Adds to what the output holds, if `accumulate`.
    pub fn accumulating(mut self, accumulate: bool) -> Self {
        if accumulate {
            self.addend = self.output;
        }
        self
    }
}

/// Defines a function that sets an attribute of one kind of cuBLASLt's objects.
macro_rules! setter {
    ($name:ident, $binding:ident, $call:literal, $object:ty, $attribute:ty) => {
        /// # Safety
        /// `object` must be live, and `T` the attribute's type.
        unsafe fn $name<T>(object: $object, attribute: $attribute, value: T) -> Result<()> {
            // SAFETY: the caller's conditions; the value is copied.
            unsafe {
                result::$binding(object, attribute, (&raw const value).cast(), size_of::<T>())
            }
            .in_call($call)
        }
    };
}

setter!(
    set,
    set_matmul_desc_attribute,
    "cublasLtMatmulDescSetAttribute",
    sys::cublasLtMatmulDesc_t,
    Attribute
);
setter!(
    set_layout,
    set_matrix_layout_attribute,
    "cublasLtMatrixLayoutSetAttribute",
    sys::cublasLtMatrixLayout_t,
    LayoutAttribute
);
setter!(
    prefer,
    set_matmul_pref_attribute,
    "cublasLtMatmulPreferenceSetAttribute",
    sys::cublasLtMatmulPreference_t,
    Preference
);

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
