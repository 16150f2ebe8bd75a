#pragma once

#include "compiler/ir/attention.h"
#include "compiler/ir/builder.h"

namespace tosavk::compiler {

// An Attend's two limits, or nothing where they would not repay the search. They are ordinary reductions of
// the mask, so a constant one is searched at load, and layers that share one share the search.
std::vector<NodeId> LimitsOf(Builder& b, const Mask& mask, const Contraction& scores);

}  // namespace tosavk::compiler
