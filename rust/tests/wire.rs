//! The example's stack, from guest client to tosavk, on models that it does not run itself.

mod common;
#[path = "../examples/guest/guest.rs"]
mod guest;
#[path = "../examples/guest/host.rs"]
mod host;

use std::path::PathBuf;

use common::{Validation, decode, encode};
use guest::{Guest, npy_data};
use virtio_accel_core::TransportByteSource;
use virtio_accel_tosa::{DType, ExtensionSet, Level, ProfileSet, Target, Version};
use virtio_accel_tosa_build::{Graph, Operator, OperatorKind, Tensor};

const FLOAT: Target =
    Target::new(Version::TOSA_1_0, ProfileSet::FLOATING_POINT, Level::Level8K, ExtensionSet::NONE);

// 17 MiB of FP32 weights.
const DEPTH: usize = 2048;
const WIDTH: usize = 2176;

fn connect(validation: &Validation) -> Guest {
    Guest::new(host::Device::new(validation.options()).unwrap()).unwrap()
}

/// y = x · w, where w is the given constant or else a second input.
fn dense_layer(weights: Option<&[u8]>) -> Vec<u8> {
    let tensors = [
        Tensor::new("x", &[1, 1, DEPTH as i32], DType::FP32),
        Tensor { data: weights, ..Tensor::new("w", &[1, DEPTH as i32, WIDTH as i32], DType::FP32) },
        Tensor::constant("zero", &[1], DType::FP32, &[0; 4]),
        Tensor::new("y", &[1, 1, WIDTH as i32], DType::FP32),
    ];
    let operators = [
        Operator::new(OperatorKind::Const, &[], &["w"]),
        Operator::new(OperatorKind::Const, &[], &["zero"]),
        Operator::new(OperatorKind::MatMul, &["x", "w", "zero", "zero"], &["y"]),
    ];
    let (operators, inputs): (_, &[_]) =
        if weights.is_some() { (&operators[..], &["x"]) } else { (&operators[1..], &["x", "w"]) };
    Graph::new("main", &tensors, operators, inputs, &["y"]).build(FLOAT).unwrap()
}

#[test]
fn weights_larger_than_a_frame_work_as_an_input() {
    // Small integers, whose sums are exact in any order. No piece of the transfer repeats another.
    let x = Vec::from_iter((0..DEPTH).map(|i| (i % 7 + 1) as f32));
    let w = Vec::from_iter((0..DEPTH * WIDTH).map(|i| (i % 251) as f32 - 125.0));
    let expected = (0..WIDTH).map(|column| (0..DEPTH).map(|i| x[i] * w[i * WIDTH + column]).sum::<f32>());
    let inputs = [&encode(&x, f32::to_le_bytes)[..], &encode(&w, f32::to_le_bytes)];
    assert!(inputs[1].len() > 16 << 20);

    let validation = Validation::default();
    let y = connect(&validation).run(&dense_layer(None), FLOAT, &inputs, 4 * WIDTH).unwrap();
    assert_eq!(decode(&y, f32::from_le_bytes), Vec::from_iter(expected));
}

#[test]
fn an_artifact_may_fill_a_frame_and_no_more() {
    let validation = Validation::default();
    let mut guest = connect(&validation);
    let refused = "LoadProgram was not sent: DeviceLimit";
    let model = dense_layer(Some(&vec![0; 4 * DEPTH * WIDTH]));
    assert_eq!(guest.run(&model, FLOAT, &[&[0; 4 * DEPTH]], 4 * WIDTH).unwrap_err().to_string(), refused);

    // Bytes after a FlatBuffer do not change it.
    let case = virtio_accel_conformance::numerics::MATMUL_FP32;
    let [a, b] = [0, 1].map(|slot| encode(case.inputs[slot].values, f32::to_le_bytes));
    let mut model = case.artifact.to_vec();
    model.resize((16 << 20) - 96, 0);
    let output = guest.run(&model, FLOAT, &[&a, &b], 16).unwrap();
    assert!(case.output_matches(0, &decode(&output, f32::from_le_bytes)));
    model.push(0);
    assert_eq!(guest.run(&model, FLOAT, &[&a, &b], 16).unwrap_err().to_string(), refused);
}

#[test]
fn a_bad_model_reaches_the_guest_as_invalid_argument() {
    let validation = Validation::default();
    let error = connect(&validation).run(b"these bytes are no model", FLOAT, &[], 4).unwrap_err();
    assert_eq!(error.to_string(), "LoadProgram failed with status 3");
}

#[test]
#[ignore = "needs TOSAVK_CASE to name an exported integer model; ./dev test --full runs it"]
fn an_exported_model_gives_the_reference_models_bytes() {
    let folder = PathBuf::from(std::env::var_os("TOSAVK_CASE").expect("TOSAVK_CASE is set"));
    let [model, input, expected] =
        ["model.tosa", "input_0.npy", "expected_0.npy"].map(|name| std::fs::read(folder.join(name)).unwrap());
    let target = tosavk::infer_target(&TransportByteSource::new(&model[..])).unwrap();
    let (target, expected) = (Target::from_identity(target).unwrap(), npy_data(&expected));

    let validation = Validation::default();
    let output = connect(&validation).run(&model, target, &[npy_data(&input)], expected.len()).unwrap();
    assert_eq!(output, expected);
}
