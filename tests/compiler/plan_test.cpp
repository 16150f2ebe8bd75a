#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/failure.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/zoo.h"
#include "tosa/verifier.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;

const tosa::Graph& Named(std::string_view name) {
  static const std::vector<Sample> samples = Samples();
  return std::ranges::find(samples, name, &Sample::name)->graph;
}

// The IR as the last stage that changes it leaves it.
Options DumpingTo(std::string& ir) {
  return {.dump = [&ir](std::string_view stage, std::string text) {
    if (stage == "configure") ir = std::move(text);
  }};
}

TEST(Fusion, EachSampleTakesItsDispatches) {
  for (const Sample& sample : Samples()) {
    std::string ir;
    ASSERT_TRUE(tosa::Verify(sample.graph, tosa::InferTarget(sample.graph)).empty()) << sample.name;
    Options options = DumpingTo(ir);
    options.choose = Unsplit;
    const Plan plan = Compile(sample.graph, Hopper(), options).value();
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
  ASSERT_TRUE(Compile(b.Finish({b.Transpose(y, {0, 2, 3, 1})}), Hopper(), DumpingTo(ir)));
  EXPECT_FALSE(ir.contains("view")) << ir;
}

TEST(Fusion, AnOutputThatIsAlsoReadCostsNoCopy) {
  Builder b;
  const ValueId first = Linear(b, b.Input(DType::kFp32, {1, 8, 16}), 16);
  EXPECT_EQ(Compile(b.Finish({first, Linear(b, first, 16)}), Hopper())->run.dispatches.size(), 2U);
}

TEST(Fusion, StoresTheNarrowSideOfACastBeforeAReduction) {
  Builder b;
  const ValueId wide = b.Cast(Linear(b, b.Input(DType::kFp16, {1, 512, 64}), 1024), DType::kFp32);
  const ValueId masked = b(Op::kAdd, {wide, b.Input(DType::kFp32, {1, 1, 1024})});
  const Plan plan = Compile(b.Finish({Softmax(b, masked, 2)}), Hopper()).value();
  EXPECT_EQ(plan.run.dispatches.size(), 2U);
  EXPECT_EQ(BytesOf(plan, Buffer::Role::kArena), 512 * 1024 * 2U);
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

TEST(Schedule, IndependentProductsShareALevel) {
  Builder b;
  const auto product = [&] { return Linear(b, b.Input(DType::kFp16, {1, 16, 64}), 64); };
  const Plan plan =
      Compile(b.Finish({product(), product(), product()}), Hopper(), {.choose = Unsplit}).value();
  ASSERT_EQ(plan.run.dispatches.size(), 3U);
  EXPECT_FALSE(plan.run.dispatches[1].barrier);
  EXPECT_FALSE(plan.run.dispatches[2].barrier);
  EXPECT_EQ(plan.run.dispatches[1].kernel, plan.run.dispatches[2].kernel);
}

TEST(Memory, TheArenaIsReused) {
  Builder b;
  ValueId x = b.Input(DType::kFp32, {1, 64, 64});
  for (int i = 0; i < 20; ++i) x = Linear(b, x, i % 2 == 0 ? 256 : 64);
  const Plan plan = Compile(b.Finish({x}), Hopper(), {.choose = Unsplit}).value();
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
    const Error error = CheckPlan(broken, Hopper()).error();
    // Neither the model nor the device is at fault.
    EXPECT_EQ(error.code, ErrorCode::kExternal);
    EXPECT_EQ(error.external_domain, kCompilerDomain);
    EXPECT_TRUE(error.message.starts_with("a bug in tosavk"));
    return error.message;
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
  const auto longest = [](int32_t window) {
    Builder b;
    const ValueId y =
        b(Op::kMaxPool2d, {b.Input(DType::kFp32, {1, 2050, 2050, 1})}, {.kernel = {window, window}});
    const Plan plan = Compile(b.Finish({y}), Hopper()).value();
    EXPECT_LE(plan.kernels.size(), 2U);
    size_t size = 0;
    for (const Kernel& kernel : plan.kernels) size = std::max(size, kernel.source.size());
    return size;
  };
  EXPECT_LT(longest(2048), std::min<size_t>(longest(3), 20000));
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

// Each step slices its input from the sequence, at an offset of its own.
TEST(Source, AnLstmUnrolled700TimesHasFewKernels) {
  for (const auto& [type, inputs, hidden] : {std::tuple(DType::kFp32, 32, 64), {DType::kFp16, 13, 50}}) {
    const Plan plan = Compile(Lstm(type, 700, inputs, hidden), Hopper()).value();
    EXPECT_GE(plan.run.dispatches.size(), 700U);
    EXPECT_LT(plan.kernels.size(), 20U) << Name(type);
  }
}

TEST(Limits, FusionNeverMakesAGraphFailToLoad) {
  // Each constant takes a buffer to itself, and so one of four descriptors.
  Builder b;
  ValueId x = b.Input(DType::kFp32, {1000});
  for (int i = 0; i < 3; ++i) x = b(Op::kAdd, {x, b.Random(DType::kFp32, {1000})});
  const DeviceCaps caps{.max_storage_range = 6000};
  const Plan plan = Compile(b.Finish({x}), caps).value();
  EXPECT_TRUE(CheckPlan(plan, caps));
  EXPECT_EQ(plan.run.dispatches.size(), 2U);
  EXPECT_TRUE(plan.fallback.contains("storage buffers")) << plan.fallback;

  // Whichever limit the fused plan alone passes.
  for (const Sample& sample : Samples()) {
    const Plan plain = Compile(sample.graph, Hopper(), {.fusion = false}).value();
    const uint64_t bytes = BytesOf(plain, Buffer::Role::kArena) + BytesOf(plain, Buffer::Role::kResident) +
                           BytesOf(plain, Buffer::Role::kLoadOnly) + BytesOf(plain, Buffer::Role::kStatus);
    const auto no_larger = [&](const Plan& other) -> Result<> {
      const auto longest = [](const Plan& p) {
        return std::ranges::max(p.kernels, {}, [](const Kernel& k) { return k.source.size(); }).source.size();
      };
      return Within(longest(other), longest(plain), "bytes in a kernel", "the test's own");
    };
    EXPECT_TRUE(Compile(sample.graph, Hopper(), {.limits = {.max_memory_bytes = bytes}, .admit = no_larger}))
        << sample.name;
  }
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
