#include <gtest/gtest.h>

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

}  // namespace
}  // namespace tosavk::compiler
