//! The driver of a virtio-accel device inside a virtual machine, under tosavk's virtio backend. It moves bytes
//! and knows nothing of models. Its items are public for the daemon's tests, and are no API.

#![deny(missing_docs)]

mod client;
mod device;
mod error;
#[allow(unsafe_code)]
mod ffi;
#[allow(unsafe_code)]
mod node;
mod pci;
mod ring;
#[allow(unsafe_code)]
pub mod socket;
#[allow(unsafe_code)]
mod sysfs;
pub mod transport;

pub use device::{Device, Slot};
pub use error::{Error, Result};
pub use ring::Ring;
pub use transport::Transport;
