// ONNX Runtime's mixtures of experts, as its CPU provider computes them.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

Value Mixture(const Call& c);
Value QuantizedMixture(const Call& c);

}  // namespace tosavk::onnx::operators
