// Activations that the recurrent operators also offer.
#pragma once

#include "onnx/algebra/functions.h"

namespace tosavk::onnx::operators {

inline Value Elu(Value x, double alpha) { return Select(x < 0, Expm1(x) * alpha, x); }
inline Value HardSigmoid(Value x, double alpha, double beta) { return Clamp(x * alpha + beta, 0, 1); }
inline Value LeakyRelu(Value x, Term alpha) { return Select(x < 0, x * alpha, x); }
inline Value Softsign(Value x) { return x / (Abs(x) + 1); }
inline Value ThresholdedRelu(Value x, double alpha) { return Select(x > alpha, x, 0); }

}  // namespace tosavk::onnx::operators
