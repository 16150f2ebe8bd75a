//! The parts of tosavk-vhost, for its own program and tests. They are no API.
//!
//! One thread does everything: `server` waits, `control` answers the monitor, `ring` turns chains into
//! frames, and `engine` turns frames into calls of the backend. Before any of that, `keeper` takes over the
//! daemon's two files, and `sandbox` confines it.

mod causes;
mod control;
pub mod engine;
pub mod flags;
mod keeper;
mod load_watch;
mod log;
mod metrics;
#[allow(unsafe_code)]
mod process;
mod requests;
mod response;
pub mod ring;
mod sandbox;
pub mod server;
