// Finds the constants that are worth quantizing, and the axis along which each is summed.
#pragma once

#include <map>

#include "tosa/graph.h"

namespace tosavk::tosa {

// A constant as [outer, terms, inner], with blocks along the terms.
struct WeightMatrix {
  int64_t outer, terms, inner;
  int64_t block;  // Divides `terms`.
  bool allows_four_bits;

  int64_t Count() const { return outer * terms * inner; }
};

// The float constants of a valid graph that reach a MATMUL or a convolution's weights unchanged but for their
// layout and type, and the long tables of GATHERs.
std::map<ValueId, WeightMatrix> FindWeightMatrices(const Graph& graph);

}  // namespace tosavk::tosa
