// How a group's work is spread over a device: plain numbers, which can be compared and stored. Any
// candidate gives a right answer. cost/layout.h works out what each takes.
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

// `parts` invocations share a row, which they read in vectors of `width` elements.
struct RowConfig {
  int64_t width = 1, parts = 1, invocations = 0;
  int64_t splits = 1;  // Pieces of a row that go to different workgroups, and are combined after.
  bool operator==(const RowConfig&) const = default;
};

// How the operands of a product reach its workers.
enum class Feed : uint8_t {
  kShared,  // Both through shared memory.
  kPacked,  // The right one is stored in the lanes' own order, and goes straight into their registers...
  kDirect,  // ...and so does the left one, as it lies.
};

// A workgroup computes an m by n tile, k terms at a step. It is a grid of workers (subgroups with
// matrix units, else invocations), each of which owns a part of the tile and a slice of each step.
struct Tiling {
  uint32_t m = 0, n = 0, k = 0;
  uint32_t worker_m = 0, worker_n = 0;
  uint32_t slices = 1;
  uint32_t splits = 1;  // Pieces of the sum that go to different workgroups, and are added after.
  MatrixShape matrix;   // All zero without matrix units.
  Feed feed = Feed::kShared;
  uint32_t ahead = 0;  // So many matrices along k are on their way into registers.

  bool UsesMatrix() const { return matrix.m != 0; }
  bool IsPacked() const { return feed != Feed::kShared; }
  auto operator<=>(const Tiling&) const = default;
};

// A workgroup takes `rows` queries past all keys, `chunk` at a time. `parts` invocations share a query, and
// each holds `held_rows` of them.
struct AttentionConfig {
  uint32_t rows = 0, chunk = 0;
  uint32_t held_rows = 0, parts = 0;
  uint32_t splits = 1;  // Ranges of keys that go to different workgroups, and are combined after.
  MatrixShape matrix;   // All zero without matrix units.
  uint32_t strips = 1;  // Ranges of the values' columns, whose workgroups each compute all the scores.
  uint32_t slabs = 1;   // Ranges of the queries' and keys' terms, which take turns in shared memory.

  bool UsesMatrix() const { return matrix.m != 0; }
  bool operator==(const AttentionConfig&) const = default;
};

using KernelConfig = std::variant<PointwiseConfig, RowConfig, Tiling, AttentionConfig>;

}  // namespace tosavk::compiler
