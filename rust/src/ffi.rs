//! Every call into libtosavk, and all of the crate's `unsafe`. SAFETY.md gives the argument.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;
use std::{slice, thread};

use virtio_accel_core::{ArtifactRef, BackendError, ByteSink, ByteSource};

use crate::abi::{self, tosavk_outcome as Outcome, tosavk_status as Status};
use crate::error::{Error, from_status};
use crate::options::{Options, ProgressHandler, ValidationHandler};

/// A struct of tosavk.h with its `struct_size`, the given fields, and zero in the others.
macro_rules! sized {
    ($name:path $(, $field:ident: $value:expr)* $(,)?) => {{
        type Struct = $name;
        #[allow(clippy::needless_update)]
        Struct { struct_size: size_of::<Struct>(), $($field: $value,)* ..Default::default() }
    }};
}
pub(crate) use sized;

/// Wraps functions that take a backend, and then only numbers and structs without pointers.
macro_rules! safe_functions {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        pub fn $name(backend: Raw, $($argument: $kind),*) -> $result {
            // SAFETY: the backend is open, and the library checks every handle and every `struct_size`.
            unsafe { abi::$name(backend.0.as_ptr(), $($argument),*) }
        }
    )*};
}

safe_functions! {
    fn tosavk_get_device_info(info: &mut abi::tosavk_device_info) -> Status;
    fn tosavk_create_context(flags: u32, context: &mut u64) -> Status;
    fn tosavk_destroy_context(context: u64) -> Outcome;
    fn tosavk_allocate_buffer(
        context: u64, desc: &abi::tosavk_buffer_desc, buffer: &mut u64, info: &mut abi::tosavk_buffer_info
    ) -> Status;
    fn tosavk_free_buffer(buffer: u64) -> Outcome;
    fn tosavk_unload_program(program: u64) -> Outcome;
    fn tosavk_create_queue(context: u64, flags: u32, queue: &mut u64) -> Status;
    fn tosavk_destroy_queue(queue: u64) -> Outcome;
    fn tosavk_poll_event(event: u64, state: &mut abi::tosavk_event_state) -> Status;
    fn tosavk_cancel_event(event: u64) -> Status;
    fn tosavk_destroy_event(event: u64) -> Outcome;
    fn tosavk_wait_event(event: u64, ns: u64, state: &mut abi::tosavk_event_state) -> Status;
    fn tosavk_open_gate(event: u64) -> Status;
    fn tosavk_reset_variables(program: u64) -> Status;
    fn tosavk_get_resource_counts(counts: &mut abi::tosavk_resource_counts) -> Status;
    fn tosavk_get_path_counters(counters: &mut abi::tosavk_path_counters) -> Status;
    fn tosavk_get_usage(usage: &mut abi::tosavk_usage) -> Status;
    fn tosavk_event_error(event: u64) -> Status;
    fn tosavk_stop_runs() -> Status;
    fn tosavk_suspend_runs(suspended: c_int) -> Status;
}

/// The result of the call that has just returned `status` on this thread.
pub fn check(status: Status) -> Result<(), BackendError> {
    if status == abi::TOSAVK_OK {
        return Ok(());
    }
    // SAFETY: these take no arguments, and only read this thread's last error.
    let (domain, code) =
        unsafe { (abi::tosavk_last_error_external_domain(), abi::tosavk_last_error_external_code()) };
    Err(from_status(status, domain, code))
}

/// Adds the message of the call that has just failed on this thread.
pub fn explained(error: BackendError) -> Error {
    Error::new(error, last_error_message())
}

/// One line that names the cause of this thread's latest failure in the library. `BackendError` has no room
/// for it.
pub fn last_error_message() -> String {
    // SAFETY: the string is never null, and lasts until this thread's next failure.
    unsafe { CStr::from_ptr(abi::tosavk_last_error_message()) }.to_string_lossy().into_owned()
}

/// Empties [`last_error_message`]. If it is still empty after a device engine has refused a request, the
/// refusal was the engine's own.
pub fn clear_last_error() {
    // SAFETY: it takes no arguments, and only changes this thread's last error.
    unsafe { abi::tosavk_clear_last_error() }
}

struct Handlers {
    on_message: Option<ValidationHandler>,
    on_progress: Option<ProgressHandler>,
}

/// A `tosavk_backend*` that is open for `'a`.
#[derive(Clone, Copy)]
pub struct Raw<'a>(NonNull<abi::tosavk_backend>, PhantomData<&'a Owner>);

/// Closes the backend when dropped.
pub struct Owner {
    backend: NonNull<abi::tosavk_backend>,
    // The library holds a pointer to the handlers, which moving a `Box` would invalidate.
    _handlers: Arc<Handlers>,
}

// SAFETY: any thread may make any call, and the handlers are `Send` and `Sync`.
unsafe impl Send for Owner {}
// SAFETY: calls may overlap, except for tosavk_close, which needs `&mut self`.
unsafe impl Sync for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: no other `Raw` is alive, and the handlers are dropped only afterwards.
        unsafe { abi::tosavk_close(self.backend.as_ptr()) }
    }
}

impl Owner {
    pub fn open(options: Options) -> Result<Self, Error> {
        let device = c_string("device", options.device.map(String::into_bytes))?;
        let without = c_string("without", options.without.map(String::into_bytes))?;
        let folder = options.cache_folder.map(|path| path.into_os_string().into_encoded_bytes());
        let folder = c_string("cache_folder", folder)?;
        let pointer = |text: &Option<CString>| text.as_deref().map_or(ptr::null(), CStr::as_ptr);
        let handlers = Arc::new(Handlers {
            on_message: options.on_validation_message,
            on_progress: options.on_load_progress,
        });
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let flag = |wanted: bool, bit: u32| if wanted { u64::from(bit) } else { 0 };
        let raw_options = abi::tosavk_options {
            struct_size: size_of::<abi::tosavk_options>(),
            device: pointer(&device),
            without: pointer(&without),
            cache_folder: pointer(&folder),
            flags: flag(options.allow_software, abi::TOSAVK_OPEN_ALLOW_SOFTWARE)
                | flag(options.validation, abi::TOSAVK_OPEN_VALIDATION)
                | flag(options.poison, abi::TOSAVK_OPEN_POISON)
                | flag(options.gate_submissions, abi::TOSAVK_OPEN_GATE_SUBMISSIONS)
                | flag(options.short_pieces, abi::TOSAVK_OPEN_SHORT_PIECES)
                | flag(options.untrusted, abi::TOSAVK_OPEN_UNTRUSTED)
                | flag(options.one_guest, abi::TOSAVK_OPEN_ONE_GUEST),
            on_validation_message: handlers.on_message.is_some().then_some(on_message),
            user: Arc::as_ptr(&handlers).cast_mut().cast(),
            max_contexts: options.limits.max_contexts,
            max_buffers_per_context: options.limits.max_buffers_per_context,
            max_programs_per_context: options.limits.max_programs_per_context,
            max_queues_per_context: options.limits.max_queues_per_context,
            max_events_per_context: options.limits.max_events_per_context,
            max_bindings_per_submission: options.limits.max_bindings_per_submission,
            max_buffer_bytes: options.limits.max_buffer_bytes,
            max_artifact_bytes: options.limits.max_artifact_bytes,
            max_operators: options.limits.max_operators,
            max_nesting: options.limits.max_nesting,
            max_kernels: options.limits.max_kernels,
            max_dispatches: options.limits.max_dispatches,
            max_source_bytes: options.limits.max_source_bytes,
            max_work: options.limits.max_work,
            max_memory_bytes: options.limits.max_memory_bytes,
            max_loop_iterations: options.limits.max_loop_iterations,
            budget_memory_bytes: options.budget.memory_bytes,
            budget_run_nanoseconds: nanoseconds(options.budget.run_time),
            budget_load_nanoseconds: nanoseconds(options.budget.load_time),
            on_load_progress: handlers.on_progress.is_some().then_some(on_progress),
        };
        let mut backend = ptr::null_mut();
        // SAFETY: the strings outlive the call, and the handlers outlive the backend.
        check(unsafe { abi::tosavk_open(&raw_options, &mut backend) }).map_err(explained)?;
        Ok(Self { backend: NonNull::new(backend).expect("tosavk_open gave a backend"), _handlers: handlers })
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(self.backend, PhantomData)
    }
}

fn c_string(name: &str, text: Option<Vec<u8>>) -> Result<Option<CString>, Error> {
    let refuse = |_| Error::new(BackendError::InvalidArgument, format!("the option {name} holds a NUL"));
    text.map(CString::new).transpose().map_err(refuse)
}

unsafe extern "C" fn on_message(user: *mut c_void, message: *const c_char) {
    // SAFETY: `user` is the `Owner`'s handlers, and `message` is a string that lasts for this call.
    let (handlers, message) = unsafe { (&*user.cast::<Handlers>(), CStr::from_ptr(message)) };
    if let Some(handler) = &handlers.on_message {
        handler(&message.to_string_lossy());
    }
}

unsafe extern "C" fn on_progress(user: *mut c_void, done: u32, total: u32) -> c_int {
    // SAFETY: `user` is the `Owner`'s handlers.
    let handlers = unsafe { &*user.cast::<Handlers>() };
    handlers.on_progress.as_ref().is_none_or(|handler| handler(done, total)).into()
}

pub fn device_name(backend: Raw) -> Result<String, BackendError> {
    let mut description = sized!(abi::tosavk_device_description);
    // SAFETY: the backend is open, and the library only writes the description.
    check(unsafe { abi::tosavk_describe_device(backend.0.as_ptr(), &mut description) })?;
    // SAFETY: success sets the name to a string that lives as long as the backend.
    Ok(unsafe { CStr::from_ptr(description.name) }.to_string_lossy().into_owned())
}

pub fn write_buffer(
    backend: Raw,
    buffer: u64,
    offset: u64,
    data: &dyn ByteSource,
) -> Result<(), BackendError> {
    // SAFETY: the source is valid inside the closure, and the library does not keep it.
    with_source(data, |source| unsafe {
        abi::tosavk_write_buffer(backend.0.as_ptr(), buffer, offset, source)
    })
}

pub fn read_buffer(
    backend: Raw,
    buffer: u64,
    offset: u64,
    data: &mut dyn ByteSink,
) -> Result<(), BackendError> {
    let size = data.len();
    let mut sink = sized!(abi::tosavk_sink, size: size);
    if let Some(whole) = data.as_contiguous_mut().filter(|whole| <[u8]>::len(whole) as u64 == size) {
        sink.data = whole.as_mut_ptr().cast();
        // SAFETY: `data` points to `size` bytes that are borrowed for the call.
        return check(unsafe { abi::tosavk_read_buffer(backend.0.as_ptr(), buffer, offset, &sink) });
    }
    let mut caller = Caller { bytes: data, failure: None };
    sink.write_at = Some(write_at);
    sink.user = (&raw mut caller).cast();
    // SAFETY: `user` is what `write_at` expects, and is left alone until the call returns.
    let status = unsafe { abi::tosavk_read_buffer(backend.0.as_ptr(), buffer, offset, &sink) };
    caller.finish(status)
}

pub fn load_program(backend: Raw, context: u64, artifact: ArtifactRef<'_>) -> Result<u64, BackendError> {
    let mut program = 0;
    with_source(artifact.payload, |payload| {
        let artifact = sized!(
            abi::tosavk_artifact,
            payload: payload,
            resident_bytes: artifact.resident_bytes,
            target: abi::tosavk_target { words: artifact.target.0 },
            format: artifact.format.get(),
        );
        // SAFETY: the payload is valid inside the closure, and the library does not keep it.
        unsafe { abi::tosavk_load_program(backend.0.as_ptr(), context, &artifact, &mut program) }
    })?;
    Ok(program)
}

pub fn infer_target(file: &dyn ByteSource) -> Result<[u32; 12], BackendError> {
    let mut target = abi::tosavk_target::default();
    // SAFETY: the source is valid inside the closure, and the library does not keep it.
    with_source(file, |source| unsafe { abi::tosavk_infer_target(source, &mut target) })?;
    Ok(target.words)
}

pub fn submit(
    backend: Raw,
    queue: u64,
    program: u64,
    bindings: &[abi::tosavk_binding],
    timeout_ns: u64,
    event: &mut u64,
) -> Outcome {
    // SAFETY: the pointer and the count come from one slice.
    unsafe {
        abi::tosavk_submit(
            backend.0.as_ptr(),
            queue,
            program,
            bindings.as_ptr(),
            bindings.len(),
            timeout_ns,
            event,
        )
    }
}

/// A caller's source or sink during one call, with the error or panic that cannot travel through C.
struct Caller<T> {
    bytes: T,
    failure: Option<thread::Result<BackendError>>,
}

impl<T> Caller<T> {
    fn access(&mut self, body: impl FnOnce(&mut T) -> Result<(), BackendError>) -> Status {
        self.failure = match panic::catch_unwind(AssertUnwindSafe(|| body(&mut self.bytes))) {
            Ok(Ok(())) => return abi::TOSAVK_OK,
            Ok(Err(error)) => Some(Ok(error)),
            Err(payload) => Some(Err(payload)),
        };
        abi::TOSAVK_EXTERNAL
    }

    fn finish(self, status: Status) -> Result<(), BackendError> {
        match self.failure {
            None => check(status),
            Some(Ok(error)) => Err(error),
            Some(Err(payload)) => panic::resume_unwind(payload),
        }
    }
}

fn with_source(
    data: &dyn ByteSource,
    call: impl FnOnce(&abi::tosavk_source) -> Status,
) -> Result<(), BackendError> {
    let size = data.len();
    // A safe implementation may give a view whose length is not its own.
    let whole = data.as_contiguous().filter(|whole| <[u8]>::len(whole) as u64 == size);
    let mut caller = Caller { bytes: data, failure: None };
    let status = call(&abi::tosavk_source {
        struct_size: size_of::<abi::tosavk_source>(),
        size,
        data: whole.map_or(ptr::null(), |whole| whole.as_ptr().cast()),
        read_at: whole.is_none().then_some(read_at),
        user: (&raw mut caller).cast(),
    });
    caller.finish(status)
}

unsafe extern "C" fn read_at(user: *mut c_void, offset: u64, out: *mut c_void, bytes: usize) -> Status {
    let out = out.cast::<u8>();
    // SAFETY: `user` is the `Caller` of `with_source`, on this thread, and `out` has room for `bytes`. They
    // are zeroed first, since safe code may read a slice, and these may be unset or another tenant's.
    let (caller, out) = unsafe {
        out.write_bytes(0, bytes);
        (&mut *user.cast::<Caller<&dyn ByteSource>>(), slice::from_raw_parts_mut(out, bytes))
    };
    caller.access(|source| source.read_at(offset, out))
}

unsafe extern "C" fn write_at(user: *mut c_void, offset: u64, data: *const c_void, bytes: usize) -> Status {
    let data = data.cast::<u8>();
    // SAFETY: `user` is the `Caller` of `read_buffer`, on this thread, and `data` holds `bytes` bytes that
    // nothing changes during the call.
    let (caller, data) =
        unsafe { (&mut *user.cast::<Caller<&mut dyn ByteSink>>(), slice::from_raw_parts(data, bytes)) };
    caller.access(|sink| sink.write_at(offset, data))
}
