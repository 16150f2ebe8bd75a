#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tests/compiler/zoo.h"
#include "tosa/verifier.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;

const DeviceCaps& Hopper() {
  static const DeviceCaps caps = Devices()[0].caps;
  return caps;
}

const tosa::Graph& Named(std::string_view name) {
  static const std::vector<Sample> samples = Samples();
  return std::ranges::find(samples, name, &Sample::name)->graph;
}

uint64_t BytesOf(const Plan& plan, Buffer::Role role) {
  uint64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) bytes += buffer.role == role ? buffer.bytes : 0;
  return bytes;
}

Tiling Unsplit(const Contraction& contraction, const DeviceCaps& caps) {
  Tiling tiling = ChooseTiling(contraction, caps);
  tiling.splits = 1;
  return tiling;
}

TEST(Fusion, EachSampleTakesItsDispatches) {
  for (const Sample& sample : Samples()) {
    std::string ir;
    ASSERT_TRUE(tosa::Verify(sample.graph, tosa::InferTarget(sample.graph)).empty()) << sample.name;
    const Plan plan = Compile(sample.graph, Hopper(), {.ir = &ir, .choose_tiling = Unsplit}).value();
    EXPECT_EQ(plan.run.dispatches.size(), sample.dispatches) << sample.name << "\n" << ir;
  }
}

TEST(Fusion, CanBeSwitchedOff) {
  EXPECT_GE(Compile(Named("gelu_fp32"), Hopper(), {.fusion = false})->run.dispatches.size(), 5U);
}

TEST(Fusion, InverseTransposesCancelAcrossPointwiseWork) {
  Builder b;
  const ValueId x = b.Input(DType::kFp32, {2, 3, 4, 5});
  const ValueId y = b(Op::kAdd, {b(Op::kExp, {b.Transpose(x, {0, 3, 1, 2})}), b.Transpose(x, {0, 3, 1, 2})});
  std::string ir;
  ASSERT_TRUE(Compile(b.Finish({b.Transpose(y, {0, 2, 3, 1})}), Hopper(), {.ir = &ir}));
  EXPECT_FALSE(ir.contains("view")) << ir;
}

TEST(Fusion, AnOutputThatIsAlsoReadCostsNoCopy) {
  Builder b;
  const ValueId first = Linear(b, b.Input(DType::kFp32, {1, 8, 16}), 16);
  EXPECT_EQ(Compile(b.Finish({first, Linear(b, first, 16)}), Hopper())->run.dispatches.size(), 2U);
}

TEST(Constants, QuantizedWeightsAreNeverWidened) {
  const Plan plan = Compile(Named("dequantized_matvec_fp16"), Hopper()).value();
  EXPECT_LT(BytesOf(plan, Buffer::Role::kResident), 256 * 48 * 5 / 4U);
}

TEST(Constants, AreFoldedAtLoad) {
  Builder b;
  const ValueId x = b.Input(DType::kFp32, {1, 4, 8});
  const Plan plan =
      Compile(b.Finish({b(Op::kAdd, {x, Softmax(b, b.Random(DType::kFp32, {1, 4, 8}), 2)})}), Hopper())
          .value();
  EXPECT_EQ(plan.load.dispatches.size(), 1U);
  EXPECT_EQ(plan.kernels[plan.run.dispatches.at(0).kernel].family, "pointwise");
}

TEST(Contractions, Fp16AndInt8UseMatrixUnitsAndFp32NeverDoes) {
  for (const auto& [name, expected] :
       {std::pair("residual_block_fp16", true), {"quantized_block", true}, {"residual_block_fp32", false}}) {
    const Plan plan = Compile(Named(name), Hopper()).value();
    EXPECT_EQ(std::ranges::any_of(plan.kernels, &Kernel::matrix_units), expected) << name;
  }
}

TEST(Schedule, IndependentProductsShareAWave) {
  const Plan plan = Compile(Named("attention16_fp16"), Hopper(), {.choose_tiling = Unsplit}).value();
  EXPECT_FALSE(plan.run.dispatches[1].barrier);
  EXPECT_FALSE(plan.run.dispatches[2].barrier);
  EXPECT_EQ(plan.run.dispatches[1].kernel, plan.run.dispatches[2].kernel);
}

TEST(Memory, TheArenaIsReused) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {1, 64, 64});
  for (int i = 0; i < 20; ++i) x = Linear(b, x, i % 2 == 0 ? 256 : 64);
  const Plan plan = Compile(b.Finish({x}), Hopper(), {.choose_tiling = Unsplit}).value();
  EXPECT_EQ(BytesOf(plan, Buffer::Role::kArena), 64 * (256 + 64) * 4U);
}

TEST(PlanCheck, CatchesEveryDroppedBarrier) {
  const Plan plan = Compile(Named("attention16_fp32"), Hopper()).value();
  ASSERT_TRUE(CheckPlan(plan, Hopper()));
  for (size_t i = 0; i < plan.run.dispatches.size(); ++i) {
    Plan broken = plan;
    if (std::exchange(broken.run.dispatches[i].barrier, false)) {
      EXPECT_TRUE(CheckPlan(broken, Hopper()).error().message.contains("needs a barrier")) << i;
    }
  }
}

TEST(PlanCheck, CatchesStrayRangesShortGridsAndUnwrittenData) {
  const Plan plan = Compile(Named("residual_block_fp32"), Hopper()).value();
  const auto fault = [&](auto edit) {
    Plan broken = plan;
    edit(broken);
    return CheckPlan(broken, Hopper()).error().message;
  };
  EXPECT_TRUE(
      fault([](Plan& p) { p.run.dispatches[0].arguments[0].range.offset += 16; }).contains("do not lie"));
  EXPECT_TRUE(fault([](Plan& p) { ++p.run.dispatches[0].end_group; }).contains("does not cover"));
  EXPECT_TRUE(fault([](Plan& p) { p.load = {}; }).contains("nothing has written"));
  EXPECT_TRUE(fault([](Plan& p) { p.kernels[0].shared_bytes = 1 << 20; }).contains("shared memory"));
}

TEST(Source, HoldsNoTextFromTheModel) {
  const auto source = [](const std::string& name) {
    Builder b;
    tosa::Graph graph = b.Finish({Gelu(b, b.Input(DType::kFp32, {8}, name))});
    for (tosa::Operator& op : graph.blocks[0].operators) op.location = name;
    return Compile(graph, Hopper())->kernels.at(0).source;
  };
  EXPECT_EQ(source("x"), source("\"\n#error */ $0"));
}

TEST(Source, DoesNotGrowWithAPoolsWindow) {
  for (const int32_t window : {3, 2048}) {
    Builder b;
    const ValueId y =
        b(Op::kMaxPool2d, {b.Input(DType::kFp32, {1, 2050, 2050, 1})}, {.kernel = {window, window}});
    const Plan plan = Compile(b.Finish({y}), Hopper()).value();
    EXPECT_LE(plan.kernels.size(), 2U);
    for (const Kernel& kernel : plan.kernels) EXPECT_LT(kernel.source.size(), 20000U);
  }
}

TEST(Source, ALongChainRepeatsAFewKernels) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {64});
  for (int i = 0; i < 2000; ++i) x = b(i % 2 == 0 ? Op::kSin : Op::kTanh, {x});
  const Plan plan = Compile(b.Finish({x}), Hopper()).value();
  EXPECT_LT(plan.run.dispatches.size(), 200U);
  EXPECT_LE(plan.kernels.size(), 4U);
}

TEST(Source, IsSharedOnlyByGroupsThatComputeAlike) {
  Builder b;
  const ValueId x = b.Input(DType::kFp32, {4, 8}), y = b.Input(DType::kFp32, {4, 8}),
                z = b.Input(DType::kFp32, {4, 8});

  const Plan plan = Compile(b.Finish({b(Op::kSub, {x, y}), b(Op::kSub, {y, z}), b(Op::kSub, {y, x}),
                                      b(Op::kSub, {x, Splat(b, x, 1)}), b(Op::kSub, {x, Splat(b, x, 2)}),
                                      b(Op::kSub, {x, b(Op::kReverse, {y})})}),
                            Hopper())
                        .value();
  ASSERT_EQ(plan.run.dispatches.size(), 6U);
  EXPECT_EQ(plan.kernels.size(), 4U);  // The first three share one.
  const auto slots = [&](size_t dispatch) {
    std::vector<uint32_t> buffers;
    for (const Argument& argument : plan.run.dispatches[dispatch].arguments)
      buffers.push_back(argument.range.buffer);
    return buffers;
  };
  EXPECT_EQ(slots(0), (std::vector<uint32_t>{0, 1, 3}));
  EXPECT_EQ(slots(1), (std::vector<uint32_t>{1, 2, 4}));
  EXPECT_EQ(slots(2), (std::vector<uint32_t>{1, 0, 5}));
}

TEST(Limits, EachIsRefusedByName) {
  const auto refusal = [](ProgramLimits limits) {
    const Error error = Compile(Named("attention16_fp32"), Hopper(), {.limits = limits}).error();
    EXPECT_EQ(error.code, ErrorCode::kResourceLimit);
    return error.message;
  };
  EXPECT_TRUE(refusal({.max_kernels = 2}).contains("2 kernels"));
  EXPECT_TRUE(refusal({.max_dispatches = 2}).contains("2 dispatches"));
  EXPECT_TRUE(refusal({.max_source_bytes = 999}).contains("generated source"));
  EXPECT_TRUE(refusal({.max_work = 99999}).contains("estimated operations"));
  EXPECT_TRUE(refusal({.max_memory_bytes = 999}).contains("device memory"));
}

TEST(Limits, ATensorPastADescriptorsRangeIsRefused) {
  Builder b;
  const tosa::Graph graph = b.Finish({b(Op::kAbs, {b.Input(DType::kFp32, {129 << 18})})});
  EXPECT_EQ(Compile(graph, {}).error().code, ErrorCode::kResourceLimit);
  EXPECT_TRUE(Compile(graph, {.addresses = true}));
}

}  // namespace
}  // namespace tosavk::compiler
