// A chain of reductions over one domain, with pointwise work around them. A line is one row, or a
// vector of neighbouring rows if the domain has an inner axis; several invocations share it. Where
// their parts fit in registers, the tensor is read once for the whole chain.
#pragma once

#include <functional>

#include "compiler/emit/writer.h"

namespace tosavk::compiler {

struct RowShape {
  bool across;      // Vectors run along the inner axis, across rows.
  int64_t width;    // Of a vector.
  int64_t lines;    // In the whole domain.
  int64_t vectors;  // In a line.
  int64_t parts;    // Invocations that share a line.
  int64_t steps;    // Vectors that one invocation holds at a time...
  int64_t turns;    // ...and how often it takes so many.
  int64_t invocations;
};

// The reductions of a group, by how many others each must wait for.
std::vector<std::vector<NodeId>> Phases(const Program& program, const Group& group);

// Writes into a hook that has the parameter `part`.
class RowEmitter {
 public:
  RowEmitter(KernelWriter& writer, Hook& hook, const Domain& domain, const RowShape& shape,
             const Index& line);

  // Gives the lanes of each vector of the invocation, with the number of its step.
  void ForEachVector(const std::function<void(const Lanes&, int64_t)>& visit);
  // Afterwards the hook has their results.
  void Reduce(const std::vector<NodeId>& phase);
  // Under the hook's parameter `exists`.
  void StoreAll(const std::vector<NodeId>& outputs);

 private:
  std::string Identity(NodeId id);
  void Accumulate(NodeId id, const Lanes& lanes, const Scalars& sums);
  std::string AcrossParts(NodeId id);

  KernelWriter& writer_;
  Hook& hook_;
  const Program& program_;
  const Domain domain_;
  const RowShape shape_;
  Lanes results_;
  std::set<std::string> defined_;
};

}  // namespace tosavk::compiler
