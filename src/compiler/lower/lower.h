// From TOSA's 75 operators to the IR's few kinds of node.
#pragma once

#include "compiler/ir/program.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {
struct Graph;
}

namespace tosavk::compiler {

// With `counts_loops`, an innermost loop whose trip count is a constant becomes a counted loop.
Result<Program> Lower(const tosa::Graph& graph, const ProgramLimits& limits, bool counts_loops = true);

}  // namespace tosavk::compiler
