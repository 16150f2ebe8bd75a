// Whether two plans of one graph gave the same results. A driver may miscompile a config that few use, and
// a wrong kernel is often a fast one.
#pragma once

#include <span>

#include "tosa/graph.h"

namespace tosavk::backend {

// The relative error that another order of the graph's sums may cause. Zero if it has no floats.
double RoundingTolerance(const tosa::Graph& graph);

// Holds the root mean square of `count` errors to `tolerance`. Each is relative to its value, or to a typical
// one if that is larger. NaNs and infinities must be in the same places.
bool Agree(DType type, size_t count, std::span<const std::byte> result, std::span<const std::byte> wanted,
           double tolerance);

}  // namespace tosavk::backend
