//! The library's statuses as Rust errors.

use std::fmt;

use virtio_accel_core::BackendError;

use crate::{abi, ffi};

/// A failure outside the `Accelerator` trait, with its cause in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no Vulkan loader, driver or matching device.
    RuntimeUnavailable,
    /// One of the contract's errors.
    Backend(BackendError),
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(error: BackendError, message: String) -> Self {
        let kind = match error {
            RUNTIME_UNAVAILABLE => ErrorKind::RuntimeUnavailable,
            _ => ErrorKind::Backend(error),
        };
        Self { kind, message }
    }

    /// Adds the message of the call that has just failed on this thread.
    pub(crate) fn explained(error: BackendError) -> Self {
        Self::new(error, ffi::last_error_message())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

const RUNTIME_UNAVAILABLE: BackendError = unknown(abi::RUNTIME_UNAVAILABLE);

const fn unknown(status: abi::Status) -> BackendError {
    BackendError::External { domain: 0, code: status as i64 }
}

/// `domain` and `code` count only if the status is external.
pub(crate) fn from_status(status: abi::Status, domain: u32, code: i64) -> BackendError {
    match status {
        1 => BackendError::Unsupported,
        2 => BackendError::Incompatible,
        3 => BackendError::InvalidArgument,
        4 => BackendError::OutOfBounds,
        5 => BackendError::Busy,
        6 => BackendError::OutOfMemory,
        7 => BackendError::ResourceLimit,
        8 => BackendError::DeadlineExpired,
        9 => BackendError::DeviceLost,
        10 => BackendError::PermissionDenied,
        abi::EXTERNAL => BackendError::External { domain, code },
        _ => unknown(status),
    }
}

/// The result of the call that has just returned `status` on this thread.
pub(crate) fn check(status: abi::Status) -> Result<(), BackendError> {
    if status == abi::OK {
        return Ok(());
    }
    Err(from_status(status, ffi::tosavk_last_error_external_domain(), ffi::tosavk_last_error_external_code()))
}
