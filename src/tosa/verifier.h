// Decides whether a graph is valid TOSA. The compiler trusts all of a graph that passes.
#pragma once

#include <cstddef>
#include <vector>

#include "tosa/graph.h"
#include "tosa/target.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

// No tensor of a verified graph has more elements, so its size in bits fits in an int64_t.
inline constexpr int64_t kMaxElements = (int64_t{1} << 56) - 1;

inline constexpr size_t kMaxErrors = 64;

// Every reason not to run the graph, up to kMaxErrors, with those that make it invalid first:
// kInvalidArgument for what is not valid TOSA under the target, kUnsupported for what is past its level or
// we do not run, kResourceLimit for a tensor that is too large. Values that break only a REQUIRE pass, even
// constant ones: an index, a shift or a divisor can be anything. With symbolic sizes, it records the guards
// under which the graph stays valid.
std::vector<Error> Verify(const Graph& graph, const Target& target);

// The shape of the outputs of one operator, which need only their types, or the first rule that it breaks.
// Its ids must be in range, and its inputs well formed.
Result<Shape> InferShape(const Graph& graph, const Operator& op);

}  // namespace tosavk::tosa
