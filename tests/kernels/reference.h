// The operators as the specification defines them, an element at a time on the host. It shares nothing with
// the compiler. Floats are doubles, which only CAST rounds.
#pragma once

#include <vector>

#include "tosa/graph.h"

namespace tosavk::compiler {

// The outputs of a valid graph of fixed sizes, from the initial state of its variables. Throws for an
// operator that no test has needed yet.
std::vector<std::vector<double>> Interpret(const tosa::Graph& graph,
                                           const std::vector<std::vector<double>>& inputs);

}  // namespace tosavk::compiler
