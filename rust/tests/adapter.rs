//! What the crate adds to the library: options, errors, callbacks and the capability query.

mod common;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use common::{Validation, decode, encode};
use tosavk::{Backend, Buffer, ErrorKind};
use virtio_accel_conformance::numerics::MATMUL_FP32;
use virtio_accel_core::{
    Accelerator, BackendError, BufferDesc, BufferUsage, ByteSink, ByteSource, DeviceLimits, MemoryDomain,
    TargetIdentity, TransportByteSource,
};
use virtio_accel_tosa::{CapabilityDescriptor, TosaCapabilityProvider};

fn four_bytes(backend: &Backend) -> Buffer {
    let context = backend.create_context(Default::default()).unwrap();
    let desc = BufferDesc::new(4, 4, MemoryDomain::Host, BufferUsage::all()).unwrap();
    backend.allocate_buffer(&context, desc).unwrap().into_parts().0
}

fn run_matmul(backend: &Backend, target: TargetIdentity) {
    let inputs =
        Vec::from_iter(MATMUL_FP32.inputs.iter().map(|input| encode(input.values, f32::to_le_bytes)));
    let output = common::run(backend, MATMUL_FP32.artifact, target, &inputs, 16);
    assert!(MATMUL_FP32.output_matches(0, &decode(&output, f32::from_le_bytes)));
}

#[test]
fn limits_reach_the_library() {
    let validation = Validation::default();
    let mut options = validation.options();
    options.limits.max_contexts = 1;
    options.limits.max_buffers_per_context = 2;
    options.limits.max_programs_per_context = 3;
    options.limits.max_queues_per_context = 4;
    options.limits.max_events_per_context = 5;
    options.limits.max_bindings_per_submission = 6;
    options.limits.max_buffer_bytes = 1024;
    options.limits.max_artifact_bytes = 2048;
    let expected = DeviceLimits {
        max_contexts: 1,
        max_buffers_per_context: 2,
        max_programs_per_context: 3,
        max_queues_per_context: 4,
        max_events_per_context: 5,
        max_bindings_per_submission: 6,
        max_buffer_bytes: 1024,
        max_artifact_bytes: 2048,
    };
    assert_eq!(Backend::open(options).unwrap().device_info().unwrap().limits, expected);
}

#[test]
fn errors_name_their_cause() {
    let validation = Validation::default();
    let open = |device: &str| {
        let mut options = validation.options();
        options.device = Some(device.into());
        Backend::open(options).unwrap_err()
    };
    let invalid = ErrorKind::Backend(BackendError::InvalidArgument);
    for (error, kind, words) in [
        (open("no such device"), ErrorKind::RuntimeUnavailable, "no such device"),
        (open("gpu\0"), invalid, "NUL"),
        (tosavk::infer_target(b"these bytes are no model").unwrap_err(), invalid, "TOSA"),
    ] {
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_handle_of_another_backend_is_refused() {
    let validation = Validation::default();
    let (first, second) = (validation.open(), validation.open());
    let (mut foreign, _own) = (four_bytes(&first), four_bytes(&second));
    assert_eq!(second.write_buffer(&mut foreign, 0, &[1; 4]), Err(BackendError::InvalidArgument));
}

/// Claims four bytes, offers a contiguous view of only one, and answers each access with its function.
#[derive(Debug)]
struct Awkward([u8; 1], fn() -> Result<(), BackendError>);

impl ByteSource for Awkward {
    fn len(&self) -> u64 {
        4
    }

    fn read_at(&self, _: u64, _: &mut [u8]) -> Result<(), BackendError> {
        self.1()
    }

    fn as_contiguous(&self) -> Option<&[u8]> {
        Some(&self.0)
    }
}

impl ByteSink for Awkward {
    fn len(&self) -> u64 {
        4
    }

    fn write_at(&mut self, _: u64, _: &[u8]) -> Result<(), BackendError> {
        self.1()
    }

    fn as_contiguous_mut(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.0)
    }
}

#[test]
fn a_callers_error_or_panic_comes_back_and_the_buffer_lives() {
    const OWN: BackendError = BackendError::External { domain: 3, code: -4 };
    let validation = Validation::default();
    let backend = validation.open();
    let mut buffer = four_bytes(&backend);

    let mut failing = Awkward([0], || Err(OWN));
    assert_eq!(backend.write_buffer(&mut buffer, 0, &failing), Err(OWN));
    assert_eq!(backend.read_buffer(&buffer, 0, &mut failing), Err(OWN));

    let mut panicking = Awkward([0], || panic!("planted"));
    let write = catch_unwind(AssertUnwindSafe(|| backend.write_buffer(&mut buffer, 0, &panicking)));
    let read = catch_unwind(AssertUnwindSafe(|| backend.read_buffer(&buffer, 0, &mut panicking)));
    for result in [write, read] {
        assert_eq!(result.unwrap_err().downcast_ref(), Some(&"planted"));
    }

    let mut bytes = [0; 4];
    backend.write_buffer(&mut buffer, 0, &[1, 2, 3, 4]).unwrap();
    backend.read_buffer(&buffer, 0, &mut bytes).unwrap();
    assert_eq!(bytes, [1, 2, 3, 4]);
}

#[test]
fn threads_share_a_backend() {
    let validation = Validation::default();
    let backend = validation.open();
    let target = tosavk::infer_target(&TransportByteSource::new(MATMUL_FP32.artifact)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| run_matmul(&backend, target));
        }
    });
    assert_eq!(backend.resource_counts(), Ok(Default::default()));
}

/// The operators that the manual lists with a need that `is_met`. It is generated from the library's table.
fn documented(is_met: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let manual = include_str!("../../docs/operators.md");
    let (mut operator, mut operators) = ("", BTreeSet::new());
    for row in manual.lines().skip_while(|line| !line.starts_with("| Operator |")).skip(2) {
        let [_, name, _, needs, ..] = Vec::from_iter(row.split('|').map(str::trim))[..] else { break };
        operator = if name.is_empty() { operator } else { name };
        if operator != "CUSTOM" && (needs == "either profile" || is_met(needs)) {
            operators.insert(operator.to_owned());
        }
    }
    operators
}

#[test]
fn capabilities_agree_with_the_library() {
    let validation = Validation::default();
    let backend = validation.open();
    let [integer, float, all] = backend.tosa_capabilities() else { panic!("expected three descriptors") };
    let listed = |descriptor: &CapabilityDescriptor| {
        BTreeSet::from_iter(descriptor.operators.iter().map(|row| row.op.name().unwrap().to_owned()))
    };
    assert_eq!(listed(integer), documented(|needs| needs == "PRO-INT"));
    assert_eq!(listed(float), documented(|needs| needs == "PRO-FP"));
    assert_eq!(listed(all), documented(|_| true));

    run_matmul(&backend, float.target.to_identity());
    run_matmul(&backend, all.target.to_identity());
    let case = virtio_accel_conformance::numerics::IDENTITY_INT8;
    let input = [case.inputs[0].bytes.to_vec()];
    let output = common::run(&backend, case.artifact, integer.target.to_identity(), &input, input[0].len());
    assert!(case.output_matches(0, &output));
}
