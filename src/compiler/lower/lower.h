// From TOSA's 75 operators to the IR's few kinds of node.
#pragma once

#include "compiler/ir/program.h"
#include "tosavk/error.h"

namespace tosavk::tosa {
struct Graph;
}

namespace tosavk::compiler {

Result<Program> Lower(const tosa::Graph& graph);

}  // namespace tosavk::compiler
