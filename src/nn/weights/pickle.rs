//! Python's pickle format, read as data.
//!
//! A pickle is a program. Nothing is run here: a call is only noted, and only if it names one of the few
//! constructors that weight files use. Objects live in one list and refer to each other by number, so
//! shared or circular references cost nothing, and memory stays in proportion to the file.

use std::borrow::Cow;
use std::collections::HashMap;

pub type Id = usize;
pub type Result<T> = std::result::Result<T, String>;

/// Far above any real network, whose files have a few dozen objects a tensor.
const OBJECT_LIMIT: usize = 2_000_000;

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
    Global(Constructor),
    Persistent(Id),
    Call {
        constructor: Constructor,
        arguments: Id,
        state: Option<Id>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constructor {
    OrderedDict,
    Tensor,
    Parameter,
    /// With NumPy's code for its elements.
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
                return Err(format!(
                    "it would run `{:.100}`, and only tensors are read; save the model's `state_dict()` alone",
                    full
                ));
            }
        })
    }
}

pub struct Pickle<'a> {
    pub objects: Vec<Object<'a>>,
    pub root: Id,
}

/// Takes `len` bytes off the front.
pub fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    input
        .split_off(..len)
        .ok_or_else(|| "it is cut short; download it again".into())
}

/// Takes a little-endian number of `width` bytes off the front.
pub fn number(input: &mut &[u8], width: usize) -> Result<usize> {
    Ok(take(input, width)?
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn sized<'a>(input: &mut &'a [u8], width: usize) -> Result<&'a [u8]> {
    number(input, width).and_then(|len| take(input, len))
}

fn line<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let line = take(
        input,
        input
            .iter()
            .position(|&byte| byte == b'\n')
            .unwrap_or(input.len())
            + 1,
    )?;
    Ok(&line[..line.len() - 1])
}

fn decimal(input: &mut &[u8]) -> Result<i64> {
    String::from_utf8_lossy(line(input)?)
        .trim_end_matches('L')
        .parse()
        .map_err(|_| malformed())
}

pub fn malformed() -> String {
    "its pickle is malformed; download it again".into()
}

/// Undoes the escapes of the text protocol: Python 2's `repr`, or raw `\u` escapes to be stored as UTF-8.
fn unescape(mut text: &[u8], unicode: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        let escape = text
            .first()
            .copied()
            .filter(|&next| byte == b'\\' && (!unicode || next == b'u'));
        text = &text[usize::from(escape.is_some())..];
        let mut hex = |digits| {
            u32::from_str_radix(&String::from_utf8_lossy(take(&mut text, digits)?), 16)
                .map_err(|_| malformed())
        };
        let code = match escape {
            None => u32::from(byte),
            Some(b'x') => hex(2)?,
            Some(b'u') => hex(4)?,
            Some(b'n') => 10,
            Some(b'r') => 13,
            Some(b't') => 9,
            Some(other) => u32::from(other),
        };
        if unicode {
            bytes.extend(
                char::from_u32(code)
                    .ok_or_else(malformed)?
                    .encode_utf8(&mut [0; 4])
                    .bytes(),
            );
        } else {
            bytes.push(code as u8);
        }
    }
    Ok(bytes)
}

#[derive(Default)]
struct Reader<'a> {
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Pickle<'a> {
    /// Takes one pickle off the front of `input`.
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let mut reader = Reader::default();
        for _ in 0..OBJECT_LIMIT {
            match take(input, 1)?[0] {
                b'.' => {
                    return Ok(Self {
                        root: reader.pop()?,
                        objects: reader.objects,
                    });
                }
                code => reader.step(code, input)?,
            }
        }
        Err(format!(
            "its pickle is past the limit of {OBJECT_LIMIT} instructions"
        ))
    }
}

impl<'a> Reader<'a> {
    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    /// The last `count` objects, or those since the last mark.
    fn pop_many(&mut self, count: Option<usize>) -> Result<Vec<Id>> {
        let start = count.map_or_else(
            || self.marks.pop(),
            |count| self.stack.len().checked_sub(count),
        );
        Ok(self.stack.split_off(
            start
                .filter(|&start| start <= self.stack.len())
                .ok_or_else(malformed)?,
        ))
    }

    fn step(&mut self, code: u8, input: &mut &'a [u8]) -> Result<()> {
        let borrowed = |bytes| Object::Bytes(Cow::Borrowed(bytes));
        let object = match code {
            b'N' => Object::Other,
            0x88 | 0x89 => Object::Int(i64::from(code == 0x88)),
            b'K' => Object::Int(number(input, 1)? as i64),
            b'M' => Object::Int(number(input, 2)? as i64),
            b'J' => Object::Int(i64::from(number(input, 4)? as i32)),
            b'I' | b'L' => Object::Int(decimal(input)?),
            0x8a => match sized(input, 1)? {
                mut digits @ [.., 0..0x80] if digits.len() <= 8 => Object::Int({
                    let width = digits.len();
                    number(&mut digits, width)? as i64
                }),
                [] => Object::Int(0),
                _ => Object::Other,
            },
            b'G' => take(input, 8).map(|_| Object::Other)?,
            b'F' => line(input).map(|_| Object::Other)?,
            b'U' | b'C' | 0x8c => borrowed(sized(input, 1)?),
            b'T' | b'B' | b'X' => borrowed(sized(input, 4)?),
            0x8d | 0x8e | 0x96 => borrowed(sized(input, 8)?),
            b'V' => Object::Bytes(unescape(line(input)?, true)?.into()),
            b'S' => match line(input)? {
                [_, quoted @ .., _] => Object::Bytes(unescape(quoted, false)?.into()),
                _ => return Err(malformed()),
            },
            b')' | b']' => Object::Sequence(Vec::new()),
            b't' | b'l' => Object::Sequence(self.pop_many(None)?),
            0x85..=0x87 => Object::Sequence(self.pop_many(Some(usize::from(code - 0x84)))?),
            b'}' => Object::Dict(Vec::new()),
            b'd' => Object::Dict(self.pop_many(None)?),
            b'Q' => Object::Persistent(self.pop()?),
            b'c' => Object::Global(Constructor::named(line(input)?, line(input)?)?),
            0x93 => match self
                .pop_many(Some(2))?
                .iter()
                .map(|&id| &self.objects[id])
                .collect::<Vec<_>>()[..]
            {
                [Object::Bytes(module), Object::Bytes(name)]
                    if module.len() + name.len() < 1000 =>
                {
                    Object::Global(Constructor::named(module, name)?)
                }
                _ => return Err(malformed()),
            },
            b'R' => match (self.pop()?, self.pop().map(|id| &self.objects[id])?) {
                (_, Object::Global(Constructor::OrderedDict)) => Object::Dict(Vec::new()),
                (arguments, &Object::Global(constructor)) => Object::Call {
                    constructor,
                    arguments,
                    state: None,
                },
                _ => return Err(malformed()),
            },
            _ => return self.rearrange(code, input),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Ok(())
    }

    /// The instructions that make no new object.
    fn rearrange(&mut self, code: u8, input: &mut &'a [u8]) -> Result<()> {
        let mut slot = |width| {
            if width == 0 {
                decimal(input).map(|slot| slot as usize)
            } else {
                number(input, width)
            }
        };
        match code {
            0x80 => drop(slot(1)?),
            0x95 => drop(slot(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'p' | b'q' | b'r' => drop(
                self.memo
                    .insert(slot([0, 1, 4][usize::from(code - b'p')])?, self.top()?),
            ),
            0x94 => drop(self.memo.insert(self.memo.len(), self.top()?)),
            b'g' | b'h' | b'j' => self.stack.push(
                *self
                    .memo
                    .get(&slot([0, 1, 0, 4][usize::from(code - b'g')])?)
                    .ok_or_else(malformed)?,
            ),
            b'a' | b's' | b'e' | b'u' => {
                let (added, top) = (
                    self.pop_many(
                        [b'a', b's']
                            .iter()
                            .position(|&one| one == code)
                            .map(|less| less + 1),
                    )?,
                    self.top()?,
                );
                let (Object::Sequence(items) | Object::Dict(items)) = &mut self.objects[top] else {
                    return Err(malformed());
                };
                items.extend(added);
            }
            b'b' => {
                let (built, top) = (self.pop()?, self.top()?);
                if let Object::Call { state, .. } = &mut self.objects[top] {
                    *state = Some(built);
                }
            }
            0x98 => {}
            _ => {
                return Err(format!(
                    "its pickle has the instruction {code:#04x}, which no file of plain tensors needs"
                ));
            }
        }
        Ok(())
    }
}
