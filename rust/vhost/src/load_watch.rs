//! Looks up between the kernels of a load, which is the one request that can take long.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::process;

#[derive(Clone, Copy)]
pub enum Stop {
    /// The monitor or a signal is waiting.
    Interrupted,
    HostMemory,
}

#[derive(Default)]
pub struct LoadWatch {
    urgent: OnceLock<[RawFd; 2]>,
    max_private_bytes: AtomicU64,
    stop: Mutex<Option<Stop>>,
}

impl LoadWatch {
    /// A load gives way once one of `sources` can be read.
    pub fn give_way_to(&self, sources: [RawFd; 2]) {
        self.urgent.get_or_init(|| sources);
    }

    pub fn limit_private_bytes(&self, bytes: u64) {
        self.max_private_bytes.store(bytes, Ordering::Relaxed);
    }

    pub fn may_go_on(&self) -> bool {
        let ready =
            self.urgent.get().map(|urgent| process::wait_to_read(urgent.map(Some), Some(Duration::ZERO)));
        let stop = if matches!(ready, Some(Ok([true, _] | [_, true]))) {
            Stop::Interrupted
        } else if process::private_bytes().unwrap_or(u64::MAX)
            > self.max_private_bytes.load(Ordering::Relaxed)
        {
            Stop::HostMemory
        } else {
            return true;
        };
        *self.stop.lock().unwrap_or_else(PoisonError::into_inner) = Some(stop);
        false
    }

    /// Why the last load was stopped, if it was.
    pub fn take_stop(&self) -> Option<Stop> {
        self.stop.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
