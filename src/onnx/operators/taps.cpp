#include "onnx/operators/taps.h"

namespace tosavk::onnx::operators {
namespace {

// Over the taps of the first of these axes, and all after it. `rows` and `is_inside` have an axis for each.
Value SampleFrom(Value pixels, std::span<const Taps> taps, Value rows, Value is_inside) {
  if (taps.empty()) return Select(Unsqueeze(is_inside, 2), Widen(Gather(pixels, rows)), 0);
  Value sum;
  for (int64_t i = 0; i < std::ssize(taps[0]); ++i) {
    const Value term = SampleFrom(pixels, taps.subspan(1), Pick(rows, 0, i), Pick(is_inside, 0, i)) *
                       Unsqueeze(taps[0][i].weight, -1);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace

Taps LinearTaps(Value position) {
  const Value below = Floor(position), fraction = position - below;
  return {{below, 1 - fraction}, {below + 1, fraction}};
}

Value Stacked(const Taps& taps, Value Tap::* part, int64_t rank) {
  Values parts;
  for (const Tap& tap : taps) parts.push_back(Lift(tap.*part, rank - 1));
  return Stack(parts, 0);
}

Value Sample(Value pixels, const Shape& sizes, const std::vector<Taps>& taps) {
  Value rows = pixels.builder().Scalar(DType::kInt32, 0),
        is_inside = pixels.builder().Scalar(DType::kBool, 1);
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    const Value position = Stacked(taps[axis], &Tap::position, 2 + std::ssize(taps) - axis);
    const Value fits = (position >= 0) & (position < sizes[axis]);
    rows = rows * sizes[axis] + Cast(Select(fits, position, 0), DType::kInt32);
    is_inside = is_inside & fits;
  }
  // The bounds spare the gathers their checks.
  return SampleFrom(pixels, taps, Min(Max(rows, 0), pixels.dim(1) - 1), is_inside);
}

}  // namespace tosavk::onnx::operators
