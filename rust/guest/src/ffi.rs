//! The device for C++. src/backend/virtio/client.cpp declares these, and is their only caller.

use std::ffi::c_void;
use std::num::{NonZeroU32, NonZeroU64};
use std::slice;

use virtio_accel_guest::{AccessMode, BufferDesc, BufferUsage, EventState, MemoryDomain, ProgramDesc};
use virtio_accel_proto::StatusCode;

use crate::{Device, Error, Result, Slot, transport};

/// Bytes that the caller keeps valid during the call.
#[repr(C)]
struct Span<T> {
    data: *mut T,
    size: usize,
}

impl<T> Span<T> {
    fn get(&self) -> &[T] {
        // SAFETY: the caller gives `size` valid elements, and a null pointer only for none.
        if self.size == 0 { &[] } else { unsafe { slice::from_raw_parts(self.data, self.size) } }
    }

    fn get_mut(&mut self) -> &mut [T] {
        // SAFETY: likewise, and only those to be written are asked for so.
        if self.size == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(self.data, self.size) } }
    }
}

/// Takes text, which lasts until it returns.
#[repr(C)]
struct Listener {
    hear: extern "C" fn(*mut c_void, u32, Span<u8>),
    user: *mut c_void,
}

impl Listener {
    fn tell(&self, status: u32, text: &str) {
        (self.hear)(self.user, status, Span { data: text.as_ptr().cast_mut(), size: text.len() });
    }

    /// Gives the default in place of a failure.
    fn report<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.tell(error.status().unwrap_or(StatusCode::DEVICE_LOST).0.into(), &error.to_string());
            T::default()
        })
    }
}

// These three are tosavk's DeviceInfo, BufferDesc and BindingRef.
#[repr(C)]
struct Info {
    uuid: [u8; 16],
    class: u16,
    vendor_id: u32,
    device_id: u32,
    capabilities: u64,
    counts: [u32; 6],
    max_buffer_bytes: u64,
    max_artifact_bytes: u64,
}

#[repr(C)]
struct Desc {
    bytes: u64,
    alignment: u64,
    domain: u8,
    usage: u32,
}

#[repr(C)]
struct Binding {
    slot: u32,
    buffer: u64,
    offset: u64,
    bytes: u64,
    access: u8,
}

#[repr(C)]
#[derive(Default)]
struct State {
    status: u8,
    error: u16,
}

/// The protocol counts each of its enumerations from one.
fn numbered<T: Copy>(values: &[T], number: u8, what: &str) -> Result<T> {
    let value = values.get(usize::from(number).wrapping_sub(1));
    value.copied().ok_or_else(|| Error::invalid(format!("{number} is not {what}")))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_find(listener: Listener) {
    transport::find().iter().for_each(|name| listener.tell(0, name));
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_open(name: Span<u8>, errors: Listener) -> Option<Box<Device>> {
    let name = String::from_utf8_lossy(name.get());
    let device = transport::open(Some(&*name).filter(|name| !name.is_empty())).and_then(Device::new);
    errors.report(device.map(|device| Some(Box::new(device))))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_close(_: Box<Device>) {}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_info(device: &Device, out: &mut Info) {
    let info = device.info();
    *out = Info {
        uuid: info.uuid,
        class: info.class,
        vendor_id: info.vendor_id,
        device_id: info.device_id,
        capabilities: info.capabilities,
        counts: [
            info.max_contexts,
            info.max_buffers_per_context,
            info.max_programs_per_context,
            info.max_queues_per_context,
            info.max_events_per_context,
            info.max_bindings_per_submission,
        ],
        max_buffer_bytes: info.max_buffer_bytes,
        max_artifact_bytes: info.max_artifact_bytes,
    };
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_create_context(device: &Device, errors: Listener) -> u64 {
    errors.report(device.create_context())
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_create_queue(device: &Device, context: u64, errors: Listener) -> u64 {
    errors.report(device.create_queue(context))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_allocate(
    device: &Device,
    context: u64,
    &Desc { bytes, alignment, domain, usage }: &Desc,
    errors: Listener,
) -> u64 {
    use MemoryDomain::{Device, Host, Shared};
    errors.report(numbered(&[Host, Device, Shared], domain, "a memory domain").and_then(|domain| {
        let desc = BufferDesc::new(bytes, alignment, domain, BufferUsage::from_bits_retain(usage));
        device.allocate(context, desc.map_err(|_| Error::invalid("no buffer can be as described"))?)
    }))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_write(
    device: &Device,
    buffer: u64,
    offset: u64,
    bytes: Span<u8>,
    errors: Listener,
) {
    errors.report(device.write(buffer, offset, bytes.get()))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_read(
    device: &Device,
    buffer: u64,
    offset: u64,
    mut bytes: Span<u8>,
    errors: Listener,
) {
    errors.report(device.read(buffer, offset, bytes.get_mut()))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_load(
    device: &Device,
    context: u64,
    format: NonZeroU32,
    target: &[u32; 12],
    resident_bytes: u64,
    artifact: Span<u8>,
    errors: Listener,
) -> u64 {
    let desc = ProgramDesc::new(format, *target, NonZeroU64::new(resident_bytes).unwrap_or(NonZeroU64::MIN));
    errors.report(device.load(context, desc, artifact.get()))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_submit(
    device: &Device,
    queue: u64,
    program: u64,
    bindings: Span<Binding>,
    nanoseconds: u64,
    errors: Listener,
) -> u64 {
    use AccessMode::{Read, ReadWrite, Write};
    let slots = bindings.get().iter().map(|&Binding { slot, buffer, offset, bytes, access }| {
        Ok(Slot {
            slot,
            buffer,
            offset,
            bytes,
            access: numbered(&[Read, Write, ReadWrite], access, "an access mode")?,
        })
    });
    let slots = slots.collect::<Result<Vec<_>>>();
    let (event, doubt) =
        errors.report(slots.and_then(|slots| device.submit(queue, program, &slots, nanoseconds)));
    errors.report(doubt.map_or(Ok(()), Err));
    event
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_poll(device: &Device, event: u64, errors: Listener) -> State {
    errors.report(device.poll(event).map(|state| match state {
        EventState::Pending => State { status: 0, error: 0 },
        EventState::Complete => State { status: 1, error: 0 },
        EventState::Failed(error) => State { status: 2, error: error.0 },
        EventState::Cancelled => State { status: 3, error: 0 },
    }))
}

#[unsafe(no_mangle)]
extern "C" fn virtio_client_release(device: &Device, object: u64, errors: Listener) {
    errors.report(device.release(object))
}
