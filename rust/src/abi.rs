//! The constants and structs of tosavk.h, field for field.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;

pub type Status = u32;
pub const OK: Status = 0;
pub const EXTERNAL: Status = 65535;
pub const RUNTIME_UNAVAILABLE: Status = 65536;

pub const OPEN_ALLOW_SOFTWARE: u64 = 0x1;
pub const OPEN_VALIDATION: u64 = 0x2;
pub const OPEN_POISON: u64 = 0x4;
pub const OPEN_GATE_SUBMISSIONS: u64 = 0x8;
pub const OPEN_SHORT_PIECES: u64 = 0x10;
pub const OPEN_UNTRUSTED: u64 = 0x20;
pub const OPEN_ONE_GUEST: u64 = 0x40;

pub const EVENT_PENDING: u32 = 0;
pub const EVENT_COMPLETE: u32 = 1;
pub const EVENT_CANCELLED: u32 = 3;

#[repr(C)]
pub struct Outcome {
    pub status: Status,
    pub indeterminate: u32,
}

#[repr(C)]
pub struct Binding {
    pub slot: u32,
    pub access: u32,
    pub buffer: u64,
    pub offset: u64,
    pub bytes: u64,
}

/// The `struct_size` of a `T`. The library trusts it, so it can hold no other number.
#[repr(transparent)]
pub struct SizeOf<T>(usize, PhantomData<fn() -> T>);

impl<T> Default for SizeOf<T> {
    fn default() -> Self {
        Self(size_of::<T>(), PhantomData)
    }
}

#[repr(C)]
pub struct Source {
    pub struct_size: SizeOf<Self>,
    pub size: u64,
    pub data: *const u8,
    pub read_at: Option<crate::ffi::ReadAt>,
    pub user: *mut c_void,
}

#[repr(C)]
pub struct Sink {
    pub struct_size: SizeOf<Self>,
    pub size: u64,
    pub data: *mut u8,
    pub write_at: Option<crate::ffi::WriteAt>,
    pub user: *mut c_void,
}

#[repr(C)]
pub struct DeviceDescription {
    pub struct_size: SizeOf<Self>,
    pub name: *const c_char,
    pub driver: *const c_char,
    pub index: u32,
    pub device_class: u32,
}

#[repr(C)]
pub struct Options {
    pub struct_size: SizeOf<Self>,
    pub device: *const c_char,
    pub without: *const c_char,
    pub cache_folder: *const c_char,
    pub flags: u64,
    pub on_validation_message: Option<crate::ffi::OnMessage>,
    pub user: *mut c_void,
    pub limits: crate::Limits,
    pub budget_memory_bytes: u64,
    pub budget_run_nanoseconds: u64,
    pub budget_load_nanoseconds: u64,
    pub on_load_progress: Option<crate::ffi::OnProgress>,
}

#[repr(C)]
#[derive(Default)]
pub struct DeviceInfo {
    pub struct_size: SizeOf<Self>,
    pub uuid: [u8; 16],
    pub device_class: u32,
    pub vendor_id: u32,
    pub device_id: u32,
    pub reserved: u32,
    pub capabilities: u64,
    pub max_contexts: u32,
    pub max_buffers_per_context: u32,
    pub max_programs_per_context: u32,
    pub max_queues_per_context: u32,
    pub max_events_per_context: u32,
    pub max_bindings_per_submission: u32,
    pub max_buffer_bytes: u64,
    pub max_artifact_bytes: u64,
}

#[repr(C)]
pub struct BufferDesc {
    pub struct_size: SizeOf<Self>,
    pub bytes: u64,
    pub alignment: u64,
    pub domain: u32,
    pub usage: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct BufferInfo {
    pub struct_size: SizeOf<Self>,
    pub allocation_bytes: u64,
    pub alignment: u64,
    pub properties: u32,
    pub reserved: u32,
}

#[repr(C)]
pub struct Artifact {
    pub struct_size: SizeOf<Self>,
    pub payload: *const Source,
    pub resident_bytes: u64,
    pub target: [u32; 12],
    pub format: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct EventState {
    pub struct_size: SizeOf<Self>,
    pub state: u32,
    pub error: Status,
    pub external_code: i64,
    pub external_domain: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct ResourceCounts {
    pub struct_size: SizeOf<Self>,
    pub contexts: u64,
    pub buffers: u64,
    pub programs: u64,
    pub queues: u64,
    pub events: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct PathCounters {
    pub struct_size: SizeOf<Self>,
    pub direct_bindings: u64,
    pub shared_imported_bindings: u64,
    pub staged_direct_bindings: u64,
    pub staged_direct_bytes: u64,
    pub explicit_transfer_bytes: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Usage {
    pub struct_size: SizeOf<Self>,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub run_nanoseconds: u64,
    pub pending_runs: u64,
}
