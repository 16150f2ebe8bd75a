// Reductions, scans and selections along axes.
#include "onnx/algebra/integers.h"
#include "onnx/quantized.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

using Reducer = Value (*)(Value, const Integers&);

// With no axes, the function still applies to each element alone.
template <Reducer kReduce>
Value OverAxes(const Call& c) {
  Integers axes = Axes(c[0], Pin(c.Sizes("axes", 1).value_or(Shape{})));
  if (axes.empty() && !c.Flag("noop_with_empty_axes")) axes = Between(0, c[0].rank());
  const Value kept = kReduce(c[0], axes);
  if (c.Flag("keepdims", true)) return kept;
  Shape shape = kept.shape();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return MoveQuantized({kept}, [=](const Values& v) { return Values{Reshape(v[0], shape)}; })[0];
}

template <Op kOp>
Value Plain(Value x, const Integers& axes) {
  return Reduce(kOp, x, axes);
}

// Integers go through floats, and lose the fraction of the result.
template <Reducer kReduce>
Value InFloats(Value x, const Integers& axes) {
  return IsFloat(x.type()) ? kReduce(x, axes) : Cast(kReduce(Cast(x, kFp32), axes), x.type());
}

Value Average(Value x, const Integers& axes) {
  if (!IsFloat(x.type())) return Mean(x, axes);
  Size terms = 1;
  for (const int64_t axis : axes) terms *= x.dim(axis);
  // An image's pixels lie together in any layout, so one sum takes them all.
  const bool is_pool = x.rank() > 3 && axes == Between(2, x.rank());
  const auto sum = [=](Value v) {
    if (!is_pool) return Sum(v, axes);
    const Shape channels = Part(v.shape(), 0, 2);
    return Reshape(Sum(Reshape(v, Join({channels, {terms}})), {2}), Join({channels, Shape(axes.size(), 1)}));
  };
  return AverageQuantized(x, sum, x.builder().Scalar(kInt32, terms));
}

Value SumAbs(Value x, const Integers& axes) { return Sum(Abs(x), axes); }
Value SumSquare(Value x, const Integers& axes) { return Sum(x * x, axes); }
Value Length(Value x, const Integers& axes) {
  if (IsFloat(x.type())) return Sqrt(SumSquare(x, axes));
  return Cast(IntegerSqrt(SumSquare(Cast(x, kInt64), axes)), x.type());
}
Value LogSum(Value x, const Integers& axes) { return Log(Sum(x, axes)); }

// An infinite maximum is not taken out, since inf - inf is NaN.
Value FiniteOrZero(Value x) { return Select(Abs(x) < kInfinity, x, 0); }

Value LogSumExp(Value x, const Integers& axes) {
  const Value shift = FiniteOrZero(Reduce(Op::kMaximum, x, axes));
  return Log(Sum(Exp(x - shift), axes)) + shift;
}

Value LogAddExp(Value a, Value b) {
  const Value high = Max(a, b);
  return Select(Abs(high) < kInfinity, high + Log1p(Exp(-Abs(a - b))), high);
}

template <bool kLeast>
Value ArgExtreme(const Call& c) {
  const int64_t axis = c.Int("axis", 0);
  const Value x = !kLeast ? c[0] : IsFloat(c[0].type()) ? -c[0] : ~c[0];
  const Value position =
      c.Flag("select_last_index") ? x.dim(axis) - 1 - ArgMax(Reverse(x, axis), axis) : ArgMax(x, axis);
  return Cast(c.Flag("keepdims", true) ? position : Squeeze(position, axis), kInt64);
}

template <Op kOp>
Value Scan(const Call& c) {
  const int64_t axis = c.OneSize(1).Pin();
  Value x = c.Flag("reverse") ? Reverse(c[0], axis) : c[0];
  if (c.Flag("exclusive") && x.count() > 0) x = Pad(x, axis, 1, -1, kOp == Op::kMul ? 1 : 0);
  // A phase shows all the error of a long sum, and a sum in pairs has the least. TOSA has no product of
  // integers.
  const bool in_pairs = IsFloat(x.type()) ? c.use.width == Use::Width::kPhase : kOp == Op::kMul;
  x = in_pairs ? Accumulate(x, axis, [](Value a, Value b) { return Apply(kOp, a, b); })
               : Cumulative(kOp, x, axis);
  return c.Flag("reverse") ? Reverse(x, axis) : x;
}

Values TopK(const Call& c) {
  const int64_t axis = c.Int("axis", -1);
  const Size k = c.opset < 10 ? c.Int("k") : c.OneSize(1);
  const Value x = MoveAxis(c[0], axis, -1);
  Require(k >= 0 && k <= x.dim(-1), "k is not within the axis");
  const bool largest = c.Flag("largest", true);
  const Value keys = Reshape(x, {Product(x.shape(), 0, x.rank() - 1), x.dim(-1)});
  const Value order = FirstPositions(keys, k, largest);
  const Value positions = MoveAxis(Reshape(order, With(x.shape(), x.rank() - 1, k)), -1, axis);
  return {TakeAlong(c[0], axis, positions), Cast(positions, kInt64)};
}

Value Hardmax(Value x, int64_t axis) {
  const Value all = Along(Iota(x.builder(), x.dim(axis)), x.Axis(axis), x.rank());
  return x.count() == 0 ? x : Cast(Equal(all, ArgMax(x, axis)), x.type());
}

// Before opset 13, all axes from the given one on count as one.
template <Value (*kNormalize)(Value, int64_t)>
Value OverRow(const Call& c) {
  const Value x = c[0];
  if (c.opset >= 13) return kNormalize(x, c.Int("axis", -1));
  const Shape rows =
      Join({Part(x.shape(), 0, x.Axis(c.Int("axis", 1))), {Product(x.shape(), x.Axis(c.Int("axis", 1)))}});
  return Reshape(kNormalize(Reshape(x, rows), -1), x.shape());
}

// clang-format off
constexpr Operator kRows[] = {
    {"ArgMax", ArgExtreme<false>},
    {"ArgMin", ArgExtreme<true>},
    {"CumProd", Scan<Op::kMul>, kGrowing},
    {"CumSum", Scan<Op::kAdd>, kGrowing},
    {"GlobalAveragePool", [](const Call& c) { return Average(c[0], Between(2, c[0].rank())); }, kRounded},
    {"GlobalMaxPool", [](const Call& c) { return Reduce(Op::kMaximum, c[0], Between(2, c[0].rank())); }, kCommon, kMove},
    {"Hardmax", OverRow<Hardmax>, kBounded},
    {"LogCumSumExp", [](const Call& c) { return Accumulate(c[0], c.Int("axis", 0), LogAddExp); }, kRounded},
    {"LogSoftmax", OverRow<LogSoftmax>, kRounded, kOther, {}, Role::kSoftmax},
    {"ReduceL1", OverAxes<SumAbs>, kGrowing},
    {"ReduceL2", OverAxes<Length>, kGrowing},
    {"ReduceLogSum", OverAxes<InFloats<LogSum>>, kRounded, kOther, {}, Role::kLogarithm},
    {"ReduceLogSumExp", OverAxes<InFloats<LogSumExp>>, kRounded},
    {"ReduceMax", OverAxes<Plain<Op::kMaximum>>, kCommon, kMove},
    {"ReduceMean", OverAxes<Average>, kRounded},
    {"ReduceMin", OverAxes<Plain<Op::kMinimum>>, kCommon, kMove},
    {"ReduceProd", OverAxes<Plain<Op::kMul>>, kGrowing},
    {"ReduceSum", OverAxes<Plain<Op::kAdd>>, kGrowing},
    {"ReduceSumSquare", OverAxes<SumSquare>, kGrowing},
    {"Softmax", OverRow<Softmax>, kBounded, kOther, {}, Role::kSoftmax},
    {"TopK", TopK},
};
// clang-format on

}  // namespace

Rows Reductions() { return kRows; }

}  // namespace tosavk::onnx::operators
