// How pointwise and row kernels spread their elements over invocations and workgroups.
#pragma once

#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

inline constexpr uint32_t kPointwiseInvocations = 128;

// A line is one row, or if the domain has an inner axis, a vector of neighbouring rows.
struct RowLayout {
  bool across;              // Vectors run along the inner axis, across rows.
  int64_t width;            // Of a vector.
  int64_t lines;            // In the whole domain.
  int64_t vectors;          // In a line.
  int64_t threads_per_row;  // Invocations that share a line.
  int64_t steps;            // Vectors that one invocation holds at a time...
  int64_t iterations;       // ...and how often it takes so many.
  int64_t workgroups;
};

// The most that one invocation holds of a line.
int64_t HeldVectors(int64_t width, const DeviceCaps& caps);

RowLayout LayOut(const FixedDomain& domain, const RowConfig& config, const DeviceCaps& caps);

}  // namespace tosavk::compiler
