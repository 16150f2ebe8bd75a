// Resize and Upsample. TOSA's RESIZE has few of their modes, so each axis is gathered at positions, and with
// weights, that are computed here.
#include "onnx/operators/cubic.h"
#include "onnx/quantized.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// With more taps, one gather and a sum are smaller than a gather for each.
constexpr int64_t kMaxUnrolledTaps = 4;

struct Axis {
  int64_t index, from, to;
  // The scale is `grown` / `base`: two sizes, or the node's own number and 1.
  Number grown, base;
  Number roi_start = 0, roi_end = 1;

  Number Scale() const { return grown / base; }
};

struct Modes {
  std::string_view filter, coordinates, rounding;
  bool antialias, exclude_outside;
  Number cubic_a, outside;
};

// Where a position of the result lies in the input.
Number Source(const Modes& modes, const Axis& axis, int64_t position) {
  const Number last = axis.from - 1;
  if (modes.coordinates == "align_corners") return axis.to == 1 ? 0 : position * last / (axis.to - 1);
  if (modes.coordinates == "tf_crop_and_resize") {
    const Number width = axis.roi_end - axis.roi_start;
    return axis.roi_start * last +
           (axis.to == 1 ? width * last / 2 : position * width * last / (axis.to - 1));
  }
  // A scale such as 1/3 has been rounded to FP32, and rounding the quotient likewise undoes that.
  const auto unscaled = [&](Number x) -> Number {
    return axis.base == 1 ? static_cast<float>(x / axis.grown) : x * axis.base / axis.grown;
  };
  if (modes.coordinates == "asymmetric") return unscaled(position);
  if (modes.coordinates == "tf_half_pixel_for_nn") return unscaled(position + 0.5L);
  if (modes.coordinates == "pytorch_half_pixel" && axis.to == 1) return 0;
  const Number centring =
      modes.coordinates == "half_pixel_symmetric" ? (axis.from - axis.to / axis.Scale()) / 2 : 0;
  return centring + unscaled(position + 0.5L) - 0.5L;
}

Number Nearest(const Modes& modes, const Axis& axis, int64_t position) {
  const Number source = Source(modes, axis, position);
  // Before opset 11 there was no choice, and a shrinking axis rounded up.
  const bool rounds_up = modes.rounding == "ceil" || (modes.rounding.empty() && axis.Scale() < 1);
  const Number nearest = modes.rounding == "round_prefer_floor"  ? std::ceil(source - 0.5L)
                         : modes.rounding == "round_prefer_ceil" ? std::floor(source + 0.5L)
                         : rounds_up                             ? std::ceil(source)
                                                                 : std::floor(source);
  return std::clamp<Number>(nearest, 0, axis.from - 1);
}

Value ResizeNearest(Value x, int64_t at, const Modes& modes, const Axis& axis) {
  Builder& b = x.builder();
  const Value positions = b.Generate(kInt32, {axis.to}, [&](int64_t i) { return Nearest(modes, axis, i); });
  const int64_t times = axis.to / axis.from;
  bool repeats = times * axis.from == axis.to;
  for (int64_t i = 0; repeats && i < axis.to; ++i)
    repeats = static_cast<int64_t>(positions.At(i)) == i / times;
  return repeats ? Repeat(x, at, times) : Take(x, at, positions);
}

Value Interpolate(Value x, int64_t at, const Modes& modes, const Axis& axis) {
  Builder& b = x.builder();
  // Antialiasing stretches the filter over all that a result covers.
  const Number squeeze = modes.antialias ? std::min<Number>(axis.Scale(), 1) : 1;
  const Number radius = std::ceil((modes.filter == "cubic" ? 2 : 1) / squeeze);
  Require(radius <= INT32_MAX, "its scale is too small");
  const int64_t taps = 2 * static_cast<int64_t>(radius);
  const Value sources = b.Generate(kFp64, {axis.to}, [&](int64_t i) { return Source(modes, axis, i); });
  const auto tap = [&](int64_t i) { return std::floor(sources.At(i / taps)) + 1 - radius + i % taps; };
  const Value positions = b.Generate(kInt32, {axis.to, taps},
                                     [&](int64_t i) { return std::clamp<Number>(tap(i), 0, axis.from - 1); });
  const Value raw = b.Generate(kFp64, {axis.to, taps}, [&](int64_t i) -> Number {
    const Number distance = std::abs(tap(i) - sources.At(i / taps)) * squeeze;
    if (modes.exclude_outside && tap(i) != positions.At(i)) return 0;
    if (modes.filter != "cubic") return std::max<Number>(1 - distance, 0);
    return distance <= 1  ? CubicNear(distance, modes.cubic_a)
           : distance < 2 ? CubicFar(distance, modes.cubic_a)
                          : 0;
  });
  const Value weights = Cast(raw / Sum(raw, {1}), kFp32);
  if (taps > kMaxUnrolledTaps) {
    const Value spread = Reshape(weights, Join({weights.shape(), Shape(x.rank() - at - 1, 1)}));
    return Squeeze(Sum(Take(x, at, positions) * spread, {at + 1}), at + 1);
  }
  Value sum;
  for (int64_t i = 0; i < taps; ++i) {
    const Value term = Take(x, at, Pick(positions, 1, i)) * Along(Pick(weights, 1, i), at, x.rank());
    sum = sum ? sum + term : term;
  }
  return sum;
}

Value ResizeAxes(Value x, const Modes& modes, const std::vector<Axis>& axes) {
  // Convolutions keep channels last, so gathering them last moves nothing.
  const bool moves_channels = x.rank() > 2 && !std::ranges::contains(axes, 1, &Axis::index);
  if (moves_channels) x = MoveAxis(x, 1, -1);
  for (const Axis& axis : axes) {
    const int64_t at = moves_channels && axis.index > 1 ? axis.index - 1 : axis.index;
    if (axis.to == 0 || x.count() == 0) {
      x = Fill(x.builder(), x.type(), With(x.shape(), at, axis.to), 0);
      continue;
    }
    x = modes.filter == "nearest" ? ResizeNearest(x, at, modes, axis) : Interpolate(x, at, modes, axis);
  }
  if (moves_channels) x = MoveAxis(x, -1, 1);
  for (size_t i = 0; i < axes.size() && modes.coordinates == "tf_crop_and_resize"; ++i) {
    const Value is_inside = x.builder().Generate(kBool, {axes[i].to}, [&](int64_t position) {
      const Number source = Source(modes, axes[i], position);
      return source >= 0 && source <= axes[i].from - 1;
    });
    x = Select(Along(is_inside, axes[i].index, x.rank()), x, modes.outside);
  }
  return x;
}

int64_t SizeOf(Number size) {
  Require(size >= 0 && size <= INT32_MAX, "a scale is negative or too large");
  return static_cast<int64_t>(size);
}

std::vector<Axis> AxesOf(const Call& c, const Modes& modes) {
  const Value x = c[0];
  const Shape indices = c.Ints("axes", Between(0, x.rank()));
  Axes(x, indices);
  const bool is_old = c.opset < 11, has_sizes = c.Has(3) && c[3].count() > 0;
  const Attribute* old_scales = c.Find("scales");
  const Value given = old_scales ? c.b.Generate(kFp32, {std::ssize(old_scales->reals)},
                                                [&](int64_t i) { return old_scales->reals[i]; })
                                 : c.Fixed(is_old      ? 1
                                           : has_sizes ? 3
                                                       : 2);
  Require(given.count() == std::ssize(indices), "it needs a scale or a size for each axis");
  std::vector<Axis> axes;
  for (int64_t i = 0; i < given.count(); ++i) {
    Axis axis{x.Axis(indices[i]), x.dim(indices[i]), 0, given.At(i), 1};
    if (has_sizes) axis.base = axis.from;
    if (modes.coordinates == "tf_crop_and_resize") {
      axis.roi_start = c.Fixed(1).At(i);
      axis.roi_end = c[1].At(i + given.count());
    }
    axis.to = SizeOf(has_sizes ? axis.grown : static_cast<float>(axis.from * axis.grown));
    axes.push_back(axis);
  }
  const std::string_view policy =
      c.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (has_sizes && policy != "stretch" && !axes.empty()) {
    const Axis lead = policy == "not_larger" ? std::ranges::min(axes, {}, &Axis::Scale)
                                             : std::ranges::max(axes, {}, &Axis::Scale);
    for (Axis& axis : axes) {
      axis.grown = lead.grown;
      axis.base = lead.base;
      axis.to = SizeOf(axis.from * lead.grown / lead.base + 0.5L);
    }
  }
  std::erase_if(axes, [](const Axis& axis) {
    return axis.from == axis.to && axis.grown == axis.base && axis.roi_start == 0 && axis.roi_end == 1;
  });
  return axes;
}

Value Resize(const Call& c) {
  const bool is_old = c.opset < 11;
  const Modes modes{
      c.Choice("mode", {"nearest", "linear", "cubic", "bilinear"}),
      is_old ? "asymmetric"
             : c.Choice("coordinate_transformation_mode",
                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      is_old ? "" : c.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      c.Flag("antialias"),
      c.Flag("exclude_outside"),
      c.Real("cubic_coeff_a", -0.75),
      c.Real("extrapolation_value", 0)};
  const std::vector<Axis> axes = AxesOf(c, modes);
  const Value x = c[0];
  const auto resize = [=](const Values& operands) { return Values{ResizeAxes(operands[0], modes, axes)}; };
  if (modes.filter == "nearest")
    return (modes.coordinates == "tf_crop_and_resize" ? resize({x}) : MoveQuantized({x}, resize))[0];
  if (!IsFloat(x.type())) Unsupported("ONNX does not say how interpolated integers are rounded");
  return Cast(resize({x})[0], x.type());
}

// clang-format off
constexpr Operator kRows[] = {
    {"Resize", Resize, kAsGiven, kOther, "Integers only in mode `nearest`"},
    {"Upsample", Resize},
};
// clang-format on

}  // namespace

Rows Resizing() { return kRows; }

}  // namespace tosavk::onnx::operators
