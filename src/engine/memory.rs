//! Handles to device memory, and the planner that reuses it.

use super::{Backend, Program};
use crate::util::error::Result;

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// An activation or its gradient, in the back end's working precision.
    Value,
    /// Always f32: parameters, statistics, features.
    Float,
    /// A pixel of a face, or the number of a pool's tap.
    Byte,
}

/// A run of elements in one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The buffer's number in its [`Machine`].
    pub buffer: usize,
    /// The index of its first element.
    pub start: usize,
    /// The number of its elements.
    pub len: usize,
}

impl Span {
    /// The `len` elements from `start` on, counted from this span's start.
    pub fn part(self, start: usize, len: usize) -> Self {
        assert!(start + len <= self.len, "a part must lie inside its span");
        Self {
            buffer: self.buffer,
            start: self.start + start,
            len,
        }
    }

    /// The elements in `place`, counted from this span's start.
    pub fn at(self, place: &std::ops::Range<usize>) -> Self {
        self.part(place.start, place.len())
    }

    /// The first `len` elements.
    pub fn first(self, len: usize) -> Self {
        self.part(0, len)
    }

    /// Where the span lies in its buffer.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.len
    }
}

struct Buffer {
    element: Element,
    /// The most elements that any program needs of it.
    wanted: usize,
    allocated: usize,
    /// Scratch that no step of the program being compiled needs at this point.
    free: bool,
}

/// A back end with its memory plan.
///
/// Compiling a program only borrows and returns scratch buffers on paper. They are allocated at their
/// largest size before the program first runs, and all programs of a machine share them.
pub struct Machine {
    /// The device that holds the buffers.
    pub backend: Box<dyn Backend>,
    buffers: Vec<Buffer>,
}

impl Machine {
    /// A machine with no buffers yet.
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            backend,
            buffers: Vec::new(),
        }
    }

    /// A zeroed buffer that keeps its contents between programs.
    pub fn keep(&mut self, element: Element, len: usize) -> Result<Span> {
        let buffer = self.buffers.len();
        self.backend.allocate(buffer, element, len)?;
        self.buffers.push(Buffer {
            element,
            wanted: len,
            allocated: len,
            free: false,
        });
        Ok(Span {
            buffer,
            start: 0,
            len,
        })
    }

    /// A kept buffer that starts with `values`.
    pub fn upload(&mut self, element: Element, values: &[f32]) -> Result<Span> {
        let span = self.keep(element, values.len())?;
        self.backend.write(span, values)?;
        Ok(span)
    }

    /// Scratch with arbitrary contents, until it is given to [`Self::release`].
    pub fn borrow(&mut self, element: Element, len: usize) -> Span {
        let is_usable =
            |&index: &usize| self.buffers[index].free && self.buffers[index].element == element;
        // A buffer that need not grow is best, and then the one nearest in size.
        let cost = |&index: &usize| {
            let wanted = self.buffers[index].wanted;
            (wanted < len, wanted.abs_diff(len))
        };
        let closest = (0..self.buffers.len()).filter(is_usable).min_by_key(cost);
        let buffer = closest.unwrap_or_else(|| {
            self.buffers.push(Buffer {
                element,
                wanted: 0,
                allocated: 0,
                free: true,
            });
            self.buffers.len() - 1
        });
        let slot = &mut self.buffers[buffer];
        slot.wanted = slot.wanted.max(len);
        slot.free = false;
        Span {
            buffer,
            start: 0,
            len,
        }
    }

    /// Lets later steps borrow this scratch.
    pub fn release(&mut self, span: Span) {
        let was_free = std::mem::replace(&mut self.buffers[span.buffer].free, true);
        assert!(!was_free, "scratch must be released once");
    }

    /// Allocates whatever compiling has asked for since the last call.
    pub fn settle(&mut self) -> Result<()> {
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            if buffer.allocated < buffer.wanted {
                self.backend
                    .allocate(index, buffer.element, buffer.wanted)?;
                buffer.allocated = buffer.wanted;
            }
        }
        Ok(())
    }

    /// Allocates what is still wanted, and runs the program.
    pub fn run(&mut self, program: &Program) -> Result<()> {
        self.settle()?;
        self.backend.run(program)
    }
}
