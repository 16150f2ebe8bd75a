#pragma once

#include <cstdint>
#include <span>

#include "base/arithmetic.h"

namespace tosavk {

// Saturates at INT64_MAX.
constexpr int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = SaturatingMul(count, size);
  return count;
}

}  // namespace tosavk
