//! The stack machine that follows a pickle's instructions, and notes calls without making them.

use std::collections::HashMap;

use super::input::{decimal, line, number, sized, take, unescape};
use super::opcode::*;
use super::{Constructor, Id, Object, Pickle};
use crate::nn::weights::error::ParseError::{Malformed, UnknownInstruction};
use crate::nn::weights::error::Result;

/// A constructor's module and name together must be shorter than this.
const NAME_LIMIT: usize = 1000;

/// The state of the machine between two instructions.
#[derive(Default)]
pub struct Reader<'a> {
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    /// The stack's height at each open `MARK`.
    marks: Vec<usize>,
    /// Objects that were put aside to be used again, by slot.
    memo: HashMap<usize, Id>,
}

impl<'a> Reader<'a> {
    /// Ends the pickle, whose root is the top of the stack.
    pub fn finish(mut self) -> Result<Pickle<'a>> {
        Ok(Pickle {
            root: self.pop()?,
            objects: self.objects,
        })
    }

    /// Follows one instruction, whose operands are at the front of `input`.
    pub fn step(&mut self, code: u8, input: &mut &'a [u8]) -> Result<()> {
        let object = match code {
            NONE => Object::Other,
            NEWTRUE => Object::Int(1),
            NEWFALSE => Object::Int(0),
            BININT1 => Object::Int(number(input, 1)? as i64),
            BININT2 => Object::Int(number(input, 2)? as i64),
            BININT => Object::Int(i64::from(number(input, 4)? as i32)),
            INT | LONG => Object::Int(decimal(input)?),
            LONG1 => long_integer(sized(input, 1)?)?,
            BINFLOAT => {
                take(input, 8)?;
                Object::Other
            }
            FLOAT => {
                line(input)?;
                Object::Other
            }
            SHORT_BINSTRING | SHORT_BINBYTES | SHORT_BINUNICODE => {
                Object::Bytes(sized(input, 1)?.into())
            }
            BINSTRING | BINBYTES | BINUNICODE => Object::Bytes(sized(input, 4)?.into()),
            BINUNICODE8 | BINBYTES8 | BYTEARRAY8 => Object::Bytes(sized(input, 8)?.into()),
            UNICODE => Object::Bytes(unescape(line(input)?, true)?.into()),
            STRING => match line(input)? {
                [_, quoted @ .., _] => Object::Bytes(unescape(quoted, false)?.into()),
                _ => return Err(Malformed),
            },
            EMPTY_TUPLE | EMPTY_LIST => Object::Sequence(Vec::new()),
            TUPLE | LIST => Object::Sequence(self.pop_to_mark()?),
            TUPLE1 => Object::Sequence(self.pop_many(1)?),
            TUPLE2 => Object::Sequence(self.pop_many(2)?),
            TUPLE3 => Object::Sequence(self.pop_many(3)?),
            EMPTY_DICT => Object::Dict(Vec::new()),
            DICT => Object::Dict(self.pop_to_mark()?),
            BINPERSID => Object::Persistent(self.pop()?),
            GLOBAL => {
                let module = line(input)?;
                let name = line(input)?;
                Object::Global(Constructor::named(module, name)?)
            }
            STACK_GLOBAL => Object::Global(self.pop_constructor()?),
            REDUCE => self.pop_call()?,
            _ => return self.rearrange(code, input),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Ok(())
    }

    /// Follows an instruction that makes no new object.
    fn rearrange(&mut self, code: u8, input: &mut &'a [u8]) -> Result<()> {
        match code {
            PROTO => {
                take(input, 1)?;
            }
            FRAME => {
                take(input, 8)?;
            }
            MARK => self.marks.push(self.stack.len()),
            PUT => self.remember(decimal(input)? as usize)?,
            BINPUT => self.remember(number(input, 1)?)?,
            LONG_BINPUT => self.remember(number(input, 4)?)?,
            MEMOIZE => self.remember(self.memo.len())?,
            GET => self.recall(decimal(input)? as usize)?,
            BINGET => self.recall(number(input, 1)?)?,
            LONG_BINGET => self.recall(number(input, 4)?)?,
            APPEND | SETITEM | APPENDS | SETITEMS => {
                let added = match code {
                    APPEND => self.pop_many(1)?,
                    SETITEM => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let top = self.top()?;
                let (Object::Sequence(items) | Object::Dict(items)) = &mut self.objects[top] else {
                    return Err(Malformed);
                };
                items.extend(added);
            }
            BUILD => {
                let built = self.pop()?;
                let top = self.top()?;
                if let Object::Call { state, .. } = &mut self.objects[top] {
                    *state = Some(built);
                }
            }
            READONLY_BUFFER => {}
            _ => return Err(UnknownInstruction(code)),
        }
        Ok(())
    }

    fn remember(&mut self, slot: usize) -> Result<()> {
        self.memo.insert(slot, self.top()?);
        Ok(())
    }

    fn recall(&mut self, slot: usize) -> Result<()> {
        self.stack.push(*self.memo.get(&slot).ok_or(Malformed)?);
        Ok(())
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or(Malformed)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or(Malformed)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or(Malformed)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        match self.marks.pop() {
            Some(start) if start <= self.stack.len() => Ok(self.stack.split_off(start)),
            _ => Err(Malformed),
        }
    }

    fn pop_constructor(&mut self) -> Result<Constructor> {
        let name = self.pop()?;
        let module = self.pop()?;
        match (&self.objects[module], &self.objects[name]) {
            (Object::Bytes(module), Object::Bytes(name))
                if module.len() + name.len() < NAME_LIMIT =>
            {
                Constructor::named(module, name)
            }
            _ => Err(Malformed),
        }
    }

    fn pop_call(&mut self) -> Result<Object<'a>> {
        let arguments = self.pop()?;
        let callable = self.pop()?;
        match self.objects[callable] {
            Object::Global(Constructor::OrderedDict) => Ok(Object::Dict(Vec::new())),
            Object::Global(constructor) => Ok(Object::Call {
                constructor,
                arguments,
                state: None,
            }),
            _ => Err(Malformed),
        }
    }
}

/// A little-endian integer of any length. One that is negative or past 64 bits cannot be a size, so it is not kept.
fn long_integer<'a>(mut digits: &[u8]) -> Result<Object<'a>> {
    let width = digits.len();
    let is_negative = digits.last().is_some_and(|&last| last >= 0x80);
    if is_negative || width > size_of::<i64>() {
        return Ok(Object::Other);
    }
    Ok(Object::Int(number(&mut digits, width)? as i64))
}
