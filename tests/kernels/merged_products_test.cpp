// Products that the compiler merges, batches or takes apart, against the host's own sums. The numbers are
// small whole ones, so that any order gives the same.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

class MergedProducts : public testing::Test {
 protected:
  Numbers Draw(int64_t count) {
    Numbers numbers(count);
    for (double& number : numbers) number = static_cast<double>(random() % 5) - 2;
    return numbers;
  }

  // In the run, without those that add up splits.
  static size_t Dispatches(const tosa::Graph& graph) {
    const Plan plan = Compile(graph, CapsWithout("")).value();
    return std::ranges::count_if(
        plan.run.dispatches, [&](const Dispatch& d) { return plan.kernels[d.kernel].family != "split-k"; });
  }

  // x [1, m, k] times new weights, plus a bias if one is wanted, in fp16.
  std::pair<ValueId, Numbers> Linear(ValueId x, const Numbers& numbers, int64_t n, bool has_bias) {
    const int64_t m = b[x].shape[1].Pin(), k = b[x].shape[2].Pin();
    const Numbers weights = Draw(k * n), bias = has_bias ? Draw(n) : Numbers(n);
    ValueId y = b(Op::kMatMul, {x, b.Constant(DType::kFp16, {1, k, n}, weights)}, {}, DType::kFp32);
    if (has_bias) y = b(Op::kAdd, {y, b.Constant(DType::kFp32, {1, 1, n}, bias)});
    Numbers expected;
    for (int64_t i = 0; i < m * n; ++i) {
      expected.push_back(bias[i % n]);
      for (int64_t j = 0; j < k; ++j) expected.back() += numbers[i / n * k + j] * weights[j * n + i % n];
    }
    return {b.Cast(y, DType::kFp16), expected};
  }

  tosa::Builder b;
  std::mt19937 random{6};
};

TEST_F(MergedProducts, SiblingsOfDifferentWidthsAndBiasesAreOneProduct) {
  const ValueId x = b.Input(DType::kFp16, {1, 19, 24});
  const Numbers numbers = Draw(19 * 24);
  const auto [q, want_q] = Linear(x, numbers, 32, true);
  const auto [k, want_k] = Linear(x, numbers, 9, false);
  const auto [v, want_v] = Linear(x, numbers, 9, true);
  const tosa::Graph graph = b.Finish({q, k, v});
  EXPECT_EQ(std::ranges::count(Compile(graph, CapsWithout(""))->kernels, "contraction", &Kernel::family), 1);
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(graph, {numbers}, {.without = without, .options = {.poison = true}}),
              (std::vector{want_q, want_k, want_v}));
}

TEST_F(MergedProducts, AGatedLayerIsOneKernel) {
  const ValueId x = b.Input(DType::kFp16, {1, 21, 8});
  const Numbers numbers = Draw(21 * 8);
  const auto [gate, want_gate] = Linear(x, numbers, 27, true);
  auto [up, expected] = Linear(x, numbers, 27, false);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] *= std::clamp(want_gate[i], 0.0, 6.0);
  const tosa::Graph graph = b.Finish({b(Op::kMul, {b.Clamp(gate, 0, 6), up})});
  EXPECT_EQ(Dispatches(graph), 1U);
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(graph, {numbers}, {.without = without, .options = {.poison = true}})[0], expected);
}

TEST_F(MergedProducts, TheGroupsOfAConvolutionAreOneProduct) {
  constexpr int64_t kSize = 5, kGroups = 11, kIn = 4, kOut = 3;
  for (const DType type : {DType::kFp16, DType::kInt8}) {
    b = {};
    const double zero = type == DType::kInt8 ? 1 : 0;
    const ValueId x = b.Input(type, {1, kSize, kSize, kGroups * kIn});
    const Numbers numbers = Draw(kSize * kSize * kGroups * kIn);
    Numbers expected(kSize * kSize * kGroups * kOut);
    std::vector<ValueId> pieces;
    for (int64_t group = 0; group < kGroups; ++group) {
      const Numbers weights = Draw(kOut * 9 * kIn), bias = Draw(kOut);
      pieces.push_back(
          b(Op::kConv2d,
            {b.Slice(x, {0, 0, 0, group * kIn}, {1, kSize, kSize, kIn}),
             b.Constant(type, {kOut, 3, 3, kIn}, weights),
             b.Constant(IsFloat(type) ? type : DType::kInt32, {kOut}, bias), b.Constant(type, {1}, {zero})},
            {.pad = {1, 1, 1, 1}}));
      for (int64_t i = 0; i < kSize * kSize * kOut; ++i) {
        double& sum = expected[(i / kOut * kGroups + group) * kOut + i % kOut] = bias[i % kOut];
        for (int64_t j = 0; j < 9 * kIn; ++j) {
          const int64_t y = i / kOut / kSize + j / kIn / 3 - 1, z = i / kOut % kSize + j / kIn % 3 - 1;
          if (std::min(y, z) < 0 || std::max(y, z) >= kSize) continue;
          sum += (numbers[((y * kSize + z) * kGroups + group) * kIn + j % kIn] - zero) *
                 weights[i % kOut * 9 * kIn + j];
        }
      }
    }
    const tosa::Graph graph = b.Finish({b(Op::kConcat, pieces, {.axis = 3})});
    EXPECT_EQ(Dispatches(graph), 2U);  // And the copy into the output's order.
    EXPECT_EQ(RunGraph(graph, {numbers}, {.options = {.poison = true}})[0], expected);
  }
}

// The reference scatters each input, as the specification does.
TEST_F(MergedProducts, TransposedConvolutionsOfAnyStrideAndPaddingAreRight) {
  const auto up_to = [&](int32_t most) { return 1 + static_cast<int32_t>(random() % most); };
  for (int trial = 0; trial < 10; ++trial) {
    b = {};
    const int64_t in = up_to(5), out = up_to(4);
    std::vector<int64_t> size, kernel, result;
    tosa::Attributes attributes;
    for (int axis = 0; axis < 2; ++axis) {
      size.push_back(up_to(4));
      kernel.push_back(up_to(4));
      attributes.stride.push_back(up_to(3));
      const int32_t before = up_to(3) - static_cast<int32_t>(kernel[axis] + 1) / 2, after = up_to(3) - 1;
      attributes.pad.insert(attributes.pad.end(), {before, after});
      result.push_back((size[axis] - 1) * attributes.stride[axis] + before + after + kernel[axis]);
    }
    const Numbers x = Draw(size[0] * size[1] * in), weights = Draw(out * kernel[0] * kernel[1] * in),
                  bias = Draw(out);
    const ValueId input = b.Input(DType::kFp16, {1, size[0], size[1], in});
    const ValueId y = b(Op::kTransposeConv2d,
                        {input, b.Constant(DType::kFp16, {out, kernel[0], kernel[1], in}, weights),
                         b.Constant(DType::kFp16, {out}, bias)},
                        attributes);
    Numbers expected;
    for (int64_t i = 0; i < result[0] * result[1] * out; ++i) expected.push_back(bias[i % out]);
    for (int64_t pixel = 0; pixel < size[0] * size[1]; ++pixel) {
      for (int64_t i = 0; i < std::ssize(weights); ++i) {
        const int64_t tap = i / in % (kernel[0] * kernel[1]);
        const int64_t row = pixel / size[1] * attributes.stride[0] + attributes.pad[0] + tap / kernel[1],
                      column = pixel % size[1] * attributes.stride[1] + attributes.pad[2] + tap % kernel[1];
        if (row < 0 || column < 0 || row >= result[0] || column >= result[1]) continue;
        expected[(row * result[1] + column) * out + i / in / (kernel[0] * kernel[1])] +=
            x[pixel * in + i % in] * weights[i];
      }
    }
    ASSERT_EQ(RunGraph(b.Finish({y}), {x}, {.options = {.poison = true}})[0], expected) << "trial " << trial;
  }
}

}  // namespace
}  // namespace tosavk::compiler
