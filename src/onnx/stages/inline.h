// Puts a nested graph in the place of its node.
#pragma once

#include <set>

#include "onnx/file/file.h"

namespace tosavk::onnx {

// Beginnings that no name in a graph has. The least are used again, so that a loop comes back to the same
// names.
class Prefixes {
 public:
  explicit Prefixes(const Graph& graph);

  std::string Next();

 private:
  std::set<std::string_view> taken_;
  int next_ = 0;
};

// Appends to the main graph of `rest` the nodes that stand for `node` of `file`, which runs `graph`: its
// function, the branch that it takes, or one iteration of its loop. A Scan first becomes a Loop. Their new
// names start with `prefix`.
void AppendInlined(const File& file, const Node& node, const Graph& graph, const std::string& prefix,
                   File& rest);

}  // namespace tosavk::onnx
