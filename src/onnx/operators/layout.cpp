// Operators that rearrange elements by their position.
#include "base/arithmetic.h"
#include "onnx/quantized.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Value ReshapeTo(const Call& c) {
  Shape shape = c.Sizes(1);
  for (size_t axis = 0; axis < shape.size() && !c.Flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = c[0].dim(static_cast<int64_t>(axis));
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = c[0].count() / AtLeast(CheckedCount(shape), 1);
  }
  return Reshape(c[0], shape);
}

Value Flatten(const Call& c) {
  const int64_t given = c.Int("axis", 1), axis = given == c[0].rank() ? given : c[0].Axis(given);
  return Reshape(c[0], {Product(c[0].shape(), 0, axis), Product(c[0].shape(), axis)});
}

Value SqueezeAxes(const Call& c) {
  Value x = c[0];
  const Integers axes = Axes(x, Pin(c.Sizes("axes", 1).value_or(Shape{})));
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? x.dim(axis) == 1 : std::ranges::contains(axes, axis)) x = Squeeze(x, axis);
  }
  return x;
}

Value UnsqueezeAxes(const Call& c) {
  Value x = c[0];
  const Integers axes = c.opset < 13 ? c.Ints("axes") : Pin(c.Sizes(1));
  for (const int64_t axis : Axes(Lift(x, x.rank() + std::ssize(axes)), axes)) x = Unsqueeze(x, axis);
  return x;
}

Value TransposeAxes(const Call& c) {
  Integers reversed = Between(0, c[0].rank());
  std::ranges::reverse(reversed);
  return TransposeQuantized(c[0], c.Ints("perm", reversed));
}

// Bounds may be any int64, since they are clamped.
Shape SliceBounds(const Call& c, std::string_view attribute, size_t input, Shape otherwise = {}) {
  if (c.opset < 10 && c.Find(attribute)) return SizesOf(c.Find(attribute)->integers);
  if (!c.Has(input)) return otherwise;
  const Value bounds = c.OnHost(input);
  Require(bounds.count() <= c[0].rank() && IsInteger(bounds.type()),
          "it needs an integer bound for each axis at most");
  constexpr int64_t kFar = int64_t{1} << 32;
  Shape numbers;
  for (int64_t i = 0; i < bounds.count(); ++i)
    numbers.push_back(AtLeast(AtMost(bounds.At(i).ToSize(), kFar), -kFar));
  return numbers;
}

Value SliceAxes(const Call& c) {
  Value x = c[0];
  const Shape starts = SliceBounds(c, "starts", 1), ends = SliceBounds(c, "ends", 2);
  const Integers axes = Pin(SliceBounds(c, "axes", 3, SizesOf(Between(0, std::ssize(starts)))));
  const Shape steps = SliceBounds(c, "steps", 4, Shape(starts.size(), 1));
  Axes(x, axes);
  for (size_t i = 0; i < starts.size(); ++i) {
    const Size size = x.dim(axes.at(i)), step = steps.at(i);
    Require(step != 0, "a step is zero");
    const auto place = [&](const Size& bound, const Size& low, const Size& high) {
      return AtLeast(AtMost(bound < 0 ? bound + size : bound, high), low);
    };
    const Size last = step > 0 ? size : size - 1;
    const Size start = place(starts[i], 0, last), end = place(ends.at(i), step > 0 ? 0 : -1, last);
    const Size length = size == 0 ? 0 : AtLeast(step > 0 ? end - start : start - end, 0);
    x = Slice(x, axes[i], start, CeilDiv(length, step > 0 ? step : -step), step);
  }
  return x;
}

Values Split(const Call& c) {
  const int64_t axis = c.Int("axis", 0), parts = std::ssize(c.node.outputs);
  const Size size = c[0].dim(axis);
  Shape sizes = c.Sizes("split", 1).value_or(Shape{});
  Size left = size;
  for (int64_t part = 0, is_even = sizes.empty(); is_even && part < parts; ++part)
    left -= sizes.emplace_back(part + 1 < parts ? AtMost(CeilDiv(size, parts), left) : left);
  Values pieces;
  Size start = 0;
  for (const Size& length : sizes)
    pieces.push_back(Slice(c[0], axis, std::exchange(start, start + length), length));
  Require(start == size, "the parts do not add up to the axis");
  return pieces;
}

Value Tile(const Call& c) {
  Value x = c[0];
  const Shape repeats = c.Sizes(1);
  Require(std::ssize(repeats) == x.rank(), "it needs one count for each axis");
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = Reshape(Repeat(Unsqueeze(x, axis), axis, repeats[axis]),
                With(x.shape(), axis, x.dim(axis) * repeats[axis]));
  return x;
}

Value PadFromItself(Value x, int64_t axis, Size before, Size after, std::string_view mode) {
  x = Pad(x, axis, before >= 0 ? 0 : before, after >= 0 ? 0 : after, 0);
  before = AtLeast(before, 0);
  after = AtLeast(after, 0);
  if (Same(before + after, 0)) return x;
  const Size size = x.dim(axis);
  Require(size > 0 || before + after == 0, "an empty axis has nothing to pad with");
  const Size period = mode == "wrap" ? size : AtLeast(2 * size - 2, 1);
  Builder& b = x.builder();
  if (!before.IsFixed() || !after.IsFixed()) {
    // One gather serves borders that may be empty.
    const Value all = Iota(b, before + size + after) - before;
    if (mode == "edge") return Take(x, axis, Clamp(all, 0, size - 1));
    const Value phase = Modulo(all, b.Scalar(kInt32, period));
    return Take(x, axis, Select(phase < size, phase, period - phase));
  }
  const auto border = [&](const Size& first, const Size& count) {
    // One that is shorter than the axis is a slice of it.
    if (!size.IsFixed() && count > 0 && (mode == "edge" || count < size)) {
      const bool is_front = first < 0;
      if (mode == "edge")
        return Expand(Slice(x, axis, is_front ? 0 : size - 1, 1), With(x.shape(), x.Axis(axis), count));
      if (mode == "wrap") return Slice(x, axis, is_front ? size - count : 0, count);
      return Slice(x, axis, is_front ? count : size - 2, count, -1);
    }
    return Take(x, axis, b.Generate(kInt32, {count}, [&](int64_t i) -> Number {
      const int64_t at = first.Pin() + i, length = size.Pin(), cycle = period.Pin();
      if (mode == "edge") return std::clamp<int64_t>(at, 0, length - 1);
      const int64_t phase = (at % cycle + cycle) % cycle;
      return phase < length ? phase : cycle - phase;
    }));
  };
  return Concat({border(-before, before), x, border(size, after)}, axis);
}

Value PadAxes(const Call& c) {
  const Shape pads = c.opset < 11 ? SizesOf(c.Ints("pads")) : c.Sizes(1);
  const Integers axes = c.Has(3) ? Pin(c.Sizes(3)) : Between(0, c[0].rank());
  Require(pads.size() == 2 * Axes(c[0], axes).size(), "it needs two amounts for each axis");
  const std::string_view mode = c.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value fill = c.Has(2) && c[2].count() > 0 ? c[2] : c.b.Scalar(c[0].type(), c.Real("value", 0));
  return MoveQuantized({c[0], fill}, [=](const Values& operands) {
    Value x = operands[0];
    for (size_t i = 0; i < axes.size(); ++i) {
      const Size before = pads[i], after = pads[i + axes.size()];
      x = mode == "constant" ? Pad(x, axes[i], before, after, operands[1])
                             : PadFromItself(x, axes[i], before, after, mode);
    }
    return Values{x};
  })[0];
}

Value CenterCropPad(const Call& c) {
  Value x = c[0];
  const Shape sizes = c.Sizes(1);
  const Integers axes = c.Ints("axes", Between(0, x.rank()));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size growth = sizes.at(i) - x.dim(axes[i]);
    x = Pad(x, axes[i], growth / 2, growth - growth / 2, 0);
  }
  return x;
}

int64_t BlockSize(const Call& c) {
  const int64_t block = c.Int("blocksize");
  Require(c[0].rank() == 4 && block > 0, "it needs an image and a positive block size");
  return block;
}

bool IsDepthFirst(const Call& c) { return c.Choice("mode", {"DCR", "CRD"}) == "DCR"; }

Value DepthToSpace(const Call& c) {
  const Size block = BlockSize(c), n = c[0].dim(0), depth = c[0].dim(1) / (block * block), h = c[0].dim(2),
             w = c[0].dim(3);
  const Value blocks = IsDepthFirst(c)
                           ? Transpose(Reshape(c[0], {n, block, block, depth, h, w}), {0, 3, 4, 1, 5, 2})
                           : Transpose(Reshape(c[0], {n, depth, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return Reshape(blocks, {n, depth, h * block, w * block});
}

Value SpaceToDepth(const Call& c) {
  const Size block = BlockSize(c), n = c[0].dim(0), depth = c[0].dim(1), h = c[0].dim(2) / block,
             w = c[0].dim(3) / block;
  const Value blocks = Reshape(c[0], {n, depth, h, block, w, block});
  return Reshape(Transpose(blocks, IsDepthFirst(c) ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4}),
                 {n, depth * block * block, h, w});
}

Value Trilu(const Call& c) {
  const Value above = Iota(c.b, c[0].dim(-1)) - Unsqueeze(Iota(c.b, c[0].dim(-2)), 1);
  const Value k = c.Has(1) ? Saturate(Reshape(c[1], {})) : c.b.Scalar(kInt32, 0);
  return Select(c.Flag("upper", true) ? above >= k : above <= k, c[0], 0);
}

// clang-format off
constexpr Operator kRows[] = {
    {"CenterCropPad", CenterCropPad},
    {"Concat", [](const Call& c) { return Concat(c.inputs, c.Int("axis")); }, kCommon, kMove},
    {"DepthToSpace", DepthToSpace, kCommon, kMove},
    {"Expand", [](const Call& c) { return Expand(c[0], Broadcast(c[0].shape(), c.Sizes(1))); }, kCommon, kMove, {}, Role::kGuard},
    {"Flatten", Flatten, kAsGiven, kMove},
    {"Identity", [](const Call& c) { return c.Optional(0); }, kAsGiven, kPointwise},
    {"Pad", PadAxes, kCommon, kOwnMove},
    {"Reshape", ReshapeTo, kAsGiven, kMove},
    {"Slice", SliceAxes, kCommon, kMove},
    {"SpaceToDepth", SpaceToDepth, kCommon, kMove},
    {"Split", Split, kCommon, kMove},
    {"Squeeze", SqueezeAxes, kAsGiven, kMove},
    {"Tile", Tile, kCommon, kMove},
    {"Transpose", TransposeAxes, kCommon, kOwnMove},
    {"Trilu", Trilu, kCommon},
    {"Unsqueeze", UnsqueezeAxes, kAsGiven, kMove},
};
// clang-format on

}  // namespace

Rows Layout() { return kRows; }

}  // namespace tosavk::onnx::operators
