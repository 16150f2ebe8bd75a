// Arithmetic on the 64-bit integers of words.h, for `Cast`, `Apply` and `Reduce` to call. It wraps round at
// 64 bits, and on the way no addition passes int32, which TOSA would call unpredictable.
#pragma once

#include "onnx/algebra/words.h"

namespace tosavk::onnx {

// One of the two types has 64 bits, and neither is FP64.
Value CastWide(Value x, DType type);

Value ApplyWide(Op op, Value a, Value b);

// With kAdd, kMaximum or kMinimum.
Value ReduceWide(Op op, Value x, int64_t axis);

}  // namespace tosavk::onnx
