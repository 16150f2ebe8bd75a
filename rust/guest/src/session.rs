//! A model on the device, with a buffer for each of its tensors.

use std::time::Duration;

use virtio_accel_proto::{
    AllocateBufferRequest, CreateContextRequest, CreateQueueRequest, KnownEventState, KnownOpcode, Le64,
    LoadProgramRequest, StatusCode, SubmitRequest, TransferBufferRequest, WireBinding, WireEventState,
};
use zerocopy::{FromZeros, IntoBytes};

use crate::ring::wait_for;
use crate::{Array, Device, Error, Model, Result, TensorInfo};

const TOSA: u32 = 0x544f_5341;
/// TOSA 1.0 with both profiles, no level and every extension, under which any valid graph is valid.
const TARGET: [u32; 12] = [TOSA, 1, 1, 0, 0, 0x3, 0, 0x7ff, 0, 0, 0, 0];

const HOST_DOMAIN: u8 = 1;
const DEVICE_DOMAIN: u8 = 2;
const HAS_DEVICE_DOMAIN: u64 = 0x2;
const ALIGNMENT: u64 = 16;

/// A buffer's usage, and its access in a run.
type Role = (u32, u8);
const INPUT: Role = (0x2 | 0x4, 1);
const OUTPUT: Role = (0x1 | 0x8, 2);

/// A loaded model. Dropping it waits for a run that is pending, and releases all that it holds on the host.
pub struct Session<'a> {
    device: &'a Device,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    /// In slot order: inputs, weights, outputs.
    bindings: Vec<WireBinding>,
    context: Le64,
    program: Le64,
    queue: Le64,
    event: Option<Le64>,
    /// Each object with the request that releases it, in the order of making.
    owned: Vec<(KnownOpcode, Le64)>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(device: &'a Device, model: &Model) -> Result<Self> {
        if model.graph.len() > device.max_graph_bytes {
            let (bytes, most) = (model.graph.len(), device.max_graph_bytes);
            let advice =
                if model.weights.is_some() { "" } else { "; `tosavk convert --split` takes its weights out" };
            return Err(Error::new(format!(
                "the graph has {bytes} bytes, and one frame can carry {most}{advice}"
            )));
        }
        let mut session = Self {
            device,
            inputs: model.inputs().to_vec(),
            outputs: model.outputs().to_vec(),
            bindings: Vec::new(),
            context: Le64::ZERO,
            program: Le64::ZERO,
            queue: Le64::ZERO,
            event: None,
            owned: Vec::new(),
        };
        session.load(&model.graph).map_err(|error| error.during("loading the graph"))?;
        for input in model.inputs() {
            session.bind(input, INPUT)?;
        }
        if let Some(weights) = &model.weights {
            for weight in &weights.tensors {
                let buffer = session.bind(&weight.info, INPUT)?;
                weights.stream(weight, device.piece_bytes, |offset, piece| {
                    session.write(buffer, offset, piece)
                })?;
            }
        }
        for output in model.outputs() {
            session.bind(output, OUTPUT)?;
        }
        Ok(session)
    }

    /// Copies the inputs to the device, runs, and copies the outputs back, all in graph order. An int32 input
    /// also takes int64 values that fit.
    pub fn run(&mut self, inputs: &[Array], timeout: Option<Duration>) -> Result<Vec<Array>> {
        if inputs.len() != self.inputs.len() {
            return Err(Error::new(format!(
                "the model takes {} inputs, not {}",
                self.inputs.len(),
                inputs.len()
            )));
        }
        for (index, array) in inputs.iter().enumerate() {
            self.write_input(index, &array.fit(&self.inputs[index])?)?;
        }
        self.submit(timeout)?;
        self.wait()?;
        let array = |(index, output)| Ok(Array::from_device(output, self.read_output(index)?));
        self.outputs.iter().enumerate().map(array).collect()
    }

    /// Sets an input, from its dense bytes, for all later runs. It is zeros until then.
    pub fn write_input(&self, index: usize, data: &[u8]) -> Result<()> {
        let input =
            self.inputs.get(index).ok_or_else(|| Error::new(format!("the model has no input {index}")))?;
        if data.len() as u64 != input.bytes {
            return Err(Error::new(format!("input {input}, has {} bytes, not {}", input.bytes, data.len())));
        }
        let mut pieces = (0..).step_by(self.device.piece_bytes).zip(data.chunks(self.device.piece_bytes));
        pieces.try_for_each(|(offset, piece)| self.write(self.bindings[index].buffer_id, offset, piece))
    }

    /// Starts a run, after waiting for any earlier one. One that is still going after `timeout` may fail.
    pub fn submit(&mut self, timeout: Option<Duration>) -> Result<()> {
        self.wait()?;
        let nanoseconds =
            timeout.map_or(0, |timeout| u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX).max(1));
        let request = SubmitRequest {
            queue_id: self.queue,
            program_id: self.program,
            binding_count: (self.bindings.len() as u32).into(),
            timeout_ns: nanoseconds.into(),
            ..FromZeros::new_zeroed()
        };
        let event = self.device.call(KnownOpcode::Submit, request.as_bytes(), self.bindings.as_bytes());
        self.event = Some(event.map_err(|error| error.during("starting the run"))?);
        Ok(())
    }

    /// Whether the run has ended, or there is none. Gives the error of a failed run, once.
    pub fn poll(&mut self) -> Result<bool> {
        let Some(event) = self.event else { return Ok(true) };
        let state: WireEventState = self.device.call(KnownOpcode::PollEvent, event.as_bytes(), &[])?;
        if state.known_state() == Ok(KnownEventState::Pending) {
            return Ok(false);
        }
        self.event = None;
        // The device holds a run's buffers until then.
        let destroyed = self.device.call(KnownOpcode::DestroyEvent, event.as_bytes(), &[]);
        if state.known_state() == Ok(KnownEventState::Complete) {
            return destroyed.map(|()| true);
        }
        Err(Error::refusal(KnownOpcode::PollEvent, StatusCode(state.error.get())).during("the run failed"))
    }

    /// Blocks until [`poll`](Self::poll) is true.
    pub fn wait(&mut self) -> Result<()> {
        wait_for(|_| Ok(self.poll()?.then_some(())))
    }

    /// The dense bytes of an output of the last run.
    pub fn read_output(&self, index: usize) -> Result<Vec<u8>> {
        let first = self.bindings.len() - self.outputs.len();
        let binding = self.bindings[first..]
            .get(index)
            .ok_or_else(|| Error::new(format!("the model has no output {index}")))?;
        let mut data = vec![0; binding.bytes.get() as usize];
        for (offset, piece) in
            (0..).step_by(self.device.piece_bytes).zip(data.chunks_mut(self.device.piece_bytes))
        {
            let request = transfer(binding.buffer_id, offset, piece);
            let read = self.device.call_into(KnownOpcode::ReadBuffer, request.as_bytes(), &[], piece);
            read.map_err(|error| error.during("reading an output"))?;
        }
        Ok(data)
    }

    fn create(&mut self, [make, release]: [KnownOpcode; 2], body: &[u8], tail: &[u8]) -> Result<Le64> {
        let id = self.device.call(make, body, tail)?;
        self.owned.push((release, id));
        Ok(id)
    }

    fn load(&mut self, graph: &[u8]) -> Result<()> {
        use KnownOpcode::{
            CreateContext, CreateQueue, DestroyContext, DestroyQueue, LoadProgram, UnloadProgram,
        };
        self.context =
            self.create([CreateContext, DestroyContext], CreateContextRequest::new_zeroed().as_bytes(), &[])?;
        let request = CreateQueueRequest { context_id: self.context, ..FromZeros::new_zeroed() };
        self.queue = self.create([CreateQueue, DestroyQueue], request.as_bytes(), &[])?;
        let request = LoadProgramRequest {
            context_id: self.context,
            format: TOSA.into(),
            flags: 0.into(),
            target: TARGET.map(Into::into),
            payload_bytes: (graph.len() as u64).into(),
            resident_bytes: u64::MAX.into(),
        };
        self.program = self.create([LoadProgram, UnloadProgram], request.as_bytes(), graph)?;
        Ok(())
    }

    /// Gives the next slot a buffer.
    fn bind(&mut self, tensor: &TensorInfo, (usage, access): Role) -> Result<Le64> {
        let has_own_memory = self.device.info.capabilities.get() & HAS_DEVICE_DOMAIN != 0;
        let request = AllocateBufferRequest {
            context_id: self.context,
            bytes: tensor.bytes.into(),
            alignment: ALIGNMENT.into(),
            memory_domain: if has_own_memory { DEVICE_DOMAIN } else { HOST_DOMAIN },
            usage: usage.into(),
            ..FromZeros::new_zeroed()
        };
        let buffer_id = self
            .create([KnownOpcode::AllocateBuffer, KnownOpcode::FreeBuffer], request.as_bytes(), &[])
            .map_err(|error| error.during(format_args!("allocating {} bytes for {tensor}", tensor.bytes)))?;
        let slot = (self.bindings.len() as u32).into();
        self.bindings.push(WireBinding {
            buffer_id,
            bytes: request.bytes,
            slot,
            access,
            ..FromZeros::new_zeroed()
        });
        Ok(buffer_id)
    }

    fn write(&self, buffer: Le64, offset: u64, piece: &[u8]) -> Result<()> {
        let written =
            self.device.call(KnownOpcode::WriteBuffer, transfer(buffer, offset, piece).as_bytes(), piece);
        written.map_err(|error| error.during("writing an input"))
    }
}

fn transfer(buffer_id: Le64, offset: u64, piece: &[u8]) -> TransferBufferRequest {
    TransferBufferRequest { buffer_id, offset: offset.into(), bytes: (piece.len() as u64).into() }
}

impl Drop for Session<'_> {
    // What cannot be released here goes with the device's next reset.
    fn drop(&mut self) {
        _ = self.wait();
        for (release, id) in self.owned.iter().rev() {
            _ = self.device.call::<()>(*release, id.as_bytes(), &[]);
        }
    }
}
