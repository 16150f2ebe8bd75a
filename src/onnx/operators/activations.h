// Activations that recurrent and fused operators also offer.
#pragma once

#include "onnx/algebra/functions.h"

namespace tosavk::onnx::operators {

inline Value Elu(Value x, double alpha) { return Select(x < 0, Expm1(x) * alpha, x); }
inline Value HardSigmoid(Value x, double alpha, double beta) { return Clamp(x * alpha + beta, 0, 1); }
inline Value LeakyRelu(Value x, Term alpha) { return Select(x < 0, x * alpha, x); }
inline Value Softsign(Value x) { return x / (Abs(x) + 1); }
inline Value ThresholdedRelu(Value x, double alpha) { return Select(x > alpha, x, 0); }

// One that an attribute names.
struct Activation {
  const char* name;
  Value (*apply)(Value x, double alpha, double beta);
  std::optional<float> alpha, beta;  // The defaults of those that it takes.

  bool operator==(const Activation&) const = default;
};

// Refuses an unknown name.
Activation ActivationNamed(const std::string& name);

}  // namespace tosavk::onnx::operators
