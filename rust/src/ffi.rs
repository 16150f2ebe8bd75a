//! Every call into libtosavk, and all of the crate's `unsafe`. SAFETY.md gives the argument.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;
use std::{slice, thread};

use virtio_accel_core::{ArtifactRef, BackendError, ByteSink, ByteSource};

use crate::abi::{self, Outcome, Status};
use crate::error::check;
use crate::{Error, Options, ProgressHandler, ValidationHandler};

pub type ReadAt = unsafe extern "C" fn(*mut c_void, u64, *mut u8, usize) -> Status;
pub type WriteAt = unsafe extern "C" fn(*mut c_void, u64, *const u8, usize) -> Status;
pub type OnMessage = unsafe extern "C" fn(*mut c_void, *const c_char);
pub type OnProgress = unsafe extern "C" fn(*mut c_void, u32, u32) -> c_int;

// A function is `safe` when its types alone meet what tosavk.h asks: the library checks every handle.
unsafe extern "C" {
    pub safe fn tosavk_last_error_external_domain() -> u32;
    pub safe fn tosavk_last_error_external_code() -> i64;
    pub safe fn tosavk_get_device_info(backend: Raw, info: &mut abi::DeviceInfo) -> Status;
    pub safe fn tosavk_create_context(backend: Raw, flags: u32, context: &mut u64) -> Status;
    pub safe fn tosavk_destroy_context(backend: Raw, context: u64) -> Outcome;
    pub safe fn tosavk_allocate_buffer(
        backend: Raw,
        context: u64,
        desc: &abi::BufferDesc,
        buffer: &mut u64,
        info: &mut abi::BufferInfo,
    ) -> Status;
    pub safe fn tosavk_free_buffer(backend: Raw, buffer: u64) -> Outcome;
    pub safe fn tosavk_unload_program(backend: Raw, program: u64) -> Outcome;
    pub safe fn tosavk_create_queue(backend: Raw, context: u64, flags: u32, queue: &mut u64) -> Status;
    pub safe fn tosavk_destroy_queue(backend: Raw, queue: u64) -> Outcome;
    pub safe fn tosavk_poll_event(backend: Raw, event: u64, state: &mut abi::EventState) -> Status;
    pub safe fn tosavk_cancel_event(backend: Raw, event: u64) -> Status;
    pub safe fn tosavk_destroy_event(backend: Raw, event: u64) -> Outcome;
    pub safe fn tosavk_wait_event(backend: Raw, event: u64, ns: u64, state: &mut abi::EventState) -> Status;
    pub safe fn tosavk_open_gate(backend: Raw, event: u64) -> Status;
    pub safe fn tosavk_reset_variables(backend: Raw, program: u64) -> Status;
    pub safe fn tosavk_get_resource_counts(backend: Raw, counts: &mut abi::ResourceCounts) -> Status;
    pub safe fn tosavk_get_path_counters(backend: Raw, counters: &mut abi::PathCounters) -> Status;
    pub safe fn tosavk_get_usage(backend: Raw, usage: &mut abi::Usage) -> Status;
    pub safe fn tosavk_event_error(backend: Raw, event: u64) -> Status;
    pub safe fn tosavk_stop_runs(backend: Raw) -> Status;
    pub safe fn tosavk_suspend_runs(backend: Raw, suspended: c_int) -> Status;

    safe fn tosavk_clear_last_error();
    safe fn tosavk_last_error_message() -> *const c_char;
    safe fn tosavk_describe_device(backend: Raw, description: &mut abi::DeviceDescription) -> Status;
    fn tosavk_open(options: &abi::Options, backend: &mut *mut c_void) -> Status;
    fn tosavk_close(backend: Raw);
    fn tosavk_write_buffer(backend: Raw, buffer: u64, offset: u64, source: &abi::Source) -> Status;
    fn tosavk_read_buffer(backend: Raw, buffer: u64, offset: u64, sink: &abi::Sink) -> Status;
    fn tosavk_load_program(backend: Raw, context: u64, artifact: &abi::Artifact, program: &mut u64)
    -> Status;
    fn tosavk_infer_target(file: &abi::Source, target: &mut [u32; 12]) -> Status;
    fn tosavk_submit(
        backend: Raw,
        queue: u64,
        program: u64,
        bindings: *const abi::Binding,
        binding_count: usize,
        timeout_ns: u64,
        event: &mut u64,
    ) -> Outcome;
}

/// One line that names the cause of this thread's latest failure in the library. `BackendError` has no room
/// for it.
pub fn last_error_message() -> String {
    // SAFETY: the string is never null, and lasts until this thread's next failure.
    unsafe { CStr::from_ptr(tosavk_last_error_message()) }.to_string_lossy().into_owned()
}

/// Empties [`last_error_message`]. If it is still empty after a device engine has refused a request, the
/// refusal was the engine's own.
pub fn clear_last_error() {
    tosavk_clear_last_error();
}

struct Handlers {
    on_message: Option<ValidationHandler>,
    on_progress: Option<ProgressHandler>,
}

/// A `tosavk_backend*` that is open for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Raw<'a>(NonNull<c_void>, PhantomData<&'a Owner>);

/// Closes the backend when dropped.
pub struct Owner {
    backend: NonNull<c_void>,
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
        unsafe { tosavk_close(self.raw()) }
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
        let flag = |wanted: bool, bit: u64| if wanted { bit } else { 0 };
        let raw_options = abi::Options {
            struct_size: Default::default(),
            device: pointer(&device),
            without: pointer(&without),
            cache_folder: pointer(&folder),
            flags: flag(options.allow_software, abi::OPEN_ALLOW_SOFTWARE)
                | flag(options.validation, abi::OPEN_VALIDATION)
                | flag(options.poison, abi::OPEN_POISON)
                | flag(options.gate_submissions, abi::OPEN_GATE_SUBMISSIONS)
                | flag(options.short_pieces, abi::OPEN_SHORT_PIECES)
                | flag(options.untrusted, abi::OPEN_UNTRUSTED)
                | flag(options.one_guest, abi::OPEN_ONE_GUEST),
            on_validation_message: handlers.on_message.is_some().then_some(on_message),
            user: Arc::as_ptr(&handlers).cast_mut().cast(),
            limits: options.limits,
            budget_memory_bytes: options.budget.memory_bytes,
            budget_run_nanoseconds: nanoseconds(options.budget.run_time),
            budget_load_nanoseconds: nanoseconds(options.budget.load_time),
            on_load_progress: handlers.on_progress.is_some().then_some(on_progress),
        };
        let mut backend = ptr::null_mut();
        // SAFETY: the strings outlive the call, and the handlers outlive the backend.
        check(unsafe { tosavk_open(&raw_options, &mut backend) }).map_err(Error::explained)?;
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
    let mut description = abi::DeviceDescription {
        struct_size: Default::default(),
        name: ptr::null(),
        driver: ptr::null(),
        index: 0,
        device_class: 0,
    };
    check(tosavk_describe_device(backend, &mut description))?;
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
    with_source(data, |source| unsafe { tosavk_write_buffer(backend, buffer, offset, source) })
}

pub fn read_buffer(
    backend: Raw,
    buffer: u64,
    offset: u64,
    data: &mut dyn ByteSink,
) -> Result<(), BackendError> {
    let size = data.len();
    let mut sink = abi::Sink {
        struct_size: Default::default(),
        size,
        data: ptr::null_mut(),
        write_at: None,
        user: ptr::null_mut(),
    };
    if let Some(whole) = data.as_contiguous_mut().filter(|whole| <[u8]>::len(whole) as u64 == size) {
        sink.data = whole.as_mut_ptr();
        // SAFETY: `data` points to `size` bytes that are borrowed for the call.
        return check(unsafe { tosavk_read_buffer(backend, buffer, offset, &sink) });
    }
    let mut caller = Caller { bytes: data, failure: None };
    sink.write_at = Some(write_at);
    sink.user = (&raw mut caller).cast();
    // SAFETY: `user` is what `write_at` expects, and is left alone until the call returns.
    let status = unsafe { tosavk_read_buffer(backend, buffer, offset, &sink) };
    caller.finish(status)
}

pub fn load_program(backend: Raw, context: u64, artifact: ArtifactRef<'_>) -> Result<u64, BackendError> {
    let mut program = 0;
    with_source(artifact.payload, |payload| {
        let artifact = abi::Artifact {
            struct_size: Default::default(),
            payload,
            resident_bytes: artifact.resident_bytes,
            target: artifact.target.0,
            format: artifact.format.get(),
            reserved: 0,
        };
        // SAFETY: the payload is valid inside the closure, and the library does not keep it.
        unsafe { tosavk_load_program(backend, context, &artifact, &mut program) }
    })?;
    Ok(program)
}

pub fn infer_target(file: &dyn ByteSource) -> Result<[u32; 12], BackendError> {
    let mut words = [0; 12];
    // SAFETY: the source is valid inside the closure, and the library does not keep it.
    with_source(file, |source| unsafe { tosavk_infer_target(source, &mut words) })?;
    Ok(words)
}

pub fn submit(
    backend: Raw,
    queue: u64,
    program: u64,
    bindings: &[abi::Binding],
    timeout_ns: u64,
    event: &mut u64,
) -> Outcome {
    // SAFETY: the pointer and the count come from one slice.
    unsafe { tosavk_submit(backend, queue, program, bindings.as_ptr(), bindings.len(), timeout_ns, event) }
}

/// A caller's source or sink during one call, with the error or panic that cannot travel through C.
struct Caller<T> {
    bytes: T,
    failure: Option<thread::Result<BackendError>>,
}

impl<T> Caller<T> {
    fn access(&mut self, body: impl FnOnce(&mut T) -> Result<(), BackendError>) -> Status {
        self.failure = match panic::catch_unwind(AssertUnwindSafe(|| body(&mut self.bytes))) {
            Ok(Ok(())) => return abi::OK,
            Ok(Err(error)) => Some(Ok(error)),
            Err(payload) => Some(Err(payload)),
        };
        abi::EXTERNAL
    }

    fn finish(self, status: Status) -> Result<(), BackendError> {
        match self.failure {
            None => check(status),
            Some(Ok(error)) => Err(error),
            Some(Err(payload)) => panic::resume_unwind(payload),
        }
    }
}

fn with_source(data: &dyn ByteSource, call: impl FnOnce(&abi::Source) -> Status) -> Result<(), BackendError> {
    let size = data.len();
    // A safe implementation may give a view whose length is not its own.
    let whole = data.as_contiguous().filter(|whole| <[u8]>::len(whole) as u64 == size);
    let mut caller = Caller { bytes: data, failure: None };
    let status = call(&abi::Source {
        struct_size: Default::default(),
        size,
        data: whole.map_or(ptr::null(), <[u8]>::as_ptr),
        read_at: whole.is_none().then_some(read_at),
        user: (&raw mut caller).cast(),
    });
    caller.finish(status)
}

unsafe extern "C" fn read_at(user: *mut c_void, offset: u64, out: *mut u8, bytes: usize) -> Status {
    // SAFETY: `user` is the `Caller` of `with_source`, on this thread, and `out` has room for `bytes`. They
    // are zeroed first, since safe code may read a slice, and these may be unset or another tenant's.
    let (caller, out) = unsafe {
        out.write_bytes(0, bytes);
        (&mut *user.cast::<Caller<&dyn ByteSource>>(), slice::from_raw_parts_mut(out, bytes))
    };
    caller.access(|source| source.read_at(offset, out))
}

unsafe extern "C" fn write_at(user: *mut c_void, offset: u64, data: *const u8, bytes: usize) -> Status {
    // SAFETY: `user` is the `Caller` of `read_buffer`, on this thread, and `data` holds `bytes` bytes that
    // nothing changes during the call.
    let (caller, data) =
        unsafe { (&mut *user.cast::<Caller<&mut dyn ByteSink>>(), slice::from_raw_parts(data, bytes)) };
    caller.access(|sink| sink.write_at(offset, data))
}
