#include <algorithm>

#include "onnx/algebra/integers.h"
#include "onnx/algebra/wide.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// Up to this many terms, one masked sum beats a kernel for each doubling.
constexpr int64_t kMaxMaskedTerms = 1 << 22;

Number Neutral(Op op, DType type) {
  if (op == Op::kAdd || op == Op::kMul) return op == Op::kMul ? 1 : 0;
  return op == Op::kMaximum ? Lowest(type) : Highest(type);
}

Value ByHalving(Op op, Value x, int64_t axis) {
  if (const Size length = x.dim(axis); !length.IsFixed()) {
    const int64_t most = std::min<int64_t>(length.Most(), INT32_MAX);
    return ByHalving(op, Pad(x, axis, 0, most - length, Neutral(op, x.type())), axis);
  }
  const Size half = x.dim(axis) / 2;
  if (half == 0) return x;
  const Value pairs = Apply(op, Slice(x, axis, 0, half), Slice(x, axis, half, half));
  return ByHalving(op, Concat({pairs, Slice(x, axis, 2 * half, x.dim(axis) % 2)}, axis), axis);
}

Value ReduceAxis(Op op, Value x, int64_t axis) {
  const DType type = x.type();
  Builder& b = x.builder();
  if (x.count() == 0) return Fill(b, type, With(x.shape(), axis, 1), Neutral(op, type));
  if (Same(x.dim(axis), 1)) return x;
  // TOSA has no product of integers.
  if ((x.on_host() && b.IsSmall(type, x.count())) || type == kFp64 || (op == Op::kMul && !IsFloat(type)))
    return ByHalving(op, x, axis);
  if (Is64Bit(type)) return ReduceWide(op, x, axis);
  const Interval each = IntervalOf(x);
  const tosa::Attributes along{.axis = static_cast<int32_t>(axis)};
  if (op == Op::kMul) return b.Emit(Op::kReduceProduct, type, {x}, along);
  if (op == Op::kAdd) {
    const Value terms = !IsFloat(type) && StorageBits(type) < 32 ? Cast(x, kInt32) : x;
    const Value sum = Cast(b.Emit(Op::kReduceSum, terms.type(), {terms}, along), type);
    return IsFloat(type) ? sum : Within(sum, IntervalOf(Op::kMul, type, each, IntervalOf(x.dim(axis))));
  }
  if (type == kBool) return b.Emit(op == Op::kMaximum ? Op::kReduceAny : Op::kReduceAll, type, {x}, along);
  const Value ordered = ToSigned(x);
  const Value extreme =
      b.Emit(op == Op::kMaximum ? Op::kReduceMax : Op::kReduceMin, ordered.type(), {ordered}, along);
  return Within(FromSigned(extreme, type), each);
}

}  // namespace

Value Reduce(Op op, Value x, const Integers& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) x = ReduceAxis(op, x, x.Axis(*axis));
  return x;
}

Value Mean(Value x, const Integers& axes) {
  Size terms = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::contains(axes, axis) || std::ranges::contains(axes, axis - x.rank()))
      terms *= x.dim(axis);
  }
  return IsFloat(x.type()) ? Sum(x, axes) / terms : IntegerMean(x, axes, terms);
}

Value ArgMax(Value x, int64_t axis) {
  axis = x.Axis(axis);
  Require(x.dim(axis) > 0, "an empty axis has no greatest element");
  Builder& b = x.builder();
  if (!x.known() && (IsFloat(x.type()) || StorageBits(x.type()) == 8) && x.type() != kBool &&
      x.type() != kFp64) {
    const Value first = b.Emit(Op::kArgMax, kInt32, {ToSigned(x)}, {.axis = static_cast<int32_t>(axis)});
    return Unsqueeze(Within(first, {0, IntervalOf(x.dim(axis)).high - 1}), axis);
  }
  Value wins = Equal(x, Reduce(Op::kMaximum, x, {axis}));
  if (IsFloat(x.type())) wins = wins | ~Equal(x, x);
  return Reduce(Op::kMinimum, Select(wins, Along(Iota(b, x.dim(axis)), axis, x.rank()), x.dim(axis)), {axis});
}

// After each step an element stands for twice as many before it.
Value Accumulate(Value x, int64_t axis, Combine combine) {
  const Size length = x.dim(axis);
  for (int64_t distance = 1; distance < IntervalOf(length).high; distance *= 2) {
    // The last steps leave the shorter axes of a class as they are.
    if (!AlwaysBelow(distance, length)) {
      const Value earlier = Slice(Pad(x, axis, distance, 0, 0), axis, 0, length);
      x = Select(Along(Iota(x.builder(), length), x.Axis(axis), x.rank()) >= distance, combine(earlier, x),
                 x);
      continue;
    }
    const Size rest = length - distance;
    x = Concat(
        {Slice(x, axis, 0, distance), combine(Slice(x, axis, 0, rest), Slice(x, axis, distance, rest))},
        axis);
  }
  return x;
}

Value CumulativeSum(Value x, int64_t axis) {
  axis = x.Axis(axis);
  if (x.on_host() || (x.count() * x.dim(axis)).Typical() > kMaxMaskedTerms)
    return Accumulate(x, axis, [](Value a, Value b) { return a + b; });
  const Value all = Iota(x.builder(), x.dim(axis));
  const Value counts = Along(all, axis + 1, x.rank() + 1) <= Along(all, axis, x.rank() + 1);
  return Squeeze(Sum(Select(counts, Unsqueeze(x, axis), 0), {axis + 1}), axis + 1);
}

}  // namespace tosavk::onnx
