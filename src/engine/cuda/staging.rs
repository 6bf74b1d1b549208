//! Copies to the device that do not wait for it, through a ring of pinned buffers.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, CudaViewMut, PinnedHostSlice};

use crate::error::Result;

/// A step makes up to four copies, so the host can be two steps ahead.
const DEPTH: usize = 8;
/// Larger copies are of weights, which are rare, and not worth pinning memory for.
const LARGEST_PINNED: usize = 64 << 20;

/// Each buffer, with the event that marks the end of its last copy.
#[derive(Default)]
pub struct Staging(VecDeque<(PinnedHostSlice<u8>, CudaEvent)>);

impl Staging {
    pub fn send(
        &mut self,
        stream: &Arc<CudaStream>,
        place: &mut CudaViewMut<u8>,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> Result<()> {
        let len = place.len();
        if len == 0 {
            return Ok(());
        }
        if len > LARGEST_PINNED {
            let mut bytes = vec![0; len];
            fill(&mut bytes);
            stream.memcpy_htod(&bytes, place)?;
            return Ok(stream.synchronize()?);
        }
        let oldest = if self.0.len() < DEPTH { None } else { self.0.pop_front() };
        let free = oldest.map(|(buffer, copied)| copied.synchronize().map(|()| buffer)).transpose()?;
        let mut buffer = match free.filter(|buffer| buffer.len() >= len) {
            Some(buffer) => buffer,
            None => {
                // SAFETY: it is zeroed before anything reads it. No flags, since `fill` may read what it wrote.
                let mut buffer = unsafe { stream.context().alloc_pinned_with_flags::<u8>(len, 0) }?;
                buffer.as_mut_slice()?.fill(0);
                buffer
            }
        };
        let bytes = &mut buffer.as_mut_slice()?[..len];
        fill(bytes);
        stream.memcpy_htod(&*bytes, place)?;
        self.0.push_back((buffer, stream.record_event(None)?));
        Ok(())
    }
}
