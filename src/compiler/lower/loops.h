// What a WHILE_LOOP does with its variables, as far as that spares work in each iteration.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "tosa/graph.h"

namespace tosavk::compiler {

// An int32 that is `first + step * i` in iteration i.
struct Induction {
  Size first;
  int64_t step;
};

class LoopAnalysis {
 public:
  // The value of an int32 of one element, if it is a constant or a symbolic size.
  using ConstantOf = std::function<std::optional<Size>(tosa::ValueId)>;

  LoopAnalysis(const tosa::Graph& graph, const tosa::Operator& loop, ConstantOf constant_of);

  // Whether the body gives the variable back unchanged.
  bool IsInvariant(size_t variable) const;
  std::optional<Induction> InductionOf(size_t variable) const;
  // The number of iterations, if the condition only compares induction variables with constants.
  std::optional<Size> TripCount() const;
  bool IsInnermost() const;

 private:
  // What the value is a copy of, in any shape.
  tosa::ValueId Source(tosa::ValueId id) const;
  std::optional<Size> Constant(tosa::ValueId id) const;
  std::optional<Size> IterationsWhile(const tosa::Operator& comparison) const;

  const tosa::Graph& graph_;
  const tosa::Operator& loop_;
  const tosa::Block &condition_, &body_;
  const ConstantOf constant_of_;
  std::unordered_map<tosa::ValueId, tosa::ValueId> sources_;
  std::unordered_map<tosa::ValueId, const tosa::Operator*> producers_;
  std::unordered_map<tosa::ValueId, size_t> variables_;  // By the inputs of both blocks.
};

}  // namespace tosavk::compiler
