//! Sets the attributes of cuBLASLt's objects.

use cudarc::cublaslt::result;
use cudarc::cublaslt::sys::{
    self, cublasLtMatmulDescAttributes_t as Attribute,
    cublasLtMatmulPreferenceAttributes_t as Preference,
    cublasLtMatrixLayoutAttribute_t as LayoutAttribute,
};

use super::Result;
use crate::engine::cuda::failure::InCall;

/// Defines a function that sets an attribute of one kind of cuBLASLt's objects.
macro_rules! setter {
    ($name:ident, $binding:ident, $call:literal, $object:ty, $attribute:ty) => {
        /// # Safety
        /// `object` must be live, and `T` the attribute's type.
        pub unsafe fn $name<T>(object: $object, attribute: $attribute, value: T) -> Result<()> {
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
