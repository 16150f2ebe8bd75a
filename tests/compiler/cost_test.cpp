// Decisions that follow from the cost model. How well it fits a device is measured by bench_costs.
#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/cost/layout/tile.h"
#include "tests/compiler/attention.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/zoo.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;

std::vector<std::string> Labels(const tosa::Graph& graph) {
  std::vector<std::string> labels;
  for (const Dispatch& dispatch : Compile(graph, Hopper()).value().run.dispatches)
    labels.push_back(dispatch.label);
  return labels;
}

TEST(Costs, ADepthwiseConvolutionIsNotFusedIntoAReductionWithFewWorkgroups) {
  for (const auto& [side, channels, kernel] :
       {std::tuple(112, 32, 3), {56, 144, 3}, {28, 240, 5}, {90, 48, 5}}) {
    Builder b;
    const int32_t pad = kernel / 2;
    const ValueId x = b.Input(DType::kFp16, {2, side, side, channels});
    const ValueId y = b(Op::kDepthwiseConv2d, {x, b.Random(DType::kFp16, {kernel, kernel, channels, 1})},
                        {.pad = {pad, pad, pad, pad}});
    const ValueId active = b(Op::kMul, {y, b(Op::kSigmoid, {y})});
    const ValueId sums = b(Op::kReduceSum, {b.Reshape(active, {2, side * side, channels})}, {.axis = 1});
    for (const std::string& label : Labels(b.Finish({active, sums})))
      EXPECT_FALSE(label.contains("DEPTHWISE") && label.contains("REDUCE")) << label;
  }
}

TEST(Costs, AProducerIsFusedIntoAProductOnlyWhereRepeatingItIsCheap) {
  const auto dispatches = [](Op op, int64_t n) {
    Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, 4096, 512});
    return Labels(b.Finish({b(Op::kMatMul, {b(op, {x, x}), b.Input(DType::kFp16, {1, 512, n})})})).size();
  };
  EXPECT_EQ(dispatches(Op::kAdd, 64), 1U);
  EXPECT_EQ(dispatches(Op::kPow, 4096), 2U);
}

TEST(Costs, ScatteredLoadsAreNotRepeatedForEachTileOfAProduct) {
  Builder b;
  const ValueId half = b.Transpose(b.Input(DType::kFp16, {1, 256, 200}), {0, 2, 1});
  const ValueId joined = b(Op::kConcat, {b.Input(DType::kFp16, {1, 200, 256}), half}, {.axis = 2});
  EXPECT_FALSE(Labels(b.Finish({Linear(b, joined, 1024)})).back().contains("CONCAT"));
}

TEST(Costs, WeightsArePackedHoweverManyShapesCameBefore) {
  CostModel model(Hopper());
  const auto choose = [&](int64_t m, int64_t n, int64_t k, bool has_one_order) {
    const FixedContraction shape{.m = m,
                                 .n = n,
                                 .k = k,
                                 .operand = DType::kFp16,
                                 .result = DType::kFp32,
                                 .packable = true,
                                 .has_one_order = has_one_order};
    return std::get<Tiling>(model.Choose(ProductWorkload{shape, {0, 1, 2}, {0, 1, 2}}).config);
  };
  for (int64_t k = 1; k <= 1000; ++k) choose(16, 16, k, false);
  for (const auto& [m, n, k] :
       {std::tuple(3136, 128, 992), {197, 3072, 768}, {49, 1280, 320}, {784, 240, 80}}) {
    for (const bool has_one_order : {false, true})
      EXPECT_TRUE(choose(m, n, k, has_one_order).IsPacked()) << m;
  }
}

TEST(Costs, AFewLongRowsAreSpreadOverTheDevice) {
  Builder b;
  const tosa::Graph graph = b.Finish({Softmax(b, b.Input(DType::kFp32, {2, 250000}), 1)});
  const Plan plan = Compile(graph, Hopper()).value();
  EXPECT_GT(std::ranges::max(plan.run.dispatches, {}, &Dispatch::end_group).end_group, 100U);
}

// Alone, its products would split their sums.
TEST(Costs, AttentionIsFusedBeforeAnySumIsSplit) {
  Builder b;
  const auto input = [&] { return b.Input(DType::kFp16, {1, 256, 16}); };
  const ValueId q = input(), k = input(), v = input();
  const tosa::Graph graph = b.Finish({Attention(b, q, k, v, b.Random(DType::kFp16, {1, 1, 256}), 1)});
  const auto split = [](const Workload& workload, const DeviceCaps& caps, const KernelConfig&) {
    return std::ranges::max(Candidates(workload, caps), {}, SplitsOf);
  };
  const Plan plan = Compile(graph, Hopper(), {.choose = split}).value();
  EXPECT_EQ(plan.kernels[plan.run.dispatches.at(0).kernel].family, "attention");
}

TEST(Costs, LongAttentionStoresNoScoresWhateverItsHead) {
  for (const DeviceCaps& caps : {Hopper(), ApplyMask(Hopper(), {.matrix = true})}) {
    for (const DType type : {DType::kFp16, DType::kFp32}) {
      for (const int64_t head : {40, 200, 256, 333, 512, 1024}) {
        const Plan plan = Compile(AttentionCase{type, 1, 8192, 8192, head, head}.Graph(), caps).value();
        EXPECT_TRUE(std::ranges::contains(plan.kernels, "attention", &Kernel::family)) << head;
      }
    }
  }
}

TEST(Costs, TilingsKeepToTheDevicesOwnRegisters) {
  DeviceCaps caps = Hopper();
  caps.max_registers = 96;
  const ProductWorkload product{{1, 4096, 4096, 4096, DType::kFp16, DType::kFp32}};
  const auto registers = [&](const DeviceCaps& device) {
    return LayOut(product.shape, std::get<Tiling>(CostModel(device).Choose(product).config), device)
        .least_registers;
  };
  EXPECT_GT(registers(Hopper()), 96);
  EXPECT_LE(registers(caps), 96);
  caps.max_registers = 8;  // None fits, and the leanest are offered all the same.
  EXPECT_LE(registers(caps), 64);
}

}  // namespace
}  // namespace tosavk::compiler
