// Nodes that belong to no kernel of their own, but are computed anew inside each that uses them.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

// What a kernel may read and write besides the flag of its gate.
inline constexpr size_t kMaxTensors = kMaxArguments - 1;

// For each node, whether it is inline: views, literals, and maps whose result is larger than what
// they read, such as a dequantized weight.
std::vector<bool> ChooseInline(const Program& program, bool fuse);

// A value that a node needs, found by looking through inline nodes.
struct Read {
  NodeId value;
  // Element i of the reader needs element i alone, or the one that `view` gives for i.
  bool aligned;
  const View* view;
  int64_t elements;  // How many are fetched for the whole of the reader, repeats included.
};

std::vector<Read> ReadsOf(const Program& program, const std::vector<bool>& is_inline, NodeId reader);

}  // namespace tosavk::compiler
