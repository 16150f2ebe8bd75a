// FP32 weights in bulk.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tosavk/dtype.h"

namespace tosavk::onnx {

// To FP16 or BF16, rounded to nearest even.
std::vector<std::byte> NarrowFloats(std::span<const std::byte> floats, DType type);

// The largest finite magnitude, or zero.
float Peak(std::span<const std::byte> floats);

}  // namespace tosavk::onnx
