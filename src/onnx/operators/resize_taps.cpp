#include "onnx/operators/resize_taps.h"

#include <cmath>

#include "onnx/operators/cubic.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

double Real(const Size& size) { return static_cast<double>(size.Pin()); }

double ScaleOf(const ResizedAxis& axis) {
  return axis.scale ? *axis.scale : Real(axis.grown) / Real(axis.base);
}

bool Shrinks(const ResizedAxis& axis) { return axis.scale ? *axis.scale < 1 : axis.grown < axis.base; }

// Before opset 11 there was no choice, and a shrinking axis rounded up.
bool RoundsUp(const ResizeModes& modes, const ResizedAxis& axis) {
  return modes.rounding == "ceil" || (modes.rounding.empty() && Shrinks(axis));
}

// Antialiasing stretches the filter over all that a result covers.
bool Stretches(const ResizeModes& modes, const ResizedAxis& axis) { return modes.antialias && Shrinks(axis); }

int64_t RadiusOf(const ResizeModes& modes, const ResizedAxis& axis) {
  const int64_t plain = modes.filter == "cubic" ? 2 : 1;
  if (!Stretches(modes, axis)) return plain;
  if (!axis.scale) return Guarded(CeilDiv(plain * axis.base, axis.grown));
  const double radius = std::ceil(static_cast<double>(plain) / *axis.scale);
  Require(radius <= INT32_MAX, "its scale is too small");
  return static_cast<int64_t>(radius);
}

// Where a position of the result lies in the input.
double Source(const ResizeModes& modes, const ResizedAxis& axis, int64_t index) {
  const double position = static_cast<double>(index), from = Real(axis.from), to = Real(axis.to),
               last = from - 1;
  if (modes.coordinates == "align_corners") return to == 1 ? 0 : position * last / (to - 1);
  if (modes.coordinates == "tf_crop_and_resize") {
    const double width = axis.roi_end - axis.roi_start;
    return axis.roi_start * last + (to == 1 ? width * last / 2 : position * width * last / (to - 1));
  }
  // A scale such as 1/3 has been rounded to FP32, and rounding the quotient likewise undoes that.
  const auto unscaled = [&](double x) -> double {
    return axis.scale || axis.base == 1 ? static_cast<float>(x / ScaleOf(axis))
                                        : x * Real(axis.base) / Real(axis.grown);
  };
  if (modes.coordinates == "asymmetric") return unscaled(position);
  if (modes.coordinates == "tf_half_pixel_for_nn") return unscaled(position + 0.5);
  if (modes.coordinates == "pytorch_half_pixel" && to == 1) return 0;
  const double covered = axis.scale ? to / *axis.scale : to * Real(axis.base) / Real(axis.grown);
  return (modes.coordinates == "half_pixel_symmetric" ? (from - covered) / 2 : 0) + unscaled(position + 0.5) -
         0.5;
}

double Nearest(const ResizeModes& modes, const ResizedAxis& axis, int64_t position) {
  const double source = Source(modes, axis, position);
  const double nearest = modes.rounding == "round_prefer_floor"  ? std::ceil(source - 0.5)
                         : modes.rounding == "round_prefer_ceil" ? std::floor(source + 0.5)
                         : RoundsUp(modes, axis)                 ? std::ceil(source)
                                                                 : std::floor(source);
  return std::clamp(nearest, 0.0, Real(axis.from) - 1);
}

Taps TapsOnHost(Builder& b, const ResizeModes& modes, const ResizedAxis& axis, int64_t radius) {
  const double squeeze = Stretches(modes, axis) ? ScaleOf(axis) : 1, last = Real(axis.from) - 1;
  const int64_t taps = 2 * radius;
  const Value sources = b.Generate(kFp64, {axis.to}, [&](int64_t i) { return Source(modes, axis, i); });
  const auto source = [&](int64_t i) { return sources.At(i / taps).Real(); };
  const auto tap = [&](int64_t i) {
    return std::floor(source(i)) + static_cast<double>(1 - radius + i % taps);
  };
  const Value positions =
      b.Generate(kInt32, {axis.to, taps}, [&](int64_t i) { return std::clamp(tap(i), 0.0, last); });
  const Value raw = b.Generate(kFp64, {axis.to, taps}, [&](int64_t i) -> double {
    const double distance = std::abs(tap(i) - source(i)) * squeeze;
    if (modes.exclude_outside && tap(i) != positions.At(i)) return 0;
    if (modes.filter != "cubic") return std::max(1 - distance, 0.0);
    return distance <= 1  ? CubicNear(distance, modes.cubic_a)
           : distance < 2 ? CubicFar(distance, modes.cubic_a)
                          : 0;
  });
  return {positions, Cast(raw / Sum(raw, {1}), kFp32)};
}

// `Source` for all positions, as `whole` + `part` / `unit`. The first is int32, and the others FP32.
struct Sources {
  Value whole, part, unit;
};

// Of (slope i + offset) / divisor, in integers, so that a tie is seen to be one. The offset may be as low as
// -divisor. None if the dividend would pass int32.
std::optional<Sources> ExactSources(Builder& b, const Size& count, const Size& slope, const Size& offset,
                                    const Size& divisor) {
  if (slope * count + offset + divisor > INT32_MAX) return std::nullopt;
  // On the host, each of a few positions would take guards of its own.
  const Value dividend = IotaOnDevice(b, count) * slope + (offset + divisor), quotient = dividend / divisor;
  return Sources{quotient - 1, Cast(dividend - quotient * divisor, kFp32), Scalar(b, kFp32, divisor)};
}

// None if the sizes are fixed, or must be pinned.
std::optional<Sources> SourcesOnDevice(Builder& b, const ResizeModes& modes, const ResizedAxis& axis) {
  const std::string_view mode = modes.coordinates;
  if (AreFixed(Shape{axis.from, axis.to, axis.grown, axis.base}) || mode == "tf_crop_and_resize")
    return std::nullopt;
  if ((mode == "align_corners" || mode == "pytorch_half_pixel") && axis.to == 1)
    return ExactSources(b, 1, 0, 0, 1);
  if (mode == "align_corners") return ExactSources(b, axis.to, axis.from - 1, 0, axis.to - 1);
  const bool is_centred = mode != "asymmetric", moves_back = is_centred && mode != "tf_half_pixel_for_nn";
  if (axis.scale) {
    const Value scale = b.Scalar(kFp32, *axis.scale);
    Value source = NearestQuotient(Cast(Iota(b, axis.to), kFp32) + (is_centred ? 0.5 : 0.0), scale);
    if (mode == "half_pixel_symmetric")
      source = source +
               Residual(Scalar(b, kFp32, axis.to), Scalar(b, kFp32, axis.from), scale) * (-0.5 / *axis.scale);
    if (moves_back) source = source - 0.5;
    const Value whole = Floor(source);
    return Sources{b.Emit(Op::kCast, kInt32, {whole}), source - whole, b.Scalar(kFp32, 1)};
  }
  // Without their common factor, the ratio of most sizes is a constant.
  const Size common = Gcd(axis.grown, axis.base), grown = axis.grown / common, base = axis.base / common;
  const Size centring = mode == "half_pixel_symmetric" ? axis.from * grown - axis.to * base : 0;
  if (centring < -grown - base) return std::nullopt;
  return ExactSources(b, axis.to, 2 * base, centring + (is_centred ? base : 0) - (moves_back ? grown : 0),
                      2 * grown);
}

Taps TapsOnDevice(const ResizeModes& modes, const ResizedAxis& axis, int64_t radius, const Sources& sources) {
  Builder& b = sources.whole.builder();
  const Value offsets = Iota(b, 2 * radius) + (1 - radius), taps = Unsqueeze(sources.whole, 1) + offsets;
  Value distance = Abs(Cast(offsets, kFp32) - Unsqueeze(sources.part * Reciprocal(sources.unit), 1));
  const bool stretches = Stretches(modes, axis);
  if (stretches)
    distance =
        distance * (axis.scale ? b.Scalar(kFp32, *axis.scale) : Scalar(b, kFp32, axis.grown) / axis.base);
  Value weights = modes.filter != "cubic"
                      ? Max(1 - distance, 0)
                      : Select(distance <= 1, CubicNear(distance, modes.cubic_a),
                               Select(distance < 2, CubicFar(distance, modes.cubic_a), 0));
  if (modes.exclude_outside) weights = Select(IsInside(taps, axis.from), weights, 0);
  // Otherwise they add up to 1 already.
  if (stretches || modes.exclude_outside) weights = weights / Sum(weights, {1});
  return {Clamp(taps, 0, axis.from - 1), weights};
}

// With a constant scale, most modes place a position alike however long the axis is. So the host's tables for
// this axis, whose result is the longest of the class and whose input never ends, serve them all.
std::optional<ResizedAxis> Longest(const ResizeModes& modes, const ResizedAxis& axis) {
  constexpr int64_t kMostPositions = 1 << 14;
  const bool is_local = modes.coordinates == "half_pixel" || modes.coordinates == "asymmetric" ||
                        modes.coordinates == "tf_half_pixel_for_nn" ||
                        (modes.coordinates == "pytorch_half_pixel" && axis.to.Least() > 1);
  if (axis.from.IsFixed() || !is_local || modes.exclude_outside || axis.to.Most() > kMostPositions)
    return std::nullopt;
  ResizedAxis longest{.index = axis.index, .from = INT32_MAX, .to = axis.to.Most(), .scale = axis.scale};
  if (axis.scale) return longest;
  // Doubled, since a base of 1 would be taken for a scale that was rounded.
  const Size common = Gcd(axis.grown, axis.base);
  longest.grown = axis.grown / common * 2;
  longest.base = axis.base / common * 2;
  return longest.grown.IsFixed() && longest.base.IsFixed() ? std::optional(longest) : std::nullopt;
}

// From those of the longest axis.
Value Shortened(Value positions, const ResizedAxis& axis) {
  return Min(Slice(positions, 0, 0, axis.to), axis.from - 1);
}

}  // namespace

Value NearestPositions(Builder& b, const ResizeModes& modes, const ResizedAxis& axis) {
  if (const std::optional<ResizedAxis> longest = Longest(modes, axis))
    return Shortened(NearestPositions(b, modes, *longest), axis);
  const std::optional<Sources> sources = SourcesOnDevice(b, modes, axis);
  if (!sources) return b.Generate(kInt32, {axis.to}, [&](int64_t i) { return Nearest(modes, axis, i); });
  const auto [whole, part, unit] = *sources;
  const Value is_up = modes.rounding == "round_prefer_floor"  ? part * 2 > unit
                      : modes.rounding == "round_prefer_ceil" ? part * 2 >= unit
                      : RoundsUp(modes, axis)                 ? part > 0
                                                              : b.Scalar(kBool, 0);
  return Clamp(whole + Cast(is_up, kInt32), 0, axis.from - 1);
}

std::optional<int64_t> Repeats(Builder& b, const ResizeModes& modes, ResizedAxis axis) {
  if (!Divides(axis.from, axis.to) || !(axis.to / axis.from).IsFixed()) return std::nullopt;
  const int64_t times = (axis.to / axis.from).Pin();
  if (!axis.from.IsFixed()) {
    // With a whole scale, most modes treat every position alike. So one inside and the two ends tell for all.
    const bool is_whole =
        axis.scale ? *axis.scale == static_cast<double>(times) : Same(axis.grown, times * axis.base);
    if (!is_whole || modes.coordinates == "align_corners" || modes.coordinates == "tf_crop_and_resize")
      return std::nullopt;
    axis = {axis.index, 3, 3 * times, 3 * times, 3, axis.scale};
  }
  constexpr int64_t kMostTested = 1 << 22;
  if (!AreFixed(Shape{axis.grown, axis.base}) || axis.to > kMostTested) return std::nullopt;
  b.Spend(axis.to.Pin());
  for (int64_t i = 0; i < axis.to; ++i) {
    if (static_cast<int64_t>(Nearest(modes, axis, i)) != i / times) return std::nullopt;
  }
  return times;
}

Taps FilterTaps(Builder& b, const ResizeModes& modes, const ResizedAxis& axis) {
  if (const std::optional<ResizedAxis> longest = Longest(modes, axis)) {
    const auto [positions, weights] = FilterTaps(b, modes, *longest);
    return {Shortened(positions, axis), Slice(weights, 0, 0, axis.to)};
  }
  const int64_t radius = RadiusOf(modes, axis);
  const std::optional<Sources> sources = SourcesOnDevice(b, modes, axis);
  return sources ? TapsOnDevice(modes, axis, radius, *sources) : TapsOnHost(b, modes, axis, radius);
}

Value AreInside(Builder& b, const ResizeModes& modes, const ResizedAxis& axis) {
  return b.Generate(kBool, {axis.to}, [&](int64_t position) {
    const double source = Source(modes, axis, position);
    return source >= 0 && source <= Real(axis.from) - 1;
  });
}

}  // namespace tosavk::onnx::operators
