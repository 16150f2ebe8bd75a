//! A response on its way to the writable descriptors of a chain.

use virtio_accel_core::{BackendError, ByteSink};
use virtio_accel_proto::MIN_MAX_RESPONSE_BYTES;
use virtio_queue::desc::split::Descriptor;
use vm_memory::{Address, Bytes, GuestMemoryMmap, GuestMemoryResult};

/// Every response fits in this, but for one with the contents of a buffer.
const HEAD_BYTES: usize = MIN_MAX_RESPONSE_BYTES as usize;

/// Its head stays in the daemon's memory until `finish`, so the daemon can read that back and trust it. The
/// rest goes straight to the guest, which saves a copy.
#[derive(Debug)]
pub struct Response<'a> {
    pub head: [u8; HEAD_BYTES],
    memory: &'a GuestMemoryMmap,
    parts: &'a [Descriptor],
    room: usize,
}

impl<'a> Response<'a> {
    /// `parts` have been checked, and hold at least `room` bytes.
    pub fn new(memory: &'a GuestMemoryMmap, parts: &'a [Descriptor], room: usize) -> Self {
        Self { head: [0; HEAD_BYTES], memory, parts, room }
    }

    /// Completes a response of `used` bytes.
    pub fn finish(self, used: usize) -> GuestMemoryResult<()> {
        self.send(0, &self.head[..used.min(HEAD_BYTES)])
    }

    fn send(&self, mut offset: usize, mut bytes: &[u8]) -> GuestMemoryResult<()> {
        for part in self.parts {
            let skipped = offset.min(part.len() as usize);
            let (piece, rest) = bytes.split_at(bytes.len().min(part.len() as usize - skipped));
            if !piece.is_empty() {
                self.memory.write_slice(piece, part.addr().unchecked_add(skipped as u64))?;
            }
            (offset, bytes) = (offset - skipped, rest);
        }
        Ok(())
    }
}

impl ByteSink for Response<'_> {
    fn len(&self) -> u64 {
        self.room as u64
    }

    fn write_at(&mut self, offset: u64, source: &[u8]) -> Result<(), BackendError> {
        if offset.saturating_add(source.len() as u64) > self.room as u64 {
            return Err(BackendError::OutOfBounds);
        }
        let offset = offset as usize;
        let head = &mut self.head[offset.min(HEAD_BYTES)..];
        let (first, rest) = source.split_at(source.len().min(head.len()));
        head[..first.len()].copy_from_slice(first);
        self.send(offset + first.len(), rest).map_err(|_| BackendError::OutOfBounds)
    }
}
