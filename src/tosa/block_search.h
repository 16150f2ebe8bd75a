// Finds the scale and offset with which a few bits hold a block of weights best.
#pragma once

#include <algorithm>
#include <span>

namespace tosavk::tosa {

// With no call, so that loops over it become vector instructions.
inline float NearestCode(float steps, float lowest, float highest) {
  constexpr float kNoFraction = 0x1.8p23F;
  return std::min(std::max((steps + kNoFraction) - kNoFraction, lowest), highest);
}

// A weight is `code * scale + offset`.
struct BlockFit {
  float scale, offset;
  float mean_code;  // Weighted by importance.
};

// For codes from 0 to `highest`. It seeks the least sum of squared errors, each times its `importance`.
BlockFit FitBlock(std::span<const float> numbers, std::span<const float> importance, float highest);

}  // namespace tosavk::tosa
