// Writes some nodes of a graph as an ONNX file in memory, which both the importer and ONNX Runtime can load.
#pragma once

#include "ort/graph.h"
#include "tosa/reader.h"

namespace tosavk::ort {

struct Subgraph {
  std::vector<Ort::ConstNode> nodes;  // In running order.
  Values inputs, constants, outputs;
};

// It copies the constants, whose memory ONNX Runtime frees once the session is made.
tosa::SharedBytes WriteModel(Ort::ConstGraph graph, const Subgraph& subgraph);

}  // namespace tosavk::ort
