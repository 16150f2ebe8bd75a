// Operators that select as many elements as the data decide. Each marks them, moves their positions to the
// front of a list, and counts them. A second row takes over once the host knows the count.
#include "onnx/algebra/interval.h"
#include "onnx/algebra/strides.h"
#include "onnx/operators/suppression.h"
#include "onnx/scope.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// Positions, of which the first `count` are chosen.
struct Selection {
  Value count, positions;
};

// Of a list of bools. `places` says where each that is true goes, and those leave no gap.
Selection Placed(Value is_chosen, Value places) {
  Builder& b = is_chosen.builder();
  const Size size = is_chosen.count();
  if (size == 0) return {b.Scalar(kInt32, 0), b.Empty(kInt32, {0})};
  // No position may repeat in a scatter, so the others go to places of their own.
  const Value all = Iota(b, size), targets = Select(is_chosen, places, all + size);
  const Value moved = ScatterDistinct(Fill(b, kInt32, {1, 2 * size, 1}, 0), Reshape(targets, {1, size}),
                                      Reshape(all, {1, size, 1}));
  return {Reshape(Sum(Cast(is_chosen, kInt32), {0}), {}), Slice(Reshape(moved, {2 * size}), 0, 0, size)};
}

// How many of a list of bools are true up to each, less one.
Value Ranks(Value is_chosen) {
  const Value ones = Cast(is_chosen, kInt32);
  return ones.count() == 0 ? ones : CumulativeSum(ones, 0) - 1;
}

// The flat positions of the elements that are not zero. The host finds them if they follow from sizes.
Selection WhereNonZero(const Call& c, size_t input) {
  const Value x = c.scope.Pinned(c[input]);
  if (!x.known()) {
    const Value flat = Reshape(x, {x.count()}), is_chosen = x.type() == kBool ? flat : ~Equal(flat, 0);
    return Placed(is_chosen, Ranks(is_chosen));
  }
  c.b.Spend(x.count().Pin());
  Shape positions;
  for (int64_t i = 0; i < x.count(); ++i) {
    if (x.At(i) != 0) positions.push_back(i);
  }
  return {c.b.Scalar(kInt32, positions.size()), c.b.List(positions, kInt32)};
}

// For a second row, whose inputs start with a `Selection`.
Value Chosen(const Call& c) { return Within(Slice(c[1], 0, 0, c.OneSize(0)), {0, INT32_MAX}); }

// An empty tensor, which brings a shape to a second row.
Value ShapeCarrier(Value x) { return x.builder().Empty(kInt8, Join({x.shape(), {0}})); }

// [rank, count]: the indices of the chosen positions, in the shape that the third input brings.
Value Indices(const Call& c) {
  Value flat = Chosen(c);
  const int64_t rank = c[2].rank() - 1;
  if (rank == 0 || flat.count() == 0) return c.b.Empty(kInt64, {rank, flat.count()});
  if (flat.known()) {
    const Integers shape = Pin(Part(c[2].shape(), 0, rank)), strides = DenseStrides(shape);
    const int64_t count = flat.count().Pin();
    return c.b.Generate(kInt64, {rank, count}, [&](int64_t i) {
      return flat.At(i % count).Whole() / strides[i / count] % shape[i / count];
    });
  }
  Values rows(rank);
  for (int64_t axis = rank - 1; axis > 0; --axis) {
    const Value outer = flat / c[2].dim(axis);
    rows[axis] = Within(flat - outer * c[2].dim(axis), {0, INT32_MAX});
    flat = outer;
  }
  rows[0] = flat;
  return Cast(Stack(rows, 0), kInt64);
}

Values NonZero(const Call& c) {
  static constexpr Operator kRest{"NonZero", Indices, kAsGiven, kIndexed};
  const auto [count, positions] = WhereNonZero(c, 0);
  return c.Resume(kRest, {count, positions, ShapeCarrier(c[0])});
}

Values Compress(const Call& c) {
  static constexpr Operator kRest{"Compress", [](const Call& rest) {
                                    const int64_t axis = rest.Int("axis", 0);
                                    return Take(rest[2], axis, Positions(Chosen(rest), rest[2].dim(axis)));
                                  }};
  const auto [count, positions] = WhereNonZero(c, 1);
  return c.Resume(kRest, {count, positions, c.Find("axis") ? c[0] : Reshape(c[0], {c[0].count()})});
}

// The list whose element at each of `order` is that of `values`.
Value Unsorted(Value values, Value order) {
  const Size size = order.count();
  const Value column = Reshape(values, {1, size, 1});
  return Reshape(ScatterDistinct(column, Reshape(order, {1, size}), column), {size});
}

Value SortedList(Value keys) {
  return Squeeze(SortedPositions(Unsqueeze(keys.type() == kBool ? Cast(keys, kInt8) : keys, 0), false), 0);
}

// After the `Selection` of where each run of equal slices starts: the tensor, the order that sorts its
// slices, and the run of each.
Values UniqueSlices(const Call& c) {
  const Value starts = Chosen(c), order = c[3];
  Value firsts = starts, runs = c[4], counts = starts;
  if (starts.count() > 0) {
    firsts = Take(order, 0, starts);
    const Value ends =
        Concat({Slice(starts, 0, 1, starts.count() - 1), c.b.List({order.count()}, kInt32)}, 0);
    counts = ends - starts;
  }
  if (starts.count() > 0 && !c.Flag("sorted", true)) {
    const Value by_first = SortedList(firsts);
    firsts = Take(firsts, 0, by_first);
    counts = Take(counts, 0, by_first);
    runs = Take(Unsorted(Iota(c.b, starts.count()), by_first), 0, runs);
  }
  return {Take(c[2], c.Int("axis", 0), firsts), Cast(firsts, kInt64), Cast(runs, kInt64),
          Cast(counts, kInt64)};
}

// Stable sorts by each column, from the last to the first, bring equal slices together.
Values Unique(const Call& c) {
  static constexpr Operator kRest{"Unique", UniqueSlices};
  const Value x = c.Find("axis") ? c[0] : Reshape(c[0], {c[0].count()});
  const Size size = x.dim(c.Int("axis", 0));
  Value order = Iota(c.b, size);
  if (size == 0) return c.Resume(kRest, {c.b.Scalar(kInt32, 0), order, x, order, order});
  const Value moved = MoveAxis(x, c.Int("axis", 0), 0),
              rows = Reshape(moved, {size, Product(moved.shape(), 1)});
  for (int64_t column = Guarded(rows.dim(1)) - 1; column >= 0; --column)
    order = Take(order, 0, SortedList(Take(Pick(rows, 1, column), 0, order)));
  const Value sorted = Take(rows, 0, order), all = Iota(c.b, size);
  const Value differences = Sum(Cast(~Equal(sorted, Take(sorted, 0, Max(all - 1, 0))), kInt32), {1});
  const Value starts_run = (Squeeze(differences, 1) > 0) | Equal(all, 0), runs = Ranks(starts_run);
  const auto [count, starts] = Placed(starts_run, runs);
  return c.Resume(kRest, {count, starts, x, order, Unsorted(runs, order)});
}

// [batch, boxes, 4]: the least of both coordinates, and then the greatest.
Value Corners(const Call& c) {
  const Value boxes = Widen(c[0]), first = Slice(boxes, 2, 0, 2), second = Slice(boxes, 2, 2, 2);
  if (c.Flag("center_point_box")) return Concat({first - second * 0.5, first + second * 0.5}, 2);
  return Concat({Min(first, second), Max(first, second)}, 2);
}

Values NonMaxSuppression(const Call& c) {
  static constexpr Operator kRest{"NonMaxSuppression",
                                  [](const Call& rest) { return Transpose(Indices(rest), {1, 0}); }};
  Require(c[0].rank() == 3 && c[1].rank() == 3 && c[0].dim(2) == 4 && c[0].dim(0) == c[1].dim(0) &&
              c[0].dim(1) == c[1].dim(2),
          "its boxes and scores do not fit together");
  const Shape& shape = c[1].shape();
  if (c[1].count() == 0 || !c.Has(2)) return {c.b.Empty(kInt64, {0, 3})};
  c.b.SetAccuracy(Accuracy::kNearest);
  const auto scalar = [&](size_t input) { return Reshape(Widen(c[input]), {}); };
  const Value corners = Corners(c), most = Saturate(scalar(2)),
              threshold = c.Has(3) ? scalar(3) : c.b.Scalar(kFp32, 0);
  const Value candidates = c.Has(4) ? Widen(c[1]) > scalar(4) : Fill(c.b, kBool, shape, 1);
  const Value rows = Suppress(corners, Widen(c[1]), candidates, most, threshold),
              counts = Sum(Cast(rows >= 0, kInt32), {1});
  const Value places = CumulativeSum(counts, 0) - counts + rows;
  const auto [count, positions] = Placed(Reshape(rows >= 0, {rows.count()}), Reshape(places, {rows.count()}));
  return c.Resume(kRest, {count, positions, ShapeCarrier(c[1])});
}

// clang-format off
constexpr Operator kRows[] = {
    {"Compress", Compress, kCommon, kMove, "In stages, unless the condition is constant"},
    {"NonMaxSuppression", NonMaxSuppression, kAsGiven, kStep, "In stages", Role::kTyped},
    {"NonZero", NonZero, kAsGiven, kIndexed, "In stages, unless of a constant"},
    {"Unique", Unique, kAsGiven, kOther, "In stages, unless of a constant"},
};
// clang-format on

}  // namespace

Rows Selections() { return kRows; }

}  // namespace tosavk::onnx::operators
