// Chooses the parts of a graph that tosavk runs.
#pragma once

#include "ort/graph.h"
#include "ort/settings.h"
#include "tosa/reader.h"
#include "tosavk/model_file.h"

namespace tosavk::ort {

// Nodes that become one model.
struct Claim {
  std::vector<Ort::ConstNode> nodes;  // Valid while the graph is.
  tosa::SharedBytes file;
  Model model;
};

std::vector<Claim> Partition(Ort::ConstGraph graph, const Settings& settings);

}  // namespace tosavk::ort
