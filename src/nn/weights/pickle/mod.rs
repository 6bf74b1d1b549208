//! Python's pickle format, read as data.
//!
//! A pickle is a program. Nothing is run here: a call is only noted, and only if it names one of the few
//! constructors that weight files use. Objects live in one list and refer to each other by number, so
//! shared or circular references cost nothing, and memory stays in proportion to the file.

mod input;
mod opcode;
mod reader;

use std::borrow::Cow;

pub use self::input::{number, take};
use self::reader::Reader;
use super::error::{ParseError, Result};

/// An object's place in [`Pickle::objects`].
pub type Id = usize;

/// Far above any real network, whose files have a few dozen objects a tensor.
const MAX_INSTRUCTIONS: usize = 2_000_000;

/// A Python value.
#[derive(Debug)]
pub enum Object<'a> {
    /// `None`, a float, or an integer too large to be a size.
    Other,
    Int(i64),
    /// Bytes, or a string of Python 2, or of Python 3 as UTF-8.
    Bytes(Cow<'a, [u8]>),
    /// A tuple or a list.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A constructor that is named but not yet called.
    Global(Constructor),
    /// A reference to data outside the pickle, which is how PyTorch names a storage.
    Persistent(Id),
    /// A call that Python would make, with the state that it would then give the result.
    Call {
        constructor: Constructor,
        arguments: Id,
        state: Option<Id>,
    },
}

/// The only Python callables that a pickle may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constructor {
    OrderedDict,
    Tensor,
    Parameter,
    /// A PyTorch storage, with NumPy's code for its elements.
    Storage(&'static str),
    Array,
    ArrayType,
    ArrayFromBuffer,
    ElementType,
    /// How protocol 2 of Python 3 writes bytes.
    Latin1,
}

impl Constructor {
    fn named(module: &[u8], name: &[u8]) -> Result<Self> {
        let full = format!(
            "{}.{}",
            String::from_utf8_lossy(module),
            String::from_utf8_lossy(name)
        );
        Ok(match full.replace("numpy._core.", "numpy.core.").as_str() {
            "collections.OrderedDict" => Self::OrderedDict,
            "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2" => Self::Tensor,
            "torch._utils._rebuild_parameter" => Self::Parameter,
            "torch.FloatStorage" | "torch.cuda.FloatStorage" => Self::Storage("f4"),
            "torch.DoubleStorage" => Self::Storage("f8"),
            "torch.HalfStorage" => Self::Storage("f2"),
            "torch.BFloat16Storage" => Self::Storage("bf2"),
            "torch.LongStorage" | "torch.cuda.LongStorage" => Self::Storage("i8"),
            "numpy.core.multiarray._reconstruct" => Self::Array,
            "numpy.core.numeric._frombuffer" => Self::ArrayFromBuffer,
            "numpy.ndarray" => Self::ArrayType,
            "numpy.dtype" => Self::ElementType,
            "_codecs.encode" => Self::Latin1,
            _ => {
                return Err(ParseError::ForbiddenCall(full));
            }
        })
    }
}

/// The objects of one pickle.
pub struct Pickle<'a> {
    pub objects: Vec<Object<'a>>,
    /// The object that Python would return.
    pub root: Id,
}

impl<'a> Pickle<'a> {
    /// Takes one pickle off the front of `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let mut reader = Reader::default();
        for _ in 0..MAX_INSTRUCTIONS {
            match take(input, 1)?[0] {
                opcode::STOP => return reader.finish(),
                code => reader.step(code, input)?,
            }
        }
        Err(ParseError::TooManyInstructions(MAX_INSTRUCTIONS))
    }
}
