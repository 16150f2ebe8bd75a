// Fusion, masks and lowered limits change how a graph runs, never what it gives. tests/oracle judges
// the values themselves.
#include <gtest/gtest.h>

#include "tests/compiler/zoo.h"
#include "tests/kernels/runner.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;

TEST(Samples, FusedAndPoisonedAgreeWithUnfusedAndWithTheFloor) {
  for (const zoo::Sample& sample : zoo::Samples()) {
    SCOPED_TRACE(sample.name);
    const std::vector<Numbers> inputs = RandomInputs(sample.graph);
    const Numbers plain = RunGraph(sample.graph, inputs,
                                   {.without = "matrix", .options = {.fusion = false, .serialize = true}})[0];
    const double bound = sample.name.ends_with("fp32")                                          ? 1e-5
                         : IsFloat(sample.graph.values[sample.graph.blocks[0].outputs[0]].type) ? 5e-3
                                                                                                : 0;
    EXPECT_LE(RelativeError(RunGraph(sample.graph, inputs, {.options = {.poison = true}})[0], plain), bound);
    EXPECT_LE(RelativeError(
                  RunGraph(sample.graph, inputs, {.without = "all", .options = {.poison = true}})[0], plain),
              bound);
  }
}

TEST(Limits, FoldedGridsCutDispatchesAndSmallBuffersGiveTheSameBits) {
  zoo::Builder b;
  tosa::ValueId x = b.Input(DType::kFp32, {1, 160, 64});
  for (int i = 0; i < 3; ++i)
    x = zoo::LayerNorm(b, b(Op::kAdd, {zoo::Linear(b, zoo::Gelu(b, zoo::Linear(b, x, 96)), 64), x}));
  const tosa::Graph graph = b.Finish({x});
  const std::vector<Numbers> inputs = RandomInputs(graph), expected = RunGraph(graph, inputs);
  EXPECT_EQ(RunGraph(graph, inputs, {.lower_limits = [](DeviceCaps& caps) { caps.max_group_count = 3; }}),
            expected);
  EXPECT_EQ(
      RunGraph(graph, inputs, {.lower_limits = [](DeviceCaps& caps) { caps.max_submit_work = 200000; }}),
      expected);
  EXPECT_EQ(RunGraph(graph, inputs,
                     {.lower_limits = [](DeviceCaps& caps) { caps.max_allocation_bytes = 64 << 10; }}),
            expected);
}

TEST(Limits, ATensorOver128MiBWithMoreThan65535Groups) {
  constexpr int64_t kRows = 8200, kColumns = 4100;
  zoo::Builder b;
  const tosa::ValueId x = b.Input(DType::kInt32, {kRows, 1}), y = b.Input(DType::kInt32, {1, kColumns});
  const tosa::ValueId sums = b(Op::kReduceSum, {b(Op::kAdd, {x, y})}, {.axis = 1});
  const Numbers rows = RandomNumbers(DType::kInt32, kRows, 1);
  const Numbers got =
      RunGraph(b.Finish({sums}), {rows, Numbers(kColumns, 3)}, {.options = {.fusion = false}})[0];
  for (int64_t i = 0; i < kRows; ++i) ASSERT_EQ(got[i], (rows[i] + 3) * kColumns) << i;
}

TEST(Limits, ASumOf16MillionOnesIsExact) {
  zoo::Builder b;
  const tosa::ValueId ones = b(Op::kTile, {b.Input(DType::kFp32, {1}), b.Sizes({1 << 24})});
  const tosa::Graph graph = b.Finish({b(Op::kReduceSum, {ones})});
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(graph, {{1}}, {.without = without})[0], Numbers{1 << 24});
}

TEST(Limits, AnInt48WindowTooLongForOneLoopIsSummedInParts) {
  constexpr int64_t kSide = 71, kTaps = kSide * kSide;
  zoo::Builder b;
  const tosa::ValueId x = b.Input(DType::kInt16, {1, kSide + 1, kSide, 1}),
                      weights = b.Input(DType::kInt8, {kSide, kSide, 1, 1});
  const tosa::Graph graph = b.Finish({b(Op::kDepthwiseConv2d, {x, weights})});
  const std::vector<Numbers> inputs = RandomInputs(graph);
  Numbers expected(2);
  for (int64_t i = 0; i < 2 * kTaps; ++i)
    expected[i / kTaps] += inputs[0][i / kTaps * kSide + i % kTaps] * inputs[1][i % kTaps];
  EXPECT_EQ(Compile(graph, {})->run.dispatches.size(), 3U);  // The two stages, and a copy to the third slot.
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(graph, inputs, {.without = without, .options = {.poison = true}})[0], expected);
}

TEST(Limits, AConcatOf64OddInputsFitsFourDescriptors) {
  zoo::Builder b;
  std::vector<tosa::ValueId> pieces;
  std::vector<Numbers> inputs;
  Numbers expected;
  for (int i = 0; i < 64; ++i) {
    pieces.push_back(b.Input(DType::kInt8, {3}));
    inputs.push_back({1.0 * i, -1.0 * i, 64.0 + i});
    expected.insert(expected.end(), inputs.back().begin(), inputs.back().end());
  }
  EXPECT_EQ(RunGraph(b.Finish({b(Op::kConcat, pieces)}), inputs,
                     {.without = "all", .options = {.poison = true}})[0],
            expected);
}

}  // namespace
}  // namespace tosavk::compiler
