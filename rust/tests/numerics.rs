//! Every case of the published numerics corpus, judged by its own oracle and tolerances.

mod common;

use common::{Validation, decode, encode};
use tosavk::Backend;
use virtio_accel_conformance::numerics::*;
use virtio_accel_core::TransportByteSource;

struct Device {
    backend: Backend,
    _validation: Validation,
}

impl Device {
    fn open() -> Self {
        let validation = Validation::default();
        Self { backend: validation.open(), _validation: validation }
    }

    fn check(
        &self,
        (name, model): (&str, &[u8]),
        inputs: impl IntoIterator<Item = Vec<u8>>,
        output_bytes: usize,
        matches: impl Fn(&[u8]) -> bool,
    ) {
        println!("{name}");
        let target = tosavk::infer_target(&TransportByteSource::new(model)).unwrap();
        let output = common::run(&self.backend, model, target, &Vec::from_iter(inputs), output_bytes);
        assert!(matches(&output), "{name} gave {output:02x?}");
    }
}

#[test]
fn fp32() {
    let device = Device::open();
    for case in [MATMUL_FP32, MAX_POOL2D_FP32, IDENTITY_EDGES_FP32] {
        let inputs = case.inputs.iter().map(|input| encode(input.values, f32::to_le_bytes));
        device.check((case.name, case.artifact), inputs, size_of_val(case.outputs[0].values), |output| {
            case.output_matches(0, &decode(output, f32::from_le_bytes))
        });
    }
}

#[test]
fn fp32_operators() {
    let device = Device::open();
    for case in FP32_OPERATOR_CASE_GROUPS.concat() {
        let inputs = case.inputs.iter().map(|input| input.bytes());
        device.check((case.name, case.artifact), inputs, case.output.byte_len(), |out| {
            case.output_matches(out)
        });
    }
}

#[test]
fn fp16() {
    let device = Device::open();
    for case in [
        MATMUL_FP16,
        ADD_FP16,
        SUB_FP16,
        MUL_FP16,
        POW_FP16,
        MAXIMUM_FP16,
        MINIMUM_FP16,
        MOCK_LINEAR_CLASSIFIER_FP16,
        MAX_POOL2D_FP16,
        IDENTITY_EDGES_FP16,
    ] {
        let inputs = case.inputs.iter().map(|input| encode(input.bits, u16::to_le_bytes));
        device.check((case.name, case.artifact), inputs, size_of_val(case.outputs[0].bits), |output| {
            case.output_matches(0, &decode(output, u16::from_le_bytes))
        });
    }
}

#[test]
fn fp16_operators() {
    let device = Device::open();
    let groups =
        [HEXAGON_UNARY_FP16_CASES, HEXAGON_LOGICAL_CASES, HEXAGON_REDUCTION_CASES, HEXAGON_MOVEMENT_CASES];
    for case in groups.concat() {
        let inputs = case.inputs.iter().map(|input| input.bytes());
        device.check((case.name, case.artifact), inputs, case.output.byte_len(), |out| {
            case.output_matches(out)
        });
    }
}

#[test]
fn bf16() {
    let device = Device::open();
    let case = MAX_POOL2D_BF16;
    let inputs = case.inputs.iter().map(|input| encode(input.bits, u16::to_le_bytes));
    device.check((case.name, case.artifact), inputs, size_of_val(case.outputs[0].bits), |output| {
        case.output_matches(0, &decode(output, u16::from_le_bytes))
    });
    for case in [CAST_FP8E4M3_TO_BF16, CAST_FP8E5M2_TO_BF16] {
        let inputs = [case.input.bytes.to_vec()];
        device.check((case.name, case.artifact), inputs, size_of_val(case.output.bits), |output| {
            case.output_matches(&decode(output, u16::from_le_bytes))
        });
    }
}

#[test]
fn narrow_storage() {
    let device = Device::open();
    for case in [IDENTITY_INT8, IDENTITY_INT4, IDENTITY_FP8E4M3, IDENTITY_FP8E5M2] {
        let inputs = case.inputs.iter().map(|input| input.bytes.to_vec());
        let bytes = case.outputs[0].bytes.len();
        device.check((case.name, case.artifact), inputs, bytes, |output| case.output_matches(0, output));
    }
}

#[test]
fn integers() {
    let device = Device::open();
    for case in [MATMUL_INT8, QUANTIZED_CLASSIFIER_INT8] {
        let inputs = case.inputs.iter().map(|input| input.bytes.to_vec());
        device.check((case.name, case.artifact), inputs, size_of_val(case.outputs[0].values), |output| {
            case.output_matches(0, &decode(output, i32::from_le_bytes))
        });
    }
    let case = RESCALE_INT32_TO_INT8;
    let inputs = [encode(case.input.values, i32::to_le_bytes)];
    device.check((case.name, case.artifact), inputs, case.output.bytes.len(), |out| case.output_matches(out));
}
