#include "onnx/operators/iterate.h"

#include "onnx/algebra/interval.h"
#include "onnx/precision.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// `x` as FP32 that stands for a narrow float, if `model` is that.
Value Like(Value x, Value model) { return StandingFor(x, model.state().stands_for); }

// SCATTER takes no bools, and casting all rows in each iteration would keep it from working in place.
DType RowType(Value emitted) { return emitted.type() == kBool ? kInt8 : emitted.type(); }

Values Unrolled(Builder& b, int64_t iterations, Values state, const Iteration& iteration) {
  std::vector<Values> results;
  for (int64_t index = 0; index < iterations; ++index) {
    results.push_back(iteration(b.Scalar(kInt32, index), state));
    Require(results.back().size() >= state.size(), "its body has too few outputs");
    state.assign(results.back().begin(), results.back().begin() + std::ssize(state));
  }
  return Collected(results, state.size());
}

// The emitted values are rows of further state. `sample`, of a first iteration that nothing uses, tells their
// shapes.
Values AsLoop(Builder& b, const Size& iterations, const Values& initial, const Values& sample,
              const Iteration& iteration) {
  const size_t carried = initial.size();
  Require(sample.size() >= carried, "its body has too few outputs");
  Values state;
  for (size_t i = 0; i < sample.size(); ++i) {
    if (i >= carried)
      state.push_back(Fill(b, RowType(sample[i]), {1, iterations, Product(sample[i].shape())}, 0));
    else
      state.push_back(sample[i].type() == kFp32 ? Like(Widen(initial[i]), sample[i]) : initial[i]);
  }
  state.push_back(b.Scalar(kInt32, 0));
  const auto body = [&](const Values& now) {
    const Value index = Within(now.back(), {0, IntervalOf(iterations).high - 1});
    Values next = iteration(index, {now.begin(), now.begin() + static_cast<ptrdiff_t>(carried)});
    for (size_t i = carried; i < sample.size(); ++i) {
      Require(next.at(i).shape() == sample[i].shape(), "what it emits changes its shape");
      const Value row = Reshape(Cast(next[i], RowType(next[i])), {1, 1, next[i].count()});
      next[i] = ScatterDistinct(now[i], Reshape(now.back(), {1, 1}), row);
    }
    next.push_back(now.back() + 1);
    return AsTypesOf(next, now);
  };
  Values results = While(state, [&](const Values& now) { return Values{now.back() < iterations}; }, body);
  results.pop_back();
  for (size_t i = carried; i < sample.size(); ++i) {
    const Value rows = Reshape(results[i], Join({{iterations}, sample[i].shape()}));
    results[i] = Like(Cast(rows, sample[i].type()), sample[i]);
  }
  return results;
}

}  // namespace

Values Iterate(Builder& b, const Size& iterations, const Values& state, const Iteration& iteration) {
  if (iterations < 1) Unsupported("it runs over an empty sequence");
  if (iterations.IsFixed() && iterations <= kMaxUnrolled)
    return Unrolled(b, iterations.Pin(), state, iteration);
  const Values sample = iteration(b.Scalar(kInt32, 0), state);
  // A body whose shapes depend on the iteration can only be unrolled. Any other refusal will come again.
  try {
    return AsLoop(b, iterations, state, sample, iteration);
  } catch (const Refusal&) {
    return Unrolled(b, iterations.Pin(), state, iteration);
  } catch (const Refusals&) {
    return Unrolled(b, iterations.Pin(), state, iteration);
  }
}

Values Collected(const std::vector<Values>& iterations, size_t carried) {
  Values results = iterations.back();
  for (size_t i = carried; i < results.size(); ++i) {
    Values rows;
    for (const Values& iteration : iterations) rows.push_back(iteration[i]);
    results[i] = Like(Stack(rows, 0), rows.back());
  }
  return results;
}

Values AsTypesOf(Values results, const Values& state) {
  for (size_t i = 0; i < std::min(results.size(), state.size()); ++i) {
    if (IsFloat(results[i].type()) && IsFloat(state[i].type()))
      results[i] = Cast(results[i], state[i].type());
  }
  return results;
}

}  // namespace tosavk::onnx::operators
