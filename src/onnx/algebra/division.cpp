#include <cmath>

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

using enum DType;

// TOSA divides floats only by way of RECIPROCAL, whose result may be flushed to zero past 2^126.
Value DivideFloats(Value a, Value b) {
  constexpr Number kHuge = 0x1p126L;
  bool has_huge = !b.known() || !b.builder().IsSmall(kFp32, b.count());
  for (int64_t i = 0; !has_huge && i < b.count(); ++i) has_huge = std::abs(b.At(i)) > kHuge;
  if (!has_huge) return a * Apply(Op::kReciprocal, b);
  const Value scale = Select(Abs(b) > kHuge, b.builder().Scalar(kFp32, 0.25), 1);
  return a * Apply(Op::kReciprocal, b * scale) * scale;
}

}  // namespace tosavk::onnx
