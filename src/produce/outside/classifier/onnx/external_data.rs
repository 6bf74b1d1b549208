//! Finds the files of weights that an ONNX model refers to.
//!
//! ONNX Runtime would look for them in the working folder, where they would be run without being hashed. Only the
//! few fields of `onnx.proto` that lead to a tensor are read.

use std::collections::BTreeSet;
use std::path::{Component, Path};

/// Where a model in ONNX Runtime's own format, which has no external data, says so.
const ORT_MAGIC: (usize, &[u8]) = (4, b"ORTM");
/// As deep as protobuf's own parsers go.
const MAX_DEPTH: usize = 100;
/// The fields of a `StringStringEntryProto`.
const KEY: u64 = 1;
const VALUE: u64 = 2;

/// Why a model's files cannot be listed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DataError {
    #[error("it is not a model in ONNX, or is cut short")]
    Malformed,
    #[error("it refers to the file `{0}`, which does not lie in its folder")]
    Outside(String),
    #[error(
        "a subgraph, an attribute or a sparse tensor of it refers to the file `{0}`, which cannot be run from \
         hashed bytes; save the model as one file"
    )]
    Nested(String),
}

/// The messages of `onnx.proto` that can hold a tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Model,
    MainGraph,
    Graph,
    Function,
    Node,
    Attribute,
    SparseTensor,
    /// A tensor that the runtime can be handed from memory.
    Initializer,
    Tensor,
    InitializerData,
    OtherData,
}

impl Message {
    /// The message that the field with this number holds, if it matters.
    fn field(self, number: u64) -> Option<Self> {
        Some(match (self, number) {
            (Self::Model, 7) => Self::MainGraph,
            (Self::Model, 25) => Self::Function,
            (Self::MainGraph, 5) => Self::Initializer,
            (Self::MainGraph | Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::MainGraph | Self::Graph, 15) | (Self::Attribute, 22 | 23) => Self::SparseTensor,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Attribute, 6 | 11) => Self::Graph,
            (Self::Graph, 5) | (Self::Attribute, 5 | 10) | (Self::SparseTensor, 1 | 2) => {
                Self::Tensor
            }
            (Self::Initializer, 13) => Self::InitializerData,
            (Self::Tensor, 13) => Self::OtherData,
            _ => return None,
        })
    }
}

/// The name of each file that a model refers to, from the model's folder.
pub fn locations(model: &[u8]) -> Result<BTreeSet<String>, DataError> {
    let mut found = BTreeSet::new();
    let (offset, magic) = ORT_MAGIC;
    if model
        .get(offset..)
        .is_some_and(|rest| rest.starts_with(magic))
    {
        return Ok(found);
    }
    let mut pending = vec![(Message::Model, model, 0)];
    while let Some((message, bytes, depth)) = pending.pop() {
        let fields = fields(bytes)
            .filter(|_| depth <= MAX_DEPTH)
            .ok_or(DataError::Malformed)?;
        if matches!(message, Message::InitializerData | Message::OtherData) {
            found.extend(location(message, &fields)?);
        }
        for (number, inner) in fields {
            pending.extend(message.field(number).map(|kind| (kind, inner, depth + 1)));
        }
    }
    Ok(found)
}

/// The file that one entry of a tensor's `external_data` names, if it is the entry that names one.
fn location(message: Message, fields: &[(u64, &[u8])]) -> Result<Option<String>, DataError> {
    // Of a field that is repeated by mistake, the last counts.
    let last = |wanted: u64| fields.iter().rfind(|(number, _)| *number == wanted);
    let (Some((_, b"location")), Some((_, name))) = (last(KEY), last(VALUE)) else {
        return Ok(None);
    };
    let name = String::from_utf8(name.to_vec()).map_err(|_| DataError::Malformed)?;
    if message == Message::OtherData {
        return Err(DataError::Nested(name));
    }
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(&name).components().all(stays_inside) {
        return Err(DataError::Outside(name));
    }
    Ok(Some(name))
}

/// The number and the bytes of each field of a message that has a length.
fn fields(mut bytes: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    const VARINT: u64 = 0;
    const EIGHT_BYTES: u64 = 1;
    const WITH_LENGTH: u64 = 2;
    const FOUR_BYTES: u64 = 5;
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let tag = varint(&mut bytes)?;
        match tag & 7 {
            VARINT => _ = varint(&mut bytes)?,
            EIGHT_BYTES => bytes = bytes.get(8..)?,
            FOUR_BYTES => bytes = bytes.get(4..)?,
            WITH_LENGTH => {
                let len = usize::try_from(varint(&mut bytes)?).ok()?;
                fields.push((tag >> 3, bytes.split_off(..len)?));
            }
            _ => return None,
        }
    }
    Some(fields)
}

/// Takes a number of seven bits a byte, lowest first, off the front.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A model that refers to `name` from within the fields with these numbers, outermost first.
    fn model(numbers: &[u8], name: &str) -> Vec<u8> {
        let field =
            |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
        let entry = [field(1, b"location"), field(2, name.as_bytes())].concat();
        numbers
            .iter()
            .rfold(entry, |inner, &number| field(number, &inner))
    }

    #[test]
    fn every_reference_is_listed_or_refused() {
        let two = [model(&[7, 5, 13], "a.onnx_data"), model(&[7, 5, 13], "w/b")].concat();
        assert_eq!(
            locations(&two),
            Ok(["a.onnx_data".into(), "w/b".into()].into())
        );
        assert_eq!(locations(&two[..two.len() - 1]), Err(DataError::Malformed));
        for name in ["../w", "/w"] {
            assert_eq!(
                locations(&model(&[7, 5, 13], name)),
                Err(DataError::Outside(name.into()))
            );
        }
        for numbers in [&[7, 1, 5, 5, 13][..], &[7, 1, 5, 6, 5, 13], &[7, 15, 1, 13]] {
            assert_eq!(
                locations(&model(numbers, "w")),
                Err(DataError::Nested("w".into()))
            );
        }
    }
}
