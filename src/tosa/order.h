// Puts operators in running order. Private to this layer.
#pragma once

#include <cstdint>
#include <vector>

#include "tosa/graph.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

// An operator, with all that it and the blocks nested in it touch.
struct Step {
  Operator op;
  std::vector<ValueId> uses;
  std::vector<uint32_t> variables;
};

// Each value is defined before it is used, and the accesses to each variable keep their order. Of the
// operators that could come next the earliest does, so a sorted list stays as it is. Fails on a cycle.
Result<std::vector<Operator>> Order(std::vector<Step> steps, const Graph& graph);

}  // namespace tosavk::tosa
