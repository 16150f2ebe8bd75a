// Weights whose blocks each have a scale, in the form that tosa/quantize.h gives them: codes of four bits
// stay two to a byte, along the sum, and the device dequantizes them where it reads them.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx {

// com.microsoft.MatMulNBits.
Value MatMulWithBlocks(const Call& c);

// com.microsoft.MatMulBnb4.
Value MatMulWithCodebook(const Call& c);

// com.microsoft.GatherBlockQuantized.
Value GatherFromBlocks(const Call& c);

// DequantizeLinear, if it is of a constant 4-bit matrix in whole blocks. Otherwise nothing.
Value DequantizeNibbles(const Call& c);

}  // namespace tosavk::onnx
