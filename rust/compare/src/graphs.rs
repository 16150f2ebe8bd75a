//! Graphs that both backends run, each with a reference in FP64. Every one maps rows to rows, so that the
//! reference need only compute a sample.

use half::f16;
use virtio_accel_tosa::{DType, NanPropagationMode};
use virtio_accel_tosa_build::{OperatorKind, OwnedGraph, OwnedOperator, OwnedTensor};
use virtio_accel_vulkan::VULKAN_TOSA_TARGET;

pub struct Case {
    pub name: String,
    pub dtype: DType,
    pub model: Vec<u8>,
    /// The one input, which has the output's shape.
    pub input: Vec<f64>,
    pub width: usize,
    pub reference: RowFunction,
}

type RowFunction = Box<dyn Fn(&[f64]) -> Vec<f64>>;
pub type Definition = fn(&mut Builder, &Value) -> (Value, RowFunction);

pub const GRAPHS: [(&str, Definition); 5] =
    [("tanh", tanh), ("softmax", softmax), ("rms-norm", rms_norm), ("matmul", matmul), ("mlp", mlp)];

impl Case {
    pub fn new((name, define): (&str, Definition), dtype: DType, rows: usize, width: usize) -> Self {
        let mut builder = Builder { graph: OwnedGraph::new("main"), dtype, seed: 1 };
        let x = builder.tensor([rows, width], dtype, None);
        let input = builder.random(rows * width, 1.0);
        let (y, reference) = define(&mut builder, &x);
        let model = builder.graph.push_input(x.name).push_output(y.name).build(VULKAN_TOSA_TARGET);
        let name = format!("{name} {dtype:?} {rows}x{width}").to_lowercase();
        Self { name, dtype, model: model.expect("the graph is valid"), input, width, reference }
    }
}

fn tanh(b: &mut Builder, x: &Value) -> (Value, RowFunction) {
    (b.op(OperatorKind::Tanh, &[x], x.shape), Box::new(|row| row.iter().map(|x| x.tanh()).collect()))
}

fn softmax(b: &mut Builder, x: &Value) -> (Value, RowFunction) {
    let column = [x.shape[0], 1];
    let max =
        b.op(OperatorKind::ReduceMax { axis: 2, nan_mode: NanPropagationMode::PROPAGATE }, &[x], column);
    let shifted = b.op(OperatorKind::Sub, &[x, &max], x.shape);
    let powers = b.op(OperatorKind::Exp, &[&shifted], x.shape);
    let sum = b.op(OperatorKind::ReduceSum { axis: 2 }, &[&powers], column);
    let scale = b.op(OperatorKind::Reciprocal, &[&sum], column);
    let reference = |row: &[f64]| {
        let sum: f64 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(|x| x.exp() / sum).collect()
    };
    (b.mul(&powers, &scale), Box::new(reference))
}

fn rms_norm(b: &mut Builder, x: &Value) -> (Value, RowFunction) {
    let column = [x.shape[0], 1];
    let squares = b.mul(x, x);
    let sum = b.op(OperatorKind::ReduceSum { axis: 2 }, &[&squares], column);
    let scale = b.op(OperatorKind::Rsqrt, &[&sum], column);
    let unit = b.mul(x, &scale);
    // The gain takes in the square root of the width.
    let (gain, gains) = b.weights([1, x.shape[1]], (x.shape[1] as f64).sqrt());
    let reference = move |row: &[f64]| {
        let norm = row.iter().map(|x| x * x).sum::<f64>().sqrt();
        row.iter().zip(&gains).map(|(x, gain)| x / norm * gain).collect()
    };
    (b.mul(&unit, &gain), Box::new(reference))
}

fn matmul(b: &mut Builder, x: &Value) -> (Value, RowFunction) {
    let width = x.shape[1];
    let (w, weights) = b.weights([width, width], (3.0 / width as f64).sqrt());
    let zero = b.zero(b.dtype);
    let reference = move |row: &[f64]| {
        (0..width).map(|j| row.iter().enumerate().map(|(i, x)| x * weights[i * width + j]).sum()).collect()
    };
    (b.op(OperatorKind::MatMul, &[x, &w, &zero, &zero], x.shape), Box::new(reference))
}

/// Three layers of tanh(x · w + bias).
fn mlp(b: &mut Builder, x: &Value) -> (Value, RowFunction) {
    let start: (Value, RowFunction) = (x.clone(), Box::new(<[f64]>::to_vec));
    (0..3).fold(start, |(x, before), _| {
        let (product, multiply) = matmul(b, &x);
        let (bias, biases) = b.weights([1, x.shape[1]], 0.5);
        let sum = b.op(OperatorKind::Add, &[&product, &bias], x.shape);
        let reference = move |row: &[f64]| {
            multiply(&before(row)).iter().zip(&biases).map(|(x, bias)| (x + bias).tanh()).collect()
        };
        (b.op(OperatorKind::Tanh, &[&sum], x.shape), Box::new(reference))
    })
}

/// A tensor of the shape [1, rows, columns].
#[derive(Clone)]
pub struct Value {
    name: String,
    shape: [usize; 2],
}

pub struct Builder {
    graph: OwnedGraph<'static>,
    dtype: DType,
    seed: u64,
}

impl Builder {
    fn push(&mut self, shape: Vec<i32>, dtype: DType, data: Option<Vec<u8>>) -> String {
        let name = format!("t{}", self.graph.tensors.len());
        if data.is_some() {
            self.graph.push_operator(OwnedOperator::new(OperatorKind::Const, vec![], vec![name.clone()]));
        }
        self.graph.push_tensor(OwnedTensor { name: name.clone(), shape, dtype, data: data.map(Into::into) });
        name
    }

    fn tensor(&mut self, shape: [usize; 2], dtype: DType, data: Option<Vec<u8>>) -> Value {
        Value { name: self.push(vec![1, shape[0] as i32, shape[1] as i32], dtype, data), shape }
    }

    /// A zero point, or the shift of a MUL.
    fn zero(&mut self, dtype: DType) -> Value {
        let data = if dtype == DType::INT8 { vec![0] } else { encode(&[0.0], dtype) };
        Value { name: self.push(vec![1], dtype, Some(data)), shape: [1, 1] }
    }

    fn weights(&mut self, shape: [usize; 2], bound: f64) -> (Value, Vec<f64>) {
        let values = self.random(shape[0] * shape[1], bound);
        (self.tensor(shape, self.dtype, Some(encode(&values, self.dtype))), values)
    }

    fn op(&mut self, kind: OperatorKind, inputs: &[&Value], shape: [usize; 2]) -> Value {
        let output = self.tensor(shape, self.dtype, None);
        let inputs = inputs.iter().map(|input| input.name.clone()).collect();
        self.graph.push_operator(OwnedOperator::new(kind, inputs, vec![output.name.clone()]));
        output
    }

    fn mul(&mut self, x: &Value, y: &Value) -> Value {
        let shift = self.zero(DType::INT8);
        self.op(OperatorKind::Mul, &[x, y, &shift], x.shape)
    }

    /// Uniform within ±bound, and exact in the graph's type.
    fn random(&mut self, count: usize, bound: f64) -> Vec<f64> {
        let values = Vec::from_iter((0..count).map(|_| {
            self.seed = self.seed * 48271 % 0x7fff_ffff;
            (self.seed as f64 / f64::from(1 << 30) - 1.0) * bound
        }));
        decode(&encode(&values, self.dtype), self.dtype)
    }
}

pub fn encode(values: &[f64], dtype: DType) -> Vec<u8> {
    match dtype {
        DType::FP16 => values.iter().flat_map(|&x| f16::from_f64(x).to_le_bytes()).collect(),
        _ => values.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect(),
    }
}

pub fn decode(bytes: &[u8], dtype: DType) -> Vec<f64> {
    match dtype {
        DType::FP16 => bytes.chunks(2).map(|x| f16::from_le_bytes([x[0], x[1]]).into()).collect(),
        _ => bytes.chunks(4).map(|x| f32::from_le_bytes([x[0], x[1], x[2], x[3]]).into()).collect(),
    }
}
