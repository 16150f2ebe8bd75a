// Pools, and their inverses.
#include "base/arithmetic.h"
#include "onnx/operators/window.h"
#include "onnx/quantized.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// `whole` has the further padding that `ceil_mode` implies, which no average counts.
struct Pool {
  Window given, whole;
};

Pool PoolOf(const Call& c) {
  const Shape sizes = Part(c[0].shape(), 2);
  const Window given = WindowOver(c, c.Ints("kernel_shape"), sizes);
  Window whole = given;
  const bool rounds_up = c.Flag("ceil_mode") && (AutoPad(c) == "NOTSET" || AutoPad(c).empty());
  for (size_t i = 0; i < sizes.size() && rounds_up; ++i) {
    const Size room = sizes[i] + given.before[i] + given.after[i] - given.Span(i);
    // Where windows may stop short of the end, one amount serves every remainder.
    if (!(room % given.stride[i]).IsFixed() && given.after[i] < given.Span(i) && room >= 0) {
      whole.after[i] = AtMost(given.after[i] + given.stride[i] - 1, given.Span(i) - 1);
      continue;
    }
    Size last = room < 0 ? 0 : RoundUp(room, given.stride[i]);
    // A window may not start in the padding at the end.
    if (last >= sizes[i] + given.before[i]) last -= given.stride[i];
    whole.after[i] += last - room;
  }
  return {given, whole};
}

// TOSA's own pool, if it has one for this window. Its average leaves padding out.
Value EmitPool(Op op, Value x, Window window) {
  if (x.rank() == 3) {
    for (Integers* list : {&window.kernel, &window.stride, &window.dilation}) list->insert(list->begin(), 1);
    for (Shape* list : {&window.before, &window.after}) list->insert(list->begin(), 0);
    const Value pooled = EmitPool(op, Unsqueeze(x, 2), window);
    return pooled ? Squeeze(pooled, 2) : pooled;
  }
  if (x.rank() != 4 || x.count() == 0 || x.known() ||
      !(IsFloat(x.type()) || (x.type() == kInt8 && op == Op::kMaxPool2d)))
    return {};
  x = MoveAxis(x, 1, -1);
  tosa::Attributes attributes{.acc_type = kFp32};
  for (size_t i = 0; i < 2; ++i) {
    if (window.Span(i) != window.kernel[i] || window.before[i] >= window.kernel[i] ||
        window.after[i] >= window.kernel[i])
      return {};
    // An attribute cannot vary within the class.
    if (op == Op::kMaxPool2d && !(window.before[i].IsFixed() && window.after[i].IsFixed())) {
      x = Pad(x, static_cast<int64_t>(i) + 1, std::exchange(window.before[i], 0),
              std::exchange(window.after[i], 0), Lowest(x.type()));
    }
    TrimToWindows(x, window, i, static_cast<int64_t>(i) + 1);
    attributes.kernel.push_back(static_cast<int32_t>(window.kernel[i]));
    attributes.stride.push_back(static_cast<int32_t>(window.stride[i]));
    for (const Size& pad : {window.before[i], window.after[i]})
      attributes.pad.push_back(static_cast<int32_t>(Guarded(pad)));
  }
  Builder& b = x.builder();
  const Value zero = b.List({0}, x.type());
  return MoveAxis(b.Emit(op, x.type(), op == Op::kMaxPool2d ? Values{x} : Values{x, zero, zero}, attributes),
                  -1, 1);
}

// The position of each tap of each window along one axis, counted from the start of the padding.
Value TapsOf(Builder& b, const Window& window, size_t i, const Size& size) {
  return Unsqueeze(Iota(b, window.Count(i, size)), 1) * window.stride[i] +
         Iota(b, window.kernel[i]) * window.dilation[i];
}

// Windows are separable, so any pool can go an axis at a time.
Value SumWindows(Value x, const Window& window) {
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const Value taps = TapsOf(x.builder(), window, i, x.dim(axis));
    x = Squeeze(Sum(Take(Pad(x, axis, window.before[i], window.after[i], 0), axis, taps), {axis + 1}),
                axis + 1);
  }
  return x;
}

// A tap in the padding is replaced by the window's first real one, which changes no maximum. `indices`
// follows the winners.
Value MaxOfWindows(Value x, const Window& window, Value* indices) {
  for (size_t i = window.kernel.size(); i-- > 0;) {
    const int64_t axis = static_cast<int64_t>(i) + 2;
    const Size size = x.dim(axis);
    const Value all = TapsOf(x.builder(), window, i, size) - window.before[i],
                is_real = (all >= 0) & (all < size);
    const Value first = Reduce(Op::kMinimum, Select(is_real, all, size), {1});
    if (first.known() && !(first < size).IsAll(1)) Unsupported("a window lies wholly in the padding");
    const Value taps = Select(is_real, all, first), windows = Take(x, axis, taps);
    if (indices)
      *indices =
          Squeeze(TakeAlong(Take(*indices, axis, taps), axis + 1, ArgMax(windows, axis + 1)), axis + 1);
    x = Squeeze(Reduce(Op::kMaximum, windows, {axis + 1}), axis + 1);
  }
  return x;
}

Values MaxPool(const Call& c) {
  const Value x = c[0];
  const Window window = PoolOf(c).whole;
  const Value native = EmitPool(Op::kMaxPool2d, ToSigned(x), window);
  const Value maxima = native ? FromSigned(native, x.type()) : MaxOfWindows(x, window, nullptr);
  if (!c.Wants(1)) return {maxima};
  Integers order = Between(0, x.rank());
  Shape stored;
  if (c.Flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  for (const int64_t axis : order) stored.push_back(x.dim(axis));
  Value indices = Transpose(Reshape(Iota(c.b, x.count()), stored), order);
  MaxOfWindows(x, window, &indices);
  return {maxima, Cast(indices, kInt64)};
}

Value AveragePool(const Call& c) {
  Value x = c[0], counted = Fill(c.b, kInt32, Join({{1, 1}, Part(x.shape(), 2)}), 1);
  const Pool pool = PoolOf(c);
  Require(IsFloat(x.type()), "it needs floats");
  Window uncounted = pool.whole;
  for (size_t i = 0; i < uncounted.kernel.size() && c.Flag("count_include_pad"); ++i) {
    const int64_t axis = static_cast<int64_t>(i) + 2;
    const Size after = AtMost(pool.given.after[i], pool.whole.after[i]);
    const auto passes = [&] {
      const Size size = c[0].dim(axis);
      return pool.whole.after[i] > after &&
             (pool.whole.Count(i, size) - 1) * pool.whole.stride[i] + pool.whole.Span(i) >
                 size + pool.given.before[i] + after;
    };
    if (pool.whole.dilation[i] > 1 && passes())
      Unsupported("ONNX and its runtimes disagree on how to count a dilated window that passes the padding");
    x = Pad(x, axis, pool.given.before[i], after, 0);
    counted = Pad(counted, axis, pool.given.before[i], after, 1);
    uncounted.before[i] = 0;
    uncounted.after[i] -= after;
  }
  if (const Value native = c[0].state().quantized ? Value() : EmitPool(Op::kAvgPool2d, x, uncounted))
    return native;
  const auto sum = [&](Value terms) { return SumWindows(terms, pool.whole); };
  const Value average = AverageQuantized(Widen(c[0]), sum, SumWindows(counted, uncounted));
  return Cast(average, x.type());
}

Value PowerSum(const Call& c, const std::function<Value(Value)>& sum) {
  const auto p = static_cast<double>(c.Int("p", 2));
  Require(p > 0, "p must be positive");
  return Pow(sum(Pow(Abs(c[0]), c.b.Scalar(c[0].type(), p))), c.b.Scalar(c[0].type(), 1 / p));
}

Value MaxUnpool(const Call& c) {
  const Value x = c[0];
  const Window window = GivenWindow(c, c.Ints("kernel_shape"));
  Shape shape = x.shape();
  for (size_t i = 0; i < window.kernel.size(); ++i)
    shape.at(i + 2) =
        (shape.at(i + 2) - 1) * window.stride[i] + window.kernel[i] - window.before[i] - window.after[i];
  if (c.Has(2)) shape = c.Sizes(2);
  const Size count = CheckedCount(shape);
  const Value positions = CheckedPositions(Reshape(Positions(c[1], count), x.shape()), count);
  const auto anywhere = [&] {
    const Value zeros = Fill(c.b, x.type(), {1, count, 1}, 0);
    return Values{
        Reshape(Scatter(zeros, Reshape(positions, {1, x.count()}), Reshape(x, {1, x.count(), 1})), shape)};
  };
  if (positions.on_host() || x.count() == 0 || window.kernel != window.stride ||
      std::ssize(shape) != x.rank() || !Same(Part(shape, 0, 2), Part(x.shape(), 0, 2)))
    return anywhere()[0];
  // The indices of a pool lie in their own windows. If all do, each result has one place to look, and no sort
  // is needed.
  const auto spread = [&](Value y) {
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      const Value own = (Iota(c.b, shape[axis]) + window.before.at(axis - 2)) / window.stride[axis - 2];
      y = Take(y, axis, Min(own, x.dim(axis) - 1));
    }
    return y;
  };
  const Value is_named = Equal(spread(positions), Reshape(Iota(c.b, count), shape));
  const Value named = Sum(Reshape(Cast(is_named, kInt32), {Product(shape, 0, 2), Product(shape, 2)}), {1});
  const Value all_are = Reduce(Op::kMinimum, Equal(named, Product(x.shape(), 2)), {0});
  return Branch(all_are, [&] { return Values{Select(is_named, spread(x), 0)}; }, anywhere)[0];
}

// Along each axis in turn, a position gathers from every tap that lands on it.
Value Col2Im(const Call& c) {
  const Shape image = c.Sizes(1), block = SizesOf(Pin(c.Sizes(2)));
  const auto axes = std::ssize(image);
  Require(block.size() == image.size(), "its image and its block differ in rank");
  const Window window = GivenWindow(c, Pin(block));
  Shape counts;
  Integers order = {0, 1};
  for (int64_t i = 0; i < axes; ++i) {
    counts.push_back(window.Count(i, image[i]));
    order.insert(order.end(), {2 + i, 2 + axes + i});
  }
  Value x =
      Transpose(Reshape(c[0], Join({{c[0].dim(0), c[0].dim(1) / Product(block)}, block, counts})), order);
  for (int64_t i = 0; i < axes; ++i) {
    const Size columns = block[i] * counts[i];
    const Value taps = Iota(c.b, block[i]);
    const Value starts = Unsqueeze(Iota(c.b, image[i]), 1) + window.before[i] - taps * window.dilation[i];
    const Value places = starts / window.stride[i];
    const Value lands = (starts >= 0) & Equal(places * window.stride[i], starts) & (places < counts[i]);
    const Value sources = Select(lands, taps * counts[i] + places, columns);
    x = Pad(Reshape(x, Join({Part(x.shape(), 0, i + 2), {columns}, Part(x.shape(), i + 4)})), i + 2, 0, 1, 0);
    x = Squeeze(Sum(Take(x, i + 2, sources), {i + 3}), i + 3);
  }
  return x;
}

// clang-format off
constexpr Operator kRows[] = {
    {"AveragePool", AveragePool, kCommon, kOther, "With dilation and `count_include_pad`, no window may pass the padding"},
    {"Col2Im", Col2Im, kRounded},
    {"GlobalLpPool", [](const Call& c) { return PowerSum(c, [](Value x) { return Sum(x, Between(2, x.rank())); }); }, kGrowing},
    {"LpPool", [](const Call& c) { return PowerSum(c, [&](Value x) { return SumWindows(x, PoolOf(c).whole); }); }, kGrowing},
    {"MaxPool", MaxPool, kCommon, kMove},
    {"MaxUnpool", MaxUnpool, kCommon},
};
// clang-format on

}  // namespace

Rows Pools() { return kRows; }

}  // namespace tosavk::onnx::operators
