//! The protocol's operations on objects that are known by their IDs, one request at a time.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use virtio_accel_guest::{
    AccessMode, Binding, Buffer, BufferDesc, BufferRange, Context, DeviceInfo, Event, EventState,
    ExecutionQueue, GuestClient, Program, ProgramDesc, SubmissionOutcome,
};
use virtio_accel_proto::{
    AllocateBufferRequest, CreateContextRequest, CreateQueueRequest, KnownOpcode, LoadProgramRequest,
    ObjectPayload, StatusCode, SubmitRequest, TransferBufferRequest, WireBinding,
};

use crate::client::{Client, Data, Failure};
use crate::{Error, Result, Transport};

/// Buffers move in pieces of at most this size. Each is a trip to the GPU, and the size of a tensor is often a
/// power of two, which then leaves no short piece at its end.
const MAX_PIECE_BYTES: usize = 512 << 10;
/// Room for a frame's header and the fixed part of a transfer, which keeps the pieces aligned.
const FRAME_LEAD_BYTES: usize = 64;
const OBJECT_BYTES: usize = size_of::<ObjectPayload>();
const TRANSFER_BYTES: usize = size_of::<TransferBufferRequest>();

/// One slot of a run.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Slot {
    pub slot: u32,
    pub buffer: u64,
    pub offset: u64,
    pub bytes: u64,
    pub access: AccessMode,
}

/// An ID also says what kind its object is, so no two of these have the same.
#[derive(Default)]
struct Objects {
    contexts: HashMap<u64, Context>,
    buffers: HashMap<u64, Buffer>,
    programs: HashMap<u64, Program>,
    queues: HashMap<u64, ExecutionQueue>,
    events: HashMap<u64, Event>,
}

fn unknown(id: u64) -> Error {
    Error::invalid(format!("{id} is not a live object of the right kind"))
}

fn find<T>(objects: &HashMap<u64, T>, id: u64) -> Result<&T> {
    objects.get(&id).ok_or_else(|| unknown(id))
}

fn keep<T>(objects: &mut HashMap<u64, T>, id: u64, object: T) -> u64 {
    objects.insert(id, object);
    id
}

fn range(offset: u64, bytes: u64) -> Result<BufferRange> {
    BufferRange::new(offset, bytes).map_err(|_| Error::invalid("the range is empty, or has no end"))
}

/// Fails before the first piece of a transfer if the last one would.
fn check_transfer(opcode: KnownOpcode, buffer: &Buffer, offset: u64, bytes: usize) -> Result<()> {
    range(offset, bytes as u64)?;
    let fits = offset + bytes as u64 <= buffer.desc().bytes();
    fits.then_some(()).ok_or_else(|| Error::refusal(opcode, StatusCode::OUT_OF_BOUNDS))
}

/// An open device, which any thread may use. Dropping it releases all that the guest holds on the host.
pub struct Device {
    state: Mutex<(Client, Objects)>,
    info: DeviceInfo,
    piece_bytes: usize,
}

#[allow(clippy::result_large_err)] // As in `client`.
impl Device {
    /// Asks the device what it is.
    pub fn new(transport: Box<dyn Transport>) -> Result<Self> {
        let config = transport.config();
        let frame_bytes = config.max_request_bytes.min(config.max_response_bytes).get() as usize;
        let mut client = Client::new(transport)?;
        let info = client.call(0, Data::default(), GuestClient::get_device_info)?;
        let piece_bytes = (frame_bytes - FRAME_LEAD_BYTES).min(MAX_PIECE_BYTES);
        Ok(Self { state: Mutex::new((client, Objects::default())), info, piece_bytes })
    }

    /// Its identity and its limits.
    pub fn info(&self) -> DeviceInfo {
        self.info
    }

    fn lock(&self) -> MutexGuard<'_, (Client, Objects)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives its ID, as does each call that makes an object.
    pub fn create_context(&self) -> Result<u64> {
        let (client, objects) = &mut *self.lock();
        let context =
            client.call(size_of::<CreateContextRequest>(), Data::default(), GuestClient::create_context)?;
        Ok(keep(&mut objects.contexts, context.raw(), context))
    }

    /// For submissions.
    pub fn create_queue(&self, context: u64) -> Result<u64> {
        let (client, objects) = &mut *self.lock();
        let context = find(&objects.contexts, context)?;
        let queue = client.call(size_of::<CreateQueueRequest>(), Data::default(), |client, chain| {
            client.create_execution_queue(chain, context)
        })?;
        Ok(keep(&mut objects.queues, queue.raw(), queue))
    }

    /// A buffer of zeros.
    pub fn allocate(&self, context: u64, desc: BufferDesc) -> Result<u64> {
        let (client, objects) = &mut *self.lock();
        let context = find(&objects.contexts, context)?;
        let buffer = client.call(size_of::<AllocateBufferRequest>(), Data::default(), |client, chain| {
            client.allocate_buffer(chain, context, desc)
        })?;
        Ok(keep(&mut objects.buffers, buffer.raw(), buffer))
    }

    /// In as many frames as it takes.
    pub fn write(&self, buffer: u64, offset: u64, bytes: &[u8]) -> Result<()> {
        let (client, objects) = &mut *self.lock();
        let buffer = find(&objects.buffers, buffer)?;
        check_transfer(KnownOpcode::WriteBuffer, buffer, offset, bytes.len())?;
        for (sent, at) in bytes.chunks(self.piece_bytes).zip((offset..).step_by(self.piece_bytes)) {
            let range = range(at, sent.len() as u64)?;
            client.call(TRANSFER_BYTES, Data { sent, ..Data::default() }, |client, chain| {
                client.write_buffer_prepared(chain, buffer, range)
            })?;
        }
        Ok(())
    }

    /// Likewise.
    pub fn read(&self, buffer: u64, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let (client, objects) = &mut *self.lock();
        let buffer = find(&objects.buffers, buffer)?;
        check_transfer(KnownOpcode::ReadBuffer, buffer, offset, bytes.len())?;
        for (received, at) in bytes.chunks_mut(self.piece_bytes).zip((offset..).step_by(self.piece_bytes)) {
            let range = range(at, received.len() as u64)?;
            client.call(TRANSFER_BYTES, Data { received, ..Data::default() }, |client, chain| {
                client.read_buffer(chain, buffer, range)
            })?;
        }
        Ok(())
    }

    /// The artifact must fit one frame.
    pub fn load(&self, context: u64, desc: ProgramDesc, artifact: &[u8]) -> Result<u64> {
        let (client, objects) = &mut *self.lock();
        let context = find(&objects.contexts, context)?;
        let data = Data { sent: artifact, ..Data::default() };
        let program = client.call(size_of::<LoadProgramRequest>(), data, |client, chain| {
            client.load_program_prepared(chain, context, desc, artifact.len() as u64)
        })?;
        Ok(keep(&mut objects.programs, program.raw(), program))
    }

    /// Gives the run's event, and why the submission is indeterminate if it is. Zero is no timeout.
    pub fn submit(
        &self,
        queue: u64,
        program: u64,
        slots: &[Slot],
        nanoseconds: u64,
    ) -> Result<(u64, Option<Error>)> {
        let (client, objects) = &mut *self.lock();
        let (queue, program) = (find(&objects.queues, queue)?, find(&objects.programs, program)?);
        let bind = |&Slot { slot, buffer, offset, bytes, access }| {
            Ok(Binding {
                buffer: find(&objects.buffers, buffer)?,
                range: range(offset, bytes)?,
                slot,
                access,
            })
        };
        let bindings = slots.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let body_bytes = size_of::<SubmitRequest>() + slots.len() * size_of::<WireBinding>();
        let outcome = client.call(body_bytes, Data::default(), |client, chain| {
            client.submit(chain, queue, program, &bindings, nanoseconds)
        })?;
        let (event, doubt) = match outcome {
            SubmissionOutcome::Accepted(event) => (event, None),
            SubmissionOutcome::Indeterminate { status, event } => {
                (event, Some(Error::refusal(KnownOpcode::Submit, status)))
            }
        };
        Ok((keep(&mut objects.events, event.raw(), event), doubt))
    }

    /// The device holds a run's buffers until its event is released, even once it has ended.
    pub fn poll(&self, event: u64) -> Result<EventState> {
        let (client, objects) = &mut *self.lock();
        let event = find(&objects.events, event)?;
        Ok(client.call(OBJECT_BYTES, Data::default(), |client, chain| client.poll_event(chain, event))?)
    }

    /// An object of any kind. It lives on if the device refuses.
    pub fn release(&self, id: u64) -> Result<()> {
        let (client, objects) = &mut *self.lock();
        macro_rules! release {
            ($kind:ident, $start:ident, $give_back:ident) => {
                if let Some(object) = objects.$kind.remove(&id) {
                    let released = client
                        .call(OBJECT_BYTES, Data::default(), |client, chain| client.$start(chain, object));
                    return released.map_err(|Failure(error, operation)| {
                        objects.$kind.extend(operation.map(|operation| (id, operation.$give_back())));
                        error
                    });
                }
            };
        }
        release!(events, destroy_event, into_event);
        release!(buffers, free_buffer, into_buffer);
        release!(programs, unload_program, into_program);
        release!(queues, destroy_execution_queue, into_queue);
        release!(contexts, destroy_context, into_context);
        Err(unknown(id))
    }
}
