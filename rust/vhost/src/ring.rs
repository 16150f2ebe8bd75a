//! The device's side of the split virtqueue: from a chain of descriptors to a frame, and back. The guest may
//! write anything in its memory at any time.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use virtio_accel_device::{ChainLayoutError, ChainRegion, validate_chain_layout};
use virtio_accel_proto::{HARD_MAX_CHAIN_DESCRIPTORS, RequestHeader};
use virtio_queue::desc::split::Descriptor;
use virtio_queue::{Error, Queue, QueueOwnedT, QueueT};
use vm_memory::{Bytes, GuestAddress, GuestMemory, GuestMemoryMmap, Permissions};

use crate::engine::{Answer, Engine, FRAME_BYTES};
use crate::response::Response;

pub const MAX_SIZE: u16 = 1024;
const NO_INTERRUPT: u16 = 1;

/// Where a ring lies, in the guest's physical addresses.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub size: u32,
    pub descriptors: u64,
    pub available: u64,
    pub used: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Empty,
    Answered,
    Postponed,
}

/// An error from any method means that the ring is broken, and only a reset can mend it.
pub struct Ring {
    queue: Queue,
    /// The ring's own three parts.
    own: [Range<u64>; 3],
    chain: Vec<Descriptor>,
    request: Vec<u8>,
}

fn span(descriptor: &Descriptor) -> Range<u64> {
    descriptor.addr().0..descriptor.addr().0.saturating_add(descriptor.len().into())
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Ring {
    pub fn start(memory: &GuestMemoryMmap, layout: Layout, next_available: u16) -> Result<Self, Error> {
        let mut queue = Queue::new(MAX_SIZE)?;
        queue.try_set_size(layout.size.try_into().map_err(|_| Error::InvalidSize)?)?;
        queue.try_set_desc_table_address(GuestAddress(layout.descriptors))?;
        queue.try_set_avail_ring_address(GuestAddress(layout.available))?;
        queue.try_set_used_ring_address(GuestAddress(layout.used))?;
        queue.set_ready(true);
        if !queue.is_valid(memory) {
            return Err(Error::FindMemoryRegion);
        }
        queue.set_next_avail(next_available);
        queue.set_next_used(queue.used_idx(memory, Ordering::Acquire)?.0);
        let part = |start: u64, header: u64, entry: u64| {
            start..start.saturating_add(header + entry * u64::from(layout.size))
        };
        let own = [part(layout.descriptors, 0, 16), part(layout.available, 4, 2), part(layout.used, 4, 8)];
        Ok(Self { queue, own, chain: Vec::new(), request: vec![0; FRAME_BYTES + 1] })
    }

    pub fn next_available(&self) -> u16 {
        self.queue.next_avail()
    }

    /// Tells the guest that it need not kick.
    pub fn begin_polling(&mut self, memory: &GuestMemoryMmap) -> Result<(), Error> {
        self.queue.disable_notification(memory)
    }

    /// True if a chain has come for which there may be no kick.
    pub fn end_polling(&mut self, memory: &GuestMemoryMmap) -> Result<bool, Error> {
        self.queue.enable_notification(memory)
    }

    pub fn wants_interrupt(&self, memory: &GuestMemoryMmap) -> Result<bool, Error> {
        fence(Ordering::SeqCst);
        let flags = memory
            .load(GuestAddress(self.queue.avail_ring()), Ordering::Relaxed)
            .map_err(Error::GuestMemory)?;
        Ok(u16::from_le(flags) & NO_INTERRUPT == 0)
    }

    /// Serves the next chain. One that is malformed is given back with nothing written.
    pub fn step(&mut self, memory: &GuestMemoryMmap, engine: &mut Engine) -> Result<Step, Error> {
        let Some(head) = self.queue.iter(memory)?.next().map(|chain| chain.head_index()) else {
            return Ok(Step::Empty);
        };
        if head >= self.queue.size() {
            return Err(Error::InvalidDescriptorIndex);
        }
        let used = match self.follow(memory, head).and_then(|()| self.check(memory)) {
            Ok(()) => match self.exchange(memory, engine).map_err(Error::GuestMemory)? {
                Answer::Written(used) => used,
                Answer::Postponed => {
                    self.queue.go_to_previous_position();
                    return Ok(Step::Postponed);
                }
            },
            Err(cause) => {
                engine.refuse_malformed("a chain", cause);
                0
            }
        };
        self.queue.add_used(memory, head, used as u32)?;
        Ok(Step::Answered)
    }

    /// The queue's own iterator would follow an indirect table, and would end a broken chain in silence.
    fn follow(&mut self, memory: &GuestMemoryMmap, mut index: u16) -> Result<(), &'static str> {
        self.chain.clear();
        loop {
            if index >= self.queue.size() {
                return Err("a descriptor names a next one outside the table");
            }
            if self.chain.len() == usize::from(HARD_MAX_CHAIN_DESCRIPTORS.min(self.queue.size())) {
                return Err("it loops, or has more than 256 descriptors");
            }
            let place = GuestAddress(self.queue.desc_table() + 16 * u64::from(index));
            let descriptor: Descriptor =
                memory.read_obj(place).map_err(|_| "the table is outside the guest's memory")?;
            if descriptor.refers_to_indirect_table() {
                return Err("it is indirect, which the device does not offer");
            }
            self.chain.push(descriptor);
            if !descriptor.has_next() {
                return Ok(());
            }
            index = descriptor.next();
        }
    }

    fn check(&self, memory: &GuestMemoryMmap) -> Result<(), &'static str> {
        let region = |part: &Descriptor| match part.is_write_only() {
            true => ChainRegion::writable(part.len().into()),
            false => ChainRegion::readable(part.len().into()),
        };
        let regions: Vec<_> = self.chain.iter().map(region).collect();
        validate_chain_layout(&regions, HARD_MAX_CHAIN_DESCRIPTORS).map_err(|fault| match fault {
            ChainLayoutError::ZeroLength => "a descriptor is empty",
            _ => "it is not a request followed by room for a response",
        })?;
        for (index, part) in self.chain.iter().enumerate() {
            if !GuestMemory::check_range(memory, part.addr(), part.len() as usize, Permissions::ReadWrite) {
                return Err("a descriptor points outside the guest's memory");
            }
            if self.own.iter().any(|own| overlap(own, &span(part))) {
                return Err("a descriptor points into the ring");
            }
            if part.is_write_only()
                && self.chain[..index].iter().any(|other| overlap(&span(other), &span(part)))
            {
                return Err("its response overlaps another of its buffers");
            }
        }
        Ok(())
    }

    fn exchange(
        &mut self,
        memory: &GuestMemoryMmap,
        engine: &mut Engine,
    ) -> vm_memory::GuestMemoryResult<Answer> {
        let (readable, writable) =
            self.chain.split_at(self.chain.partition_point(|part| !part.is_write_only()));
        let total = |parts: &[Descriptor]| parts.iter().map(|part| part.len() as usize).sum::<usize>();
        // The engine refuses a request that is too long from its header, and one byte too many is enough.
        let request = &mut self.request[..total(readable).min(FRAME_BYTES + 1)];
        let wanted = if request.len() > FRAME_BYTES { size_of::<RequestHeader>() } else { request.len() };
        for (address, range) in pieces(readable, wanted) {
            memory.read_slice(&mut request[range], address)?;
        }
        let mut response = Response::new(memory, writable, total(writable).min(FRAME_BYTES));
        let answer = engine.answer(request, &mut response);
        if let Answer::Written(used) = answer {
            response.finish(used)?;
        }
        Ok(answer)
    }
}

/// Where each part of a frame's first `bytes` lies in the guest.
fn pieces(parts: &[Descriptor], bytes: usize) -> impl Iterator<Item = (GuestAddress, Range<usize>)> {
    parts.iter().scan(0, move |done: &mut usize, part| {
        let range = *done..bytes.min(*done + part.len() as usize);
        *done = range.end;
        (!range.is_empty()).then_some((part.addr(), range))
    })
}
