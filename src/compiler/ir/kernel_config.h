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

// A workgroup computes an m by n tile, k terms at a step. It is a grid of workers (subgroups with
// matrix units, else invocations), each of which owns a part of the tile and a slice of each step.
struct Tiling {
  uint32_t m = 0, n = 0, k = 0;
  uint32_t worker_m = 0, worker_n = 0;
  uint32_t slices = 1;
  uint32_t splits = 1;  // Pieces of the sum that go to different workgroups, and are added after.
  MatrixShape matrix;   // All zero without matrix units.

  bool UsesMatrix() const { return matrix.m != 0; }
  bool operator==(const Tiling&) const = default;
};

// Each subgroup takes one matrix of queries, while `chunk` keys at a time pass through shared memory.
struct AttentionConfig {
  uint32_t subgroups = 0, chunk = 0;
  MatrixShape matrix;
  bool operator==(const AttentionConfig&) const = default;
};

using KernelConfig = std::variant<PointwiseConfig, RowConfig, Tiling, AttentionConfig>;

}  // namespace tosavk::compiler
