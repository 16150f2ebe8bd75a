// From a graph to the bytes of a .tosa file.
#pragma once

#include <cstddef>
#include <vector>

#include "tosa/graph.h"

namespace tosavk::tosa {

// Somewhat more than `Write` gives.
uint64_t EstimateFileBytes(const Graph& graph);

// Writes version 1.0.0, laid out as Arm's tools do. Values need distinct names. The graph need not be
// valid, but it must have no ShapeEnv, its ids must be in range and the file under 2 GiB. Arm's reference
// model takes the file unless a nested block uses a variable, or an outer value that is not constant.
std::vector<std::byte> Write(const Graph& graph);

}  // namespace tosavk::tosa
