// Functions of integers that TOSA lacks. Each is exact, and wraps round as its type does.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

struct Division {
  Value quotient, remainder;
};

// Of 64-bit integers, towards zero. A divisor of zero fails the run.
Division DivideWide(Value a, Value b);

// With the sign of `a`.
Value IntegerRemainder(Value a, Value b);

// The exponent is any integer. A negative one gives what is left of the fraction.
Value IntegerPower(Value base, Value exponent);

// Rounded down. `x` is not negative.
Value IntegerSqrt(Value x);

// Towards zero, even if the sum of the `terms` elements passes the type.
Value IntegerMean(Value x, const Integers& axes, const Size& terms);

}  // namespace tosavk::onnx
