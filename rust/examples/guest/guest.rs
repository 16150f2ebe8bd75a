//! The guest's side, which knows nothing of tosavk: virtio-accel's client runs a TOSA graph over the wire.

// The client returns a refused request whole, in its error.
#![allow(clippy::result_large_err)]

use std::error::Error;
use std::num::NonZeroU64;
use std::time::Duration;

use virtio_accel::guest::{
    AccessMode, Binding, Buffer, BufferDesc, BufferRange, BufferUsage, Completion, Context, Event,
    EventState, GuestClient, GuestConfig, MemoryDomain, Operation, ProgramDesc, RequestPoll, StartResult,
    SubmissionOutcome,
};
use virtio_accel::proto::{
    AllocateBufferRequest, CreateContextRequest, CreateQueueRequest, LoadProgramRequest,
    MIN_MAX_RESPONSE_BYTES, ObjectPayload, RequestHeader, ResponseHeader, SubmitRequest,
    TransferBufferRequest, WireBinding,
};
use virtio_accel::split_queue::{Descriptor, DriverChain};
use virtio_accel::transport::DriverChainBuffer;
use virtio_accel_tosa::{ARTIFACT_FORMAT, Target};

use super::host::Device;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Client = GuestClient<Device>;

/// A buffer moves in pieces that each fit a frame.
const PIECE_BYTES: usize = 8 << 20;
/// What the guest lets a program hold, out of the host's budget.
const RESIDENT_BYTES: NonZeroU64 = NonZeroU64::new(512 << 20).unwrap();
/// The request of every operation that only names an object.
const OBJECT: usize = size_of::<ObjectPayload>();

pub struct Guest(Client);

impl Guest {
    pub fn new(device: Device) -> Result<Self> {
        let config = GuestConfig::new(device.config, 0, 1).map_err(|error| format!("{error:?}"))?;
        let mut guest = Self(Client::new(device, config).map_err(|error| format!("{error:?}"))?);
        guest.call(0, Client::get_device_info)?;
        Ok(guest)
    }

    /// Runs a graph with one output, and returns that output's bytes.
    pub fn run(
        &mut self,
        model: &[u8],
        target: Target,
        inputs: &[&[u8]],
        output_bytes: usize,
    ) -> Result<Vec<u8>> {
        let context = self.call(size_of::<CreateContextRequest>(), Client::create_context)?;
        let desc =
            ProgramDesc::new(ARTIFACT_FORMAT.get().try_into()?, target.to_identity().0, RESIDENT_BYTES);
        let request = size_of::<LoadProgramRequest>() + model.len();
        let program =
            self.call(request, |client, chain| client.load_program(chain, &context, desc, model))?;
        let request = size_of::<CreateQueueRequest>();
        let queue = self.call(request, |client, chain| client.create_execution_queue(chain, &context))?;

        let mut buffers =
            inputs.iter().map(|input| self.upload(&context, input)).collect::<Result<Vec<_>>>()?;
        let usage = BufferUsage::PROGRAM_OUTPUT | BufferUsage::TRANSFER_SOURCE;
        buffers.push(self.allocate(&context, output_bytes, usage)?);
        let bindings = Vec::from_iter(buffers.iter().enumerate().map(|(slot, buffer)| Binding {
            buffer,
            range: range(0, buffer.desc().bytes() as usize),
            slot: slot as u32,
            access: if slot < inputs.len() { AccessMode::Read } else { AccessMode::Write },
        }));

        let request = size_of::<SubmitRequest>() + bindings.len() * size_of::<WireBinding>();
        let event =
            match self.call(request, |client, chain| client.submit(chain, &queue, &program, &bindings, 0))? {
                SubmissionOutcome::Accepted(event) => event,
                other => return Err(format!("submitting: {other:?}").into()),
            };
        self.wait(&event)?;
        // The device engine holds a submission's buffers until its event is destroyed.
        self.call(OBJECT, |client, chain| client.destroy_event(chain, event))?;
        let output = self.download(&buffers[inputs.len()])?;

        for buffer in buffers {
            self.call(OBJECT, |client, chain| client.free_buffer(chain, buffer))?;
        }
        self.call(OBJECT, |client, chain| client.destroy_execution_queue(chain, queue))?;
        self.call(OBJECT, |client, chain| client.unload_program(chain, program))?;
        self.call(OBJECT, |client, chain| client.destroy_context(chain, context))?;
        Ok(output)
    }

    fn allocate(&mut self, context: &Context, bytes: usize, usage: BufferUsage) -> Result<Buffer> {
        let desc = BufferDesc::new(bytes as u64, 16, MemoryDomain::Device, usage);
        let desc = desc.map_err(|error| format!("a buffer of {bytes} bytes: {error:?}"))?;
        self.call(size_of::<AllocateBufferRequest>(), |client, chain| {
            client.allocate_buffer(chain, context, desc)
        })
    }

    fn upload(&mut self, context: &Context, bytes: &[u8]) -> Result<Buffer> {
        let usage = BufferUsage::PROGRAM_INPUT | BufferUsage::TRANSFER_DESTINATION;
        let buffer = self.allocate(context, bytes.len(), usage)?;
        for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let request = size_of::<TransferBufferRequest>() + piece.len();
            self.call(request, |client, chain| client.write_buffer(chain, &buffer, offset, piece))?;
        }
        Ok(buffer)
    }

    fn download(&mut self, buffer: &Buffer) -> Result<Vec<u8>> {
        const HEADER: usize = size_of::<ResponseHeader>();
        let mut bytes = vec![0; buffer.desc().bytes() as usize];
        for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(bytes.chunks_mut(PIECE_BYTES)) {
            let chain = chain(size_of::<TransferBufferRequest>(), HEADER + piece.len());
            let started = self.0.read_buffer(chain, buffer, range(offset, piece.len()));
            let (_, chain) = self.finish(started)?;
            chain.read_device_writable(HEADER as u64, piece).map_err(|error| format!("{error:?}"))?;
        }
        Ok(bytes)
    }

    fn wait(&mut self, event: &Event) -> Result<()> {
        loop {
            match self.call(OBJECT, |client, chain| client.poll_event(chain, event))? {
                EventState::Pending => std::thread::sleep(Duration::from_millis(1)),
                EventState::Complete => return Ok(()),
                other => return Err(format!("the run ended as {other:?}").into()),
            }
        }
    }

    /// One request, of exactly `request_bytes` after its header, whose response carries no data.
    fn call<O: Operation>(
        &mut self,
        request_bytes: usize,
        start: impl FnOnce(&mut Client, DriverChain) -> StartResult<Device, O>,
    ) -> Result<O::Output> {
        let started = start(&mut self.0, chain(request_bytes, MIN_MAX_RESPONSE_BYTES as usize));
        Ok(self.finish(started)?.0)
    }

    fn finish<O: Operation>(&mut self, started: StartResult<Device, O>) -> Result<(O::Output, DriverChain)> {
        let name = std::any::type_name::<O>().rsplit(':').next().unwrap_or_default();
        let pending = started.map_err(|error| format!("{name} was not sent: {:?}", error.kind()))?;
        match self.0.poll(pending) {
            RequestPoll::Ready(Completion::Success { output, chain }) => Ok((output, chain)),
            RequestPoll::Ready(Completion::DeviceError { status, .. }) => {
                Err(format!("{name} failed with status {}", status.0).into())
            }
            _ => Err(format!("{name} got no valid response").into()),
        }
    }
}

fn chain(request_bytes: usize, response_bytes: usize) -> DriverChain {
    let request = Descriptor::readable(vec![0; size_of::<RequestHeader>() + request_bytes]);
    DriverChain::direct(vec![request, Descriptor::writable(vec![0; response_bytes])])
        .expect("neither is empty")
}

fn range(offset: u64, bytes: usize) -> BufferRange {
    BufferRange::new(offset, bytes as u64).expect("the range lies in a buffer")
}

/// The elements of a version 1 .npy file, as they lie there.
pub fn npy_data(file: &[u8]) -> &[u8] {
    assert!(file.starts_with(b"\x93NUMPY\x01"), "not a version 1 .npy file");
    &file[10 + usize::from(u16::from_le_bytes([file[8], file[9]]))..]
}
