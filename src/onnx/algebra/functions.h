// Functions that TOSA lacks, from those that it has. Floats must be FP32 or FP64.
#pragma once

#include "onnx/algebra/division.h"

namespace tosavk::onnx {

inline Value Exp(Value x) { return Apply(Op::kExp, x); }
inline Value Log(Value x) { return Apply(Op::kLog, x); }
inline Value Floor(Value x) { return Apply(Op::kFloor, x); }
inline Value Tanh(Value x) { return Apply(Op::kTanh, x); }
inline Value Sigmoid(Value x) { return Apply(Op::kSigmoid, x); }

Value IsNan(Value x);
// Ties go to even.
Value Round(Value x);

// With the sign of `a`. The run fails for floats whose quotient is over 2^60.
Value Remainder(Value a, Value b);
// With the sign of `b`.
Value Modulo(Value a, Value b);
// The exponent may have another type.
Value Pow(Value base, Value exponent);

Value Log1p(Value x);
Value Expm1(Value x);
Value Softplus(Value x);
Value Gelu(Value x, bool by_tanh);
Value Sinh(Value x);
Value Cosh(Value x);
Value Atan(Value x);
Value Asinh(Value x);
Value Atanh(Value x);

Value Softmax(Value x, int64_t axis);
Value LogSoftmax(Value x, int64_t axis);

}  // namespace tosavk::onnx
