//! Tensors from pickles: PyTorch's zip and legacy files, and a pickled dictionary of NumPy arrays.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;

use candle_core::{DType, Device, Tensor};

use super::pickle::{Constructor, Id, Object, Pickle, Result, malformed, number, take};
use super::{Tensors, unzip};

pub const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
/// Views may share a storage, but all tensors together may be no more than this many times the file.
const MAX_GROWTH: usize = 4;
const MAX_AXES: usize = 8;
const LONGEST_NAME: usize = 1000;

/// Elements at `offset + sum(index * stride)` of some storage.
struct View<'a> {
    storage: Storage<'a>,
    element: DType,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

enum Storage<'a> {
    Keyed(&'a [u8]),
    Inline(&'a [u8]),
    /// Bytes spelled as UTF-8 text.
    Latin1(&'a [u8]),
}

pub fn zipped(bytes: &[u8]) -> Result<Tensors> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))
        .map_err(|cause| format!("a damaged zip file ({cause}); download it again"))?;
    let root = archive
        .file_names()
        .find_map(|name| Some(name.ok()?.strip_suffix("/data.pkl")?.to_owned()))
        .ok_or("a zip file that holds no PyTorch weights")?;
    let mut room = (bytes.len() * MAX_GROWTH) as u64;
    let mut member = |name: String| {
        unzip(&mut archive, &format!("{root}/{name}"), room)
            .inspect(|bytes| room -= bytes.len() as u64)
    };
    if member("byteorder".into()).is_ok_and(|order| order != b"little") {
        return Err("its numbers are big-endian; save it again on another machine".into());
    }
    let index = member("data.pkl".into())?;
    let (pickle, mut storages) = (Pickle::read(&mut &index[..])?, HashMap::new());
    for key in pickle.storages()?.into_keys() {
        storages.insert(
            key,
            Cow::Owned(member(format!("data/{}", String::from_utf8_lossy(key)))?),
        );
    }
    pickle.tensors(&storages, bytes.len())
}

/// Five pickles (the magic number, a version, the system, the tensors, the storages' keys), then the storages.
pub fn legacy(bytes: &[u8]) -> Result<Tensors> {
    let rest = &mut &bytes[..];
    let [.., pickle, keys] = [(); 5].map(|()| Pickle::read(rest));
    let (pickle, keys, mut storages) = (pickle?, keys?, HashMap::new());
    let elements = pickle.storages()?;
    for &key in keys.sequence(keys.root)? {
        let key = keys.bytes(key)?;
        let len = number(rest, 8)?
            .saturating_mul(elements.get(key).ok_or_else(malformed)?.size_in_bytes());
        storages.insert(key, Cow::Borrowed(take(rest, len)?));
    }
    pickle.tensors(&storages, bytes.len())
}

pub fn numpy(bytes: &[u8]) -> Result<Tensors> {
    Pickle::read(&mut &bytes[..])?.tensors(&HashMap::new(), bytes.len())
}

fn element(code: &[u8]) -> Result<DType> {
    match code {
        b"f4" => Ok(DType::F32),
        b"f8" => Ok(DType::F64),
        b"f2" => Ok(DType::F16),
        b"bf2" => Ok(DType::BF16),
        b"i8" => Ok(DType::I64),
        _ => Err("it holds an array that is not of floats or 64-bit integers".into()),
    }
}

impl Pickle<'_> {
    fn sequence(&self, id: Id) -> Result<&[Id]> {
        if let Object::Sequence(items) = &self.objects[id] {
            Ok(items)
        } else {
            Err(malformed())
        }
    }

    /// The first `N` items of a sequence.
    fn items<const N: usize>(&self, id: Id) -> Result<[Id; N]> {
        self.sequence(id)?
            .first_chunk()
            .copied()
            .ok_or_else(malformed)
    }

    /// A short string.
    fn bytes(&self, id: Id) -> Result<&[u8]> {
        match &self.objects[id] {
            Object::Bytes(bytes) if bytes.len() <= LONGEST_NAME => Ok(bytes),
            _ => Err(malformed()),
        }
    }

    fn size(&self, id: Id) -> Result<usize> {
        if let Object::Int(value) = self.objects[id] {
            value.try_into().map_err(|_| malformed())
        } else {
            Err(malformed())
        }
    }

    fn sizes(&self, id: Id) -> Result<Vec<usize>> {
        Some(self.sequence(id)?)
            .filter(|items| items.len() <= MAX_AXES)
            .ok_or_else(malformed)?
            .iter()
            .map(|&id| self.size(id))
            .collect()
    }

    fn storage(&self, id: Id) -> Result<(&[u8], DType)> {
        let Object::Persistent(reference) = self.objects[id] else {
            return Err(malformed());
        };
        let [_, kind, key] = self.items(reference)?;
        let Object::Global(Constructor::Storage(code)) = self.objects[kind] else {
            return Err(malformed());
        };
        Ok((self.bytes(key)?, element(code.as_bytes())?))
    }

    fn storages(&self) -> Result<HashMap<&[u8], DType>> {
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
        let (shape, kind, is_fortran, data) = match constructor {
            Constructor::Tensor => {
                let [storage, offset, shape, strides] = self.items(arguments)?;
                let (key, element) = self.storage(storage)?;
                return Ok(Some(View {
                    storage: Storage::Keyed(key),
                    element,
                    offset: self.size(offset)?,
                    shape: self.sizes(shape)?,
                    strides: self.sizes(strides)?,
                }));
            }
            Constructor::Array => {
                let [_, shape, kind, is_fortran, data] =
                    self.items(state.ok_or_else(malformed)?)?;
                (shape, kind, self.size(is_fortran)? == 1, data)
            }
            Constructor::ArrayFromBuffer => {
                let [data, kind, shape, order] = self.items(arguments)?;
                (shape, kind, self.bytes(order)? == b"F", data)
            }
            _ => return Ok(None),
        };
        let Object::Call {
            constructor: Constructor::ElementType,
            arguments,
            state: Some(state),
        } = self.objects[kind]
        else {
            return Err(malformed());
        };
        if self.bytes(self.items::<2>(state)?[1])? == b">" {
            return Err("its numbers are big-endian; save it again on another machine".into());
        }
        let storage = match &self.objects[data] {
            Object::Bytes(bytes) => Storage::Inline(bytes),
            &Object::Call {
                constructor: Constructor::Latin1,
                arguments,
                ..
            } => match &self.objects[self.items::<1>(arguments)?[0]] {
                Object::Bytes(text) => Storage::Latin1(text),
                _ => return Err(malformed()),
            },
            _ => return Err(malformed()),
        };
        let shape = self.sizes(shape)?;
        let faster = |axis: usize| {
            if is_fortran {
                &shape[..axis]
            } else {
                &shape[axis + 1..]
            }
        };
        let strides = (0..shape.len())
            .map(|axis| {
                faster(axis)
                    .iter()
                    .fold(1_usize, |stride, &len| stride.saturating_mul(len))
            })
            .collect();
        Ok(Some(View {
            storage,
            element: element(self.bytes(self.items::<1>(arguments)?[0])?)?,
            offset: 0,
            shape,
            strides,
        }))
    }

    fn tensors(&self, storages: &HashMap<&[u8], Cow<[u8]>>, file_len: usize) -> Result<Tensors> {
        let pairs = |id: Id| {
            if let Object::Dict(items) = &self.objects[id] {
                Some(items.as_chunks::<2>().0)
            } else {
                None
            }
        };
        let top = pairs(self.root)
            .ok_or("it holds no dictionary of tensors; save the model's `state_dict()`")?;
        // A training checkpoint keeps the weights under one of these keys.
        let holds_weights = |key: Id| {
            self.bytes(key)
                .is_ok_and(|key| [&b"state_dict"[..], b"model_state_dict", b"model"].contains(&key))
        };
        let named = top
            .iter()
            .filter(|[key, _]| holds_weights(*key))
            .find_map(|[_, value]| pairs(*value))
            .unwrap_or(top);
        let (mut tensors, mut room) = (Tensors::new(), file_len * MAX_GROWTH);
        for &[name, value] in named {
            let Some(view) = self.view(value)? else {
                continue;
            };
            let name = String::from_utf8_lossy(self.bytes(name)?);
            let spelled = if let Storage::Latin1(text) = view.storage {
                text.len()
            } else {
                0
            };
            let len = view
                .shape
                .iter()
                .fold(view.element.size_in_bytes(), |len, &axis| {
                    len.saturating_mul(axis.max(1))
                });
            room = room
                .checked_sub(len.max(spelled).saturating_add(name.len()))
                .ok_or("its tensors are larger than the file can account for")?;
            let storage = match view.storage {
                Storage::Keyed(key) => Cow::Borrowed(&**storages.get(key).ok_or_else(malformed)?),
                Storage::Inline(bytes) => Cow::Borrowed(bytes),
                Storage::Latin1(text) => String::from_utf8_lossy(text)
                    .chars()
                    .map(|character| character as u8)
                    .collect(),
            };
            let tensor = view
                .gather(&storage)
                .ok_or_else(|| format!("the tensor {name} reaches outside its data"))?;
            tensors.insert(name.into_owned(), tensor);
        }
        Ok(tensors)
    }
}

impl View<'_> {
    /// Honours any strides: published files are often in Fortran order, or in neither.
    fn gather(&self, storage: &[u8]) -> Option<Tensor> {
        let (width, count) = (
            self.element.size_in_bytes(),
            self.shape.iter().product::<usize>(),
        );
        if self.strides.len() != self.shape.len() {
            return None;
        }
        // The last axes are copied as one run for as long as they are contiguous.
        let (mut outer, mut run) = (self.shape.len(), 1);
        while outer > 0 && (self.strides[outer - 1] == run || self.shape[outer - 1] == 1) {
            (outer, run) = (outer - 1, run * self.shape[outer - 1]);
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
            Tensor::zeros(&self.shape[..], self.element, &Device::Cpu)
        } else {
            Tensor::from_raw_buffer(&bytes, self.element, &self.shape, &Device::Cpu)
        }
        .ok()
    }
}
