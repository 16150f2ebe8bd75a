//! The parts of tosavk-vhost, for its own program and tests. They are no API.
//!
//! One thread does everything: `server` waits, `control` answers the monitor, `ring` turns chains into
//! frames, and `engine` turns frames into calls of the backend.

mod causes;
mod control;
pub mod engine;
pub mod flags;
mod load_watch;
mod log;
mod metrics;
#[allow(unsafe_code)]
mod process;
pub mod ring;
pub mod server;
