// What checks at run time cost a plan.
#include <gtest/gtest.h>

#include <random>

#include "compiler/ir/builder.h"
#include "compiler/lower/bounds.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/zoo.h"
#include "tosa/checks.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

size_t ChecksIn(const Plan& plan) {
  size_t checks = 0;
  for (const Dispatch& dispatch : plan.run.dispatches) checks += dispatch.checks;
  return checks;
}

TEST(Checks, AreLeftOutJustWhereTheyCannotFail) {
  tosa::Builder b;
  const auto number = [&](double x) { return b.Constant(DType::kInt32, {1, 1}, {x}); };
  const ValueId x = b.Input(DType::kInt32, {1, 2}), table = b.Input(DType::kInt32, {1, 8, 1});
  const auto between = [&](double low, double high) {
    return b(Op::kMinimum, {b(Op::kMaximum, {x, number(low)}), number(high)});
  };
  const ValueId best = b(Op::kArgMax, {b.Input(DType::kFp32, {1, 2, 8})}, {.axis = 2});
  const ValueId wrapped =
      b(Op::kSelect, {b(Op::kGreater, {number(0), best}), b(Op::kAdd, {best, number(8)}), best});
  const ValueId huge = b(Op::kAdd, {between(0, INT32_MAX), number(1)});
  const auto fails = [&](Op op, ValueId first, ValueId second) {
    // Only the last operator, and what leads to it, can have a check.
    tosa::Builder copy = b;
    const Plan plan = Compile(copy.Finish({copy(op, {first, second})}), Hopper()).value();
    EXPECT_EQ(BytesOf(plan, Buffer::Role::kStatus), 4 * ChecksIn(plan));
    return ChecksIn(plan) != 0;
  };
  for (const ValueId index : {between(0, 7), best, wrapped, b(Op::kBitwiseAnd, {x, number(7)}),
                              b.Constant(DType::kInt32, {1, 2}, {7, 0})})
    EXPECT_FALSE(fails(Op::kGather, table, index)) << index;
  for (const ValueId index :
       {x, between(0, 8), between(-1, 7), b(Op::kAdd, {best, number(1)}), b(Op::kMinimum, {huge, number(7)}),
        b(Op::kBitwiseAnd, {x, number(8)}), b.Constant(DType::kInt32, {1, 2}, {8, 0})})
    EXPECT_TRUE(fails(Op::kGather, table, index)) << index;
  EXPECT_FALSE(fails(Op::kIntDiv, x, number(-3)));
  EXPECT_FALSE(fails(Op::kIntDiv, x, between(1, 9)));
  EXPECT_TRUE(fails(Op::kIntDiv, x, between(-1, 1)));
}

TEST(Checks, BoundsHoldForEachPairOfOperands) {
  using enum ScalarOp;
  const std::pair<ScalarOp, int64_t (*)(int64_t, int64_t)> operators[] = {
      {kAdd, [](int64_t a, int64_t b) { return a + b; }},
      {kSub, [](int64_t a, int64_t b) { return a - b; }},
      {kMul, [](int64_t a, int64_t b) { return a * b; }},
      {kDivide, [](int64_t a, int64_t b) { return b == 0 ? -a : a / b; }},
      {kMaximum, [](int64_t a, int64_t b) { return std::max(a, b); }},
      {kMinimum, [](int64_t a, int64_t b) { return std::min(a, b); }},
      {kGreater, [](int64_t a, int64_t b) -> int64_t { return a > b; }},
      {kGreaterEqual, [](int64_t a, int64_t b) -> int64_t { return a >= b; }},
      {kEqual, [](int64_t a, int64_t b) -> int64_t { return a == b; }},
      {kBitAnd, [](int64_t a, int64_t b) { return a & b; }},
      {kBitOr, [](int64_t a, int64_t b) { return a | b; }},
      {kBitXor, [](int64_t a, int64_t b) { return a ^ b; }},
      {kShiftRight, [](int64_t a, int64_t b) { return a >> (b & 31); }},
      {kLogicalShiftRight, [](int64_t a, int64_t b) { return (a & UINT32_MAX) >> (b & 31); }}};
  constexpr int64_t kStarts[] = {INT32_MIN, -70000, -9, -3, 0, 1, 5, 29, 70000, INT32_MAX - 8}, kMostWide = 8;
  std::mt19937 random(1);
  for (int round = 0; round < 4000; ++round) {
    Builder b;
    const auto& [op, apply] = operators[round % std::size(operators)];
    const auto interval = [&] {
      const int64_t least = kStarts[random() % std::size(kStarts)];
      return Interval{least, least + static_cast<int64_t>(random() % kMostWide)};
    };
    const auto ends = [&](Interval x) { return b.Concat({b.Int(x.least), b.Int(x.most)}, 1); };
    const Interval x = interval(), y = interval();
    const Interval bounds = Bounds(b.program()).Of(b.Map({op, {32}}, DType::kInt32, {ends(x), ends(y)}));
    for (int64_t i = x.least; i <= x.most; ++i) {
      for (int64_t j = y.least; j <= y.most; ++j)
        ASSERT_TRUE(bounds.Contains(static_cast<int32_t>(apply(i, j)))) << Info(op).name << i << ", " << j;
    }
  }
}

// Each layer appends to its cache at a position from the input. The end looks up one more index.
tosa::Graph Decoder(int layers, bool is_checked) {
  tosa::Builder b;
  const auto index = [&] {
    const ValueId given = b.Input(DType::kInt32, {1, 1});
    return b(is_checked ? Op::kAdd : Op::kBitwiseAnd, {given, b.Constant(DType::kInt32, {1, 1}, {15})});
  };
  const ValueId position = index();
  ValueId x = b.Input(DType::kFp32, {1, 1, 64});
  for (int i = 0; i < layers; ++i) {
    const uint32_t cache = b.AddVariable("cache" + std::to_string(i), DType::kFp32, {1, 64, 64});
    const ValueId appended = b(Op::kScatter, {b.ReadVariable(cache), position, b(Op::kTanh, {x})});
    x = b(Op::kMatMul, {x, appended});
    b.WriteVariable(cache, appended);
  }
  return b.Finish({b(Op::kGather, {b.Reshape(x, {1, 64, 1}), index()})});
}

TEST(Checks, OfADecoderComeFirstAndAreTheSameForAllLayers) {
  const Plan plan = Compile(Decoder(6, true), Hopper()).value();
  const Plan unchecked = Compile(Decoder(6, false), Hopper()).value();
  EXPECT_EQ(ChecksIn(plan), 2);
  EXPECT_EQ(ChecksIn(unchecked), 0);
  EXPECT_EQ(plan.run.dispatches.size(), unchecked.run.dispatches.size());
  EXPECT_EQ(BytesOf(plan, Buffer::Role::kArena), BytesOf(unchecked, Buffer::Role::kArena));
}

TEST(Checks, OfEmbeddingsTakeOneDispatchThatNothingWaitsFor) {
  tosa::Builder b;
  const auto embed = [&] {
    const ValueId ids = b(Op::kAbs, {b.Input(DType::kInt32, {1, 9})});
    return b(Op::kGather, {b.Random(DType::kFp32, {1, 50, 32}), ids});
  };
  const ValueId sum = b(Op::kAdd, {embed(), embed()});
  const Plan plan = Compile(b.Finish({b(Op::kReduceSum, {sum}, {.axis = 2})}), Hopper()).value();
  EXPECT_EQ(ChecksIn(plan), 2);
  ASSERT_EQ(plan.run.dispatches.size(), 2);
  EXPECT_FALSE(plan.run.dispatches[1].barrier);
}

TEST(Checks, ForOverflowChangeNoDispatch) {
  for (zoo::Sample sample : zoo::Samples()) {
    const Plan plain = Compile(sample.graph, Hopper()).value();
    tosa::MarkOverflowAsError(sample.graph);
    const Plan marked = Compile(sample.graph, Hopper()).value();
    EXPECT_TRUE(CheckPlan(marked, Hopper())) << sample.name;
    // A label has the operators, the sizes and the config.
    const auto shape = [](const Dispatch& dispatch) { return std::pair(dispatch.label, dispatch.barrier); };
    if (!sample.graph.variables.empty()) continue;
    EXPECT_TRUE(std::ranges::equal(plain.run.dispatches, marked.run.dispatches, {}, shape, shape))
        << sample.name;
  }
}

TEST(Checks, AMarkOfALaterVersionIsRefused) {
  tosa::Graph graph = Decoder(1, false);
  tosa::MarkOverflowAsError(graph);
  EXPECT_EQ(std::exchange(graph.blocks[0].operators.back().location, "tosavk-overflow:2:x"),
            "tosavk-overflow:1:float16");
  EXPECT_EQ(Compile(graph, Hopper()).error().code, ErrorCode::kUnsupported);
}

TEST(Checks, ThatDifferOnlyInTheirMessageShareAKernel) {
  tosa::Builder b;
  ValueId x = b.Input(DType::kInt32, {1, 8});
  const ValueId table = b.Input(DType::kInt32, {1, 8, 1});
  for (int i = 0; i < 12; ++i)
    x = b(Op::kReverse, {b.Reshape(b(Op::kGather, {table, x}), {1, 8})}, {.axis = 1});
  const Plan plan = Compile(b.Finish({x}), Hopper(), {.fusion = false}).value();
  EXPECT_EQ(plan.failures.size(), 12);
  EXPECT_LE(plan.kernels.size(), 8);
}

TEST(Checks, ThePlanCheckCoversTheStatusWord) {
  const Plan plan = Compile(Decoder(1, true), Hopper()).value();
  ASSERT_TRUE(CheckPlan(plan, Hopper()));
  const auto fault = [&](const auto& edit) {
    Plan broken = plan;
    std::ranges::for_each(broken.run.dispatches, edit);
    return CheckPlan(broken, Hopper()).error().message;
  };
  EXPECT_TRUE(fault([](Dispatch& d) { d.reads_status |= d.checks > 0; }).contains("for the status word"));
  EXPECT_TRUE(fault([](Dispatch& d) { d.reads_status = true; }).contains("status word"));
  EXPECT_TRUE(fault([](Dispatch& d) { std::ranges::fill(d.offsets, StatusOf(2)); }).contains("no failure"));
  EXPECT_TRUE(fault([](Dispatch& d) { d.checks = 1; }).contains("cannot report"));
}

}  // namespace
}  // namespace tosavk::compiler
