// Weights in blocks: each 32 neighbours along a sum are small integers that share a scale. The graph stays
// plain TOSA, in which a few operators give each weight back from its codes and scales.
#pragma once

#include "base/constant_cache.h"
#include "tosa/graph.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

// Quantizes to kInt8 or kInt4 the constants of a valid graph that weight_matrices.h finds, save those that
// are not finite. Fails, and changes nothing, if most weights would stay wide.
Result<> QuantizeWeights(Graph& graph, DType codes, ConstantCache& cache);

}  // namespace tosavk::tosa
