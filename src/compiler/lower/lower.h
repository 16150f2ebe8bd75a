// From TOSA's 75 operators to the IR's few kinds of node.
#pragma once

#include "compiler/ir/program.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {
struct Graph;
}

namespace tosavk::compiler {

Result<Program> Lower(const tosa::Graph& graph, const ProgramLimits& limits);

}  // namespace tosavk::compiler
