// The checks that fail a run where TOSA would leave its result unpredictable. They stand beside their
// operators, which still clamp each index: that is what keeps a failing run inside its tensors.
#pragma once

#include <set>

#include "compiler/lower/bounds.h"
#include "compiler/lower/operators.h"

namespace tosavk::compiler {

class Checks {
 public:
  Checks(Builder& b, const tosa::Graph& graph) : b_(b), graph_(graph), bounds_(b.program()) {}

  // Adds the check that the operator needs, if any. Call it before lowering the operator.
  void Add(const tosa::Operator& op, const Call& call);

  // Whether it is a division by 1 in every run that passes its check, as in INTDIV(x, ok ? 1 : 0).
  bool OnlyChecks(const Call& call);

 private:
  // Fails where an element is none of the `count` integers from `first` on.
  void Require(NodeId value, int32_t first, const Size& count, const tosa::Operator& op,
               std::string_view cause);
  std::string Message(const tosa::Operator& op, std::string_view cause) const;

  Builder& b_;
  const tosa::Graph& graph_;
  Bounds bounds_;
  std::set<std::pair<NodeId, MutableBufferId>> checked_;  // Conditions, and their predicates.
};

}  // namespace tosavk::compiler
