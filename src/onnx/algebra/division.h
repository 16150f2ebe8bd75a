// Quotients and roots of FP32, as accurate as `Builder::accuracy` asks.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

// For a divisor that is known to be under 2^126. It is exact where it can be, which is for a power of two.
inline Value Reciprocal(Value x) { return Apply(Op::kReciprocal, x); }
// It may be 2 ULP off.
inline Value Rsqrt(Value x) { return Apply(Op::kRsqrt, x); }

// a / b with `Accuracy::kNearest`, whatever the builder asks.
Value NearestQuotient(Value a, Value b);
// x / step for a quantizer, whatever the builder asks. It is the nearest float only from 2^-24 to 2^115,
// outside which codes are zero or saturate.
Value CountSteps(Value x, Value step);

Value Sqrt(Value x);
// 1 / x, as accurate as the builder asks.
Value Inverse(Value x);
// The root of this degree, from 2 up, if it is a float, and else the estimate of it.
Value ExactRoot(Value x, int degree, Value estimate);
// By squaring, for an exponent from 0 up. It also takes integers.
Value WholePower(Value base, int exponent);

// a - b c, with no rounding of the product.
Value Residual(Value a, Value b, Value c);

}  // namespace tosavk::onnx
