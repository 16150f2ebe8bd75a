#include "onnx/operators/taps.h"

namespace tosavk::onnx::operators {
namespace {

// Over the taps of the first of these axes, and all after it.
Value SampleFrom(Value pixels, std::span<const Size> sizes, std::span<const Taps> taps, Value row,
                 Value is_inside) {
  if (sizes.empty()) return Select(Unsqueeze(is_inside, 2), Widen(Gather(pixels, row)), 0);
  Value sum;
  for (const Tap& tap : taps[0]) {
    const Value fits = (tap.position >= 0) & (tap.position < sizes[0]);
    const Value position = Cast(Select(fits, tap.position, 0), DType::kInt32);
    const Value term =
        SampleFrom(pixels, sizes.subspan(1), taps.subspan(1), row * sizes[0] + position, is_inside & fits) *
        Unsqueeze(tap.weight, -1);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace

Taps LinearTaps(Value position) {
  const Value below = Floor(position), fraction = position - below;
  return {{below, 1 - fraction}, {below + 1, fraction}};
}

Value Sample(Value pixels, const Shape& sizes, const std::vector<Taps>& taps) {
  Builder& b = pixels.builder();
  return SampleFrom(pixels, sizes, taps, b.Scalar(DType::kInt32, 0), b.Scalar(DType::kBool, 1));
}

}  // namespace tosavk::onnx::operators
