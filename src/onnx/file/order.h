// Puts the nodes of a graph in running order.
#pragma once

#include "onnx/file/file.h"

namespace tosavk::onnx {

// Its inputs, and what its graphs capture.
std::vector<std::string_view> NamesUsedBy(const Node& node);

// Drops the nodes that no output needs, and fills in `captures`. Nested graphs must be in order already.
// Refuses a cycle, and a value with two definitions.
void Order(Graph& graph);

}  // namespace tosavk::onnx
