//! Words for the refusals of the device engine, which gives only a status.

use virtio_accel_core::DeviceLimits;
use virtio_accel_device::{UnrecoverableDecodeError, UnusableFrame};
use virtio_accel_proto::{KnownOpcode, RequestHeader, StatusCode};

use crate::engine::FRAME_BYTES;

pub fn status_name(status: StatusCode) -> &'static str {
    const NAMES: [&str; 12] = [
        "ok",
        "unsupported",
        "incompatible",
        "invalid_argument",
        "out_of_bounds",
        "busy",
        "out_of_memory",
        "resource_limit",
        "deadline_expired",
        "device_lost",
        "permission_denied",
        "stale_object",
    ];
    NAMES.get(usize::from(status.0)).unwrap_or(&"internal_error")
}

pub fn of_unusable(frame: UnusableFrame) -> String {
    match frame {
        UnusableFrame::InsufficientResponse { required, available, .. } => {
            format!("its response needs {required} bytes, and it has room for {available}")
        }
        UnusableFrame::Request(UnrecoverableDecodeError::ResponseHeader) => {
            "it has no room for a response".into()
        }
        UnusableFrame::Request(_) => "it is shorter than a request's header".into(),
        UnusableFrame::ChainLayout(layout) => format!("its layout is wrong: {layout:?}"),
    }
}

/// Follows the order of the engine's own checks.
pub fn of_refusal(
    header: &RequestHeader,
    frame_bytes: usize,
    status: StatusCode,
    limits: &DeviceLimits,
) -> String {
    let payload_bytes = frame_bytes - size_of::<RequestHeader>();
    if frame_bytes > FRAME_BYTES {
        format!("it is larger than a frame of {FRAME_BYTES} bytes")
    } else if header.payload_bytes.get() as usize != payload_bytes {
        format!("its header gives {} bytes, and {payload_bytes} follow", header.payload_bytes)
    } else if header.request_id.get() == 0 {
        "its ID is zero".into()
    } else if header.flags.get() != 0 {
        format!("it has the unknown flags {:#x}", header.flags.get())
    } else {
        header
            .known_opcode()
            .map_or("no request has that opcode".into(), |opcode| of_body(opcode, status, limits))
    }
}

fn of_body(opcode: KnownOpcode, status: StatusCode, limits: &DeviceLimits) -> String {
    use KnownOpcode::{
        AllocateBuffer, CancelEvent, CreateContext, CreateQueue, DestroyContext, LoadProgram, Submit,
    };
    let cause = match (opcode, status) {
        (_, StatusCode::RESOURCE_LIMIT) => {
            return match opcode {
                CreateContext => format!("a guest may have {} contexts", limits.max_contexts),
                CreateQueue => format!("a context may have {} queues", limits.max_queues_per_context),
                LoadProgram => format!("a context may have {} programs", limits.max_programs_per_context),
                AllocateBuffer => format!(
                    "a buffer may have {} bytes, and a context {} buffers",
                    limits.max_buffer_bytes, limits.max_buffers_per_context
                ),
                Submit => format!(
                    "a run has from 1 to {} bindings, and a context may have {} events",
                    limits.max_bindings_per_submission, limits.max_events_per_context
                ),
                _ => format!("the transfer does not fit a frame of {FRAME_BYTES} bytes"),
            };
        }
        (CancelEvent, StatusCode::UNSUPPORTED) => "a run cannot be cancelled",
        (_, StatusCode::UNSUPPORTED) => {
            "it asks for a flag, a usage or a memory domain that the device lacks"
        }
        (_, StatusCode::INVALID_ARGUMENT) => {
            "it has the wrong length, or a field that is reserved, zero or repeated"
        }
        (_, StatusCode::STALE_OBJECT) => {
            "it names an object that is gone, of another kind or of another context"
        }
        (DestroyContext, StatusCode::BUSY) => "the context still has objects",
        (_, StatusCode::BUSY) => "a run is pending, or its event has not been destroyed",
        (_, StatusCode::OUT_OF_BOUNDS) => "a range lies outside its buffer",
        (_, StatusCode::PERMISSION_DENIED) => "a buffer's usage does not allow it",
        (_, StatusCode::DEVICE_LOST) => "the device was lost, and needs a reset",
        _ => "the device engine gave no cause",
    };
    cause.into()
}
