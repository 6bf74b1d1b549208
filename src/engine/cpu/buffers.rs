//! Host memory: planned buffers, and short-lived working space.

use std::cell::{Ref, RefCell, RefMut};
use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use memmap2::MmapMut;

use crate::engine::Span;
use crate::util::error::{Error, Result};

/// The planned buffers, by number.
///
/// They are anonymous maps, which are zeroed and page-aligned, and a failure to get one is an error and not an abort.
#[derive(Default)]
pub struct Buffers(Vec<Option<RefCell<MmapMut>>>);

impl Buffers {
    /// Replaces a buffer with at least this many zero bytes. The old one is freed first.
    pub fn allocate(&mut self, buffer: usize, bytes: usize) -> Result<()> {
        if self.0.len() <= buffer {
            self.0.resize_with(buffer + 1, || None);
        }
        self.0[buffer] = None;
        let len = bytes.max(1).next_multiple_of(size_of::<Line>());
        let map = MmapMut::map_anon(len).map_err(|cause| {
            Error::OutOfMemory(format!(
                "cannot get {} MiB more memory ({cause}); free some, or lower the recipe's batch size or size",
                bytes >> 20
            ))
        })?;
        // Huge pages are only a speed-up, so a kernel that lacks them is no error.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        self.0[buffer] = Some(RefCell::new(map));
        Ok(())
    }

    fn cell(&self, span: Span) -> &RefCell<MmapMut> {
        self.0[span.buffer]
            .as_ref()
            .expect("buffers are allocated before use")
    }

    /// Borrows a span. It panics if any part of that buffer is being written.
    pub fn read<T: Pod>(&self, span: Span) -> Ref<'_, [T]> {
        Ref::map(self.cell(span).borrow(), |map| {
            &cast_slice(map)[span.range()]
        })
    }

    /// Borrows a span to write. It panics if any part of that buffer is borrowed.
    pub fn write<T: Pod>(&self, span: Span) -> RefMut<'_, [T]> {
        RefMut::map(self.cell(span).borrow_mut(), |map| {
            &mut cast_slice_mut(map)[span.range()]
        })
    }
}

/// Floats in a cache line.
pub const LINE: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// Working space that tasks borrow, so that no step allocates.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<Line>>>);

impl Spares {
    /// Lends `len` floats with arbitrary contents.
    pub fn with<R>(&self, len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
        let pool = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut spare = pool().pop().unwrap_or_default();
        if spare.len() * LINE < len {
            spare = vec![Line::zeroed(); len.div_ceil(LINE)];
        }
        let result = work(&mut cast_slice_mut(&mut spare)[..len]);
        pool().push(spare);
        result
    }
}

/// An output that parallel tasks write interleaved parts of, which slices cannot express.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    start: *mut f32,
    len: usize,
    owner: std::marker::PhantomData<&'a mut [f32]>,
}

// SAFETY: this only hands out pointers; whoever writes through one answers for keeping tasks apart.
unsafe impl Sync for Shared<'_> {}
// SAFETY: as above.
unsafe impl Send for Shared<'_> {}

impl<'a> Shared<'a> {
    /// Shares `values` for as long as they are borrowed.
    pub fn new(values: &'a mut [f32]) -> Self {
        Self {
            start: values.as_mut_ptr(),
            len: values.len(),
            owner: std::marker::PhantomData,
        }
    }

    /// A pointer to `len` floats, checked to lie inside the output.
    #[inline(always)]
    pub fn at(&self, offset: usize, len: usize) -> *mut f32 {
        assert!(offset + len <= self.len);
        self.start.wrapping_add(offset)
    }
}
