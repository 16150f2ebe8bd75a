// A Loop that the host steps through, with a stage or more for each iteration. It serves where the device
// cannot: a shape in the body depends on data, or the iterations do and change a shape or emit.
//
// The node waits between two iterations. Once the host knows that there is another, the body is inlined
// before it, and it takes the body's results and waits again. That gives the same graph as before, so later
// iterations reuse the stages of earlier ones.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

// Defers the loop from its first iteration on. `limit` is an int32 scalar, and `goes_on` a bool one.
[[noreturn]] void StageLoop(const Call& c, Value limit, Value goes_on, const Values& state, Error why);

// For a node that waits between iterations: the names that its body takes...
std::vector<std::string> BodyArguments(const Node& node, const Graph& body);
// ...and the node that follows a body which gave `results`.
Node AfterIteration(Node node, const std::vector<std::string>& results);

// The outputs of a loop that takes no iteration.
Values WithoutIterations(const Call& c, Values state);

}  // namespace tosavk::onnx::operators
