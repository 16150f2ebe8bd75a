// A subnormal guard is raised to the least normal number. That alone would make log(0 + 1e-40) -87 where it
// is -92, so the result keeps a note of the guard. Where a function then meets the raised value, it gives
// what the host computes from the true one.
#include "onnx/guards.h"

#include <cmath>

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr double kLeastNormal = 0x1p-126;

bool IsNumber(Value x) { return x && x.known() && x.count() == 1; }

Value GuardOf(Value x) { return x ? x.state().guard : Value(); }

// `x`, in which `guard` was raised if it had to be.
Value Noted(Value x, Value guard) {
  if (x.type() != kFp32 || !IsNumber(guard) || Unflushed(guard).Is(guard)) return x;
  Value::State state = x.state();
  state.guard = Reshape(guard, {});
  return x.builder().Add(std::move(state));
}

Values WithRaisedGuards(const Operator& row, const Call& call, Values results) {
  Values inputs;
  Value guard;
  for (const Value input : call.inputs) {
    if (!inputs.emplace_back(Unflushed(input)).Is(input)) guard = input;
  }
  return guard ? Values{Noted(row.lower(call.With(std::move(inputs)))[0], guard)} : results;
}

Value WithTrueGuard(const Operator& row, const Call& call, size_t input, Value result) {
  Values inputs = call.inputs;
  const Value guard = inputs[input] = GuardOf(call[input]);
  // The host can take a function of constants, and scale a divisor.
  if (!std::ranges::all_of(inputs, IsNumber) && !(call.node.op == "Div" && input == 1)) return result;
  const Value at_guard = row.lower(call.With(std::move(inputs)))[0];
  return Noted(Select(Equal(call[input], Unflushed(guard)), Unflushed(at_guard), result), at_guard);
}

}  // namespace

Value Unflushed(Value x) {
  if (!x || x.type() != kFp32 || !x.known() || !x.builder().IsSmall(kFp32, x.count())) return x;
  const auto is_subnormal = [&](int64_t i) {
    return x.At(i) != 0 && std::abs(x.At(i).Real()) < kLeastNormal;
  };
  x.builder().Spend(x.count().Pin() / 16);
  if (std::ranges::none_of(Between(0, x.count().Pin()), is_subnormal)) return x;
  return x.builder().Generate(kFp32, x.shape(), [&](int64_t i) {
    return is_subnormal(i) ? std::copysign(kLeastNormal, x.At(i).Real()) : x.At(i);
  });
}

Values LowerGuarded(const Operator& row, const Call& call) {
  Values results = row.lower(call);
  if (results.empty() || !results[0] || results[0].on_host()) return results;
  if (row.role == Role::kGuard) return WithRaisedGuards(row, call, std::move(results));
  for (size_t i = 0; i < call.inputs.size() && row.flow == Flow::kPointwise; ++i) {
    if (GuardOf(call.inputs[i])) results[0] = WithTrueGuard(row, call, i, results[0]);
  }
  return results;
}

}  // namespace tosavk::onnx
