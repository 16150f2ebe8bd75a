// A split model is a plain graph whose last inputs are its weights. Each has a mark, as in host_types.h, that
// holds the checksum of its bytes. Other tools see only inputs, each with an IDENTITY beside it.
#pragma once

#include <span>
#include <vector>

#include "base/constant_cache.h"
#include "tosa/graph.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

using Weights = std::vector<std::span<const std::byte>>;

// The constants of a valid graph that are worth keeping apart, and that may be inputs.
std::vector<ValueId> ChooseWeights(const Graph& graph);

// Turns the large constants of a valid graph into marked inputs, and gives their bytes, which the graph's
// storage keeps alive.
Weights SplitWeights(Graph& graph, uint32_t (*checksum)(std::span<const std::byte>));

// The checksums of a valid graph's last inputs. None unless it is split.
Result<std::vector<uint32_t>> ReadWeightMarks(const Graph& graph);

// Turns the constants that `cache` holds into last inputs with no marks, as far as a file has room for them,
// and gives their bytes. The graph may not be valid until they are bound again.
Weights UnbindWeights(Graph& graph, const ConstantCache& cache);

// Turns the last inputs of a graph into constants. It must then be verified. Copies nothing.
Result<> BindWeights(Graph& graph, std::span<const std::span<const std::byte>> weights);

}  // namespace tosavk::tosa
