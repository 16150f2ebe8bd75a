// Which floats are FP32, and which are FP16 or BF16.
#pragma once

#include "onnx/table.h"

namespace tosavk::onnx {

// Calls the row's function as its `Precision` says.
Values LowerInPrecision(const Operator& row, const Call& call);

// An operand of a product. Matrix units take only narrow floats, so a converted model rounds it.
Value Factor(const Call& call, Value x);

// A known FP32 tensor in the converted model's type, if that can hold it.
Value NarrowIfFits(const Call& call, Value x);

}  // namespace tosavk::onnx
