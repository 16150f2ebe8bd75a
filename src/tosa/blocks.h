// Turns weights into blocks of small integers, each block with a scale. quantize.h does so for a whole graph,
// and a language model's loader for one tensor at a time.
#pragma once

#include <optional>

#include "base/constant_cache.h"
#include "tosa/weight_matrices.h"

namespace tosavk::tosa {

// A signed code of four bits is stored with this added.
inline constexpr int kNibbleZero = 8;

struct Quantized {
  Blob codes, scales;
  DType code_type, scale_type;
  double factor = 1;  // Of all the scales.
};

// To kInt8 or kInt4 codes with no offsets. Nothing if a weight is not finite, or could overflow.
std::optional<Quantized> Quantize(const Value& weight, const WeightMatrix& matrix, DType type,
                                  ConstantCache& cache);

// The FP16 scales and offsets of `RowBlocks` count in this unit. So even one that a GGUF file has as a
// subnormal number is held exactly as a normal one, which no device flushes.
inline constexpr float kScaleUnit = 0x1p-10F;

// Zeroed arrays for the operands of tosavk.Dequantize (onnx/blocked.h). Codes of 8 bits get a scale for each
// block. Those of 4, 5 or 6 get a scale and an offset for each row, and their multipliers for each block.
struct RowBlocks {
  int bits;
  int64_t block;  // A multiple of 8.
  std::span<uint8_t> codes, high;
  std::span<uint16_t> scales, offsets;
  std::span<int16_t> multipliers;
};

// Quantizes a matrix of FP32, FP16 or BF16 on all cores. `importance` has a positive number for each column,
// by which its squared errors count. False if a weight is not finite, or too large for FP16 scales.
bool QuantizeRows(DType type, std::span<const std::byte> data, std::span<const float> importance,
                  const RowBlocks& out);

}  // namespace tosavk::tosa
