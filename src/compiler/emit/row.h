// A chain of reductions over one domain, with pointwise work around them. A line is one row, or a
// vector of neighbouring rows if the domain has an inner axis; several invocations share it. Where
// their parts fit in registers, the tensor is read once for the whole chain.
#pragma once

#include <functional>

#include "compiler/cost/layout/row.h"
#include "compiler/emit/writer.h"

namespace tosavk::compiler {

// Writes into a hook that has the parameter `thread_in_row`.
class RowEmitter {
 public:
  RowEmitter(KernelWriter& writer, Hook& hook, const Domain& domain, const RowLayout& layout,
             const Index& line, const DeviceCaps& caps);

  // Gives the elements of each vector of the invocation, with the number of its step.
  void ForEachVector(const std::function<void(const Elements&, int64_t)>& visit);
  // Afterwards the hook has their results.
  void Reduce(const std::vector<NodeId>& round);
  // Under the hook's parameter `exists`.
  void StoreAll(const std::vector<NodeId>& outputs);

 private:
  std::string Identity(NodeId id);
  void Accumulate(NodeId id, const Elements& elements, const Scalars& sums);
  std::string AllReduce(NodeId id);

  KernelWriter& writer_;
  Hook& hook_;
  const Program& program_;
  const Domain domain_;
  const RowLayout layout_;  // For the longest rows of the class.
  // A driver that unrolls the loops would keep the whole row from one round to the next.
  const bool keeps_loops_;
  Elements results_;
  std::set<std::string> defined_;
};

}  // namespace tosavk::compiler
