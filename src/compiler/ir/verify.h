// Checks that a stage has left the IR well formed. A failure is a bug of the compiler.
#pragma once

#include "compiler/ir/group.h"
#include "tosavk/error.h"

namespace tosavk::compiler {

// The order, number, types and counts of operands; that views stay in their tensors; phases and loops.
Result<> Verify(const Program& program);

// That each group has all that it needs by the time it runs, and that no sum, whose bits depend on
// its kernel's order, is computed in two.
Result<> Verify(const Program& program, const std::vector<Group>& groups);

}  // namespace tosavk::compiler
