// TOSA has no 64-bit integer, so the graph holds one as two tensors of 32-bit words. Where its interval fits
// int32, the low word is all of it, and it costs no more than an int32. A high word that nothing reads is
// dropped with all else that is unused.
#pragma once

#include "onnx/algebra/algebra.h"
#include "onnx/algebra/interval.h"

namespace tosavk::onnx {

inline constexpr Interval kInt32Bounds{INT32_MIN, INT32_MAX};

// Whether it needs its high word.
inline bool IsWide(Value x) { return Is64Bit(x.type()) && !kInt32Bounds.Contains(IntervalOf(x)); }

// The bits of the low word, as int32.
Value LowWord(Value x);
// As int32, or uint32 for uint64. A scalar if it is the same for all elements.
Value HighWord(Value x);
// `bounds` are as for `Within`. `high` may be nothing if they fit int32.
Value FromWords(DType type, Value low, Value high, Interval bounds = {-kInfinity, kInfinity});

// In memory's order: int32, with a last axis of the low word and the high one.
Value ToPairs(Value x);
Value FromPairs(Value pairs, DType type);

// Emits an operator that only moves the elements of those operands that have `type`.
Value EmitMove(Op op, DType type, const Values& operands, const tosa::Attributes& attributes = {});

}  // namespace tosavk::onnx
