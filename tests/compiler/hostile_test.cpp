// Valid graphs that are made to cost the host much.
#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compile.h"
#include "tests/compiler/costly.h"
#include "tests/compiler/devices.h"
#include "tosa/builder.h"
#include "tosa/verifier.h"

namespace tosavk::compiler {
namespace {

using tosa::Builder;
using tosa::Op;
using tosa::ValueId;

Result<Plan> CompileChecked(const tosa::Graph& graph, const Options& options = {}) {
  const DeviceCaps caps = zoo::Devices()[0].caps;
  EXPECT_TRUE(tosa::Verify(graph, {}).empty());
  Result<Plan> plan = Compile(graph, caps, options);
  EXPECT_TRUE(!plan || CheckPlan(*plan, caps));
  return plan;
}

tosa::Graph Transforms(int count, const tosa::Shape& shape) {
  Builder b;
  ValueId real = b.Input(DType::kFp32, shape), imaginary = real;
  for (int i = 0; i < count; ++i) {
    real = b(Op::kFft2d, {real, imaginary});
    imaginary = real + 1;
  }
  return b.Finish({real, imaginary});
}

TEST(Hostile, LongTransformsShareSmallTables) {
  const Plan plan = CompileChecked(Transforms(3, {1, 1, 1 << 22})).value();
  uint64_t bytes = 0;
  for (const Upload& upload : plan.uploads) bytes += upload.range.bytes;
  EXPECT_LT(bytes, 3U << 20);  // One full table would take 32 MiB.
}

TEST(Hostile, OperatorsThatExpandCountAgainstTheLimit) {
  const tosa::Graph graph = Transforms(200, {1, 256, 256});
  const Error error = CompileChecked(graph, {.limits = {.max_operators = 200}}).error();
  EXPECT_EQ(error.code, ErrorCode::kResourceLimit);
  EXPECT_TRUE(error.message.contains("200 operators")) << error.message;
}

TEST(Hostile, ProductsPastALimitAreRefusedBeforeAnyIsTiled) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {1, 64, 64});
  for (int i = 0; i < 4; ++i) x = b(Op::kMatMul, {x, b.Input(DType::kFp32, {1, 64 + i, 65 + i})});
  const auto tile = [](const Workload&, const DeviceCaps&, const KernelConfig& chosen) {
    ADD_FAILURE();
    return chosen;
  };
  for (const ProgramLimits& limits : {ProgramLimits{.max_kernels = 3}, ProgramLimits{.max_work = 1 << 20}}) {
    EXPECT_EQ(CompileChecked(b.Finish({x}), {.limits = limits, .choose = tile}).error().code,
              ErrorCode::kResourceLimit);
  }
}

TEST(Hostile, KernelsThatEachRecomputeOneTreeCountAgainstTheLimit) {
  const tosa::Graph graph = zoo::Chain().SharedViews(9000).Finish();
  // Enough for the 12,000 nodes, but not for the ten views again in each of 3,000 kernels.
  EXPECT_TRUE(CompileChecked(graph, {.limits = {.max_operators = 1000}}).error().message.contains("expands"));
  EXPECT_TRUE(CompileChecked(graph));
}

TEST(Hostile, HundredsOfShapesOfProductAllGetATiling) {
  const Plan plan = CompileChecked(zoo::Chain(DType::kFp16).DistinctProducts(270).Finish()).value();
  EXPECT_EQ(std::ranges::count(plan.kernels, true, &Kernel::matrix_units), 270);
}

// A dispatch can be cut only between workgroups.
TEST(Hostile, NoWorkgroupIsLongerThanTheLeastSubmission) {
  const auto filled = [](Builder& b, DType type, const tosa::Shape& shape) {
    return b(Op::kTile, {b.Input(type, tosa::Shape(shape.size(), 1)), b.Sizes(shape)});
  };
  Builder b;
  const ValueId wide = filled(b, DType::kInt16, {1, 8192, 8192, 1});
  const ValueId pooled = b(Op::kMaxPool2d, {filled(b, DType::kFp32, {1, 543, 543, 1})}, {.kernel = {32, 32}});
  const tosa::Graph graph = b.Finish({
      b(Op::kMatMul,
        {filled(b, DType::kFp32, {1100, 2, 1 << 19}), filled(b, DType::kFp32, {1100, 1 << 19, 2})}),
      b(Op::kDepthwiseConv2d, {wide, filled(b, DType::kInt8, {8192, 8192, 1, 1})}),
      b(Op::kReduceSum, {b.Reshape(pooled, {1 << 18})}),
  });
  const Plan plan = CompileChecked(graph).value();
  uint64_t work = 0;
  for (const Dispatch& dispatch : plan.run.dispatches) {
    work += dispatch.work;
    EXPECT_LT(dispatch.work / (dispatch.end_group - dispatch.first_group), uint64_t{1} << 28)
        << dispatch.label;
  }
  EXPECT_GT(work, uint64_t{1100} * 16 * 16 << 20);  // A thin product costs whole tiles.
}

TEST(Hostile, LoopsThatADriverWouldCutShortAreRefused) {
  Builder b;
  const tosa::Graph graph =
      b.Finish({b(Op::kMaxPool2d, {b.Input(DType::kFp32, {1, 96, 1116, 1})}, {.kernel = {1, 1021}})});
  EXPECT_TRUE(Compile(graph, {}));
  EXPECT_TRUE(
      Compile(graph, {.max_shader_iterations = 5000}).error().message.contains("take 1021 iterations"));
}

TEST(Hostile, ALongChainOfCostlyFunctionsIsNotOneKernel) {
  const Plan plan = CompileChecked(zoo::Chain().Pointwise(1000).Finish()).value();
  EXPECT_GE(plan.run.dispatches.size(), 6);  // NVIDIA's compiler takes over 30 s for it as one.
  EXPECT_LE(plan.kernels.size(), 4);
}

TEST(Hostile, MoreTensorsThanArePackedTogetherStillShareRoom) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {32});
  for (int i = 0; i < 8400; ++i) x = b(Op::kAbs, {x});
  const Plan plan = CompileChecked(b.Finish({x}), {.fusion = false}).value();
  EXPECT_EQ(plan.buffers.back().role, Buffer::Role::kArena);
  EXPECT_LE(plan.buffers.back().bytes, 4 * 128U);
}

}  // namespace
}  // namespace tosavk::compiler
