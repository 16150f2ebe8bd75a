//! The published conformance suite, with both optional hooks.

mod common;

use common::{Validation, encode};
use tosavk::{Backend, Event};
use virtio_accel_conformance::numerics::MATMUL_FP32;
use virtio_accel_conformance::{
    BindingFixture, CaseStatus, ConformanceHooks, ProgramFixture, ResourceCounts, SkipReason,
    SubmissionPathDiagnostics, TargetDescription,
};
use virtio_accel_core::{
    Accelerator, AcceleratorClass, AccessMode, BackendError, Capabilities, EventState, MemoryDomain, Timeout,
};
use virtio_accel_tosa::{ARTIFACT_FORMAT, ExtensionSet, Level, ProfileSet, Target, Version};

struct Hooks;

impl ConformanceHooks<Backend> for Hooks {
    fn complete_event(&self, backend: &Backend, event: &Event) -> Result<(), BackendError> {
        backend.open_gate(event)?;
        match backend.wait_event(event, Timeout::Infinite)? {
            EventState::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    fn resource_counts(&self, backend: &Backend) -> Option<ResourceCounts> {
        let tosavk::ResourceCounts { contexts, buffers, programs, queues, events, .. } =
            backend.resource_counts().unwrap();
        Some(ResourceCounts { contexts, buffers, programs, queues, events })
    }

    fn submission_path_diagnostics(&self, backend: &Backend) -> Option<SubmissionPathDiagnostics> {
        let counters = backend.path_counters().unwrap();
        Some(SubmissionPathDiagnostics {
            direct_bindings: counters.direct_bindings,
            shared_imported_bindings: counters.shared_imported_bindings,
            staged_direct_bindings: counters.staged_direct_bindings,
            staged_direct_bytes: counters.staged_direct_bytes,
            explicit_transfer_bytes: counters.explicit_transfer_bytes,
        })
    }
}

/// The corpus's matrix product. Its values are small integers, so the suite's exact comparison is fair.
fn matmul(domain: MemoryDomain) -> TargetDescription {
    let target =
        Target::new(Version::TOSA_1_0, ProfileSet::FLOATING_POINT, Level::Level8K, ExtensionSet::NONE);
    let program = ProgramFixture::new(ARTIFACT_FORMAT, target.to_identity(), MATMUL_FP32.artifact, u64::MAX);
    let input = |slot: u32| {
        let bytes = encode(MATMUL_FP32.inputs[slot as usize].values, f32::to_le_bytes);
        BindingFixture::read_only(slot, domain, 16, bytes).unwrap()
    };
    let expected = encode(MATMUL_FP32.outputs[0].values, f32::to_le_bytes);
    let output = BindingFixture::new(2, AccessMode::Write, domain, 16, vec![0xa5; expected.len()], expected);
    TargetDescription::with_bindings(program.unwrap(), vec![input(0), input(1), output.unwrap()]).unwrap()
}

fn conforms(domain: MemoryDomain) {
    let validation = Validation::default();
    let open = || {
        let mut options = validation.options();
        // The suite expects a new event to be pending. The gate makes that certain, so nothing is retried.
        options.gate_submissions = true;
        Backend::open(options).unwrap()
    };
    let report = virtio_accel_conformance::run(open, &matmul(domain), &Hooks);
    report.assert_conformant();

    let skips = report.cases().iter().filter(|case| case.status != CaseStatus::Passed);
    let skips: Vec<_> = skips.map(|case| (case.id, case.status.clone())).collect();
    // Vulkan cannot take back work that it has been given.
    let reason = SkipReason::CapabilityNotAdvertised(Capabilities::EVENT_CANCELLATION);
    assert_eq!(skips, [("event.cancellation-races", CaseStatus::Skipped(reason))]);
    assert_eq!(report.cases().len(), 15);
}

#[test]
fn host_memory() {
    conforms(MemoryDomain::Host);
}

#[test]
fn device_memory() {
    conforms(MemoryDomain::Device);
}

#[test]
fn shared_memory() {
    conforms(MemoryDomain::Shared);
}

/// Lavapipe is always in reach under ./dev. With TOSAVK_DEVICE=gpu, this is about the GPU instead.
#[test]
fn the_class_is_the_devices_own() {
    let validation = Validation::default();
    let mut options = validation.options();
    let class = if options.device.as_deref() == Some("gpu") {
        AcceleratorClass::GPU
    } else {
        options.device = Some("software".into());
        AcceleratorClass::OTHER
    };
    let backend = Backend::open(options).unwrap();
    let identity = backend.device_info().unwrap().identity;
    println!("{backend:?}: {identity:x?}");
    assert_eq!(identity.class, class);
    assert_ne!(identity.uuid, [0; 16]);
    assert_ne!(identity.vendor_id, 0);
}
