//! Element types, and the inputs and outputs of a model.

use std::fmt;

/// A type of element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DType {
    name: &'static str,
    /// Its number in a TOSA file, or zero for one that TOSA lacks.
    code: usize,
    bits: u64,
    /// NumPy's kind and size, where V is plain bytes.
    numpy: &'static str,
    safetensors: &'static str,
}

const fn row(
    name: &'static str,
    code: usize,
    bits: u64,
    numpy: &'static str,
    safetensors: &'static str,
) -> DType {
    DType { name, code, bits, numpy, safetensors }
}

const TYPES: [DType; 14] = [
    row("bool", 1, 8, "b1", "BOOL"),
    row("int4", 2, 4, "i1", "U8"),
    row("int8", 3, 8, "i1", "I8"),
    row("int16", 4, 16, "i2", "I16"),
    row("int32", 5, 32, "i4", "I32"),
    row("int48", 6, 64, "i8", "I64"),
    row("fp32", 7, 32, "f4", "F32"),
    row("fp16", 8, 16, "f2", "F16"),
    row("bf16", 9, 16, "V2", "BF16"),
    row("fp8e4m3", 11, 8, "V1", "F8_E4M3"),
    row("fp8e5m2", 12, 8, "V1", "F8_E5M2"),
    row("uint8", 0, 8, "u1", ""),
    row("uint16", 0, 16, "u2", ""),
    row("uint32", 0, 32, "u4", ""),
];

impl DType {
    /// Such as `"fp32"` or `"uint8"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn from_code(code: usize) -> Option<Self> {
        TYPES.into_iter().find(|dtype| dtype.code == code && code != 0)
    }

    /// The unsigned type of this name, if it is as wide.
    pub(crate) fn unsigned(self, name: &str) -> Option<Self> {
        TYPES.into_iter().find(|dtype| dtype.name == name && dtype.code == 0 && dtype.bits == self.bits)
    }

    pub(crate) fn numpy(self) -> &'static str {
        self.numpy
    }

    pub(crate) fn safetensors(self) -> &'static str {
        self.safetensors
    }

    /// Dense and row-major. `None` if that overflows.
    pub(crate) fn bytes(self, shape: &[usize]) -> Option<u64> {
        Some(shape.iter().try_fold(self.bits, |bits, &size| bits.checked_mul(size as u64))?.div_ceil(8))
    }
}

/// An input, an output or a weight.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// The model's own text: escape it before showing it.
    pub name: String,
    /// Unsigned if the file marks it so.
    pub dtype: DType,
    /// Row-major.
    pub shape: Vec<usize>,
    /// Of its dense data.
    pub bytes: u64,
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}, {}{:?}", self.name, self.dtype.name, self.shape)
    }
}
