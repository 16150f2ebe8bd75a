// Operators that move elements by index.
#include "onnx/algebra/affine.h"
#include "onnx/algebra/words.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value GatherAxis(const Call& c) {
  const int64_t axis = c.Int("axis", 0);
  return Take(c[0], axis, Positions(c[1], c[0].dim(axis)));
}

Value GatherElements(const Call& c) {
  const int64_t axis = c.Int("axis", 0);
  return TakeAlong(c[0], axis, Positions(c[1], c[0].dim(axis)));
}

// The row that each tuple names among those of these sizes, if the tuples follow from ranges and are all
// inside.
Value RowsOfRanges(Value indices, const Shape& sizes) {
  if (indices.known() || !indices.builder().env()) return {};
  const Shape shape = Part(indices.shape(), 0, indices.rank() - 1);
  Affine row{0, Shape(shape.size(), 0)};
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const std::optional<Affine> coordinate = AffineOf(Pick(indices, -1, i));
    if (!coordinate || !IsInside(*coordinate, shape, sizes[i])) return {};
    row.start = row.start * sizes[i] + coordinate->start;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      row.steps[axis] = row.steps[axis] * sizes[i] + coordinate->steps[axis];
  }
  return FromAffine(indices.builder(), row, shape);
}

// `x` as [N, K, C], and the row of K that each tuple on the last axis of `indices` names, as [N, W].
std::pair<Value, Value> AsRows(Value x, Value indices, int64_t batch_axes) {
  const int64_t end = batch_axes + indices.dim(-1).Pin();
  const Size batch = Product(x.shape(), 0, batch_axes);
  Require(batch_axes >= 0 && batch_axes < indices.rank() && end <= x.rank(),
          "the indices do not fit the data");
  const Value of_ranges = RowsOfRanges(indices, Part(x.shape(), batch_axes, end));
  Value row =
      of_ranges ? of_ranges : Fill(x.builder(), kInt32, Part(indices.shape(), 0, indices.rank() - 1), 0);
  for (int64_t axis = batch_axes; axis < end && !of_ranges; ++axis) {
    const Size size = x.dim(axis), rows = Product(x.shape(), batch_axes, axis);
    const Value position = Positions(Pick(indices, -1, axis - batch_axes), size);
    // Outside on one axis is outside the whole, and never in the next row.
    row = axis == batch_axes
              ? position
              : Select(IsInside(row, rows) & IsInside(position, size), row * size + position, -1);
  }
  return {Reshape(x, {batch, Product(x.shape(), batch_axes, end), Product(x.shape(), end)}),
          Reshape(row, {batch, Product(row.shape(), batch_axes)})};
}

Value GatherNd(const Call& c) {
  const int64_t batch_axes = c.Int("batch_dims", 0);
  const auto [rows, positions] = AsRows(c[0], c[1], batch_axes);
  return Reshape(Gather(rows, positions), Join({Part(c[1].shape(), 0, c[1].rank() - 1),
                                                Part(c[0].shape(), batch_axes + c[1].dim(-1).Pin())}));
}

// Whether each axis of a list of tuples is alone in moving one of their coordinates, so that none repeats.
bool IsGrid(Value indices) {
  if (indices.known() || !indices.builder().env()) return false;
  Shape unmoved = Part(indices.shape(), 0, indices.rank() - 1);
  for (int64_t i = 0; i < indices.dim(-1); ++i) {
    const std::optional<Affine> affine = AffineOf(Pick(indices, -1, i));
    const auto moves = [](const Size& step) { return !Same(step, 0); };
    if (!affine || std::ranges::count_if(affine->steps, moves) != 1) continue;
    const auto step = std::ranges::find_if(affine->steps, moves);
    // A negative coordinate counts from the end, and may meet a positive one.
    if (affine->start >= 0 && *step > 0) unmoved[step - affine->steps.begin()] = 1;
  }
  return Same(Product(unmoved), 1);
}

// Sums are kept in FP32.
Value ScatterReducing(const Call& c, Value values, Value positions, Value updates,
                      bool are_distinct = false) {
  const auto scatter = are_distinct ? ScatterDistinct : Scatter;
  const std::string_view reduction = c.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "none") return scatter(values, positions, updates, std::nullopt);
  const bool is_bool = values.type() == kBool;
  Op op = is_bool ? Op::kMaximum : Op::kAdd;
  if (reduction == "mul") op = is_bool ? Op::kMinimum : Op::kMul;
  if (reduction == "max") op = Op::kMaximum;
  if (reduction == "min") op = Op::kMinimum;
  if (reduction != "mean") return Cast(scatter(Widen(values), positions, Widen(updates), op), values.type());
  if (!IsFloat(values.type())) Unsupported("the mean of integers is not supported");
  const auto ones = [&](Value like) { return Fill(c.b, kFp32, With(like.shape(), 2, 1), 1); };
  const Value terms = scatter(ones(values), positions, ones(updates), op);
  return Cast(scatter(Widen(values), positions, Widen(updates), op) / terms, values.type());
}

Value ScatterNd(const Call& c) {
  const auto [rows, positions] = AsRows(c[0], c[1], 0);
  return Reshape(
      ScatterReducing(c, rows, positions, Reshape(c[2], {1, positions.dim(1), rows.dim(2)}), IsGrid(c[1])),
      c[0].shape());
}

// Each row along the axis is scattered on its own. Indices may cover only a corner of the other axes.
Value ScatterRows(const Call& c, Value x, Value positions, Value updates) {
  for (int64_t axis = 0; axis + 1 < x.rank(); ++axis) {
    const Size covered = positions.dim(axis);
    if (covered == x.dim(axis)) continue;
    const Value corner = ScatterRows(c, Slice(x, axis, 0, covered), positions, updates);
    return Concat({corner, Slice(x, axis, covered, x.dim(axis) - covered)}, axis);
  }
  const Size rows = Product(x.shape(), 0, x.rank() - 1), count = positions.dim(-1);
  return Reshape(ScatterReducing(c, Reshape(x, {rows, x.dim(-1), 1}), Reshape(positions, {rows, count}),
                                 Reshape(updates, {rows, count, 1})),
                 x.shape());
}

// Whether the indices were expanded along all axes from `first` on.
bool RepeatFrom(Value indices, int64_t first) {
  if (indices.on_host()) return false;
  if (Is64Bit(indices.type()))
    return RepeatFrom(LowWord(indices), first) && (!IsWide(indices) || RepeatFrom(HighWord(indices), first));
  Builder& b = indices.builder();
  const tosa::Operator* op = b.Producer(indices);
  return op && op->op == Op::kTile && Same(b.EmittedShape(indices), indices.shape()) &&
         Same(Product(b.Operand(*op, 0).shape(), first), 1);
}

Value ScatterElements(const Call& c) {
  const int64_t axis = c[0].Axis(c.Int("axis", 0));
  Require(c[1].rank() == c[0].rank() && c[1].shape() == c[2].shape(),
          "the indices and updates do not fit the data");
  // PyTorch scatters whole rows so, and they need only one sort.
  if (RepeatFrom(c[1], axis + 1) && With(c[0].shape(), axis, c[1].dim(axis)) == c[1].shape()) {
    const Size outer = Product(c[0].shape(), 0, axis), inner = Product(c[0].shape(), axis + 1);
    const Shape updates = {outer, c[1].dim(axis), inner};
    const Value rows = Positions(Pick(Reshape(c[1], updates), 2, 0), c[0].dim(axis));
    return Reshape(
        ScatterReducing(c, Reshape(c[0], With(updates, 1, c[0].dim(axis))), rows, Reshape(c[2], updates)),
        c[0].shape());
  }
  const Value positions = MoveAxis(Positions(c[1], c[0].dim(axis)), axis, -1);
  return MoveAxis(ScatterRows(c, MoveAxis(c[0], axis, -1), positions, MoveAxis(c[2], axis, -1)), -1, axis);
}

Value TensorScatter(const Call& c) {
  const int64_t axis = c[0].Axis(c.Int("axis", -2));
  const Size size = c[0].dim(axis), count = c[1].dim(axis);
  Require(axis > 0 && count <= size, "the update does not fit the cache");
  const Shape outer = Part(c[0].shape(), 0, axis);
  const bool wraps = c.Choice("mode", {"linear", "circular"}) == "circular";
  const auto wrapped = [&](Value x) { return wraps ? Modulo(x, Scalar(c.b, x.type(), size)) : x; };
  Value positions = Iota(c.b, count);
  if (c.Has(2)) positions = wrapped(positions + Along(Clamp(Saturate(wrapped(c[2])), -1, size), 0, axis + 1));
  const Size rows = Product(outer), inner = Product(c[0].shape(), axis + 1);
  return Reshape(ScatterDistinct(Reshape(c[0], {rows, size, inner}),
                                 Reshape(Expand(positions, Join({outer, {count}})), {rows, count}),
                                 Reshape(c[1], {rows, count, inner})),
                 c[0].shape());
}

// (data, positions, updates) along `axis`. No position may repeat, so it is one SCATTER, which can be done in
// place.
Value Put(const Call& c) {
  const Value x = c[0];
  const int64_t axis = x.Axis(c.Int("axis"));
  const Size size = x.dim(axis), count = c[1].count();
  const Size rows = Product(x.shape(), 0, axis), inner = Product(x.shape(), axis + 1);
  const Value positions = Expand(Reshape(Positions(c[1], size), {count}), {rows, count});
  const Value updates = Expand(Cast(c[2], x.type()), With(x.shape(), axis, count));
  return Reshape(
      ScatterDistinct(Reshape(x, {rows, size, inner}), positions, Reshape(updates, {rows, count, inner})),
      x.shape());
}

Value OneHot(const Call& c) {
  const Size depth = c.OneSize(1);
  const int64_t rank = c[0].rank() + 1;
  const Value indices = Unsqueeze(Saturate(c[0]), c.Int("axis", -1));
  const Value classes = Along(Iota(c.b, depth), indices.Axis(c.Int("axis", -1)), rank);
  const Value is_hot = Equal(indices, classes);
  return Select(c.opset < 11 ? is_hot : is_hot | Equal(indices, classes - depth), Pick(c[2], 0, 1),
                Pick(c[2], 0, 0));
}

Value ReverseSequence(const Call& c) {
  const Value x = c[0];
  const int64_t time = x.Axis(c.Int("time_axis", 0));
  const Value lengths = Along(Lengths(c[1], x.dim(time)), x.Axis(c.Int("batch_axis", 1)), x.rank());
  const Value steps = Along(Iota(c.b, x.dim(time)), time, x.rank());
  return TakeAlong(x, time, Expand(Select(steps < lengths, lengths - 1 - steps, steps), x.shape()));
}

// clang-format off
constexpr Operator kRows[] = {
    {"Gather", GatherAxis, kCommon, kMove},
    {"GatherElements", GatherElements, kCommon, kMove},
    {"GatherND", GatherNd, kCommon, kMove},
    {"OneHot", OneHot},
    {"ReverseSequence", ReverseSequence, kCommon, kMove},
    {"Scatter", ScatterElements, kCommon, kIndexed},
    {"ScatterElements", ScatterElements, kCommon, kIndexed, "`mean` only of floats"},
    {"ScatterND", ScatterNd, kCommon, kIndexed, "`mean` only of floats"},
    {"TensorScatter", TensorScatter, kCommon},
    {"tosavk.Put", Put, kAsGiven, kIndexed, "What `export` makes of an indexed write in a module with state"},
};
// clang-format on

}  // namespace

Rows Indexing() { return kRows; }

}  // namespace tosavk::onnx::operators
