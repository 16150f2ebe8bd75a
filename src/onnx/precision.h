// Which floats are FP32, and which are FP16 or BF16.
#pragma once

#include "onnx/table.h"

namespace tosavk::onnx {

// Calls the row's function as its `Precision` says.
Values LowerInPrecision(const Operator& row, const Call& call);

// The type that the file gives a value, in a model whose FP32 is converted to `floats`.
DType TypeInFile(Value x, DType floats);
// Notes on an FP32 value what type the file gives it.
Value StandingFor(Value x, DType type);

// An operand of a product. Matrix units take only narrow floats, so a narrow model rounds it.
Value Factor(const Call& call, Value x);

// A known FP32 tensor in a narrow model's type, if that can hold it.
Value NarrowIfFits(const Call& call, Value x);

}  // namespace tosavk::onnx
