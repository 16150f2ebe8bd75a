#include <algorithm>
#include <cstring>

#include "onnx/algebra/affine.h"
#include "onnx/algebra/host_bytes.h"
#include "onnx/algebra/symbolic.h"
#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

using enum DType;

void RequireIndex(const Number& index, const Size& least, const Size& size) {
  if (index.ToSize() < least || index.ToSize() >= size)
    Invalid("the index {} is outside an axis of size {}", index, size);
}

// The row of `values`, counted through its first two axes, that one of the known `positions` names.
int64_t RowAt(Value values, Value positions, int64_t index) {
  const Number position = positions.At(index);
  RequireIndex(position, 0, values.dim(1));
  return index / positions.dim(1).Pin() * values.dim(1).Pin() + position.ToSize().Pin();
}

// Calls `move` with the byte offset of each row of `values` that `positions` names, that of the row of the
// other tensor, and the bytes in a row.
void ForEachRow(Value values, Value positions, const std::function<void(size_t, size_t, size_t)>& move) {
  const size_t row = values.dim(2).Pin() * ElementBytes(values.type());
  for (int64_t i = 0; i < positions.count(); ++i) move(RowAt(values, positions, i) * row, i * row, row);
}

// Of the positions in order, if they are evenly spaced.
std::optional<Affine> EvenlySpaced(Value positions) {
  if (positions.count() == 0) return std::nullopt;
  if (!positions.known()) {
    const std::optional<Affine> affine = AffineOf(Reshape(positions, {positions.count()}));
    return affine && affine->steps[0].IsFixed() ? affine : std::nullopt;
  }
  const Number step = positions.count() > 1 ? positions.At(1) - positions.At(0) : 1;
  for (int64_t i = 2; i < positions.count(); ++i) {
    if (positions.At(i) - positions.At(i - 1) != step) return std::nullopt;
  }
  return step == 0 ? std::nullopt : std::optional(Affine{positions.At(0).ToSize(), {step.ToSize()}});
}

// A step of 0 repeats one position.
Value SliceOrRepeat(Value x, int64_t axis, const Size& start, const Size& count, const Size& step) {
  if (step != 0) return Slice(x, axis, start, count, step);
  return Expand(Slice(x, axis, start, 1), With(x.shape(), axis, count));
}

bool AreDistinct(Value positions) {
  if (AlwaysAtMost(positions.dim(1), 1)) return true;
  if (!positions.known()) {
    const std::optional<Affine> affine = AffineOf(positions);
    return affine && affine->steps[1] != 0;
  }
  const int64_t length = positions.dim(1).Pin(), count = positions.count().Pin();
  Integers row(length);
  positions.builder().Spend(count);
  for (int64_t first = 0; first < count; first += length) {
    for (int64_t i = 0; i < length; ++i) row[i] = static_cast<int64_t>(positions.At(first + i).Whole());
    std::ranges::sort(row);
    if (std::ranges::adjacent_find(row) != row.end()) return false;
  }
  return true;
}

}  // namespace

Value Positions(Value indices, const Size& size) {
  if (!IsInteger(indices.type())) Invalid("indices must be integers, not {}", indices.Describe());
  if (indices.known() && size.IsFixed()) {
    return indices.builder().Generate(kInt32, indices.shape(), [&](int64_t i) {
      const Number index = indices.At(i);
      RequireIndex(index, -size, size);
      return index < 0 ? index + size : index;
    });
  }
  if (indices.known() && indices.count() > 0 && indices.builder().IsSmall(kInt32, indices.count())) {
    RequireIndex(IntervalOf(indices).low, -size, size);
    RequireIndex(IntervalOf(indices).high, -size, size);
  }
  indices = Saturate(indices);
  return IntervalOf(indices).low >= 0 ? indices : Select(indices < 0, Min(indices, -1) + size, indices);
}

Value CheckedPositions(Value positions, const Size& size) {
  return Min(Max(Checked(positions, IsInside(positions, size), "an index is out of range"), 0), size - 1);
}

Value Lengths(Value lengths, const Size& size) {
  lengths = Saturate(lengths);
  return Checked(
      lengths, IsInside(lengths, size + 1),
      Format("a length is not from 0 to {}", size.IsFixed() ? size.Text() : "the size of its axis"));
}

Value Gather(Value values, Value positions) {
  Require(values.rank() == 3 && positions.rank() == 2 && values.dim(0) == positions.dim(0),
          "the indices do not fit the data");
  Builder& b = values.builder();
  const Shape shape = With(values.shape(), 1, positions.dim(1));
  const Size count = CheckedCount(shape);
  if (count == 0) return b.Empty(values.type(), shape);
  if (values.symbolic() && positions.known() && count <= kMaxSymbolic) {
    const int64_t row = values.dim(2).Pin();
    return b.Generate(values.type(), shape, [&](int64_t i) {
      return values.At(RowAt(values, positions, i / row) * row + i % row);
    });
  }
  if (values.known() && positions.known() && b.IsSmall(values.type(), count)) {
    b.Spend(count.Pin());
    std::vector<std::byte> bytes(count.Pin() * ElementBytes(values.type()));
    ForEachRow(values, positions, [&](size_t from, size_t to, size_t size) {
      std::memcpy(&bytes[to], &HostBytes(values)[from], size);
    });
    return b.Known(values.type(), shape, Blob::Own(std::move(bytes)));
  }
  if (const std::optional<Affine> affine = positions.known() ? std::nullopt : AffineOf(positions);
      affine && Same(affine->steps[0], 0) && affine->steps[1].IsFixed())
    return SliceOrRepeat(values, 1, affine->start, positions.dim(1), affine->steps[1]);
  if (Same(values.dim(1), 1) && Interval{0, 0}.Contains(IntervalOf(positions))) return Expand(values, shape);
  if (values.type() == kBool) return Cast(Gather(Cast(values, kInt8), positions), kBool);
  return EmitMove(Op::kGather, values.type(), {values, positions});
}

Value Take(Value x, int64_t axis, Value positions) {
  axis = x.Axis(axis);
  const Shape shape = Join({Part(x.shape(), 0, axis), positions.shape(), Part(x.shape(), axis + 1)});
  if (const std::optional<Affine> even = EvenlySpaced(positions))
    return Reshape(SliceOrRepeat(x, axis, even->start, positions.count(), even->steps[0]), shape);
  const Size outer = Product(x.shape(), 0, axis);
  const Value rows = Reshape(x, {outer, x.dim(axis), Product(x.shape(), axis + 1)});
  return Reshape(Gather(rows, Expand(Reshape(positions, {positions.count()}), {outer, positions.count()})),
                 shape);
}

Value TakeAlong(Value x, int64_t axis, Value positions) {
  Require(x.rank() == positions.rank(), "the indices and the data differ in rank");
  axis = x.Axis(axis);
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis) x = Slice(x, other, 0, positions.dim(other));
  }
  positions = MoveAxis(positions, axis, -1);
  const Size rows = Product(positions.shape(), 0, x.rank() - 1);
  const Value taken = Gather(Reshape(MoveAxis(x, axis, -1), {rows, x.dim(axis), 1}),
                             Reshape(positions, {rows, positions.dim(-1)}));
  return MoveAxis(Reshape(taken, positions.shape()), -1, axis);
}

Value ScatterDistinct(Value values, Value positions, Value updates, std::optional<Op> op) {
  if (op) updates = Apply(*op, Gather(values, positions), updates);
  Require(values.rank() == 3 && positions.rank() == 2 && values.dim(0) == positions.dim(0) &&
              updates.shape() == With(values.shape(), 1, positions.dim(1)),
          "the indices and updates do not fit the data");
  if (updates.count() == 0) return values;
  if (values.type() != updates.type()) {
    values = Widen(values);
    updates = Widen(updates);
    Require(values.type() == updates.type(), "the updates and the data differ in type");
  }
  Builder& b = values.builder();
  if (values.on_host() && positions.known() && updates.on_host() && !(values.known() && updates.known()) &&
      values.count() <= kMaxSymbolic) {
    std::map<int64_t, int64_t> sources;
    const int64_t row = values.dim(2).Pin();
    for (int64_t i = 0; i < updates.count(); ++i)
      sources[RowAt(values, positions, i / row) * row + i % row] = i;
    return b.Generate(values.type(), values.shape(),
                      [&](int64_t i) { return sources.contains(i) ? updates.At(sources[i]) : values.At(i); });
  }
  if (values.known() && positions.known() && updates.known() && b.IsSmall(values.type(), values.count())) {
    b.Spend((values.count() + updates.count()).Pin());
    const std::span<const std::byte> original = HostBytes(values);
    std::vector<std::byte> bytes(original.begin(), original.end());
    ForEachRow(values, positions, [&](size_t to, size_t from, size_t size) {
      std::memcpy(&bytes[to], &HostBytes(updates)[from], size);
    });
    return b.Known(values.type(), values.shape(), Blob::Own(std::move(bytes)));
  }
  if (values.type() == kBool)
    return Cast(ScatterDistinct(Cast(values, kInt8), positions, Cast(updates, kInt8)), kBool);
  return EmitMove(Op::kScatter, values.type(), {values, positions, updates});
}

// TOSA's SCATTER forbids a position to repeat. Sorting brings the updates of one position together, in
// their order. Each row then searches for the last of its own.
Value Scatter(Value values, Value positions, Value updates, std::optional<Op> op) {
  if (updates.count() == 0) return values;
  if (AreDistinct(positions) || values.count() == 0) return ScatterDistinct(values, positions, updates, op);
  const auto [sorted, order] = Sort(CheckedPositions(positions, values.dim(1)));
  const Value own = Iota(values.builder(), values.dim(1)), last = LastUpTo(sorted, own);
  const auto at_last = [&](Value x) { return Squeeze(Gather(Unsqueeze(x, 2), last), 2); };
  return Select(Unsqueeze(Equal(at_last(sorted), own), 2),
                op ? Apply(*op, values, ReduceSegments(*op, Gather(updates, order), sorted, last))
                   : Gather(updates, at_last(order)),
                values);
}

}  // namespace tosavk::onnx
