// Transforms longer than the host tabulates. tests/oracle judges the others.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

TEST(Fft, AnImpulseInALongTransformGivesTheRootsOfUnity) {
  constexpr int64_t kLength = 1 << 17;
  tosa::Builder b;
  const tosa::ValueId real = b(tosa::Op::kRfft2d, {b.Input(DType::kFp32, {1, kLength, 1})});
  Numbers impulse(kLength);
  impulse[1] = 1;
  const std::vector<Numbers> got = RunGraph(b.Finish({real, real + 1}), {impulse});
  for (int64_t i = 0; i < kLength; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / kLength;
    ASSERT_NEAR(got[0][i], std::cos(angle), 0x1p-22) << i;
    ASSERT_NEAR(got[1][i], std::sin(angle), 0x1p-22) << i;
  }
}

}  // namespace
}  // namespace tosavk::compiler
