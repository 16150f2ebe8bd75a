//! The library's statuses as Rust errors.

use std::fmt;

use virtio_accel_core::BackendError;

use crate::abi;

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
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

const RUNTIME_UNAVAILABLE: BackendError = unknown(abi::TOSAVK_RUNTIME_UNAVAILABLE);

const fn unknown(status: abi::tosavk_status) -> BackendError {
    BackendError::External { domain: 0, code: status as i64 }
}

/// `domain` and `code` count only if the status is external.
pub(crate) fn from_status(status: abi::tosavk_status, domain: u32, code: i64) -> BackendError {
    match status {
        abi::TOSAVK_UNSUPPORTED => BackendError::Unsupported,
        abi::TOSAVK_INCOMPATIBLE => BackendError::Incompatible,
        abi::TOSAVK_INVALID_ARGUMENT => BackendError::InvalidArgument,
        abi::TOSAVK_OUT_OF_BOUNDS => BackendError::OutOfBounds,
        abi::TOSAVK_BUSY => BackendError::Busy,
        abi::TOSAVK_OUT_OF_MEMORY => BackendError::OutOfMemory,
        abi::TOSAVK_RESOURCE_LIMIT => BackendError::ResourceLimit,
        abi::TOSAVK_DEADLINE_EXPIRED => BackendError::DeadlineExpired,
        abi::TOSAVK_DEVICE_LOST => BackendError::DeviceLost,
        abi::TOSAVK_PERMISSION_DENIED => BackendError::PermissionDenied,
        abi::TOSAVK_EXTERNAL => BackendError::External { domain, code },
        _ => unknown(status),
    }
}
