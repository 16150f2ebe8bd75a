#include "compiler/lower/loops.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

bool Copies(const tosa::Operator& op) { return op.op == Op::kIdentity || op.op == Op::kReshape; }

bool HasLoop(const tosa::Graph& graph, tosa::BlockId block) {
  return std::ranges::any_of(graph.blocks[block].operators, [&](const tosa::Operator& op) {
    if (op.op != Op::kCondIf) return op.op == Op::kWhileLoop;
    return HasLoop(graph, op.attributes.then_block) || HasLoop(graph, op.attributes.else_block);
  });
}

}  // namespace

LoopAnalysis::LoopAnalysis(const tosa::Graph& graph, const tosa::Operator& loop, ConstantOf constant_of)
    : graph_(graph),
      loop_(loop),
      condition_(graph.blocks[loop.attributes.cond_block]),
      body_(graph.blocks[loop.attributes.body_block]),
      constant_of_(std::move(constant_of)) {
  for (const tosa::Block* block : {&condition_, &body_}) {
    for (size_t i = 0; i < block->inputs.size(); ++i) variables_[block->inputs[i]] = i;
    for (const tosa::Operator& op : block->operators) {
      if (Copies(op)) sources_.emplace(op.outputs[0], Source(op.inputs[0]));
      if (!op.outputs.empty()) producers_[op.outputs[0]] = &op;
    }
  }
}

ValueId LoopAnalysis::Source(ValueId id) const { return sources_.contains(id) ? sources_.at(id) : id; }

bool LoopAnalysis::IsInvariant(size_t variable) const {
  return Source(body_.outputs[variable]) == body_.inputs[variable];
}

bool LoopAnalysis::IsInnermost() const {
  return !HasLoop(graph_, loop_.attributes.cond_block) && !HasLoop(graph_, loop_.attributes.body_block);
}

std::optional<Size> LoopAnalysis::Constant(ValueId id) const {
  const auto variable = variables_.find(Source(id));
  if (variable == variables_.end()) return constant_of_(Source(id));
  return IsInvariant(variable->second) ? constant_of_(loop_.inputs[variable->second]) : std::nullopt;
}

std::optional<Induction> LoopAnalysis::InductionOf(size_t variable) const {
  const std::optional<Size> first = constant_of_(loop_.inputs[variable]);
  const auto producer = producers_.find(Source(body_.outputs[variable]));
  if (!first || producer == producers_.end()) return std::nullopt;
  const tosa::Operator& op = *producer->second;
  if (op.op != Op::kAdd && op.op != Op::kSub) return std::nullopt;
  const size_t own = op.op == Op::kAdd && Source(op.inputs[1]) == body_.inputs[variable] ? 1 : 0;
  const std::optional<Size> step = Constant(op.inputs[1 - own]);
  if (!step || Source(op.inputs[own]) != body_.inputs[variable]) return std::nullopt;
  return Induction{*first, op.op == Op::kAdd ? step->Pin() : -step->Pin()};
}

std::optional<Size> LoopAnalysis::IterationsWhile(const tosa::Operator& comparison) const {
  // A counter on the right rises to its bound, and one on the left falls to it.
  const bool rises = Constant(comparison.inputs[0]).has_value();
  const std::optional<Size> bound = Constant(comparison.inputs[rises ? 0 : 1]);
  const auto variable = variables_.find(Source(comparison.inputs[rises ? 1 : 0]));
  const std::optional<Induction> counter =
      variable == variables_.end() ? std::nullopt : InductionOf(variable->second);
  const int64_t sign = rises ? 1 : -1;
  if (!bound || !counter || sign * counter->step <= 0) return std::nullopt;
  const Size distance = sign * (*bound - counter->first) + (comparison.op == Op::kGreaterEqual ? 1 : 0);
  const Size count = CeilDiv(std::max<Size>(distance, 0), sign * counter->step);
  // A counter that wraps round does not end its loop there.
  const Size last = counter->first + counter->step * count;
  return last < INT32_MIN || last > INT32_MAX || count > INT32_MAX ? std::nullopt : std::optional(count);
}

// Any other operator in the condition might write a variable or fail a check, so it would have to run.
std::optional<Size> LoopAnalysis::TripCount() const {
  std::unordered_map<ValueId, Size> counts;  // For how many iterations each bool stays true.
  const auto count_of = [&](ValueId id) {
    return counts.contains(Source(id)) ? std::optional(counts.at(Source(id))) : std::nullopt;
  };
  for (const tosa::Operator& op : condition_.operators) {
    if (Copies(op)) continue;
    std::optional<Size> count;
    if (op.op == Op::kGreater || op.op == Op::kGreaterEqual) count = IterationsWhile(op);
    if (op.op == Op::kLogicalAnd && count_of(op.inputs[0]) && count_of(op.inputs[1]))
      count = std::min(*count_of(op.inputs[0]), *count_of(op.inputs[1]));
    if (!count) return std::nullopt;
    counts[op.outputs[0]] = *count;
  }
  return count_of(condition_.outputs[0]);
}

}  // namespace tosavk::compiler
