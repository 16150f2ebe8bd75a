//! Plain TOSA through the protocol, as any client of virtio-accel sends it.

// Each program uses a part of this.
#![allow(dead_code)]

use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use tosavk_guest::{Device, Result, Slot};
use virtio_accel_core::TransportByteSource;
use virtio_accel_guest::{AccessMode, BufferDesc, BufferUsage, EventState, MemoryDomain, ProgramDesc};

const TOSA: NonZeroU32 = NonZeroU32::new(0x544f_5341).unwrap();

/// One of tests/samples.
pub fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../build/samples/{name}.tosa"))).unwrap()
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A program and its buffers, which stay on the host until it is reset.
pub struct Run<'a> {
    device: &'a Device,
    context: u64,
    queue: u64,
    program: u64,
    slots: Vec<Slot>,
    event: Option<u64>,
}

impl<'a> Run<'a> {
    pub fn load(device: &'a Device, file: &[u8]) -> Result<Self> {
        let context = device.create_context()?;
        let queue = device.create_queue(context)?;
        let target = tosavk::infer_target(&TransportByteSource::new(file)).unwrap().0;
        let program = device.load(context, ProgramDesc::new(TOSA, target, NonZeroU64::MAX), file)?;
        Ok(Self { device, context, queue, program, slots: Vec::new(), event: None })
    }

    /// With the bytes of each.
    pub fn bind(mut self, inputs: &[u64], outputs: &[u64]) -> Result<Self> {
        for (slot, &bytes) in inputs.iter().chain(outputs).enumerate() {
            let desc = BufferDesc::new(bytes, 16, MemoryDomain::Device, BufferUsage::all()).unwrap();
            let access = if slot < inputs.len() { AccessMode::Read } else { AccessMode::Write };
            let buffer = self.device.allocate(self.context, desc)?;
            self.slots.push(Slot { slot: slot as u32, buffer, offset: 0, bytes, access });
        }
        Ok(self)
    }

    pub fn write(&self, slot: usize, bytes: &[u8]) -> Result<()> {
        self.device.write(self.slots[slot].buffer, 0, bytes)
    }

    pub fn read(&self, slot: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.slots[slot].bytes as usize];
        self.device.read(self.slots[slot].buffer, 0, &mut bytes).map(|()| bytes)
    }

    /// Zero is no timeout.
    pub fn submit(&mut self, timeout: Duration) {
        let submitted = self.device.submit(self.queue, self.program, &self.slots, timeout.as_nanos() as u64);
        self.event = Some(submitted.unwrap().0);
    }

    pub fn poll(&self) -> EventState {
        self.device.poll(self.event.unwrap()).unwrap()
    }

    pub fn wait(&mut self) -> EventState {
        while self.poll() == EventState::Pending {
            thread::sleep(Duration::from_millis(1));
        }
        let state = self.poll();
        self.device.release(self.event.take().unwrap()).unwrap();
        state
    }

    pub fn release(self) {
        let buffers = self.slots.iter().map(|slot| slot.buffer);
        for object in buffers.chain([self.program, self.queue, self.context]) {
            self.device.release(object).unwrap();
        }
    }
}

pub fn assert_works(device: &Device) {
    let mut run = Run::load(device, &sample("pair")).unwrap().bind(&[24; 2], &[24; 2]).unwrap();
    run.write(0, &floats(&[1., 2., 3., 4., 5., 6.])).unwrap();
    run.write(1, &floats(&[0.5, -2., 8., 0.25, 3., -1.])).unwrap();
    run.submit(Duration::ZERO);
    assert_eq!(run.wait(), EventState::Complete);
    assert_eq!(run.read(2).unwrap(), floats(&[0.5, 4., -5., 3.75, 2., 7.]));
    assert_eq!(run.read(3).unwrap(), floats(&[0.5, -4., 24., 1., 15., -6.]));
    run.release();
}
