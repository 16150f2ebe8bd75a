// Weights in blocks: each 32 neighbours along a sum are small integers that share a scale. The graph stays
// plain TOSA, in which a few operators give each weight back from its codes and scales.
#pragma once

#include "tosa/graph.h"

namespace tosavk::tosa {

// Quantizes to kInt8 or kInt4 the float constants of a valid graph that are the right operand of a MATMUL or
// a large table of a GATHER. One that is small, not finite or no whole number of blocks stays as it is.
void QuantizeWeights(Graph& graph, DType codes);

}  // namespace tosavk::tosa
