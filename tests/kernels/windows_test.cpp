#include <gtest/gtest.h>

#include <random>

#include "compiler/cost/model.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

// Large windows are walked in a loop, by rows or by columns. The numbers are small whole ones, so that any
// order gives the same.
TEST(Windows, LargeDepthwiseOnesAreRightInAnyConfig) {
  std::mt19937 random(3);
  const auto draw = [&](int64_t count) {
    Numbers numbers(count);
    for (double& number : numbers) number = static_cast<double>(random() % 5) - 2;
    return numbers;
  };
  const auto any = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig&) {
    const std::vector<KernelConfig> all = Candidates(workload, caps);
    return all[random() % all.size()];
  };
  constexpr int64_t kHeight = 12, kWidth = 9, kChannels = 8;
  for (const auto& [down, across] : {std::pair(7, 7), {9, 5}, {5, 11}, {7, 7}}) {
    const Numbers x = draw(kHeight * kWidth * kChannels), weights = draw(kChannels * down * across);
    Numbers expected(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      for (int64_t tap = 0; tap < int64_t{down} * across; ++tap) {
        const int64_t row = i / kChannels / kWidth + tap / across - down / 2,
                      column = i / kChannels % kWidth + tap % across - across / 2, channel = i % kChannels;
        if (row < 0 || column < 0 || row >= kHeight || column >= kWidth) continue;
        expected[i] += x[(row * kWidth + column) * kChannels + channel] * weights[tap * kChannels + channel];
      }
    }
    tosa::Builder b;
    const tosa::ValueId input = b.Input(DType::kFp16, {1, kHeight, kWidth, kChannels});
    const tosa::ValueId y = b(tosa::Op::kDepthwiseConv2d,
                              {input, b.Constant(DType::kFp16, {down, across, kChannels, 1}, weights)},
                              {.pad = {down / 2, down / 2, across / 2, across / 2}});
    EXPECT_EQ(RunGraph(b.Finish({y}), {x}, {.options = {.poison = true, .choose = any}})[0], expected)
        << down << "x" << across;
  }
}

}  // namespace
}  // namespace tosavk::compiler
