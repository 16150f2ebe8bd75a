// Keys's cubic filter, for numbers and for tensors.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx::operators {

// The weight at a distance of up to 1, and at one from 1 to 2.
auto CubicNear(auto distance, double a) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; }
auto CubicFar(auto distance, double a) {
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

}  // namespace tosavk::onnx::operators
