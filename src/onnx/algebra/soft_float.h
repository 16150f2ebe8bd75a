// TOSA has no float64, so the graph holds the 64 bits of one as words.h holds an integer, and computes on
// them in integers. Sums, products, quotients and casts round as IEEE 754 says. Each takes some hundreds of
// TOSA operators.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

// A float64 as a uint64, and back.
Value BitsOf(Value x);
Value FromBits(Value bits);

// To or from float64.
Value CastDouble(Value x, DType type);
// The only way to a narrower float, so that no operator takes one for a float64 unawares.
Value RoundToFp32(Value x);

// TOSA's operators. kIntDiv is the quotient of floats. Those that are missing are refused.
Value ApplyDouble(Op op, Value x);
Value ApplyDouble(Op op, Value a, Value b);

// x 2^power, for an int32 power.
Value TimesPowerOfTwo(Value x, Value power);
// The int32 floor of log2 |x|, for a finite x that is not zero.
Value ExponentOf(Value x);

// Within a few ULP (soft_functions.cpp).
Value ExpOfDouble(Value x);
Value Expm1OfDouble(Value x);
Value LogOfDouble(Value x);
Value Log1pOfDouble(Value x);
Value SqrtOfDouble(Value x);
// The run fails for an angle past 2^39.
Value SineOfDouble(Value x, bool is_cosine);

}  // namespace tosavk::onnx
