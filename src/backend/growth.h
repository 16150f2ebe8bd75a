// How a buffer grows that serves many shapes.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tosavk::backend {

// The least size for the buffer that replaces one of `bytes`. Growth is geometric, so that a size which rises
// with each run seldom allocates; and faster while little can be wasted.
constexpr uint64_t Grown(uint64_t bytes) {
  return std::max(bytes + bytes / 2, std::min(4 * bytes, uint64_t{1} << 20));
}

}  // namespace tosavk::backend
