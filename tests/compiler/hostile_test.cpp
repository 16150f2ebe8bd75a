// Valid graphs that are made to cost the host much.
#include <gtest/gtest.h>

#include "compiler/compile.h"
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
  const auto tile = [](const Contraction& contraction, const DeviceCaps& caps) {
    ADD_FAILURE();
    return ChooseTiling(contraction, caps);
  };
  for (const ProgramLimits& limits : {ProgramLimits{.max_kernels = 3}, ProgramLimits{.max_work = 1 << 20}}) {
    EXPECT_EQ(CompileChecked(b.Finish({x}), {.limits = limits, .choose_tiling = tile}).error().code,
              ErrorCode::kResourceLimit);
  }
}

TEST(Hostile, MoreTensorsThanArePackedTogetherStillShareRoom) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {32});
  for (int i = 0; i < 4200; ++i) x = b(Op::kAbs, {x});
  const Plan plan = CompileChecked(b.Finish({x}), {.fusion = false}).value();
  EXPECT_EQ(plan.buffers.back().role, Buffer::Role::kArena);
  EXPECT_LE(plan.buffers.back().bytes, 4 * 128U);
}

}  // namespace
}  // namespace tosavk::compiler
