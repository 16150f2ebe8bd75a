// Sampling an image at positions that the model computes.
#include "onnx/operators/cubic.h"
#include "onnx/operators/taps.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// Mirrors `x` into an axis of this size, which reaches `margin` past its first and last pixels.
Value Reflect(Value x, const Size& size, double margin) {
  if (margin == 0 ? size <= 1 : size <= 0) return Fill(x.builder(), x.type(), x.shape(), -margin);
  const Value span = Scalar(x.builder(), x.type(), margin == 0 ? size - 1 : size), period = span * 2;
  const Value distance = Abs(x - -margin), phase = distance - Floor(distance / period) * period;
  return Select(phase > span, period - phase, phase) + -margin;
}

class GridSampler {
 public:
  explicit GridSampler(const Call& c)
      : filter_(c.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(c.Choice("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(c.Flag("align_corners")),
        sizes_(Part(c[0].shape(), 2)) {
    const Value x = c[0], grid = c[1];
    const auto axes = std::ssize(sizes_);
    Require(grid.rank() == x.rank() && grid.dim(-1) == axes && axes > 0, "the grid does not fit the image");
    if (!IsFloat(x.type())) Unsupported("it samples only floats");
    pixels_ = MoveAxis(Reshape(x, {x.dim(0), x.dim(1), Product(sizes_)}), 1, 2);
    const Value points = Reshape(Widen(grid), {x.dim(0), Product(grid.shape(), 1, axes + 1), axes});
    for (int64_t axis = 0; axis < axes; ++axis)
      taps_.push_back(TapsAlong(Pick(points, 2, axes - 1 - axis), sizes_[axis]));
    shape_ = Join({Part(x.shape(), 0, 2), Part(grid.shape(), 1, axes + 1)});
  }

  Value Run() const {
    return Cast(Reshape(MoveAxis(Sample(pixels_, sizes_, taps_), 2, 1), shape_), pixels_.type());
  }

 private:
  Value Padded(Value x, const Size& size) const {
    if (padding_ == "reflection") x = Reflect(x, size, aligns_corners_ ? 0 : 0.5);
    return padding_ == "zeros" ? x : Clamp(x, 0, size - 1);
  }

  Taps TapsAlong(Value normalized, const Size& size) const {
    const Value x =
        aligns_corners_ ? (normalized + 1) * 0.5 * (size - 1) : ((normalized + 1) * size - 1) * 0.5;
    if (filter_ == "nearest") return {{Round(Padded(x, size)), x.builder().Scalar(x.type(), 1)}};
    if (filter_.ends_with("linear")) return LinearTaps(Padded(x, size));
    constexpr double kCubicA = -0.75;
    const Value below = Floor(x), fraction = x - below;
    return {{Padded(below - 1, size), CubicFar(fraction + 1, kCubicA)},
            {Padded(below, size), CubicNear(fraction, kCubicA)},
            {Padded(below + 1, size), CubicNear(1 - fraction, kCubicA)},
            {Padded(below + 2, size), CubicFar(2 - fraction, kCubicA)}};
  }

  std::string_view filter_, padding_;
  bool aligns_corners_;
  Shape sizes_, shape_;
  Value pixels_;
  std::vector<Taps> taps_;
};

// (2 i - (size - 1)) / steps.
Value Spaced(Builder& b, DType type, const Size& size, const Size& steps) {
  if (size.IsFixed())
    return b.Generate(type, {size}, [&](int64_t i) { return Number(2 * i - (size - 1)) / steps; });
  return NearestQuotient(Cast(Iota(b, size) * 2 - (size - 1), type), Scalar(b, type, steps));
}

Value AffineGrid(const Call& c) {
  const Shape sizes = Part(c.Sizes(1), 2);
  const auto axes = std::ssize(sizes);
  Require(c[0].rank() == 3 && c[0].dim(1) == axes && c[0].dim(2) == axes + 1,
          "the matrices do not fit the size");
  const auto column = [&](int64_t index) {
    return Reshape(Pick(c[0], 2, index), Join({{c[0].dim(0)}, Shape(axes, 1), {axes}}));
  };
  Value grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Size size = sizes[axis], steps = c.Flag("align_corners") ? size - 1 : size;
    const Value base =
        steps == 0 ? Fill(c.b, c[0].type(), {size}, -1) : Spaced(c.b, c[0].type(), size, steps);
    grid = grid + Along(base, axis + 1, axes + 2) * column(axes - 1 - axis);
  }
  return grid;
}

// clang-format off
constexpr Operator kRows[] = {
    {"AffineGrid", AffineGrid, kGrowing},
    {"GridSample", [](const Call& c) { return GridSampler(c).Run(); }, kAsGiven, kOther, {}, Role::kSampler},
};
// clang-format on

}  // namespace

Rows Sampling() { return kRows; }

}  // namespace tosavk::onnx::operators
