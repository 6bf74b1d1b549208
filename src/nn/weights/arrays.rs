//! Finds the PyTorch tensors and NumPy arrays among a pickle's objects, and copies out their elements.

use std::borrow::Cow;
use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};

use super::Tensors;
use super::error::ParseError::{self, Malformed};
use super::error::Result;
use super::pickle::{Constructor, Id, Object, Pickle};

/// The bytes of each PyTorch storage, by its key.
pub type Storages<'a> = HashMap<&'a [u8], Cow<'a, [u8]>>;

/// A training checkpoint keeps the weights under one of these keys.
const WEIGHTS_KEYS: [&[u8]; 3] = [b"state_dict", b"model_state_dict", b"model"];
/// Views may share a storage, but all tensors together may be no more than this many times the file.
pub const MAX_GROWTH: usize = 4;
const MAX_AXES: usize = 8;
const MAX_NAME_LEN: usize = 1000;

/// Elements at `offset + sum(index * stride)` of some storage.
struct View<'a> {
    storage: Storage<'a>,
    element: DType,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

/// Where a tensor's bytes are.
enum Storage<'a> {
    /// Outside the pickle, under this key.
    Keyed(&'a [u8]),
    /// In the pickle.
    Inline(&'a [u8]),
    /// Bytes spelled as UTF-8 text.
    Latin1(&'a [u8]),
}

/// The parts of a pickled NumPy array.
struct NumpyArray {
    shape: Id,
    dtype: Id,
    data: Id,
    is_fortran: bool,
}

/// The element type that has this NumPy code.
fn element(code: &[u8]) -> Result<DType> {
    match code {
        b"f4" => Ok(DType::F32),
        b"f8" => Ok(DType::F64),
        b"f2" => Ok(DType::F16),
        b"bf2" => Ok(DType::BF16),
        b"i8" => Ok(DType::I64),
        _ => Err(ParseError::UnknownElement),
    }
}

impl Pickle<'_> {
    /// The items of a tuple or a list.
    pub fn sequence(&self, id: Id) -> Result<&[Id]> {
        if let Object::Sequence(items) = &self.objects[id] {
            Ok(items)
        } else {
            Err(Malformed)
        }
    }

    /// The first `N` items of a sequence.
    fn items<const N: usize>(&self, id: Id) -> Result<[Id; N]> {
        self.sequence(id)?.first_chunk().copied().ok_or(Malformed)
    }

    /// A short string.
    pub fn bytes(&self, id: Id) -> Result<&[u8]> {
        match &self.objects[id] {
            Object::Bytes(bytes) if bytes.len() <= MAX_NAME_LEN => Ok(bytes),
            _ => Err(Malformed),
        }
    }

    fn size(&self, id: Id) -> Result<usize> {
        if let Object::Int(value) = self.objects[id] {
            value.try_into().map_err(|_| Malformed)
        } else {
            Err(Malformed)
        }
    }

    fn sizes(&self, id: Id) -> Result<Vec<usize>> {
        let items = self.sequence(id)?;
        if items.len() > MAX_AXES {
            return Err(Malformed);
        }
        items.iter().map(|&id| self.size(id)).collect()
    }

    /// The key and the element type of a storage.
    fn storage(&self, id: Id) -> Result<(&[u8], DType)> {
        let Object::Persistent(reference) = self.objects[id] else {
            return Err(Malformed);
        };
        let [_, kind, key] = self.items(reference)?;
        let Object::Global(Constructor::Storage(code)) = self.objects[kind] else {
            return Err(Malformed);
        };
        Ok((self.bytes(key)?, element(code.as_bytes())?))
    }

    /// The element type of every storage that the pickle refers to, by key.
    pub fn storage_types(&self) -> Result<HashMap<&[u8], DType>> {
        (0..self.objects.len())
            .filter(|&id| matches!(self.objects[id], Object::Persistent(_)))
            .map(|id| self.storage(id))
            .collect()
    }

    /// `None` for a value that is no tensor, such as an epoch's number.
    fn view(&self, mut id: Id) -> Result<Option<View<'_>>> {
        if let Object::Call {
            constructor: Constructor::Parameter,
            arguments,
            ..
        } = self.objects[id]
        {
            [id] = self.items(arguments)?;
        }
        let Object::Call {
            constructor,
            arguments,
            state,
        } = self.objects[id]
        else {
            return Ok(None);
        };
        let array = match constructor {
            Constructor::Tensor => return self.tensor_view(arguments).map(Some),
            Constructor::Array => {
                let [_, shape, dtype, is_fortran, data] = self.items(state.ok_or(Malformed)?)?;
                let is_fortran = self.size(is_fortran)? == 1;
                NumpyArray {
                    shape,
                    dtype,
                    data,
                    is_fortran,
                }
            }
            Constructor::ArrayFromBuffer => {
                let [data, dtype, shape, order] = self.items(arguments)?;
                let is_fortran = self.bytes(order)? == b"F";
                NumpyArray {
                    shape,
                    dtype,
                    data,
                    is_fortran,
                }
            }
            _ => return Ok(None),
        };
        self.array_view(&array).map(Some)
    }

    fn tensor_view(&self, arguments: Id) -> Result<View<'_>> {
        let [storage, offset, shape, strides] = self.items(arguments)?;
        let (key, element) = self.storage(storage)?;
        Ok(View {
            storage: Storage::Keyed(key),
            element,
            offset: self.size(offset)?,
            shape: self.sizes(shape)?,
            strides: self.sizes(strides)?,
        })
    }

    fn array_view(&self, array: &NumpyArray) -> Result<View<'_>> {
        let Object::Call {
            constructor: Constructor::ElementType,
            arguments,
            state: Some(state),
        } = self.objects[array.dtype]
        else {
            return Err(Malformed);
        };
        let [_, byte_order] = self.items(state)?;
        if self.bytes(byte_order)? == b">" {
            return Err(ParseError::BigEndian);
        }
        let storage = self.array_storage(array.data)?;
        let shape = self.sizes(array.shape)?;
        let [code] = self.items(arguments)?;
        Ok(View {
            storage,
            element: element(self.bytes(code)?)?,
            offset: 0,
            strides: contiguous_strides(&shape, array.is_fortran),
            shape,
        })
    }

    fn array_storage(&self, data: Id) -> Result<Storage<'_>> {
        match &self.objects[data] {
            Object::Bytes(bytes) => Ok(Storage::Inline(bytes)),
            &Object::Call {
                constructor: Constructor::Latin1,
                arguments,
                ..
            } => {
                let [text] = self.items(arguments)?;
                match &self.objects[text] {
                    Object::Bytes(text) => Ok(Storage::Latin1(text)),
                    _ => Err(Malformed),
                }
            }
            _ => Err(Malformed),
        }
    }

    /// The keys and values of a dictionary.
    fn entries(&self, id: Id) -> Option<&[[Id; 2]]> {
        match &self.objects[id] {
            Object::Dict(items) => Some(items.as_chunks().0),
            _ => None,
        }
    }

    /// The entries of the dictionary of weights, which is the root or a checkpoint's part of it.
    fn state_dict(&self) -> Result<&[[Id; 2]]> {
        let root = self.entries(self.root).ok_or(ParseError::NoDictionary)?;
        for &[key, value] in root {
            let holds_weights = self.bytes(key).is_ok_and(|key| WEIGHTS_KEYS.contains(&key));
            if holds_weights && let Some(inner) = self.entries(value) {
                return Ok(inner);
            }
        }
        Ok(root)
    }

    /// Every named tensor. `file_len` bounds the memory that they may take.
    pub fn tensors(&self, storages: &Storages, file_len: usize) -> Result<Tensors> {
        let mut tensors = Tensors::new();
        let mut bytes_left = file_len * MAX_GROWTH;
        for &[name, value] in self.state_dict()? {
            let Some(view) = self.view(value)? else {
                continue;
            };
            let name = String::from_utf8_lossy(self.bytes(name)?).into_owned();
            let cost = view.cost().saturating_add(name.len());
            bytes_left = bytes_left
                .checked_sub(cost)
                .ok_or(ParseError::TensorsTooLarge)?;
            let storage = match view.storage {
                Storage::Keyed(key) => Cow::Borrowed(&**storages.get(key).ok_or(Malformed)?),
                Storage::Inline(bytes) => Cow::Borrowed(bytes),
                Storage::Latin1(text) => String::from_utf8_lossy(text)
                    .chars()
                    .map(|character| character as u8)
                    .collect(),
            };
            let Some(tensor) = view.gather(&storage) else {
                return Err(ParseError::OutOfBounds(name));
            };
            tensors.insert(name, tensor);
        }
        Ok(tensors)
    }
}

/// The strides of an array without gaps. In Fortran order the first axis varies fastest, and otherwise the last.
fn contiguous_strides(shape: &[usize], is_fortran: bool) -> Vec<usize> {
    let stride = |axis: usize| {
        let faster = if is_fortran {
            &shape[..axis]
        } else {
            &shape[axis + 1..]
        };
        faster.iter().copied().fold(1, usize::saturating_mul)
    };
    (0..shape.len()).map(stride).collect()
}

impl View<'_> {
    /// The most bytes that reading it can take. An empty axis counts as 1, so that it cannot hide a huge one.
    fn cost(&self) -> usize {
        let axes = self.shape.iter().map(|&axis| axis.max(1));
        let len = axes.fold(self.element.size_in_bytes(), usize::saturating_mul);
        match self.storage {
            Storage::Latin1(text) => len.max(text.len()),
            _ => len,
        }
    }

    /// Honours any strides: published files are often in Fortran order, or in neither.
    fn gather(&self, storage: &[u8]) -> Option<Tensor> {
        let width = self.element.size_in_bytes();
        let count: usize = self.shape.iter().product();
        if self.strides.len() != self.shape.len() {
            return None;
        }
        // The last axes are copied as one run for as long as they are contiguous.
        let mut outer = self.shape.len();
        let mut run = 1;
        while outer > 0 && (self.strides[outer - 1] == run || self.shape[outer - 1] == 1) {
            outer -= 1;
            run *= self.shape[outer];
        }
        let mut bytes = Vec::with_capacity(count * width);
        for mut index in 0..count / run.max(1) {
            let mut at = self.offset;
            for axis in (0..outer).rev() {
                at = at.checked_add((index % self.shape[axis]).checked_mul(self.strides[axis])?)?;
                index /= self.shape[axis];
            }
            bytes.extend_from_slice(storage.get(at.checked_mul(width)?..)?.get(..run * width)?);
        }
        if count == 0 {
            return Tensor::zeros(&self.shape[..], self.element, &Device::Cpu).ok();
        }
        Tensor::from_raw_buffer(&bytes, self.element, &self.shape, &Device::Cpu).ok()
    }
}
