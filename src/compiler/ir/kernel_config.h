// How a group's work is spread over a device: plain numbers, which can be compared and stored. Any
// candidate gives a right answer. cost/layout/ works out what each takes.
#pragma once

#include <cstdint>
#include <variant>

#include "compiler/device_caps.h"

namespace tosavk::compiler {

// An invocation does `rows` vectors of `width` elements.
struct PointwiseConfig {
  int64_t width = 1, rows = 1;
  bool operator==(const PointwiseConfig&) const = default;
};

// `threads_per_row` invocations share a row, which they read in vectors of `width` elements.
struct RowConfig {
  int64_t width = 1, threads_per_row = 1, invocations = 0;
  int64_t splits = 1;  // Workgroups that share a row. A second kernel combines their results.
  bool operator==(const RowConfig&) const = default;
};

// `threads_per_row` invocations share the rows of so many `patches` of a matrix-vector product, which they
// read in runs of `width` elements.
struct MatVecConfig {
  int64_t width = 1, patches = 1, threads_per_row = 1, invocations = 0;
  bool operator==(const MatVecConfig&) const = default;
};

// How the operands of a product reach the registers.
enum class Feed : uint8_t {
  kShared,  // Both through shared memory.
  kPacked,  // The right one is stored in the lanes' own order, and goes straight into their registers...
  kDirect,  // ...and so does the left one, as it lies.
};

// A workgroup computes an m by n tile, k terms at a step. The tile is a grid of warp tiles, one for each
// subgroup. Without matrix units they are thread tiles, one for each invocation.
struct Tiling {
  uint32_t m = 0, n = 0, k = 0;
  uint32_t warp_m = 0, warp_n = 0;
  uint32_t local_splits = 1;  // Split-K within a workgroup: so many warps share each step of a warp tile.
  uint32_t splits = 1;        // Split-K across workgroups. A second kernel adds up their sums.
  MatrixShape matrix;         // All zero without matrix units.
  Feed feed = Feed::kShared;
  uint32_t prefetch = 0;  // So many fragments along k are on their way into registers.

  bool UsesMatrix() const { return matrix.m != 0; }
  bool IsPacked() const { return feed != Feed::kShared; }
  auto operator<=>(const Tiling&) const = default;
};

// A workgroup takes `rows` queries past all keys, `chunk` at a time. `threads_per_row` invocations share a
// query, and each holds `held_rows` of them.
struct AttentionConfig {
  uint32_t rows = 0, chunk = 0;
  uint32_t held_rows = 0, threads_per_row = 0;
  uint32_t splits = 1;        // Ranges of keys that go to different workgroups, and are combined after.
  MatrixShape matrix;         // All zero without matrix units.
  uint32_t value_blocks = 1;  // Of the value dimension. Each block's workgroups compute all the scores.
  uint32_t head_blocks = 1;   // Of the head dimension. One block is in shared memory at a time.

  bool UsesMatrix() const { return matrix.m != 0; }
  bool operator==(const AttentionConfig&) const = default;
};

using KernelConfig = std::variant<PointwiseConfig, RowConfig, MatVecConfig, Tiling, AttentionConfig>;

}  // namespace tosavk::compiler
