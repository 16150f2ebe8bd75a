// In a graph that asks for it, rounding a finite value to an FP16 infinity fails the run. Nothing else does.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/compiler/attention.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/quantized.h"
#include "tests/kernels/runner.h"
#include "tosa/checks.h"

namespace tosavk::compiler {
namespace {

using enum DType;
using tosa::Op;
using tosa::ValueId;
using Inputs = std::vector<Numbers>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

tosa::Graph Marked(tosa::Graph graph) {
  tosa::MarkOverflowAsError(graph);
  return graph;
}

// A letter for each run: o if it overflowed, and a dot if it completed.
std::string Verdicts(const tosa::Graph& graph, const std::vector<Inputs>& runs, const Setup& setup = {}) {
  std::string verdicts;
  for (const auto& [error, outputs] : RunInTurn(Marked(graph), runs, setup)) {
    const bool says_so = error.starts_with("float16 overflow") && error.contains("bfloat16 or float32");
    verdicts += error.empty() ? "." : says_so ? "o" : error;
  }
  return verdicts;
}

Numbers WithOne(int64_t count, double rest, int64_t index, double one) {
  Numbers numbers(count, rest);
  numbers[index] = one;
  return numbers;
}

TEST(Overflow, IsJustWhatRoundsFromAFiniteValueToInfinity) {
  zoo::Builder b;
  const tosa::Graph graph = b.Finish({b.Cast(b.Input(kFp32, {21}), kFp16)});
  std::vector<Inputs> runs;
  for (const double x : {65504.0, 65520.0, 65519.996, -65520.0, -kInfinity, -3.4e38, std::nan(""), 1e5, -0.0})
    runs.push_back({WithOne(21, kInfinity, (3 * runs.size() + 5) % 21, x)});
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(Verdicts(graph, runs, {.without = without}), ".o.o.o.o.") << without;
  EXPECT_EQ(RunGraph(graph, {Numbers(21, 1e5)})[0], Numbers(21, kInfinity));
}

TEST(Overflow, AValueThatStaysWideInItsKernelIsNone) {
  zoo::Builder b;
  const ValueId x = b.Input(kFp16, {8});
  const tosa::Graph graph = Marked(b.Finish({b(Op::kRsqrt, {b(Op::kMul, {x, x})})}));
  EXPECT_EQ(RunGraph(graph, {Numbers(8, 1024)})[0], Numbers(8, 1.0 / 1024));
  EXPECT_EQ(Verdicts(graph, {{Numbers(8, 1024)}}, {.options = {.fusion = false}}), "o");
}

TEST(Overflow, IsNotHiddenByAnInfinityBesideIt) {
  constexpr int64_t kSide = 32;
  zoo::Builder b;
  const ValueId product =
      b(Op::kMatMul,
        {b.Input(kFp16, {1, kSide, kSide}), b.Constant(kFp16, {1, kSide, kSide}, Numbers(kSide * kSide, 1))},
        {}, kFp32);
  const tosa::Graph graph =
      b.Finish({b.Cast(b(Op::kAdd, {product, b.Input(kFp32, {1, kSide, kSide})}), kFp16)});
  std::vector<Inputs> runs;
  for (const double beside : {kInfinity, std::nan("")}) {
    for (const double x : {1.0, 1e5})
      runs.push_back({Numbers(kSide * kSide, 1), WithOne(kSide * kSide, beside, 70, x)});
  }
  EXPECT_EQ(Verdicts(graph, runs), ".o.o");
}

// Sizes that fill no tile. One row is a row kernel, and a constant may be packed.
TEST(Overflow, IsSeenInEachOperandAndResultOfAProduct) {
  constexpr int64_t kTerms = 40, kColumns = 35;
  for (const int64_t rows : {1, 37}) {
    zoo::Builder b;
    const ValueId x = b.Cast(b.Input(kFp32, {1, rows, kTerms}), kFp16);
    const ValueId weights =
        b.Constant(kFp16, {1, kTerms, kColumns}, WithOne(kTerms * kColumns, 0.5, kTerms * kColumns - 1, 2));
    const int64_t count = rows * kTerms;
    const auto last = [&](double value) { return Inputs{WithOne(count, 1, count - 1, value)}; };
    const std::vector<Inputs> runs = {last(30000), last(40000), last(70000), last(1)};
    for (const DType result : {kFp16, kFp32}) {
      zoo::Builder copy = b;
      const tosa::Graph graph = copy.Finish({copy(Op::kMatMul, {x, weights}, {}, result)});
      for (const std::string_view without : {"", "all"})
        EXPECT_EQ(Verdicts(graph, runs, {.without = without}), result == kFp16 ? ".oo." : "..o.") << rows;
    }
  }
}

// Padding reads as zero, and exp(12 - 0) is too large.
TEST(Overflow, IsNotSeenInPadding) {
  zoo::Builder b;
  const auto fragile = [&](ValueId x) { return b(Op::kExp, {b(Op::kSub, {zoo::Splat(b, x, 12), x})}); };
  const ValueId x = b.Input(kFp16, {1, 5, 19});
  const ValueId product = b(Op::kMatMul, {b.Transpose(x, {0, 2, 1}), x}, {}, kFp16);
  const ValueId operand = b(Op::kMatMul, {fragile(x), b.Random(kFp16, {1, 19, 3})}, {}, kFp32);
  const ValueId padded =
      b.Pad(b.Cast(b(Op::kExp, {b(Op::kSub, {b.Constant(kFp32, {1, 1, 1}, {12}), b.Cast(x, kFp32)})}), kFp16),
            {0, 0, 1, 1, 2, 2});
  const tosa::Graph graph = b.Finish({fragile(product), operand, padded});
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(Verdicts(graph, {{Numbers(95, 2)}, {Numbers(95, 0)}}, {.without = without}), ".o");
}

TEST(Overflow, MasksOfAttentionAreNoneAndResultsKeepTheirBits) {
  using Case = zoo::AttentionCase;
  for (const Case& c :
       {Case{.heads = 2, .queries = 70, .keys = 70, .depth = 16, .width = 16, .mask = Case::Mask::kCausal},
        Case{.queries = 3, .keys = 300, .mask = Case::Mask::kCausal}}) {
    const Inputs inputs = RandomInputs(c.Graph());
    EXPECT_EQ(RunGraph(Marked(c.Graph()), inputs), RunGraph(c.Graph(), inputs));
  }
}

TEST(Overflow, IsSeenInScoresThatAreStoredBesideMaskedOnes) {
  zoo::Builder b;
  const ValueId q = b.Input(kFp16, {1, 8, 8}), mask = b.Input(kFp16, {1, 1, 8});
  const ValueId scores = b(Op::kAdd, {b.Cast(b(Op::kMatMul, {q, q}, {}, kFp32), kFp16), mask});
  const tosa::Graph graph = b.Finish({zoo::Softmax(b, scores, 2), scores});
  Numbers hides(8);
  for (size_t i = 0; i < hides.size(); i += 2) hides[i] = -kInfinity;
  EXPECT_EQ(Verdicts(graph, {{Numbers(64, 90), hides}, {Numbers(64, 91), hides}}), ".o");
}

TEST(Overflow, ASumThatItsBiasBringsBackIntoRangeIsNone) {
  zoo::Builder b;
  const ValueId x = b.Input(kFp16, {1, 8, 8});
  const ValueId sums = b.Cast(b(Op::kMatMul, {x, x}, {}, kFp32), kFp16);
  const tosa::Graph graph = b.Finish({b(Op::kAdd, {sums, zoo::Splat(b, sums, -40000)})});
  EXPECT_EQ(RunGraph(Marked(graph), {Numbers(64, 100)})[0], Numbers(64, 40000));
  EXPECT_EQ(RunGraph(graph, {Numbers(64, 100)})[0], Numbers(64, kInfinity));
}

TEST(Overflow, IsSeenInTheResultOfAttention) {
  zoo::Builder b;
  const ValueId q = b.Input(kFp16, {1, 20, 16}), v = b.Input(kFp16, {1, 20, 16});
  const ValueId weights = zoo::Softmax(b, b(Op::kMatMul, {q, b.Transpose(q, {0, 2, 1})}, {}, kFp32), 2);
  const ValueId sums = b(Op::kMatMul, {b.Cast(weights, kFp16), v}, {}, kFp32);
  const tosa::Graph graph = b.Finish({b.Cast(b(Op::kAdd, {sums, sums}), kFp16)});
  EXPECT_EQ(Compile(graph, CapsWithout(""))->kernels.back().family, "attention");
  const Numbers queries = RandomNumbers(kFp16, 320, 1);
  EXPECT_EQ(Verdicts(graph, {{queries, Numbers(320, 30000)}, {queries, Numbers(320, 40000)}}), ".o");
}

TEST(Overflow, NoTestRunsInTheLoopOverQuantizedWeights) {
  const zoo::QuantizedProduct product{zoo::QuantizedProduct::Codes::kBytes, false, 11, true, 20};
  const auto split = [](const Workload&, const DeviceCaps&, KernelConfig config) {
    if (auto* tiling = std::get_if<Tiling>(&config)) tiling->splits = 2;
    return config;
  };
  const Result<Plan> plan = Compile(Marked(product.Graph()), Hopper(), {.choose = split});
  ASSERT_GE(plan->run.dispatches.size(), 2);
  for (const Kernel& kernel : plan->kernels) EXPECT_FALSE(kernel.source.contains("note_fp16"));
}

TEST(Overflow, OfAConstantFailsTheLoad) {
  zoo::Builder b;
  const ValueId weights = b.Cast(b.Constant(kFp32, {2}, {1, 1e5}), kFp16);
  const tosa::Graph graph = b.Finish({b(Op::kMul, {b.Input(kFp16, {2}), weights})});
  EXPECT_ANY_THROW(RunInTurn(Marked(graph), {}));
  EXPECT_NO_THROW(RunInTurn(graph, {}));
}

// Each run gives what the variables held: a sum, and rows of which it replaces one.
TEST(Overflow, RestoresASumAndPutsNoInfinityInARow) {
  zoo::Builder b;
  const ValueId x = b.Input(kFp32, {1, 1, 1}), row = b.Input(kInt32, {1, 1}), last = b.Input(kFp32, {1});
  const uint32_t sum = b.AddVariable("sum", kFp16, {1, 1, 1}), rows = b.AddVariable("rows", kFp16, {1, 3, 1});
  const ValueId old_sum = b.ReadVariable(sum), old_rows = b.ReadVariable(rows);
  b.WriteVariable(sum, b(Op::kAdd, {old_sum, b.Cast(x, kFp16)}));
  b.WriteVariable(rows, b(Op::kScatter, {old_rows, row, b.Cast(b(Op::kAdd, {x, x}), kFp16)}));
  const tosa::Graph graph = Marked(b.Finish({old_sum, old_rows, b.Cast(last, kFp16)}));
  for (const std::string_view without : {"", "all"}) {
    const std::vector<Outcome> outcomes = RunInTurn(
        graph, {{{1}, {0}, {0}}, {{40000}, {1}, {0}}, {{1e5}, {0}, {0}}, {{2}, {2}, {1e5}}, {{0}, {0}, {0}}},
        {.without = without});
    for (const size_t i : {1, 2, 3}) EXPECT_NE(outcomes[i].error, "") << i;
    const Inputs& held = outcomes[4].outputs;
    EXPECT_EQ(held.at(0), Numbers{1});
    // A row that was in range may have been written before the overflow.
    EXPECT_TRUE(held[1] == (Numbers{2, 0, 0}) || held[1] == (Numbers{2, 0, 4}))
        << testing::PrintToString(held);
  }
}

}  // namespace
}  // namespace tosavk::compiler
