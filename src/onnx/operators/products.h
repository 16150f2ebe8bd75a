// The products that the quantized operators also use.
#pragma once

#include "onnx/quantized.h"

namespace tosavk::onnx::operators {

Bilinear MatMulForm(Value a, Value b);
Bilinear ConvForm(const Call& c, Value x, Value weights);

// In FP32 or int32, or with a note if the operands are quantized.
Value Multiply(const Call& c, Value a, Value b);

}  // namespace tosavk::onnx::operators
