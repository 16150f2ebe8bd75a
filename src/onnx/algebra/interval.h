// Range analysis: bounds on the elements of an integer tensor. It decides where 32 bits will do for 64.
#pragma once

#include "onnx/algebra/builder.h"

namespace tosavk::onnx {

// All that the type holds.
Interval IntervalOf(DType type);
// Over its class, for a size that fits int32.
Interval IntervalOf(const Size& size);
// Exact for known elements, unless they are weights.
Interval IntervalOf(Value x);

// Of one of TOSA's binary operators on integers, before its result wraps round.
Interval IntervalOf(Op op, DType type, Interval a, Interval b);

// `x`, whose elements the caller knows to lie in `bounds` unless they have wrapped round. So bounds that pass
// those of its type say nothing.
Value Within(Value x, Interval bounds);

}  // namespace tosavk::onnx
