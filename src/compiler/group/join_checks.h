// Saves the dispatch of a kernel that only checks the graph's inputs.
#pragma once

#include "compiler/ir/group.h"

namespace tosavk::compiler {

// Moves each such group into an early pointwise one that has as many elements.
void JoinChecks(const Program& program, size_t max_tensors, std::vector<Group>& groups);

}  // namespace tosavk::compiler
