#include "onnx/origins.h"

#include <numeric>

#include "base/shape_env.h"
#include "onnx/algebra/interval.h"

namespace tosavk::onnx {
namespace {

// `Pinned` recurses this far at most.
constexpr int kMaxDepth = 200;
// A table is of so many nodes and entries at most, and is computed in pieces that count as small.
constexpr int kMaxTableNodes = 32;
constexpr int64_t kMaxEntries = 1 << 17, kEntriesInPiece = 1 << 13;

// A ratio is held to its value, which many sizes may give.
Number PinnedNumber(const Number& number) {
  if (!number.IsSymbolic()) return number;
  const auto [numerator, denominator] = *number.ToRatio();
  if (denominator.IsFixed()) return number.Real();
  const int64_t common = std::gcd(numerator.Unguarded(), denominator.Unguarded());
  const int64_t top = numerator.Unguarded() / common, bottom = denominator.Unguarded() / common;
  Guarded(numerator * bottom - denominator * top);
  return Number(top) / bottom;
}

bool IsScalar(Value x) { return !x || (x.known() && x.count() == 1); }

}  // namespace

Origins::Origin* Origins::Find(Value x) {
  const auto found = x ? origins_.find(&x.state()) : origins_.end();
  return found == origins_.end() ? nullptr : &found->second;
}

Values Origins::Note(const Operator& row, const Lower& lower, const Values& inputs, Values results) {
  int depth = 0;
  bool has_sizes = false, has_floats = false;
  for (const Value input : inputs) {
    if (!input || input.known()) continue;
    const Origin* origin = Find(input);
    if (!input.symbolic() && (!origin || origin->depth >= kMaxDepth)) return results;
    if (origin) depth = std::max(depth, origin->depth + 1);
    has_sizes = true;
    has_floats |= IsFloat(input.type());
  }
  const bool is_pointwise =
      row.flow == Flow::kPointwise || row.flow == Flow::kBound || row.flow == Flow::kStep;
  for (size_t i = 0; has_sizes && i < results.size(); ++i) {
    if (!results[i] || results[i].on_host()) continue;
    Origin origin{lower, inputs, i, is_pointwise, depth};
    if (has_floats && row.flow == Flow::kStep && row.role != Role::kPeriodic) {
      if (const Value looked_up = Tabulated(origin)) results[i] = Reshape(looked_up, results[i].shape());
    }
    origins_.try_emplace(&results[i].state(), std::move(origin));
  }
  return results;
}

Value Origins::Replay(const Origin& origin, Values inputs) {
  return origin.lower(std::move(inputs)).at(origin.output);
}

Value Origins::Pinned(Value x) {
  if (x && x.symbolic())
    return x.builder().Generate(x.type(), x.shape(), [&](int64_t i) { return PinnedNumber(x.At(i)); });
  Origin* origin = Find(x);
  if (!origin) return x;
  if (!origin->pinned) {
    Values inputs;
    for (const Value input : origin->inputs) inputs.push_back(Pinned(input));
    Builder& b = x.builder();
    b.env()->Unify();
    const Builder::Context context = b.context();
    origin->pinned = Replay(*origin, std::move(inputs));
    b.SetContext(context);
  }
  return origin->pinned;
}

// Whether the node is a pointwise function of a single tensor of integers, by way of floats.
bool Origins::FindArgument(const Origin& origin, Value& argument, int& budget) {
  if (!origin.is_pointwise || --budget < 0) return false;
  return std::ranges::all_of(origin.inputs, [&](Value input) {
    if (IsScalar(input)) return true;
    if (IsInteger(input.type())) return input.Is(argument = argument ? argument : input);
    return Find(input) && FindArgument(*Find(input), argument, budget);
  });
}

Value Origins::Evaluate(const Origin& origin, Value argument) {
  Values inputs = origin.inputs;
  for (Value& input : inputs) {
    if (!IsScalar(input)) input = IsInteger(input.type()) ? argument : Evaluate(*Find(input), argument);
  }
  return Replay(origin, std::move(inputs));
}

// A device's logarithm may be an ULP from the host's, and a step after it turns that into another result:
// T5's relative positions fall exactly on the edges of their buckets. So the host computes the step for every
// integer that the class can give, and the graph looks it up. Nothing if it cannot.
Value Origins::Tabulated(const Origin& origin) {
  Value argument;
  int budget = kMaxTableNodes;
  if (!FindArgument(origin, argument, budget) || !argument) return {};
  const auto [low, high] = IntervalOf(argument);
  if (high - low >= kMaxEntries || low < INT32_MIN || high > INT32_MAX) return {};
  Builder& b = argument.builder();
  const int64_t entries = (high - low + 1).ToSize().Pin();
  Values pieces;
  for (int64_t first = 0; first < entries; first += kEntriesInPiece) {
    const int64_t count = std::min(kEntriesInPiece, entries - first);
    const Value piece =
        Evaluate(origin, b.Generate(argument.type(), {count}, [&](int64_t i) { return low + first + i; }));
    if (!piece.known()) return {};
    pieces.push_back(Reshape(piece, {count}));
  }
  return Take(Concat(pieces, 0), 0, Cast(argument, DType::kInt32) - low);
}

}  // namespace tosavk::onnx
