#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "onnx/algebra/host_bytes.h"
#include "onnx/algebra/strides.h"
#include "onnx/algebra/symbolic.h"
#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

// What level 8K of TOSA allows, which is all that some backends take.
constexpr size_t kMaxConcatOperands = 64;

bool Folds(Value x, const Shape& shape) {
  const Size count = CheckedCount(shape);
  if (x.symbolic() && !AlwaysAtMost(count, kMaxSymbolic) && x.type() != DType::kFp64) return false;
  return count == 0 || (x.on_host() && x.builder().IsSmall(x.type(), count));
}

// The elements of `x` in the order of the walk that `start` makes from its sizes.
Value Rearranged(Value x, const Shape& shape, const std::function<StridedWalk(const Integers&)>& start) {
  Builder& b = x.builder();
  const int64_t count = CheckedCount(shape).Pin();
  if (count == 0) return b.Empty(x.type(), shape);
  StridedWalk walk = start(Pin(x.shape()));
  if (x.symbolic()) return b.Generate(x.type(), shape, [&](int64_t) { return x.At(walk.Next()); });
  b.Spend(count);
  const size_t width = ElementBytes(x.type());
  const std::span<const std::byte> from = HostBytes(x);
  std::vector<std::byte> bytes(count * width);
  for (int64_t i = 0; i < count; ++i) std::memcpy(&bytes[i * width], &from[walk.Next() * width], width);
  return b.Known(x.type(), shape, Blob::Own(std::move(bytes)));
}

Value JoinedOnHost(const Values& operands, const Shape& shape, int64_t axis) {
  Builder& b = operands[0].builder();
  const bool is_known = std::ranges::all_of(operands, &Value::known);
  if (is_known) b.Spend(Product(shape).Pin());
  const int64_t rows = Product(shape, 0, axis).Pin();
  std::vector<std::byte> bytes;
  std::vector<Number> elements;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Value operand : operands) {
      const int64_t length = operand.count().Pin() / rows;
      if (is_known) {
        const size_t size = length * ElementBytes(operand.type());
        const auto part = HostBytes(operand).subspan(row * size, size);
        bytes.insert(bytes.end(), part.begin(), part.end());
      } else {
        for (int64_t i = 0; i < length; ++i) elements.push_back(operand.At(row * length + i));
      }
    }
  }
  if (is_known) return b.Known(operands[0].type(), shape, Blob::Own(std::move(bytes)));
  return b.Generate(operands[0].type(), shape, [&](int64_t i) { return elements[i]; });
}

// Rows of `step` elements, of which one column is kept. If the class leaves open whether the last row is
// whole, it is always cut and padded.
Value SliceStrided(Value x, int64_t axis, const Size& start, const Size& count, const Size& step) {
  const Shape rows = Join({Part(x.shape(), 0, axis), {count, step}, Part(x.shape(), axis + 1)});
  const Size spare = x.dim(axis) - count * step;
  if (!spare.IsFixed() && !AlwaysAtMost(start, spare))
    return Pick(Reshape(Pad(Slice(x, axis, start, (count - 1) * step + 1), axis, 0, step - 1, 0), rows),
                axis + 1, 0);
  x = Pad(x, axis, 0, AtLeast(-spare, 0), 0);
  const Size base = AtMost(start, AtLeast(spare, 0));
  return Pick(Reshape(Slice(x, axis, base, count * step), rows), axis + 1, start - base);
}

}  // namespace

Shape Broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (size_t i = 0, axis = shape.size() - shorter.size(); i < shorter.size(); ++i, ++axis) {
    // Equal sizes come before one that happens to be 1, which would split their class there.
    if (Same(shorter[i], 1) || (!Same(shape[axis], 1) && (shorter[i] == shape[axis] || shorter[i] == 1)))
      continue;
    if (shape[axis] != 1)
      Invalid("the shapes {} and {} do not broadcast", tosa::ShapeText(a), tosa::ShapeText(b));
    shape[axis] = shorter[i];
  }
  return shape;
}

Value Reshape(Value x, const Shape& shape) {
  if (Same(x.shape(), shape)) return x;
  if (CheckedCount(shape) != x.count())
    Invalid("{} cannot take the shape {}", x.Describe(), tosa::ShapeText(shape));
  Value::State state = x.state();
  state.shape = shape;
  state.quantized = nullptr;
  return x.builder().Add(std::move(state));
}

Value Lift(Value x, int64_t rank) {
  return Reshape(x, Join({Shape(std::max<int64_t>(rank - x.rank(), 0), 1), x.shape()}));
}

Value Along(Value list, int64_t axis, int64_t rank) {
  return Reshape(list, With(Shape(rank, 1), axis, list.count()));
}

Value Squeeze(Value x, int64_t axis) {
  axis = x.Axis(axis);
  return Reshape(x, Join({Part(x.shape(), 0, axis), Part(x.shape(), axis + 1)}));
}

Value Unsqueeze(Value x, int64_t axis) {
  axis = Lift(x, x.rank() + 1).Axis(axis);
  return Reshape(x, Join({Part(x.shape(), 0, axis), {1}, Part(x.shape(), axis)}));
}

Value Transpose(Value x, const Integers& order) {
  if (!std::ranges::is_permutation(order, Between(0, x.rank())))
    Invalid("{} is no order for the axes of {}", tosa::ShapeText(SizesOf(order)), x.Describe());
  Shape shape;
  Integers moved;
  for (const int64_t axis : order) {
    shape.push_back(x.dim(axis));
    if (!Same(x.dim(axis), 1)) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved)) return Reshape(x, shape);
  if (Folds(x, shape)) {
    return Rearranged(x, shape, [&](const Integers& sizes) {
      const Integers dense = DenseStrides(sizes);
      Integers strides;
      for (const int64_t axis : order) strides.push_back(dense[axis]);
      return StridedWalk(Pin(shape), strides);
    });
  }
  return EmitMove(Op::kTranspose, x.type(), {x}, {.perms = {order.begin(), order.end()}});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  Integers order = Between(0, x.rank());
  order.erase(order.begin() + x.Axis(from));
  order.insert(order.begin() + x.Axis(to), x.Axis(from));
  return Transpose(x, order);
}

Value Expand(Value x, const Shape& shape) {
  if (Broadcast(x.shape(), shape) != shape)
    Invalid("{} does not broadcast to {}", x.Describe(), tosa::ShapeText(shape));
  x = Lift(x, std::ssize(shape));
  Shape multiples = shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!Same(x.dim(axis), 1) && x.dim(axis) == shape[axis]) multiples[axis] = 1;
  }
  if (Same(multiples, Shape(shape.size(), 1))) return x;
  if (Folds(x, shape)) {
    return Rearranged(x, shape, [&](const Integers& sizes) {
      return StridedWalk(Pin(shape), BroadcastStrides(sizes, shape.size()));
    });
  }
  return EmitMove(Op::kTile, x.type(), {x, x.builder().Sizes(multiples)});
}

Value Fill(Builder& builder, DType type, const Shape& shape, Number number) {
  return Expand(Scalar(builder, type, number), shape);
}

Value IotaOnDevice(Builder& builder, const Size& count) {
  return Within(builder.Iota(count), {0, IntervalOf(count).high - 1});
}

Value Iota(Builder& builder, const Size& count) {
  if (!count.IsFixed() && count > 0) return IotaOnDevice(builder, count);
  if (!count.IsFixed()) return Iota(builder, Guarded(count));
  if (builder.IsSmall(DType::kInt32, count))
    return builder.Generate(DType::kInt32, {count}, [](int64_t i) { return i; });
  constexpr int64_t kRow = 1 << 15;
  const Value table = Unsqueeze(Iota(builder, CeilDiv(count, kRow)), 1) * kRow + Iota(builder, kRow);
  return Slice(Reshape(table, {table.count()}), 0, 0, count);
}

Value Slice(Value x, int64_t axis, const Size& start, const Size& count, Size step) {
  axis = x.Axis(axis);
  const Shape shape = With(x.shape(), axis, count);
  Builder& b = x.builder();
  if (CheckedCount(shape) == 0) return b.Empty(x.type(), shape);
  if (Same(count, 1)) step = 1;
  const Size size = x.dim(axis), last = start + (count - 1) * step;
  if ((step < 0 ? last : start) < 0 || (step < 0 ? start : last) >= size)
    Invalid("axis {} of {} has no positions from {} to {}", axis, x.Describe(), start, last);
  if (Same(step, 1) && Same(count, size)) return x;
  if (Folds(x, shape) && (start.IsFixed() || x.type() == DType::kFp64)) {
    return Rearranged(x, shape, [&](const Integers& sizes) {
      Integers strides = DenseStrides(sizes);
      const int64_t offset = start.Pin() * strides[axis];
      strides[axis] *= step.Pin();
      return StridedWalk(Pin(shape), strides, offset);
    });
  }
  if (step < 0)
    return EmitMove(Op::kReverse, x.type(), {Slice(x, axis, last, count, -step)},
                    {.axis = static_cast<int32_t>(axis)});
  if (step > 1) return SliceStrided(x, axis, start, count, step);
  return EmitMove(Op::kSlice, x.type(), {x, b.Sizes(With(Shape(x.rank(), 0), axis, start)), b.Sizes(shape)});
}

Value Pick(Value x, int64_t axis, const Size& position) { return Squeeze(Slice(x, axis, position, 1), axis); }

Value Reverse(Value x, int64_t axis) { return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value Concat(const Values& all, int64_t axis) {
  Require(!all.empty(), "there is nothing to join");
  // Exporters give an empty list for an empty tensor of any shape.
  const Value model = std::ranges::max(all, {}, &Value::rank);
  axis = model.Axis(axis);
  const bool widens = std::ranges::contains(all, DType::kFp32, &Value::type);
  const DType type = widens ? DType::kFp32 : model.type();
  Shape shape = With(model.shape(), axis, 0);
  Values operands;
  for (Value operand : all) {
    if (operand.rank() == 1 && operand.count() == 0) continue;
    if (widens) operand = Widen(operand);
    if (operand.type() != type || operand.rank() != model.rank() ||
        With(operand.shape(), axis, shape[axis]) != shape)
      Invalid("{} and {} cannot be joined along axis {}", model.Describe(), operand.Describe(), axis);
    shape[axis] += operand.dim(axis);
    if (operand.count() > 0) operands.push_back(operand);
  }
  Builder& b = model.builder();
  if (operands.empty()) return b.Empty(type, shape);
  if (operands.size() == 1) return operands[0];
  if (std::ranges::all_of(operands, [&](Value operand) { return Folds(operand, shape); }))
    return JoinedOnHost(operands, shape, axis);
  if (operands.size() <= kMaxConcatOperands)
    return EmitMove(Op::kConcat, type, operands, {.axis = static_cast<int32_t>(axis)});
  Values groups;
  for (size_t first = 0; first < operands.size(); first += kMaxConcatOperands) {
    const auto group =
        std::span(operands).subspan(first, std::min(kMaxConcatOperands, operands.size() - first));
    groups.push_back(Concat({group.begin(), group.end()}, axis));
  }
  return Concat(groups, axis);
}

Value Stack(const Values& pieces, int64_t axis) {
  Values lifted;
  for (const Value piece : pieces) lifted.push_back(Unsqueeze(piece, axis));
  return Concat(lifted, axis);
}

Value Pad(Value x, int64_t axis, Size before, Size after, Term fill_term) {
  axis = x.Axis(axis);
  const Size front = before >= 0 ? 0 : -before, back = after >= 0 ? 0 : -after;
  const Value fill = Reshape(Cast(fill_term.Beside(x), x.type()), {1});
  if (front + back >= x.dim(axis)) return Expand(fill, With(x.shape(), axis, x.dim(axis) + before + after));
  x = Slice(x, axis, front, x.dim(axis) - front - back);
  before += front;
  after += back;
  if (Same(before, 0) && Same(after, 0)) return x;
  // TOSA pads only with a constant.
  if (!fill.known() || Folds(x, With(x.shape(), axis, x.dim(axis) + before + after)))
    return Concat(
        {Expand(fill, With(x.shape(), axis, before)), x, Expand(fill, With(x.shape(), axis, after))}, axis);
  const Shape amounts = With(With(Shape(2 * x.rank(), 0), 2 * axis, before), 2 * axis + 1, after);
  return EmitMove(Op::kPad, x.type(), {x, x.builder().Sizes(amounts), fill});
}

Value Repeat(Value x, int64_t axis, const Size& times) {
  axis = x.Axis(axis);
  const Value rows = Unsqueeze(x, axis + 1);
  return Reshape(Expand(rows, With(rows.shape(), axis + 1, times)),
                 With(x.shape(), axis, x.dim(axis) * times));
}

}  // namespace tosavk::onnx
