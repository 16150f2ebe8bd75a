// Functions of float64. Each reduces its argument, and then takes a series. The terms are a loop on the
// device, so that the long arithmetic of one is compiled only once.
#include <cmath>
#include <numbers>

#include "onnx/algebra/functions.h"
#include "onnx/algebra/soft_float.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// Takes a step for each of the constants, from `start`.
Value Through(Value start, int count, const std::function<double(int)>& constant,
              const std::function<Value(Value so_far, Value constant)>& step) {
  Builder& b = start.builder();
  const Value all = b.Generate(kFp64, {count}, [&](int64_t i) { return constant(static_cast<int>(i)); });
  return For(count, start, [&](Value i, Value so_far) { return step(so_far, Take(all, 0, i)); });
}

// The sum of coefficient(i) x^i, for i below `terms`.
Value Series(Value x, int terms, double (*coefficient)(int)) {
  const Value zeros = FromBits(Fill(x.builder(), kUint64, x.shape(), 0));
  return Through(
      zeros, terms, [&](int i) { return coefficient(terms - 1 - i); },
      [&](Value sum, Value constant) { return sum * x + constant; });
}

// x - times * unit, where the unit is `head` + `tail`. It is taken in pieces of 14 bits, whose products are
// exact for up to 2^39 times.
Value Reduced(Value x, Value times, double head, double tail) {
  constexpr int kPieces = 4, kBits = 14;
  const auto cut = [&](int pieces) {
    const int places = pieces * kBits - std::ilogb(head) - 1;
    return std::ldexp(std::trunc(std::ldexp(head, places)), -places);
  };
  return Through(
      x, kPieces + 1, [&](int i) { return i < kPieces ? cut(i + 1) - cut(i) : tail; },
      [&](Value rest, Value piece) { return rest - times * piece; });
}

// e^x = (1 + excess) 2^power.
struct Exponential {
  explicit Exponential(Value x) {
    constexpr double kLn2Tail = 2.3190468138462996e-17, kFarthest = 800;
    x = Clamp(x, -kFarthest, kFarthest);
    const Value estimate = Floor(RoundToFp32(x) * std::numbers::log2e + 0.5);
    power = Cast(Select(IsNan(estimate), 0, estimate), kInt32);
    const Value rest = Reduced(x, Cast(power, kFp64), std::numbers::ln2, kLn2Tail);
    excess = rest * Series(rest, 13, [](int i) { return 1 / std::tgamma(i + 2.0); });
  }

  Value Whole() const { return TimesPowerOfTwo(excess + 1, power); }

  Value excess, power;
};

// For a function that is its argument at infinity, and has no value below zero.
Value OnPositives(Value x, Value result, Term at_zero) {
  return Select((x > 0) & (x < kInfinity), result, Select(Equal(x, 0), at_zero, Select(x < 0, kNan, x)));
}

}  // namespace

Value ExpOfDouble(Value x) { return Exponential(x).Whole(); }

Value Expm1OfDouble(Value x) {
  const Exponential parts(x);
  return Select(Equal(parts.power, 0), parts.excess, parts.Whole() - 1);
}

// Of a factor near 1, as 2 atanh((f - 1) / (f + 1)).
Value LogOfDouble(Value x) {
  const Value lower = ExponentOf(x);
  const Value power = lower + Cast(TimesPowerOfTwo(x, -lower) > std::numbers::sqrt2, kInt32);
  const Value factor = TimesPowerOfTwo(x, -power), ratio = (factor - 1) / (factor + 1);
  const Value near = ratio * Series(ratio * ratio, 11, [](int i) { return 2.0 / (2 * i + 1); });
  return OnPositives(x, Cast(power, kFp64) * std::numbers::ln2 + near, -kInfinity);
}

// What the sum with 1 loses is put back, times the slope there.
Value Log1pOfDouble(Value x) {
  const Value sum = x + 1;
  return OnPositives(sum, LogOfDouble(sum) + (x - (sum - 1)) / sum, -kInfinity);
}

// Newton's method, from a power of two that is less than twice too small.
Value SqrtOfDouble(Value x) {
  const Value start =
      TimesPowerOfTwo(x.builder().Scalar(kFp64, 1), Apply(Op::kArithmeticRightShift, ExponentOf(x), 1));
  const auto improved = [&](Value root, Value half) { return (root + x / root) * half; };
  return OnPositives(x, Through(start, 6, [](int) { return 0.5; }, improved), x);
}

// The nearest zero of the function is taken off, and the slope there gives the sign.
Value SineOfDouble(Value x, bool is_cosine) {
  constexpr double kPiTail = 1.2246467991473532e-16, kFarthest = 0x1p39;
  const Value half_turns = Floor(x * std::numbers::inv_pi + (is_cosine ? 1 : 0.5));
  const Value rest = Reduced(x, half_turns - (is_cosine ? 0.5 : 0), std::numbers::pi, kPiTail);
  const Value sine =
      rest * Series(rest * rest, 11, [](int i) { return (i % 2 == 0 ? 1 : -1) / std::tgamma(2 * i + 2.0); });
  const Value is_far = (Abs(x) > kFarthest) & (Abs(x) < kInfinity);
  const Value is_odd = Checked(Cast(half_turns, kInt32) & 1, ~is_far, "an angle in float64 is over 2^39") > 0;
  return Select(is_odd, -sine, sine);
}

}  // namespace tosavk::onnx
