//! tosavk as a virtio-accel backend: [`Backend`] implements [`virtio_accel_core::Accelerator`] by calling
//! libtosavk, which makes every check and every decision.
//!
//! ```
//! use virtio_accel_core::{Accelerator, ContextDesc};
//!
//! let mut options = tosavk::Options::default();
//! options.allow_software = true;
//! let backend = tosavk::Backend::open(options)?;
//! let context = backend.create_context(ContextDesc::default()).unwrap();
//! assert_eq!(backend.resource_counts().unwrap().contexts, 1);
//! backend.destroy_context(context).unwrap();
//! # Ok::<(), tosavk::Error>(())
//! ```

#![deny(missing_docs)]

#[allow(dead_code, non_camel_case_types, unsafe_code, clippy::undocumented_unsafe_blocks)]
mod abi;
mod backend;
mod capabilities;
mod error;
#[allow(unsafe_code)]
mod ffi;
mod options;

pub use backend::{
    Backend, Buffer, Context, Event, PathCounters, Program, Queue, ResourceCounts, Usage, infer_target,
};
pub use error::{Error, ErrorKind};
pub use ffi::{clear_last_error, last_error_message};
pub use options::{Budget, Limits, Options, ProgressHandler, ValidationHandler};
