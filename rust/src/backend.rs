//! The `Accelerator` trait, one C call to a method.

use std::fmt;
use std::time::Duration;

use virtio_accel_core::{
    Accelerator, AcceleratorClass, AllocatedBuffer, ArtifactRef, BackendError, BindingRef, BufferDesc,
    BufferInfo, BufferProperties, ByteSink, ByteSource, Capabilities, ContextDesc, DeviceIdentity,
    DeviceInfo, DeviceLimits, EventState, QueueDesc, ReleaseFailure, SubmitFailure, TargetIdentity, Timeout,
};

use crate::abi;
use crate::error::{Error, from_status};
use crate::ffi::{self, check, explained, sized};
use crate::options::Options;

/// One Vulkan device. Dropping it stops the runs, waits for the device, and releases whatever is left.
pub struct Backend(ffi::Owner);

/// The owner of buffers, programs, queues and events.
#[derive(Debug)]
pub struct Context(u64);

/// Memory that programs bind directly.
#[derive(Debug)]
pub struct Buffer(u64);

/// A compiled TOSA graph.
#[derive(Debug)]
pub struct Program(u64);

/// Where submissions go.
#[derive(Debug)]
pub struct Queue(u64);

/// One submission.
#[derive(Debug)]
pub struct Event(u64);

macro_rules! with_handle {
    ($($kind:ty),*) => {$(
        impl $kind {
            /// Its number in the C API, by which an artifact of tosavk's own format names it.
            pub fn handle(&self) -> u64 {
                self.0
            }
        }
    )*};
}
with_handle!(Buffer, Program, Event);

/// Objects that are live, or whose release was indeterminate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ResourceCounts {
    pub contexts: u64,
    pub buffers: u64,
    pub programs: u64,
    pub queues: u64,
    pub events: u64,
}

/// How bytes have reached the device since the backend was opened, in the conformance suite's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PathCounters {
    pub direct_bindings: u64,
    pub shared_imported_bindings: u64,
    pub staged_direct_bindings: u64,
    pub staged_direct_bytes: u64,
    pub explicit_transfer_bytes: u64,
}

/// What the backend's callers have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// As the budget counts them.
    pub memory_bytes: u64,
    /// Since the backend was opened.
    pub peak_memory_bytes: u64,
    /// During which the device had a run's work. A run of one submission counts until its end is seen.
    pub run_time: Duration,
    /// Submissions that have not ended.
    pub pending_runs: u64,
}

/// The least target under which a TOSA file is valid. Needs no device.
pub fn infer_target(file: &dyn ByteSource) -> Result<TargetIdentity, Error> {
    ffi::infer_target(file).map(TargetIdentity).map_err(explained)
}

impl Backend {
    /// Opens the device that `options` chooses.
    pub fn open(options: Options) -> Result<Self, Error> {
        ffi::Owner::open(options).map(Self)
    }

    /// The name that the driver gives the device.
    pub fn device_name(&self) -> Result<String, BackendError> {
        ffi::device_name(self.0.raw())
    }

    /// Blocks until the event is terminal. If the timeout passes first, the state is pending.
    pub fn wait_event(&self, event: &Event, timeout: Timeout) -> Result<EventState, BackendError> {
        let mut state = sized!(abi::tosavk_event_state);
        check(ffi::tosavk_wait_event(self.0.raw(), event.0, timeout.to_wire_ns(), &mut state))?;
        Ok(event_state(&state))
    }

    /// Fails as the event has, with the cause. Succeeds if it has not failed.
    pub fn event_error(&self, event: &Event) -> Result<(), Error> {
        check(ffi::tosavk_event_error(self.0.raw(), event.0)).map_err(explained)
    }

    /// Fails each pending run with `DeadlineExpired`, unless the device has its last submission already.
    /// Blocks until all have ended.
    pub fn stop_runs(&self) -> Result<(), BackendError> {
        check(ffi::tosavk_stop_runs(self.0.raw()))
    }

    /// While suspended, runs stay pending in place of going on to a further submission.
    pub fn suspend_runs(&self, suspended: bool) -> Result<(), BackendError> {
        check(ffi::tosavk_suspend_runs(self.0.raw(), suspended.into()))
    }

    /// Measures memory and device time.
    pub fn usage(&self) -> Result<Usage, BackendError> {
        let mut usage = sized!(abi::tosavk_usage);
        check(ffi::tosavk_get_usage(self.0.raw(), &mut usage))?;
        let abi::tosavk_usage { memory_bytes, peak_memory_bytes, run_nanoseconds, pending_runs, .. } = usage;
        Ok(Usage {
            memory_bytes,
            peak_memory_bytes,
            run_time: Duration::from_nanos(run_nanoseconds),
            pending_runs,
        })
    }

    /// With [`Options::gate_submissions`]: lets this submission, and all before it, run. Does not wait.
    pub fn open_gate(&self, event: &Event) -> Result<(), BackendError> {
        check(ffi::tosavk_open_gate(self.0.raw(), event.0))
    }

    /// Gives the program's variables their initial values.
    pub fn reset_variables(&self, program: &Program) -> Result<(), BackendError> {
        check(ffi::tosavk_reset_variables(self.0.raw(), program.0))
    }

    /// Counts the objects that the backend holds.
    pub fn resource_counts(&self) -> Result<ResourceCounts, BackendError> {
        let mut counts = sized!(abi::tosavk_resource_counts);
        check(ffi::tosavk_get_resource_counts(self.0.raw(), &mut counts))?;
        let abi::tosavk_resource_counts { contexts, buffers, programs, queues, events, .. } = counts;
        Ok(ResourceCounts { contexts, buffers, programs, queues, events })
    }

    /// Counts bindings and copies.
    pub fn path_counters(&self) -> Result<PathCounters, BackendError> {
        let mut counters = sized!(abi::tosavk_path_counters);
        check(ffi::tosavk_get_path_counters(self.0.raw(), &mut counters))?;
        Ok(PathCounters {
            direct_bindings: counters.direct_bindings,
            shared_imported_bindings: counters.shared_imported_bindings,
            staged_direct_bindings: counters.staged_direct_bindings,
            staged_direct_bytes: counters.staged_direct_bytes,
            explicit_transfer_bytes: counters.explicit_transfer_bytes,
        })
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Backend").field(&self.device_name().unwrap_or_default()).finish()
    }
}

impl Accelerator for Backend {
    type Context = Context;
    type Buffer = Buffer;
    type Program = Program;
    type Queue = Queue;
    type Event = Event;

    fn device_info(&self) -> Result<DeviceInfo, BackendError> {
        let mut info = sized!(abi::tosavk_device_info);
        check(ffi::tosavk_get_device_info(self.0.raw(), &mut info))?;
        Ok(DeviceInfo {
            identity: DeviceIdentity {
                uuid: info.uuid,
                class: AcceleratorClass::new(info.device_class as u16),
                vendor_id: info.vendor_id,
                device_id: info.device_id,
            },
            capabilities: Capabilities::from_bits_retain(info.capabilities),
            limits: DeviceLimits {
                max_contexts: info.max_contexts,
                max_buffers_per_context: info.max_buffers_per_context,
                max_programs_per_context: info.max_programs_per_context,
                max_queues_per_context: info.max_queues_per_context,
                max_events_per_context: info.max_events_per_context,
                max_bindings_per_submission: info.max_bindings_per_submission,
                max_buffer_bytes: info.max_buffer_bytes,
                max_artifact_bytes: info.max_artifact_bytes,
            },
        })
    }

    fn create_context(&self, desc: ContextDesc) -> Result<Context, BackendError> {
        let mut context = 0;
        check(ffi::tosavk_create_context(self.0.raw(), desc.flags.bits(), &mut context))?;
        Ok(Context(context))
    }

    fn destroy_context(&self, context: Context) -> Result<(), ReleaseFailure<Context>> {
        released(ffi::tosavk_destroy_context(self.0.raw(), context.0), context)
    }

    fn allocate_buffer(
        &self,
        context: &Context,
        desc: BufferDesc,
    ) -> Result<AllocatedBuffer<Buffer>, BackendError> {
        let request = sized!(
            abi::tosavk_buffer_desc,
            bytes: desc.bytes(),
            alignment: desc.alignment(),
            domain: desc.domain as u32,
            usage: desc.usage.bits(),
        );
        let (mut buffer, mut info) = (0, sized!(abi::tosavk_buffer_info));
        check(ffi::tosavk_allocate_buffer(self.0.raw(), context.0, &request, &mut buffer, &mut info))?;
        let properties = BufferProperties::from_bits_truncate(info.properties);
        let info = BufferInfo::new(desc, info.allocation_bytes, info.alignment, properties)
            // A failed creation leaves nothing behind.
            .inspect_err(|_| _ = ffi::tosavk_free_buffer(self.0.raw(), buffer))?;
        Ok(AllocatedBuffer::new(Buffer(buffer), info))
    }

    fn write_buffer(
        &self,
        buffer: &mut Buffer,
        offset: u64,
        data: &dyn ByteSource,
    ) -> Result<(), BackendError> {
        ffi::write_buffer(self.0.raw(), buffer.0, offset, data)
    }

    fn read_buffer(&self, buffer: &Buffer, offset: u64, data: &mut dyn ByteSink) -> Result<(), BackendError> {
        ffi::read_buffer(self.0.raw(), buffer.0, offset, data)
    }

    fn free_buffer(&self, buffer: Buffer) -> Result<(), ReleaseFailure<Buffer>> {
        released(ffi::tosavk_free_buffer(self.0.raw(), buffer.0), buffer)
    }

    fn load_program(&self, context: &Context, artifact: ArtifactRef<'_>) -> Result<Program, BackendError> {
        ffi::load_program(self.0.raw(), context.0, artifact).map(Program)
    }

    fn unload_program(&self, program: Program) -> Result<(), ReleaseFailure<Program>> {
        released(ffi::tosavk_unload_program(self.0.raw(), program.0), program)
    }

    fn create_queue(&self, context: &Context, desc: QueueDesc) -> Result<Queue, BackendError> {
        let mut queue = 0;
        check(ffi::tosavk_create_queue(self.0.raw(), context.0, desc.flags.bits(), &mut queue))?;
        Ok(Queue(queue))
    }

    fn destroy_queue(&self, queue: Queue) -> Result<(), ReleaseFailure<Queue>> {
        released(ffi::tosavk_destroy_queue(self.0.raw(), queue.0), queue)
    }

    fn submit(
        &self,
        queue: &Queue,
        program: &Program,
        bindings: &[BindingRef<'_, Buffer>],
        timeout: Timeout,
    ) -> Result<Event, SubmitFailure<Event>> {
        let bindings: Vec<_> = bindings
            .iter()
            .map(|binding| abi::tosavk_binding {
                slot: binding.slot,
                access: binding.access as u32,
                buffer: binding.buffer.0,
                offset: binding.range.offset,
                bytes: binding.range.bytes(),
            })
            .collect();
        let mut event = 0;
        let outcome =
            ffi::submit(self.0.raw(), queue.0, program.0, &bindings, timeout.to_wire_ns(), &mut event);
        submitted(outcome, Event(event))
    }

    fn poll_event(&self, event: &Event) -> Result<EventState, BackendError> {
        let mut state = sized!(abi::tosavk_event_state);
        check(ffi::tosavk_poll_event(self.0.raw(), event.0, &mut state))?;
        Ok(event_state(&state))
    }

    fn cancel_event(&self, event: &Event) -> Result<(), BackendError> {
        check(ffi::tosavk_cancel_event(self.0.raw(), event.0))
    }

    fn destroy_event(&self, event: Event) -> Result<(), ReleaseFailure<Event>> {
        released(ffi::tosavk_destroy_event(self.0.raw(), event.0), event)
    }
}

fn released<R>(outcome: abi::tosavk_outcome, resource: R) -> Result<(), ReleaseFailure<R>> {
    check(outcome.status).map_err(|error| match outcome.indeterminate {
        0 => ReleaseFailure::Rejected { error, resource },
        _ => ReleaseFailure::Indeterminate { error },
    })
}

fn submitted(outcome: abi::tosavk_outcome, event: Event) -> Result<Event, SubmitFailure<Event>> {
    match check(outcome.status) {
        Ok(()) => Ok(event),
        Err(error) if outcome.indeterminate == 0 => Err(SubmitFailure::Rejected(error)),
        Err(error) => Err(SubmitFailure::Indeterminate { error, event }),
    }
}

fn event_state(state: &abi::tosavk_event_state) -> EventState {
    match state.state {
        abi::TOSAVK_EVENT_PENDING => EventState::Pending,
        abi::TOSAVK_EVENT_COMPLETE => EventState::Complete,
        abi::TOSAVK_EVENT_CANCELLED => EventState::Cancelled,
        _ => EventState::Failed(from_status(state.error, state.external_domain, state.external_code)),
    }
}

// A healthy device never gives these results, so no test through the library reaches them.
#[cfg(test)]
mod tests {
    use super::*;

    const LOST: abi::tosavk_outcome =
        abi::tosavk_outcome { status: abi::TOSAVK_DEVICE_LOST, indeterminate: 1 };

    #[test]
    fn an_indeterminate_submission_keeps_its_event() {
        assert!(matches!(
            submitted(LOST, Event(7)),
            Err(SubmitFailure::Indeterminate { error: BackendError::DeviceLost, event: Event(7) })
        ));
    }

    #[test]
    fn an_indeterminate_release_loses_its_handle() {
        assert!(matches!(
            released(LOST, Buffer(7)),
            Err(ReleaseFailure::Indeterminate { error: BackendError::DeviceLost })
        ));
    }

    #[test]
    fn a_failed_event_keeps_the_drivers_code() {
        let state = abi::tosavk_event_state {
            state: abi::TOSAVK_EVENT_FAILED,
            error: abi::TOSAVK_EXTERNAL,
            external_domain: 5,
            external_code: -13,
            ..Default::default()
        };
        assert_eq!(event_state(&state), EventState::Failed(BackendError::External { domain: 5, code: -13 }));
    }
}
