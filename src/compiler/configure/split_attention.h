#pragma once

#include "compiler/ir/builder.h"

namespace tosavk::compiler {

// An Attend as one over so many ranges of its keys, and reductions that combine their results.
NodeId SplitAttention(Builder& b, Node node, int64_t splits);

}  // namespace tosavk::compiler
