// What a WHILE_LOOP does with its variables, as far as that spares work in each iteration.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "tosa/graph.h"

namespace tosavk::compiler {

// An int32 that is `first + step * i` in iteration i.
struct Induction {
  int64_t first, step;
};

class LoopAnalysis {
 public:
  // The value of an int32 of one element, if it is a constant.
  using ConstantOf = std::function<std::optional<int64_t>(tosa::ValueId)>;

  LoopAnalysis(const tosa::Graph& graph, const tosa::Operator& loop, ConstantOf constant_of);

  // Whether the body gives the variable back unchanged.
  bool IsInvariant(size_t variable) const;
  std::optional<Induction> InductionOf(size_t variable) const;
  // The number of iterations, if the condition only compares induction variables with constants.
  std::optional<int64_t> TripCount() const;
  bool IsInnermost() const;

 private:
  // What the value is a copy of, in any shape.
  tosa::ValueId Source(tosa::ValueId id) const;
  std::optional<int64_t> Constant(tosa::ValueId id) const;
  std::optional<int64_t> IterationsWhile(const tosa::Operator& comparison) const;

  const tosa::Graph& graph_;
  const tosa::Operator& loop_;
  const tosa::Block &condition_, &body_;
  const ConstantOf constant_of_;
  std::unordered_map<tosa::ValueId, tosa::ValueId> sources_;
  std::unordered_map<tosa::ValueId, const tosa::Operator*> producers_;
  std::unordered_map<tosa::ValueId, size_t> variables_;  // By the inputs of both blocks.
};

}  // namespace tosavk::compiler
