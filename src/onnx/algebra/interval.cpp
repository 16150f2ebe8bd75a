#include "onnx/algebra/interval.h"

#include <algorithm>
#include <bit>

namespace tosavk::onnx {
namespace {

constexpr int64_t kElementsPerWork = 16;

// Of a function that is monotonic in each operand.
template <typename Function>
Interval AtCorners(Interval a, Interval b, Function function) {
  const auto [low, high] = std::minmax(
      {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

// All integers with no more significant bits than those of `a` and `b`.
Interval OfSameWidth(Interval a, Interval b) {
  const Interval both = a.Hull(b);
  const Number most = std::max({both.high, -both.low - 1, Number(0)});
  const Number end = Integer{1} << std::bit_width(static_cast<uint64_t>(most.Whole()));
  return {both.low < 0 ? -end : 0, end - 1};
}

// Division by zero fails the run, so the divisor nearest to it counts in its place.
Interval OfQuotient(Interval a, Interval b) {
  if (b.low < 0 && b.high > 0) return OfQuotient(a, {b.low, -1}).Hull(OfQuotient(a, {1, b.high}));
  b = b.low < 0 ? Interval{b.low, std::min<Number>(b.high, -1)}
                : Interval{std::max<Number>(b.low, 1), std::max<Number>(b.high, 1)};
  return AtCorners(a, b, [](Number x, Number y) { return Number(x.Whole() / y.Whole()); });
}

}  // namespace

Interval IntervalOf(DType type) { return {Lowest(type), Highest(type)}; }

Interval IntervalOf(const Size& size) {
  return {std::max<int64_t>(size.Least(), INT32_MIN), std::min<int64_t>(size.Most(), INT32_MAX)};
}

Interval IntervalOf(Value x) {
  std::optional<Interval>& bounds = x.state().bounds;
  if (!bounds && x.symbolic() && !IsFloat(x.type())) {
    bounds = {kInfinity, -kInfinity};
    for (const Number& element : *x.state().elements)
      bounds = bounds->Hull(element.IsSymbolic() ? IntervalOf(element.ToSize()) : Interval{element, element});
  }
  if (!bounds && x.known() && !IsFloat(x.type()) &&
      (Is64Bit(x.type()) || x.builder().IsSmall(x.type(), x.count()))) {
    x.builder().Spend(x.count().Pin() / kElementsPerWork);
    bounds = x.builder().cache().Get(x.state().data.bytes, Format("range {}", Name(x.type())), [&] {
      const Number first = x.count() > 0 ? x.At(0) : 0;
      Interval hull{first, first};
      for (int64_t i = 1; i < x.count(); ++i) {
        const Number element = x.At(i);
        hull = hull.Hull({element, element});
      }
      return hull;
    });
  }
  return bounds ? *bounds : IntervalOf(x.type());
}

Interval IntervalOf(Op op, DType type, Interval a, Interval b) {
  const int bits = static_cast<int>(StorageBits(type));
  const auto shifted = [&](Interval x, int direction) {
    if (!Interval{0, bits - 1}.Contains(b)) return IntervalOf(type);
    return AtCorners(x, b, [&](Number value, Number amount) {
      const auto places = static_cast<int>(amount.Whole());
      return direction > 0 ? value * (Integer{1} << places) : Number(value.Whole() >> places);
    });
  };
  switch (op) {
    case Op::kAdd: return {a.low + b.low, a.high + b.high};
    case Op::kSub: return {a.low - b.high, a.high - b.low};
    case Op::kMul: return AtCorners(a, b, std::multiplies());
    case Op::kIntDiv: return OfQuotient(a, b);
    case Op::kMaximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::kMinimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::kBitwiseAnd:
      if (a.low < 0 && b.low < 0) return OfSameWidth(a, b);
      return {0, std::min(a.low < 0 ? kInfinity : a.high, b.low < 0 ? kInfinity : b.high)};
    case Op::kBitwiseOr:
    case Op::kBitwiseXor: return OfSameWidth(a, b);
    case Op::kLogicalLeftShift: return shifted(a, 1);
    case Op::kLogicalRightShift: return shifted(a.low < 0 ? Interval{0, (Integer{1} << bits) - 1} : a, -1);
    case Op::kArithmeticRightShift: return shifted(a, -1);
    default: return IntervalOf(type);
  }
}

Value Within(Value x, Interval bounds) {
  if (x.on_host() || !IsInteger(x.type()) || !IntervalOf(x.type()).Contains(bounds)) return x;
  const Interval before = IntervalOf(x);
  if (bounds.Contains(before)) return x;
  Value::State state = x.state();
  state.bounds = {std::clamp(before.low, bounds.low, bounds.high),
                  std::clamp(before.high, bounds.low, bounds.high)};
  return x.builder().Add(std::move(state));
}

}  // namespace tosavk::onnx
