// Sorts and scans work in levels, where each element looks at several others within one kernel. More of
// those make fewer levels, and so fewer dispatches, but more work.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

// The most that a size is in its class. Choosing by it bounds the work for all shapes, and needs no guard.
inline int64_t Greatest(const Size& size) { return std::clamp<int64_t>(size.Most(), 1, INT32_MAX); }

// How many others each of `count` elements looks at: as many as make `pairs` in all, and at least `least`.
// The pairs are never stored, but they are a tensor of the graph, and so must not be too many.
inline int64_t FanIn(const Size& count, int64_t pairs, int64_t least) {
  constexpr int64_t kMostPairs = 1 << 28;
  const int64_t wanted = std::max(pairs / Greatest(count), least);
  return std::max<int64_t>(std::min(wanted, kMostPairs / Greatest(count)), 2);
}

// Lengthens the second axis to whole blocks.
inline Value PadToBlocks(Value x, int64_t block, const Number& fill) {
  return Pad(x, 1, 0, RoundUp(x.dim(1), block) - x.dim(1), fill);
}

}  // namespace tosavk::onnx
