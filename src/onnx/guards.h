// Tiny constants that keep a divisor or the argument of a logarithm from zero, as in x / (x + 1e-38).
#pragma once

#include "onnx/table.h"

namespace tosavk::onnx {

// A small known FP32 tensor with the least normal number for each subnormal, which a device may flush.
Value Unflushed(Value x);

// Calls the row's function so that its guards hold.
Values LowerGuarded(const Operator& row, const Call& call);

}  // namespace tosavk::onnx
