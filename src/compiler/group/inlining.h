// Nodes that belong to no kernel of their own, but are computed anew inside each that uses them.
#pragma once

#include "compiler/ir/program.h"

namespace tosavk::compiler {

// For each node, whether it is inline: views, literals, rematerialized weights, attention's scores, and with
// `fuse`, maps that widen one tensor or read none.
std::vector<bool> ChooseInline(const Program& program, bool fuse, size_t max_tensors);

// A value that a node needs, found by looking through inline nodes.
struct Read {
  NodeId value;
  // Element i of the reader needs element i alone, or the one that `view` gives for i.
  bool aligned;
  const View* view;

  bool IsInPlace() const { return aligned && !view; }
};

std::vector<Read> ReadsOf(const Program& program, const std::vector<bool>& is_inline, NodeId reader);

}  // namespace tosavk::compiler
