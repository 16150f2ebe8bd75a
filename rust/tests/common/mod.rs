//! Opens the device under test, and runs a graph on it through the trait alone.

// Each test program uses a part of this.
#![allow(dead_code)]

use std::env;
use std::sync::{Arc, Mutex};

use tosavk::{Backend, Options};
use virtio_accel_core::{
    Accelerator, AccessMode, ArtifactRef, BindingRef, BufferDesc, BufferRange, BufferUsage, EventState,
    MemoryDomain, TargetIdentity, Timeout, TransportByteSink, TransportByteSource,
};
use virtio_accel_tosa::ARTIFACT_FORMAT;

/// Fails the test when dropped if validation has reported anything. It must outlive its backends, so that it
/// sees their teardown.
#[derive(Default)]
pub struct Validation(Arc<Mutex<Vec<String>>>);

impl Validation {
    /// TOSAVK_DEVICE chooses the device. TOSAVK_TEST_VALIDATION=0 is for hosts without the layer.
    pub fn options(&self) -> Options {
        let messages = self.0.clone();
        let mut options = Options::default();
        options.device = env::var("TOSAVK_DEVICE").ok();
        options.allow_software = true;
        options.validation = env::var("TOSAVK_TEST_VALIDATION").as_deref() != Ok("0");
        options.on_validation_message =
            Some(Box::new(move |text| messages.lock().unwrap().push(text.into())));
        options
    }

    pub fn open(&self) -> Backend {
        Backend::open(self.options()).unwrap()
    }
}

impl Drop for Validation {
    fn drop(&mut self) {
        let messages = self.0.lock().unwrap();
        assert!(messages.is_empty() || std::thread::panicking(), "validation reported {messages:#?}");
    }
}

/// The bytes of the graph's one output.
pub fn run(
    backend: &Backend,
    model: &[u8],
    target: TargetIdentity,
    inputs: &[Vec<u8>],
    output: usize,
) -> Vec<u8> {
    let context = backend.create_context(Default::default()).unwrap();
    let queue = backend.create_queue(&context, Default::default()).unwrap();
    let payload = &TransportByteSource::new(model);
    let artifact = ArtifactRef { format: ARTIFACT_FORMAT, target, payload, resident_bytes: u64::MAX };
    let program = backend
        .load_program(&context, artifact)
        .unwrap_or_else(|error| panic!("{error}: {}", tosavk::last_error_message()));

    // Not zero, so that an output that was never written cannot pass as zeros.
    let mut result = vec![0xa5; output];
    let tensors: Vec<_> = inputs.iter().chain([&result]).collect();
    let buffers: Vec<_> = tensors
        .iter()
        .map(|bytes| {
            let desc = BufferDesc::new(bytes.len() as u64, 16, MemoryDomain::Device, BufferUsage::all());
            let (mut buffer, _) = backend.allocate_buffer(&context, desc.unwrap()).unwrap().into_parts();
            backend.write_buffer(&mut buffer, 0, &TransportByteSource::new(&bytes[..])).unwrap();
            buffer
        })
        .collect();
    let bindings: Vec<_> = (0..buffers.len())
        .map(|slot| BindingRef {
            slot: slot as u32,
            buffer: &buffers[slot],
            range: BufferRange::new(0, tensors[slot].len() as u64).unwrap(),
            access: if slot < inputs.len() { AccessMode::Read } else { AccessMode::Write },
        })
        .collect();
    let event = backend.submit(&queue, &program, &bindings, Timeout::Infinite).unwrap();
    assert_eq!(backend.wait_event(&event, Timeout::Infinite), Ok(EventState::Complete));
    backend.read_buffer(&buffers[inputs.len()], 0, &mut TransportByteSink::new(&mut result[..])).unwrap();

    backend.destroy_event(event).unwrap();
    buffers.into_iter().for_each(|buffer| backend.free_buffer(buffer).unwrap());
    backend.unload_program(program).unwrap();
    backend.destroy_queue(queue).unwrap();
    backend.destroy_context(context).unwrap();
    result
}

pub fn encode<T: Copy, const N: usize>(values: &[T], to_le_bytes: fn(T) -> [u8; N]) -> Vec<u8> {
    values.iter().copied().flat_map(to_le_bytes).collect()
}

pub fn decode<T, const N: usize>(bytes: &[u8], from_le_bytes: fn([u8; N]) -> T) -> Vec<T> {
    bytes.chunks(N).map(|chunk| from_le_bytes(chunk.try_into().unwrap())).collect()
}
