// TOSA has no random operator. A graph that draws random numbers computes them from a key, which is its last
// input. Whoever runs it gives a new key for new numbers.
#pragma once

#include <array>
#include <span>

#include "tosavk/model.h"

namespace tosavk::tosa {

// The words of a 64-bit seed, and then those of the number of the run, the low one first.
using RandomKey = std::array<uint32_t, 4>;

// 1 is the version of this form.
inline constexpr std::string_view kRandomKeyName = "tosavk-random:1";

inline bool EndsWithRandomKey(std::span<const TensorInfo> inputs) {
  return !inputs.empty() && inputs.back().name == kRandomKeyName && inputs.back().dtype == DType::kInt32 &&
         inputs.back().shape == std::vector<int64_t>{RandomKey().size()};
}

}  // namespace tosavk::tosa
