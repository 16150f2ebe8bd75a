// What a constant value would take if it were computed wherever it is read.
#pragma once

#include <map>
#include <unordered_map>

#include "compiler/ir/builder.h"

namespace tosavk::compiler {

struct Footprint {
  // The bytes that it needs of each source: a stored tensor, seen through views and padding.
  std::map<NodeId, double> sources;
  int64_t instructions = 0;  // For one element.
  int64_t nodes = 0;         // Written out as a tree.
  bool computed = false;     // Else it is a source itself, or a literal.
  bool forks = false;        // A value inside it has several readers, as a byte of two nibbles has.

  double Bytes() const;
};

class Footprints {
 public:
  explicit Footprints(const Rewriter& b) : b_(b) {}

  // Of a static node. The reference stays valid.
  const Footprint& Of(NodeId id);

  // Whether storing the value would take clearly more memory than its sources do.
  bool Expands(NodeId id);

 private:
  Footprint Measure(NodeId id) const;

  const Rewriter& b_;
  std::unordered_map<NodeId, Footprint> known_;
  NodeId measured_ = 0;  // All static nodes before it are known.
};

}  // namespace tosavk::compiler
