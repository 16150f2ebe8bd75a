// Scan, and the Loop that stands for one in which a stage ends.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

Values Scan(const Call& c);

// Nodes that give what the Scan `node` does. Their new names start with `prefix`.
std::vector<Node> ScanAsLoop(const Node& node, const Graph& body, const std::string& prefix);

}  // namespace tosavk::onnx::operators
