// Einstein summation.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

Value Einsum(const Call& c);

}  // namespace tosavk::onnx::operators
