//! Why the bytes of a weights file cannot be read. The caller adds the file's name.

pub(super) type Result<T> = std::result::Result<T, ParseError>;

/// A fault in a weights file. Each variant is described by its message.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("not a safetensors file, a PyTorch file or a pickled dictionary of NumPy arrays")]
    UnknownFormat,
    #[error("an HTML page and not weights, as a failed download leaves; download it again")]
    Html,
    #[error("a damaged {format} file ({cause}); download it again")]
    Damaged { format: &'static str, cause: String },
    #[error("it is cut short; download it again")]
    Truncated,
    #[error("a zip file that holds no PyTorch weights")]
    NoWeightsInZip,
    #[error("{name}: {cause}")]
    UnreadableMember { name: String, cause: String },
    #[error("{0} is larger than the file can account for")]
    MemberTooLarge(String),
    #[error("its pickle is malformed; download it again")]
    Malformed,
    #[error("its pickle is past the limit of {0} instructions")]
    TooManyInstructions(usize),
    #[error("its pickle has the instruction {0:#04x}, which no file of plain tensors needs")]
    UnknownInstruction(u8),
    #[error(
        "it would run `{0:.100}`, and only tensors are read; save the model's `state_dict()` alone"
    )]
    ForbiddenCall(String),
    #[error("it holds no dictionary of tensors; save the model's `state_dict()`")]
    NoDictionary,
    #[error("its numbers are big-endian; save it again on another machine")]
    BigEndian,
    #[error("it holds an array that is not of floats or 64-bit integers")]
    UnknownElement,
    #[error("its tensors are larger than the file can account for")]
    TensorsTooLarge,
    #[error("the tensor {0} reaches outside its data")]
    OutOfBounds(String),
}
