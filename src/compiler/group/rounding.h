// Gives each tensor of a narrow float one value.
//
// Kernels compute in fp32, and TOSA lets a sequence of operators keep that precision. But a value that is
// rounded in one place, as it is when it is stored or enters a product, must be rounded in all: else it
// would differ from its own copy, or its maximum. So must one that is compared or made an integer, and one
// from which the next operator takes back what was added.
//
// Where overflow fails a run, each element that is rounded to FP16 is tested. A sum of products that is cast
// to FP16 is then rounded no sooner than any other value, so that it is tested only once.
#pragma once

#include "compiler/ir/group.h"

namespace tosavk::compiler {

// Sets `Node::rounded` and `Node::tests_overflow`.
void MarkRounding(Program& program, const std::vector<Group>& groups);

}  // namespace tosavk::compiler
