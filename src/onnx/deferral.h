// How a node says that it must wait for a later stage. stages/cut.h has the plan.
#pragma once

#include <variant>

#include "onnx/algebra/value.h"

namespace tosavk::onnx {

// The host must know the elements of this value.
struct ReadBack {
  std::string name;
};

// The node has done a part of its work. A later stage lowers it by `row`, on `inputs`, and the host then
// knows the first of those.
struct Resume {
  const Operator* row;
  Values inputs;
  bool repeats = false;  // Whether the stage may come again, with other shapes of the inputs.
};

// A node waits inside this graph, which is the node's function or one of its attributes.
struct Inline {
  const Graph* graph;
};

// It is a refusal wherever a stage cannot end, as in a branch that the device takes.
struct Deferral : Refusal {
  std::variant<ReadBack, Resume, Inline> need;
  bool names_node = false;  // Whether the message does already.
};

}  // namespace tosavk::onnx
