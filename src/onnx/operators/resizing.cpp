// Resize and Upsample. TOSA's RESIZE has few of their modes, so each axis is gathered at positions, and with
// weights, that resize_taps.h gives.
#include <cmath>
#include <ranges>

#include "onnx/operators/resize_taps.h"
#include "onnx/quantized.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// With more taps, one gather and a sum are smaller than a gather for each.
constexpr int64_t kMaxUnrolledTaps = 4;

Value ResizeNearest(Value x, int64_t at, const ResizeModes& modes, const ResizedAxis& axis) {
  const std::optional<int64_t> times = Repeats(x.builder(), modes, axis);
  return times ? Repeat(x, at, *times) : Take(x, at, NearestPositions(x.builder(), modes, axis));
}

Value Interpolate(Value x, int64_t at, const ResizeModes& modes, const ResizedAxis& axis) {
  const auto [positions, weights] = FilterTaps(x.builder(), modes, axis);
  const Size taps = positions.dim(1);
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

Value ResizeAxes(Value x, const ResizeModes& modes, const std::vector<ResizedAxis>& axes) {
  // Convolutions keep channels last, so gathering them last moves nothing.
  const bool moves_channels = x.rank() > 2 && !std::ranges::contains(axes, 1, &ResizedAxis::index);
  if (moves_channels) x = MoveAxis(x, 1, -1);
  for (const ResizedAxis& axis : axes) {
    const int64_t at = moves_channels && axis.index > 1 ? axis.index - 1 : axis.index;
    if (axis.to == 0 || x.count() == 0) {
      x = Fill(x.builder(), x.type(), With(x.shape(), at, axis.to), 0);
      continue;
    }
    x = modes.filter == "nearest" ? ResizeNearest(x, at, modes, axis) : Interpolate(x, at, modes, axis);
  }
  if (moves_channels) x = MoveAxis(x, -1, 1);
  for (size_t i = 0; i < axes.size() && modes.coordinates == "tf_crop_and_resize"; ++i) {
    const Value is_inside = AreInside(x.builder(), modes, axes[i]);
    x = Select(Along(is_inside, axes[i].index, x.rank()), x, modes.outside);
  }
  return x;
}

// As ONNX Runtime computes it: the product in FP32, rounded down.
int64_t Scaled(int64_t size, double scale) {
  const auto scaled = static_cast<float>(static_cast<double>(size) * scale);
  Require(scaled >= 0 && scaled < 0x1p31, "a scale is negative or too large");
  return static_cast<int64_t>(scaled);
}

// A scale such as 0.3 stands for a short fraction, which serves if it gives the same for each size of the
// class.
Size Scaled(const Size& size, double scale) {
  constexpr int64_t kMostDenominator = 1024, kMostSize = 1 << 21;
  const int64_t least = std::max<int64_t>(size.Least(), 0), most = size.Most();
  const bool may_vary = !size.IsFixed() && most <= kMostSize && scale > 0 && scale * kMostSize < 0x1p30;
  for (int64_t denominator = 1; may_vary && denominator <= kMostDenominator; ++denominator) {
    const double times = std::round(scale * static_cast<double>(denominator));
    if (static_cast<float>(times / static_cast<double>(denominator)) != scale) continue;
    const auto numerator = static_cast<int64_t>(times);
    const auto agrees = [&](int64_t each) { return Scaled(each, scale) == each * numerator / denominator; };
    if (std::ranges::all_of(std::views::iota(least, most + 1), agrees))
      return FloorDiv(size * numerator, denominator);
    break;
  }
  return Scaled(size.Pin(), scale);
}

// Gives all axes the least or the greatest of their scales.
void KeepAspectRatio(std::vector<ResizedAxis>& axes, bool takes_least) {
  const auto is_less = [](const ResizedAxis& a, const ResizedAxis& b) {
    return a.grown * b.base < b.grown * a.base;
  };
  const ResizedAxis lead = takes_least ? std::ranges::min(axes, is_less) : std::ranges::max(axes, is_less);
  Require(lead.base > 0, "an empty axis has no scale");
  for (ResizedAxis& axis : axes) {
    axis.grown = lead.grown;
    axis.base = lead.base;
    axis.to =
        Same(axis.from, lead.base) ? lead.grown : (2 * axis.from * lead.grown + lead.base) / (2 * lead.base);
  }
}

std::vector<ResizedAxis> AxesOf(const Call& c, const ResizeModes& modes) {
  const Value x = c[0];
  const Integers indices = c.Ints("axes", Between(0, x.rank()));
  Axes(x, indices);
  const bool is_old = c.opset < 11, has_sizes = c.Has(3) && c[3].count() > 0;
  const Attribute* old_scales = c.Find("scales");
  const Value given = old_scales             ? c.b.Generate(kFp32, {std::ssize(old_scales->reals)},
                                                            [&](int64_t i) { return old_scales->reals[i]; })
                      : has_sizes && !is_old ? c.OnHost(3)
                                             : c.Fixed(is_old ? 1 : 2);
  Require(given.count() == std::ssize(indices), "it needs a scale or a size for each axis");
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < given.count(); ++i) {
    ResizedAxis axis{.index = x.Axis(indices[i]), .from = x.dim(indices[i])};
    if (has_sizes) {
      axis.to = axis.grown = given.At(i).ToSize();
      axis.base = axis.from;
      Require(axis.to >= 0 && axis.to <= INT32_MAX, "a scale is negative or too large");
    } else {
      axis.scale = given.At(i).Real();
      axis.to = Scaled(axis.from, *axis.scale);
    }
    if (modes.coordinates == "tf_crop_and_resize") {
      axis.roi_start = c.Fixed(1).At(i).Real();
      axis.roi_end = c.Fixed(1).At(i + std::ssize(indices)).Real();
    }
    axes.push_back(axis);
  }
  const std::string_view policy =
      c.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (has_sizes && policy != "stretch" && !axes.empty()) KeepAspectRatio(axes, policy == "not_larger");
  std::erase_if(axes, [](const ResizedAxis& axis) {
    return Same(axis.from, axis.to) && (axis.scale ? *axis.scale == 1 : Same(axis.grown, axis.base)) &&
           axis.roi_start == 0 && axis.roi_end == 1;
  });
  return axes;
}

Value Resize(const Call& c) {
  const bool is_old = c.opset < 11;
  const ResizeModes modes{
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
  const std::vector<ResizedAxis> axes = AxesOf(c, modes);
  const Value x = c[0];
  const auto resize = [=](const Values& operands) { return Values{ResizeAxes(operands[0], modes, axes)}; };
  if (modes.filter == "nearest")
    return (modes.coordinates == "tf_crop_and_resize" ? resize({x}) : MoveQuantized({x}, resize))[0];
  if (IsFloat(x.type())) return Cast(resize({x})[0], x.type());
  if (StorageBits(x.type()) > 32) Unsupported("it interpolates no {}", Name(x.type()));
  // ONNX does not say how to round, so this follows ONNX Runtime. Rounding error must not take a whole result
  // down to the next.
  const Value y = Clamp(resize({Cast(x, kFp32)})[0], Lowest(x.type()), Highest(x.type()));
  const bool rounds = modes.antialias || modes.filter == "cubic";
  return Cast(rounds ? Round(y) : Select(y < 0, y - 0x1p-13, y + 0x1p-13), x.type());
}

// clang-format off
constexpr Operator kRows[] = {
    {"Resize", Resize, kAsGiven, kOther, "Linear interpolation of integers rounds towards zero"},
    {"Upsample", Resize},
};
// clang-format on

}  // namespace

Rows Resizing() { return kRows; }

}  // namespace tosavk::onnx::operators
