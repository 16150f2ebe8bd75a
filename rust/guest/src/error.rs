//! Failures, and words for the statuses that are all the protocol sends of one.

use std::path::Path;
use std::{fmt, io};

use virtio_accel_proto::{KnownOpcode, StatusCode};

/// The result of any call of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with its cause in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    status: Option<StatusCode>,
    message: String,
}

impl Error {
    /// One that did not come from the device.
    pub fn new(message: impl Into<String>) -> Self {
        Self { status: None, message: message.into() }
    }

    /// What the device answered, if the failure is its own.
    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    pub(crate) fn file(doing: &str, path: &Path, cause: io::Error) -> Self {
        Self::new(format!("cannot {doing} {path:?}: {cause}"))
    }

    /// One that the device would give, were it asked.
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { status: Some(StatusCode::INVALID_ARGUMENT), message: message.into() }
    }

    /// Likewise.
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self { status: Some(StatusCode::RESOURCE_LIMIT), message: message.into() }
    }

    pub(crate) fn refusal(opcode: KnownOpcode, status: StatusCode) -> Self {
        Self {
            status: Some(status),
            message: format!("the host refused {opcode:?}: {}", meaning(opcode, status)),
        }
    }
}

/// The backend asks the host for the exact cause of a load or a run that fails.
fn meaning(opcode: KnownOpcode, status: StatusCode) -> &'static str {
    use KnownOpcode::{AllocateBuffer, LoadProgram};
    match (opcode, status) {
        (LoadProgram, StatusCode::RESOURCE_LIMIT) => {
            "it passes this guest's memory budget, or a limit on programs"
        }
        (AllocateBuffer, StatusCode::RESOURCE_LIMIT) => {
            "it passes this guest's memory budget, or a limit on buffers"
        }
        (_, StatusCode::UNSUPPORTED) => "the device does not support the request",
        (_, StatusCode::INCOMPATIBLE) => "the tensors do not fit the program",
        (_, StatusCode::INVALID_ARGUMENT) => "the device takes the request for malformed",
        (_, StatusCode::OUT_OF_BOUNDS) => "a range lies outside its buffer",
        (_, StatusCode::BUSY) => "a run still holds it",
        (_, StatusCode::OUT_OF_MEMORY) => "the host or its GPU is out of memory",
        (_, StatusCode::RESOURCE_LIMIT) => "this guest has as many objects as the host allows",
        (_, StatusCode::DEADLINE_EXPIRED) => "it took too long",
        (_, StatusCode::DEVICE_LOST) => "the host lost its GPU; open the device again",
        (_, StatusCode::PERMISSION_DENIED) => "the buffer's usage does not allow it",
        (_, StatusCode::STALE_OBJECT) => "the object is gone, as after a reset",
        _ => "the host or its driver failed",
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
