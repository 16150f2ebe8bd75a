// Weights whose blocks each have a scale, in the form that tosa/quantize.h gives them: codes of four bits
// stay two to a byte, along the sum, and the device dequantizes them where it reads them.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx {

// ONNX Runtime's codes [rows, blocks, bytes] as a matrix, for a product with the node's first input. `zeros`
// may be nothing.
Value RowsFromBlocks(const Call& c, Value bytes, Value scales, Value zeros, int64_t bits);

// com.microsoft.MatMulNBits.
Value MatMulWithBlocks(const Call& c);

// com.microsoft.MatMulBnb4.
Value MatMulWithCodebook(const Call& c);

// com.microsoft.GatherBlockQuantized.
Value GatherFromBlocks(const Call& c);

// tosavk.Dequantize, with which a kept language model gives a weight [..., rows, terms] back as
// `code * scale + offset`. The last axis of each operand divides a row evenly. Those after the second may be
// absent.
//
//   codes        int8, or uint8 with two codes of four bits, the low one first
//   scales       FP16, in tosa::kScaleUnit
//   offsets      Likewise. With none, codes of 4, 5 and 6 bits count from 8, 16 and 32
//   multipliers  Of shorter blocks' scales, as int8. With offsets they are int16: the low byte, unsigned, is
//                for the scale, and the high byte for the offset
//   high         uint8 with the fifth bit of eight codes, or the fifth and sixth of four, the lowest first
Value DequantizeRows(const Call& c);

// DequantizeLinear, if it is of a constant 4-bit matrix in whole blocks. Otherwise nothing.
Value DequantizeNibbles(const Call& c);

}  // namespace tosavk::onnx
