// What the compiler is free to choose never changes an answer.
#include <gtest/gtest.h>

#include <random>

#include "compiler/cost/model.h"
#include "tests/compiler/quantized.h"
#include "tests/compiler/zoo.h"
#include "tests/kernels/runner.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

// Integers, so that any order of a sum gives the host's own.
TEST(Configs, AnyCandidateOfARowOrPointwiseKernelIsRight) {
  std::mt19937 random(4);
  const auto any = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig&) {
    DeviceCaps all = caps;
    all.small_kernels &= !std::holds_alternative<PointwiseWorkload>(workload);
    const std::vector<KernelConfig> configs = Candidates(workload, all);
    return configs[random() % configs.size()];
  };
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t outer = 1 + random() % 5, length = std::array{6, 40, 333, 1024}[random() % 4],
                  inner = std::array{1, 1, 3, 24}[random() % 4];
    zoo::Builder b;
    const ValueId x = b.Input(DType::kInt32, {outer, length, inner}),
                  sums = b(Op::kReduceSum, {x}, {.axis = 1});
    const bool centres = trial % 2 == 0;
    const tosa::Graph graph = b.Finish({centres ? b(Op::kSub, {x, sums}) : sums, b.Transpose(x, {0, 2, 1})});

    const Numbers numbers = RandomInputs(graph)[0];
    Numbers totals(outer * inner), centred, turned(numbers.size());
    const auto row = [&](int64_t i) { return i / inner / length * inner + i % inner; };
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      totals[row(i)] += numbers[i];
      turned[row(i) * length + i / inner % length] = numbers[i];
    }
    for (int64_t i = 0; i < std::ssize(numbers); ++i) centred.push_back(numbers[i] - totals[row(i)]);
    ASSERT_EQ(RunGraph(graph, {numbers},
                       {.without = trial % 3 == 0 ? "all" : "", .options = {.poison = true, .choose = any}}),
              (std::vector{centres ? centred : totals, turned}))
        << "trial " << trial;
  }
}

TEST(Configs, SlicesThatShareAKernelEachReadTheirOwnPart) {
  constexpr int64_t kSlices = 40, kStep = 3, kLength = 16;
  for (const DType type : {DType::kInt8, DType::kFp32}) {
    zoo::Builder b;
    const ValueId x = b.Input(type, {2, kSlices * kStep + kLength}), padded = b.Pad(x, {0, 0, 5, 0}, 7);
    const Numbers numbers = RandomNumbers(type, tosa::Count(b[x].shape).Pin(), 1);
    std::vector<ValueId> slices;
    std::vector<Numbers> expected(kSlices);
    for (int64_t i = 0; i < kSlices; ++i) {
      slices.push_back(b.Slice(padded, {0, i * kStep}, {2, kLength}));
      for (int64_t j = 0; j < 2 * kLength; ++j) {
        const int64_t column = i * kStep + j % kLength - 5;
        expected[i].push_back(column < 0 ? 7 : numbers[j / kLength * b[x].shape[1].Pin() + column]);
      }
    }
    const tosa::Graph graph = b.Finish(slices);
    EXPECT_LE(Compile(graph, CapsWithout(""))->kernels.size(),
              7U);  // One for each alignment, and the slots' copies.
    for (const std::string_view without : {"", "all"})
      EXPECT_EQ(RunGraph(graph, {numbers}, {.without = without, .options = {.poison = true}}), expected);
  }
}

// With fusion off each weight is dequantized at load, one operator at a time, as Arm's oracle checks.
TEST(Configs, WeightsThatStayQuantizedGiveWhatWidenedOnesDo) {
  const std::vector<zoo::QuantizedProduct> products = zoo::QuantizedProducts();
  for (size_t i = 0; i < products.size(); i += 9) {
    const tosa::Graph graph = products[i].Graph();
    const std::vector<Numbers> inputs = RandomInputs(graph);
    const Numbers widened = RunGraph(graph, inputs, {.options = {.fusion = false}})[0];
    // A GPU gets larger tiles, and so holds several loads of codes at once.
    for (const bool as_on_gpu : {false, true}) {
      const auto edit = [&](DeviceCaps& caps) { caps.small_kernels &= !as_on_gpu; };
      const Numbers result = RunGraph(graph, inputs, {.lower_limits = edit, .options = {.poison = true}})[0];
      EXPECT_LT(RelativeError(result, widened), 0x1p-11) << products[i].Name();
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
