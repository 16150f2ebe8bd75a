#include "onnx/rescale.h"

#include <cmath>

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int kMultiplierBits = 31, kMaxShift = 62;
// RESCALE wants each value under 2^(shift - 1). With a larger ratio, sums could pass that.
constexpr Number kMaxRatioOfSums = 16, kMaxRatioOfCodes = 0x1p21;
// A ratio with more significant bits than this all but never gives an exact tie.
constexpr int kTieBits = 12;

bool GivesTies(double ratio) {
  int exponent = 0;
  const double significand = std::ldexp(std::frexp(ratio, &exponent), kTieBits);
  return ratio != std::floor(ratio) && significand == std::floor(significand);
}

// Rounded down, so that the multiplier stays under 2^31.
int ShiftOf(double ratio) {
  return ratio == 0 ? kMaxShift : std::min(kMultiplierBits - 1 - std::ilogb(ratio), kMaxShift);
}

// Ties go up. The ratios are those of the last axis.
Value EmitRescale(Value codes, Number zero, Value ratios, DType type, Number result_zero) {
  Builder& b = codes.builder();
  const Shape channels = {ratios.count()};
  const Value shifts = b.Generate(kInt8, channels, [&](int64_t i) { return ShiftOf(ratios.At(i).Real()); });
  const Value multipliers = b.Generate(kInt32, channels, [&](int64_t i) {
    return std::min<Number>(std::round(std::ldexp(ratios.At(i).Real(), ShiftOf(ratios.At(i).Real()))),
                            INT32_MAX);
  });
  return b.Emit(
      Op::kRescale, type,
      {codes, multipliers, shifts, Fill(b, codes.type(), {1}, zero), Fill(b, type, {1}, result_zero)},
      {.per_channel = ratios.count() > 1});
}

}  // namespace

Value Rescale(Value codes, Number zero, Value ratio, DType type, Number result_zero) {
  ratio = Lift(ratio, codes.rank());
  const auto varying = std::ranges::find(ratio.shape(), ratio.count());
  if (codes.count() == 0 || (ratio.count() > 1 && varying == ratio.shape().end())) return {};
  const int64_t axis = varying - ratio.shape().begin();
  if (ratio.count() > 1 && axis != codes.rank() - 1) {
    const Value moved =
        Rescale(MoveAxis(codes, axis, -1), zero, MoveAxis(ratio, axis, -1), type, result_zero);
    return moved ? MoveAxis(moved, -1, axis) : moved;
  }
  bool ties = false;
  for (int64_t i = 0; i < ratio.count(); ++i) {
    if (!(ratio.At(i) >= 0 && ratio.At(i) < (codes.type() == kInt8 ? kMaxRatioOfCodes : kMaxRatioOfSums)))
      return {};
    ties |= GivesTies(ratio.At(i).Real());
  }
  if (codes.type() != kInt8) codes = codes - std::exchange(zero, 0);
  if (!ties) return EmitRescale(codes, zero, ratio, type, result_zero);
  // The negated value rounds its ties the other way, so the two differ by one exactly at a tie.
  const Value centred = Cast(codes, kInt32) - zero, up = EmitRescale(centred, 0, ratio, kInt32, 0);
  const Value even = up - ((up + EmitRescale(-centred, 0, ratio, kInt32, 0)) & up & 1);
  return Cast(Clamp(even + result_zero, Lowest(type), Highest(type)), type);
}

}  // namespace tosavk::onnx
