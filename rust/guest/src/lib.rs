//! Runs TOSA models on a virtio-accel device from inside a virtual machine. It needs no kernel driver, and
//! nothing else of tosavk.
//!
//! ```no_run
//! use tosavk_guest::{Array, Device, Model};
//!
//! let device = Device::open(None)?;
//! let mut session = device.load(&Model::open("model.tosa")?)?;
//! let outputs = session.run(&[Array::read("images.npy")?], None)?;
//! outputs[0].write("scores.npy")?;
//! # Ok::<(), tosavk_guest::Error>(())
//! ```

#![deny(missing_docs)]

mod device;
mod error;
mod flatbuffer;
mod model;
#[allow(unsafe_code)]
mod node;
mod npy;
mod pci;
mod ring;
mod session;
#[allow(unsafe_code)]
mod sysfs;
mod tensor;
pub mod transport;
mod weights;

pub use device::Device;
pub use error::{Error, Result};
pub use model::Model;
pub use npy::Array;
pub use ring::Ring;
pub use session::Session;
pub use tensor::{DType, TensorInfo};
pub use transport::Transport;
