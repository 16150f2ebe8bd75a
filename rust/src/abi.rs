//! tosavk.h, as bindgen translates it. Do not edit; run
//! `./dev exec cargo run --manifest-path rust/generate/Cargo.toml`.

pub type tosavk_status = u32;
pub const TOSAVK_OK: _bindgen_ty_1 = 0;
pub const TOSAVK_UNSUPPORTED: _bindgen_ty_1 = 1;
pub const TOSAVK_INCOMPATIBLE: _bindgen_ty_1 = 2;
pub const TOSAVK_INVALID_ARGUMENT: _bindgen_ty_1 = 3;
pub const TOSAVK_OUT_OF_BOUNDS: _bindgen_ty_1 = 4;
pub const TOSAVK_BUSY: _bindgen_ty_1 = 5;
pub const TOSAVK_OUT_OF_MEMORY: _bindgen_ty_1 = 6;
pub const TOSAVK_RESOURCE_LIMIT: _bindgen_ty_1 = 7;
pub const TOSAVK_DEADLINE_EXPIRED: _bindgen_ty_1 = 8;
pub const TOSAVK_DEVICE_LOST: _bindgen_ty_1 = 9;
pub const TOSAVK_PERMISSION_DENIED: _bindgen_ty_1 = 10;
pub const TOSAVK_EXTERNAL: _bindgen_ty_1 = 65535;
pub const TOSAVK_RUNTIME_UNAVAILABLE: _bindgen_ty_1 = 65536;
pub type _bindgen_ty_1 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_outcome {
    pub status: tosavk_status,
    pub indeterminate: u32,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_source {
    pub struct_size: usize,
    pub size: u64,
    pub data: *const ::core::ffi::c_void,
    pub read_at: ::core::option::Option<
        unsafe extern "C" fn(
            user: *mut ::core::ffi::c_void,
            offset: u64,
            out: *mut ::core::ffi::c_void,
            bytes: usize,
        ) -> tosavk_status,
    >,
    pub user: *mut ::core::ffi::c_void,
}
impl Default for tosavk_source {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_sink {
    pub struct_size: usize,
    pub size: u64,
    pub data: *mut ::core::ffi::c_void,
    pub write_at: ::core::option::Option<
        unsafe extern "C" fn(
            user: *mut ::core::ffi::c_void,
            offset: u64,
            in_: *const ::core::ffi::c_void,
            bytes: usize,
        ) -> tosavk_status,
    >,
    pub user: *mut ::core::ffi::c_void,
}
impl Default for tosavk_sink {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_backend {
    _unused: [u8; 0],
}
pub const TOSAVK_CLASS_OTHER: _bindgen_ty_2 = 0;
pub const TOSAVK_CLASS_NPU: _bindgen_ty_2 = 1;
pub const TOSAVK_CLASS_GPU: _bindgen_ty_2 = 2;
pub const TOSAVK_CLASS_DSP: _bindgen_ty_2 = 3;
pub type _bindgen_ty_2 = ::core::ffi::c_uint;
pub const TOSAVK_CAPABILITY_HOST_VISIBLE_MEMORY: _bindgen_ty_3 = 1;
pub const TOSAVK_CAPABILITY_DEVICE_LOCAL_MEMORY: _bindgen_ty_3 = 2;
pub const TOSAVK_CAPABILITY_EVENT_CANCELLATION: _bindgen_ty_3 = 4;
pub const TOSAVK_CAPABILITY_SHARED_MEMORY: _bindgen_ty_3 = 32;
pub type _bindgen_ty_3 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_device_description {
    pub struct_size: usize,
    pub name: *const ::core::ffi::c_char,
    pub driver: *const ::core::ffi::c_char,
    pub index: u32,
    pub device_class: u32,
}
impl Default for tosavk_device_description {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const TOSAVK_OPEN_ALLOW_SOFTWARE: _bindgen_ty_4 = 1;
pub const TOSAVK_OPEN_VALIDATION: _bindgen_ty_4 = 2;
pub const TOSAVK_OPEN_POISON: _bindgen_ty_4 = 4;
pub const TOSAVK_OPEN_GATE_SUBMISSIONS: _bindgen_ty_4 = 8;
pub const TOSAVK_OPEN_SHORT_PIECES: _bindgen_ty_4 = 16;
pub const TOSAVK_OPEN_UNTRUSTED: _bindgen_ty_4 = 32;
pub const TOSAVK_OPEN_ONE_GUEST: _bindgen_ty_4 = 64;
pub type _bindgen_ty_4 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_options {
    pub struct_size: usize,
    pub device: *const ::core::ffi::c_char,
    pub without: *const ::core::ffi::c_char,
    pub cache_folder: *const ::core::ffi::c_char,
    pub flags: u64,
    pub on_validation_message: ::core::option::Option<
        unsafe extern "C" fn(user: *mut ::core::ffi::c_void, message: *const ::core::ffi::c_char),
    >,
    pub user: *mut ::core::ffi::c_void,
    pub max_contexts: u32,
    pub max_buffers_per_context: u32,
    pub max_programs_per_context: u32,
    pub max_queues_per_context: u32,
    pub max_events_per_context: u32,
    pub max_bindings_per_submission: u32,
    pub max_buffer_bytes: u64,
    pub max_artifact_bytes: u64,
    pub max_operators: u64,
    pub max_nesting: u64,
    pub max_kernels: u64,
    pub max_dispatches: u64,
    pub max_source_bytes: u64,
    pub max_work: u64,
    pub max_memory_bytes: u64,
    pub max_loop_iterations: u64,
    pub budget_memory_bytes: u64,
    pub budget_run_nanoseconds: u64,
    pub budget_load_nanoseconds: u64,
    pub on_load_progress: ::core::option::Option<
        unsafe extern "C" fn(user: *mut ::core::ffi::c_void, done: u32, total: u32) -> ::core::ffi::c_int,
    >,
}
impl Default for tosavk_options {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type tosavk_context = u64;
pub type tosavk_buffer = u64;
pub type tosavk_program = u64;
pub type tosavk_queue = u64;
pub type tosavk_event = u64;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_device_info {
    pub struct_size: usize,
    pub uuid: [u8; 16usize],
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
pub const TOSAVK_DOMAIN_HOST: _bindgen_ty_5 = 1;
pub const TOSAVK_DOMAIN_DEVICE: _bindgen_ty_5 = 2;
pub const TOSAVK_DOMAIN_SHARED: _bindgen_ty_5 = 3;
pub type _bindgen_ty_5 = ::core::ffi::c_uint;
pub const TOSAVK_USAGE_TRANSFER_SOURCE: _bindgen_ty_6 = 1;
pub const TOSAVK_USAGE_TRANSFER_DESTINATION: _bindgen_ty_6 = 2;
pub const TOSAVK_USAGE_PROGRAM_INPUT: _bindgen_ty_6 = 4;
pub const TOSAVK_USAGE_PROGRAM_OUTPUT: _bindgen_ty_6 = 8;
pub const TOSAVK_USAGE_MUTABLE_STATE: _bindgen_ty_6 = 16;
pub type _bindgen_ty_6 = ::core::ffi::c_uint;
pub const TOSAVK_PROPERTY_HOST_VISIBLE: _bindgen_ty_7 = 1;
pub const TOSAVK_PROPERTY_DEVICE_LOCAL: _bindgen_ty_7 = 2;
pub const TOSAVK_PROPERTY_DIRECT_BINDING: _bindgen_ty_7 = 4;
pub type _bindgen_ty_7 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_buffer_desc {
    pub struct_size: usize,
    pub bytes: u64,
    pub alignment: u64,
    pub domain: u32,
    pub usage: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_buffer_info {
    pub struct_size: usize,
    pub allocation_bytes: u64,
    pub alignment: u64,
    pub properties: u32,
    pub reserved: u32,
}
pub const TOSAVK_FORMAT_TOSA: _bindgen_ty_8 = 1414484801;
pub type _bindgen_ty_8 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_target {
    pub words: [u32; 12usize],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_artifact {
    pub struct_size: usize,
    pub payload: *const tosavk_source,
    pub resident_bytes: u64,
    pub target: tosavk_target,
    pub format: u32,
    pub reserved: u32,
}
impl Default for tosavk_artifact {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const TOSAVK_ACCESS_READ: _bindgen_ty_9 = 1;
pub const TOSAVK_ACCESS_WRITE: _bindgen_ty_9 = 2;
pub const TOSAVK_ACCESS_READ_WRITE: _bindgen_ty_9 = 3;
pub type _bindgen_ty_9 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_binding {
    pub slot: u32,
    pub access: u32,
    pub buffer: tosavk_buffer,
    pub offset: u64,
    pub bytes: u64,
}
pub const TOSAVK_EVENT_PENDING: _bindgen_ty_10 = 0;
pub const TOSAVK_EVENT_COMPLETE: _bindgen_ty_10 = 1;
pub const TOSAVK_EVENT_FAILED: _bindgen_ty_10 = 2;
pub const TOSAVK_EVENT_CANCELLED: _bindgen_ty_10 = 3;
pub type _bindgen_ty_10 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_event_state {
    pub struct_size: usize,
    pub state: u32,
    pub error: tosavk_status,
    pub external_code: i64,
    pub external_domain: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_resource_counts {
    pub struct_size: usize,
    pub contexts: u64,
    pub buffers: u64,
    pub programs: u64,
    pub queues: u64,
    pub events: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_path_counters {
    pub struct_size: usize,
    pub direct_bindings: u64,
    pub shared_imported_bindings: u64,
    pub staged_direct_bindings: u64,
    pub staged_direct_bytes: u64,
    pub explicit_transfer_bytes: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_usage {
    pub struct_size: usize,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub run_nanoseconds: u64,
    pub pending_runs: u64,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_model {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct tosavk_model_info {
    pub struct_size: usize,
    pub input_count: u32,
    pub output_count: u32,
    pub target: tosavk_target,
}
pub const TOSAVK_DTYPE_BOOL: _bindgen_ty_11 = 1;
pub const TOSAVK_DTYPE_INT4: _bindgen_ty_11 = 2;
pub const TOSAVK_DTYPE_INT8: _bindgen_ty_11 = 3;
pub const TOSAVK_DTYPE_INT16: _bindgen_ty_11 = 4;
pub const TOSAVK_DTYPE_INT32: _bindgen_ty_11 = 5;
pub const TOSAVK_DTYPE_INT48: _bindgen_ty_11 = 6;
pub const TOSAVK_DTYPE_FP32: _bindgen_ty_11 = 7;
pub const TOSAVK_DTYPE_FP16: _bindgen_ty_11 = 8;
pub const TOSAVK_DTYPE_BF16: _bindgen_ty_11 = 9;
pub const TOSAVK_DTYPE_FP8E4M3: _bindgen_ty_11 = 11;
pub const TOSAVK_DTYPE_FP8E5M2: _bindgen_ty_11 = 12;
pub type _bindgen_ty_11 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct tosavk_tensor_info {
    pub struct_size: usize,
    pub name: *const ::core::ffi::c_char,
    pub shape: *const i64,
    pub rank: u32,
    pub dtype: u32,
    pub bytes: u64,
}
impl Default for tosavk_tensor_info {
    fn default() -> Self {
        let mut s = ::core::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::core::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
unsafe extern "C" {
    pub fn tosavk_version() -> *const ::core::ffi::c_char;
    pub fn tosavk_last_error_message() -> *const ::core::ffi::c_char;
    pub fn tosavk_last_error_external_domain() -> u32;
    pub fn tosavk_last_error_external_code() -> i64;
    pub fn tosavk_clear_last_error();
    pub fn tosavk_list_devices(
        visit: ::core::option::Option<
            unsafe extern "C" fn(user: *mut ::core::ffi::c_void, device: *const tosavk_device_description),
        >,
        user: *mut ::core::ffi::c_void,
    ) -> tosavk_status;
    pub fn tosavk_open(options: *const tosavk_options, backend: *mut *mut tosavk_backend) -> tosavk_status;
    pub fn tosavk_close(backend: *mut tosavk_backend);
    pub fn tosavk_describe_device(
        backend: *const tosavk_backend,
        description: *mut tosavk_device_description,
    ) -> tosavk_status;
    pub fn tosavk_get_device_info(
        backend: *const tosavk_backend,
        info: *mut tosavk_device_info,
    ) -> tosavk_status;
    pub fn tosavk_create_context(
        backend: *mut tosavk_backend,
        flags: u32,
        context: *mut tosavk_context,
    ) -> tosavk_status;
    pub fn tosavk_destroy_context(backend: *mut tosavk_backend, context: tosavk_context) -> tosavk_outcome;
    pub fn tosavk_allocate_buffer(
        backend: *mut tosavk_backend,
        context: tosavk_context,
        desc: *const tosavk_buffer_desc,
        buffer: *mut tosavk_buffer,
        info: *mut tosavk_buffer_info,
    ) -> tosavk_status;
    pub fn tosavk_write_buffer(
        backend: *mut tosavk_backend,
        buffer: tosavk_buffer,
        offset: u64,
        source: *const tosavk_source,
    ) -> tosavk_status;
    pub fn tosavk_read_buffer(
        backend: *mut tosavk_backend,
        buffer: tosavk_buffer,
        offset: u64,
        sink: *const tosavk_sink,
    ) -> tosavk_status;
    pub fn tosavk_free_buffer(backend: *mut tosavk_backend, buffer: tosavk_buffer) -> tosavk_outcome;
    pub fn tosavk_load_program(
        backend: *mut tosavk_backend,
        context: tosavk_context,
        artifact: *const tosavk_artifact,
        program: *mut tosavk_program,
    ) -> tosavk_status;
    pub fn tosavk_unload_program(backend: *mut tosavk_backend, program: tosavk_program) -> tosavk_outcome;
    pub fn tosavk_create_queue(
        backend: *mut tosavk_backend,
        context: tosavk_context,
        flags: u32,
        queue: *mut tosavk_queue,
    ) -> tosavk_status;
    pub fn tosavk_destroy_queue(backend: *mut tosavk_backend, queue: tosavk_queue) -> tosavk_outcome;
    pub fn tosavk_submit(
        backend: *mut tosavk_backend,
        queue: tosavk_queue,
        program: tosavk_program,
        bindings: *const tosavk_binding,
        binding_count: usize,
        timeout_ns: u64,
        event: *mut tosavk_event,
    ) -> tosavk_outcome;
    pub fn tosavk_poll_event(
        backend: *mut tosavk_backend,
        event: tosavk_event,
        state: *mut tosavk_event_state,
    ) -> tosavk_status;
    pub fn tosavk_cancel_event(backend: *mut tosavk_backend, event: tosavk_event) -> tosavk_status;
    pub fn tosavk_destroy_event(backend: *mut tosavk_backend, event: tosavk_event) -> tosavk_outcome;
    pub fn tosavk_wait_event(
        backend: *mut tosavk_backend,
        event: tosavk_event,
        timeout_ns: u64,
        state: *mut tosavk_event_state,
    ) -> tosavk_status;
    pub fn tosavk_event_error(backend: *mut tosavk_backend, event: tosavk_event) -> tosavk_status;
    pub fn tosavk_open_gate(backend: *mut tosavk_backend, event: tosavk_event) -> tosavk_status;
    pub fn tosavk_reset_variables(backend: *mut tosavk_backend, program: tosavk_program) -> tosavk_status;
    pub fn tosavk_get_resource_counts(
        backend: *const tosavk_backend,
        counts: *mut tosavk_resource_counts,
    ) -> tosavk_status;
    pub fn tosavk_get_path_counters(
        backend: *const tosavk_backend,
        counters: *mut tosavk_path_counters,
    ) -> tosavk_status;
    pub fn tosavk_get_usage(backend: *mut tosavk_backend, usage: *mut tosavk_usage) -> tosavk_status;
    pub fn tosavk_stop_runs(backend: *mut tosavk_backend) -> tosavk_status;
    pub fn tosavk_suspend_runs(backend: *mut tosavk_backend, suspended: ::core::ffi::c_int) -> tosavk_status;
    pub fn tosavk_parse_target(text: *const ::core::ffi::c_char, target: *mut tosavk_target)
    -> tosavk_status;
    pub fn tosavk_infer_target(file: *const tosavk_source, target: *mut tosavk_target) -> tosavk_status;
    pub fn tosavk_describe_model(
        file: *const tosavk_source,
        target: *const tosavk_target,
        model: *mut *mut tosavk_model,
    ) -> tosavk_status;
    pub fn tosavk_describe_program(
        backend: *mut tosavk_backend,
        program: tosavk_program,
        model: *mut *mut tosavk_model,
    ) -> tosavk_status;
    pub fn tosavk_model_destroy(model: *mut tosavk_model);
    pub fn tosavk_model_get_info(model: *const tosavk_model, info: *mut tosavk_model_info) -> tosavk_status;
    pub fn tosavk_model_get_tensor(
        model: *const tosavk_model,
        slot: u32,
        info: *mut tosavk_tensor_info,
    ) -> tosavk_status;
}
