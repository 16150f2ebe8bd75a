// Arithmetic on the elements of symbolic tensors (value.h), which gives what the tensor's own type would for
// every shape of the class. A function gives nothing where it cannot promise that, and the device then
// computes the result.
#pragma once

#include "onnx/algebra/builder.h"

namespace tosavk::onnx {

// No list of sizes is longer.
inline constexpr int64_t kMaxSymbolic = 64;

// Whether a tensor of this type can hold the number, which is symbolic, as it is.
bool CanHold(DType type, const Number& number);

std::optional<Number> CastSymbolic(const Number& x, DType from, DType to);
// One of TOSA's unary or binary operators on operands of `type`. For floats, kIntDiv is the true quotient.
std::optional<Number> ApplySymbolic(Op op, const Number& x);
std::optional<Number> ApplySymbolic(Op op, DType type, const Number& a, const Number& b);

// A symbolic tensor of bools or floats, as the graph computes it from int32 ones.
Value Materialized(Value x);

}  // namespace tosavk::onnx
