//! The driver's side of a split virtqueue, with one request in flight and no interrupts.

use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};
use std::{hint, thread};

use virtio_accel_proto::WireConfig;
use vm_memory::{Bytes, MmapRegion, VolatileMemory, VolatileMemoryError};

use crate::transport::{filled, room_in};
use crate::{Error, Result};

const NEXT: u16 = 1;
const WRITE: u16 = 2;
const NO_INTERRUPT: u16 = 1;
const NO_NOTIFY: u16 = 1;

const REQUEST: usize = 0;
const RESPONSE: usize = REQUEST + Ring::MAX_REQUEST_BYTES;

const SPIN_TIME: Duration = Duration::from_millis(2);
/// Longer than any load that a host would allow.
const ANSWER_TIME: Duration = Duration::from_secs(600);

/// Calls `look` until it finds something. It spins for as long as a small model runs, and then sleeps for a
/// small share of the time that has passed.
pub(crate) fn wait_for<T>(mut look: impl FnMut(Duration) -> Result<Option<T>>) -> Result<T> {
    const LONGEST_SLEEP: Duration = Duration::from_millis(20);
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        match look(waited)? {
            Some(found) => return Ok(found),
            None if waited < SPIN_TIME => hint::spin_loop(),
            None => thread::sleep((waited / 32).min(LONGEST_SLEEP)),
        }
    }
}

impl From<VolatileMemoryError> for Error {
    fn from(cause: VolatileMemoryError) -> Self {
        Self::new(format!("cannot reach the device's memory: {cause}"))
    }
}

/// A queue and its buffers, in memory that the device sees as one piece. For writing a [`Transport`].
///
/// [`Transport`]: crate::Transport
pub struct Ring {
    memory: MmapRegion,
    address: u64,
    published: u16,
}

impl Ring {
    /// The memory that it needs: one huge page.
    pub const BYTES: usize = 2 << 20;
    /// Its entries.
    pub const SIZE: u16 = 8;
    /// Where the descriptor table lies in that memory.
    pub const DESCRIPTORS: usize = 0x1f_0000;
    /// Where the available ring lies.
    pub const AVAILABLE: usize = 0x1f_1000;
    /// Where the used ring lies.
    pub const USED: usize = 0x1f_2000;
    pub(crate) const MAX_REQUEST_BYTES: usize = 1 << 20;
    const MAX_RESPONSE_BYTES: usize = Self::DESCRIPTORS - RESPONSE;

    /// A device's configuration, with frames no larger than the ring's buffers.
    pub fn limit(config: WireConfig) -> WireConfig {
        WireConfig {
            max_request_bytes: config.max_request_bytes.get().min(Self::MAX_REQUEST_BYTES as u32).into(),
            max_response_bytes: config.max_response_bytes.get().min(Self::MAX_RESPONSE_BYTES as u32).into(),
            ..config
        }
    }

    /// `memory` is zeroed, and the device knows it by `address`.
    pub fn new(memory: MmapRegion, address: u64) -> Result<Self> {
        memory.get_slice(0, Self::BYTES)?.store(NO_INTERRUPT.to_le(), Self::AVAILABLE, Ordering::Relaxed)?;
        Ok(Self { memory, address, published: 0 })
    }

    /// As in [`Transport::exchange`](crate::Transport::exchange). `notify` wakes the device, and a long wait
    /// ends once `is_there` says that it has gone.
    pub fn exchange(
        &mut self,
        request: &[&[u8]],
        response: &mut [&mut [u8]],
        notify: impl FnOnce() -> Result<()>,
        is_there: impl Fn() -> bool,
    ) -> Result<usize> {
        let memory = self.memory.as_volatile_slice();
        let load = |at| memory.load(at, Ordering::Acquire).map(u16::from_le);
        if load(Self::USED + 2)? != self.published {
            return Err(Error::new("the device has not answered an earlier request; open it again"));
        }
        let mut length = 0;
        for part in request.iter().filter(|part| !part.is_empty()) {
            memory.subslice(REQUEST, Self::MAX_REQUEST_BYTES)?.write_slice(part, length)?;
            length += part.len();
        }
        let reply = memory.subslice(RESPONSE, Self::MAX_RESPONSE_BYTES)?.subslice(0, room_in(response))?;
        for (index, (at, bytes, flags)) in
            [(REQUEST, length, NEXT), (RESPONSE, reply.len(), WRITE)].into_iter().enumerate()
        {
            // The last field names the second descriptor as the next. Each entry of the available ring stays
            // zero, which names the first.
            let fields = [self.address + at as u64, bytes as u64 | u64::from(flags) << 32 | 1 << 48];
            memory.write_obj(fields.map(u64::to_le), Self::DESCRIPTORS + 16 * index)?;
        }

        let entry = Self::USED + 4 + 8 * usize::from(self.published % Self::SIZE);
        self.published = self.published.wrapping_add(1);
        memory.store(self.published.to_le(), Self::AVAILABLE + 2, Ordering::Release)?;
        fence(Ordering::SeqCst);
        if load(Self::USED)? & NO_NOTIFY == 0 {
            notify()?;
        }
        wait_for(|waited| match load(Self::USED + 2)? == self.published {
            false if waited > ANSWER_TIME || (waited > SPIN_TIME && !is_there()) => {
                Err(Error::new("the device does not answer; has the host's daemon ended?"))
            }
            answered => Ok(answered.then_some(())),
        })?;

        let used = (u32::from_le(memory.read_obj(entry + 4)?) as usize).min(reply.len());
        for (at, piece) in filled(response, used) {
            reply.offset(at)?.copy_to(piece);
        }
        Ok(used)
    }
}
