#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/runner.h"
#include "tosa/builder.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

// Every finite value of a narrow float, with each midpoint and its two fp32 neighbours, goes down and
// up again inside one kernel, where a driver would like to drop the round trip.
TEST(Cast, RoundsEveryMidpointToEvenEvenWhenFused) {
  for (const DType type : {DType::kFp16, DType::kBf16, DType::kFp8E4M3, DType::kFp8E5M2}) {
    Numbers inputs, expected;
    const uint64_t least_normal = type == DType::kFp16   ? 0x400
                                  : type == DType::kBf16 ? 0x80
                                                         : 0;  // TOSA lets these two flush.
    for (uint64_t bits = least_normal; std::isfinite(tosa::Decode(type, bits + 1)); ++bits) {
      const double low = tosa::Decode(type, bits), high = tosa::Decode(type, bits + 1);
      const auto middle = static_cast<float>((low + high) / 2);
      inputs.insert(inputs.end(),
                    {-low, std::nextafter(middle, 0.0F), middle, -std::nextafter(middle, INFINITY)});
      expected.insert(expected.end(), {-low, low, bits % 2 == 0 ? low : high, -high});
    }
    tosa::Builder b;
    const tosa::Graph graph =
        b.Finish({b.Cast(b.Cast(b.Input(DType::kFp32, {std::ssize(inputs)}), type), DType::kFp32)});
    for (const std::string_view without : {"", "all"}) {
      const Numbers got = RunGraph(graph, {inputs}, {.without = without})[0];
      for (size_t i = 0; i < got.size(); ++i)
        ASSERT_EQ(got[i], expected[i]) << Name(type) << " " << inputs[i] << " " << without;
    }
  }
}

TEST(Cast, ToAnIntegerTiesGoToEvenAndTheEndsSaturate) {
  Numbers inputs;
  for (const float x : {0.0F, 0.5F, 1.5F, 2.5F, 126.5F, 127.5F, 128.5F, 32767.5F, 0x1p23F - 0.5F, 0x1p23F + 1,
                        0x1p31F, 0x1p32F, INFINITY}) {
    for (const float near : {std::nextafter(x, 0.0F), x, std::nextafter(x, INFINITY)})
      inputs.insert(inputs.end(), {near, -near});
  }
  for (const DType type : {DType::kInt8, DType::kInt16, DType::kInt32}) {
    const double limit = std::ldexp(1, static_cast<int>(StorageBits(type)) - 1);
    Numbers expected;
    for (const double x : inputs) expected.push_back(std::clamp(std::nearbyint(x), -limit, limit - 1));
    tosa::Builder b;
    const tosa::Graph graph = b.Finish({b.Cast(b.Input(DType::kFp32, {std::ssize(inputs)}), type)});
    EXPECT_EQ(RunGraph(graph, {inputs})[0], expected) << Name(type);
  }
}

}  // namespace
}  // namespace tosavk::compiler
