// Questions about ONNX Runtime's view of a graph.
#pragma once

#include <functional>

#include "ort/api.h"

namespace tosavk::ort {

using Values = std::vector<Ort::ConstValueInfo>;

// Null for what is no tensor.
Ort::ConstTensorTypeAndShapeInfo TensorTypeOf(Ort::ConstValueInfo value);

// Its inputs, and what its nested graphs use of the graphs around them. None is null.
Values ReadBy(Ort::ConstNode node);
// Likewise, its outputs.
Values WrittenBy(Ort::ConstNode node);

const OrtValue* InitializerOf(Ort::ConstValueInfo value);

// What the importer's messages call it: its name, or else that of its first output.
std::string LabelOf(Ort::ConstNode node);
// The labels of the nodes that the lines of a refusal start with, as `Quote` writes them.
std::vector<std::string> RefusedLabels(const Error& refusal);

// Calls `visit` for the node, and for all those in its nested graphs.
void VisitNested(Ort::ConstNode node, const std::function<void(Ort::ConstNode)>& visit);

}  // namespace tosavk::ort
