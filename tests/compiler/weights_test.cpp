#include <gtest/gtest.h>

#include <algorithm>

#include "tests/compiler/planning.h"
#include "tests/compiler/quantized.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

// The constants' bytes, as the plan's kernels see them while they run.
std::vector<uint64_t> ResidentTensors(const Plan& plan) {
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> tensors;
  for (const Dispatch& dispatch : plan.run.dispatches) {
    for (const auto& [range, writes, binding] : dispatch.arguments) {
      if (plan.buffers[range.buffer].role == Buffer::Role::kResident)
        tensors[{range.buffer, range.offset}] = range.bytes;
    }
  }
  std::vector<uint64_t> sizes;
  for (const auto& [place, bytes] : tensors) sizes.push_back(bytes);
  std::ranges::sort(sizes);
  return sizes;
}

void ExpectNarrow(const tosa::Graph& graph) {
  uint64_t in_file = 0, resident = 0;
  for (const tosa::Value& value : graph.values)
    in_file += value.type == DType::kShape ? 0 : value.data.size();
  const Plan plan = Compile(graph, Hopper()).value();
  for (const uint64_t bytes : ResidentTensors(plan)) resident += bytes;
  EXPECT_LE(resident, in_file + in_file / 16);
  // Nor is it widened anew on each run.
  EXPECT_LT(BytesOf(plan, Buffer::Role::kArena), 4 * plan.buffers[1].bytes + 128);
}

TEST(Weights, AreNeverWidenedWhateverLiesBeforeTheProduct) {
  for (const zoo::QuantizedProduct& product : zoo::QuantizedProducts()) {
    SCOPED_TRACE(product.Name());
    ExpectNarrow(product.Graph());
  }
}

TEST(Weights, StayNarrowForWindowsSlicesAndLookUps) {
  const auto graph = [](const tosa::Shape& input, const tosa::Shape& filter, auto body) {
    tosa::Builder b;
    const ValueId x = b.Input(input.size() == 2 ? DType::kInt32 : DType::kFp32, input);
    tosa::Shape channels(filter.size(), 1);
    channels[0] = filter[0];
    const ValueId codes = b.Cast(b.Random(DType::kInt8, filter, -127, 127), DType::kFp32);
    return b.Finish({body(b, x, b(Op::kMul, {codes, b.Random(DType::kFp32, channels)}))});
  };
  ExpectNarrow(graph({1, 9, 9, 16}, {32, 16, 3, 3}, [](tosa::Builder& b, ValueId x, ValueId w) {
    return b(Op::kConv2d, {x, b.Transpose(w, {0, 2, 3, 1})});
  }));
  ExpectNarrow(graph({1, 9, 9, 16}, {32, 3, 3, 16},
                     [](tosa::Builder& b, ValueId x, ValueId w) { return b(Op::kTransposeConv2d, {x, w}); }));
  ExpectNarrow(graph({1, 9, 9, 64}, {64, 1, 5, 5}, [](tosa::Builder& b, ValueId x, ValueId w) {
    return b(Op::kDepthwiseConv2d, {x, b.Transpose(w, {2, 3, 0, 1})});
  }));
  ExpectNarrow(graph({2, 8, 64}, {2, 64, 96}, [](tosa::Builder& b, ValueId x, ValueId w) {
    const auto part = [&](int64_t first) {
      return b(Op::kMatMul, {x, b.Slice(w, {0, 0, first}, {2, 64, 48})});
    };
    return b(Op::kMul, {part(0), part(48)});
  }));
  ExpectNarrow(graph({1, 5}, {100, 64}, [](tosa::Builder& b, ValueId ids, ValueId w) {
    return b(Op::kGather, {b.Reshape(w, {1, 100, 64}), ids});
  }));
}

TEST(Weights, HaveOneFormForAnyNumberOfRowsUnlessPacked) {
  const auto stored = [](int64_t m) {
    tosa::Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, m, 77});
    const tosa::Graph graph = b.Finish({b(Op::kMatMul, {x, b.Random(DType::kFp16, {1, 77, 40})})});
    return ResidentTensors(Compile(graph, WithoutLaneOrders(Hopper())).value());
  };
  for (const int64_t m : {1, 5, 3000}) EXPECT_EQ(stored(m), std::vector<uint64_t>{40 * 80 * 2}) << m;
}

TEST(Weights, AreStoredOnceAndGrowLittleWhenPacked) {
  constexpr int64_t kTerms = 333, kColumns = 210;
  for (const int64_t m : {5, 100, 3000}) {
    tosa::Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, m, kTerms});
    const tosa::Graph graph = b.Finish({b(Op::kMatMul, {x, b.Random(DType::kFp16, {1, kTerms, kColumns})})});
    const std::vector<uint64_t> sizes = ResidentTensors(Compile(graph, Hopper()).value());
    ASSERT_EQ(sizes.size(), 1U) << m;
    EXPECT_LE(sizes[0], 1.25 * 2 * kTerms * kColumns) << m;
  }
}

TEST(Weights, WhatIsCostlyToRecomputeIsStored) {
  tosa::Builder b;
  const ValueId angles = b(Op::kMul, {b.Random(DType::kFp32, {64, 1}), b.Random(DType::kFp32, {1, 32})});
  const ValueId table = b(Op::kPow, {angles, angles});
  const tosa::Graph graph = b.Finish({b(Op::kMul, {b.Input(DType::kFp32, {64, 32}), table})});
  EXPECT_EQ(ResidentTensors(Compile(graph, Hopper()).value()), std::vector<uint64_t>{64 * 32 * 4});
}

}  // namespace
}  // namespace tosavk::compiler
