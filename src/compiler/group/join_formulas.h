// While a group grows, each of its values that is still needed counts as an output. So a long formula is cut
// wherever more are live than a kernel has arguments, though registers could hold them.
#pragma once

#include "compiler/ir/group.h"

namespace tosavk::compiler {

// Joins pointwise groups that follow each other, if the second takes values of the first element by element.
void JoinFormulas(const Program& program, size_t max_tensors, std::vector<Group>& groups);

}  // namespace tosavk::compiler
