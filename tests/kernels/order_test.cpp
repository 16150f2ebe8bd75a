// The first rule of arithmetic: a fused graph is no less accurate than its operators evaluated in order.
// The values are unkind on purpose, and the host's IEEE arithmetic is the oracle.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/compiler/zoo.h"
#include "tests/kernels/runner.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;
using zoo::Splat;

double Rounded(DType type, double value) { return tosa::Decode(type, tosa::Encode(type, value)); }

// A value of a graph, beside what evaluation in order gives for it.
struct Traced {
  ValueId id;
  Numbers numbers;
};

// Doubles have more than twice the bits of a float, so rounding through them is harmless.
Traced Apply(zoo::Builder& b, Op op, const Traced& x, const Traced& y) {
  Traced result{b(op, {x.id, y.id}), {}};
  for (size_t i = 0; i < x.numbers.size(); ++i) {
    const double left = x.numbers[i], right = y.numbers[i];
    const double exact = op == Op::kAdd ? left + right : op == Op::kSub ? left - right : left * right;
    result.numbers.push_back(Rounded(b[x.id].type, exact));
  }
  return result;
}

Traced Constant(zoo::Builder& b, const Traced& like, double value) {
  return {Splat(b, like.id, value), Numbers(like.numbers.size(), Rounded(b[like.id].type, value))};
}

// TOSA lets subnormals flush, so a step that meets one has no single right answer.
bool IsTame(const Numbers& numbers) {
  return std::ranges::all_of(
      numbers, [](double x) { return x == 0 || (std::abs(x) > 0x1p-120 && std::abs(x) < 0x1p120); });
}

Traced RandomChain(zoo::Builder& b, const Traced& input, std::mt19937& random) {
  constexpr double kConstants[] = {1, 1e-8, 12582912, 4097, 1e-30, 1e-20, 1e20, 1e30, 0.1, 3, -1, 1e8};
  std::vector<Traced> chain = {input};
  Traced constant = Constant(b, input, 1);
  while (chain.size() < 7) {
    // Taking a constant or an earlier value again is what cancels.
    if (random() % 2 == 0) constant = Constant(b, input, kConstants[random() % std::size(kConstants)]);
    const Traced& other = random() % 4 == 0 ? chain[random() % chain.size()] : constant;
    const Op op = std::array{Op::kAdd, Op::kSub, Op::kMul}[random() % 3];
    Traced next = random() % 4 == 0 ? Apply(b, op, other, chain.back()) : Apply(b, op, chain.back(), other);
    if (IsTame(next.numbers)) chain.push_back(std::move(next));
  }
  return chain.back();
}

TEST(Order, ChainsThatCancelOrSpanTheRangeGiveTheBitsOfEvaluationInOrder) {
  std::mt19937 random(12);
  for (const std::string_view without : {"", "all"}) {
    zoo::Builder b;
    Numbers numbers = RandomNumbers(DType::kFp32, 16, 1);
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::ldexp(numbers[i], 2 * i - 8);
    numbers[0] = 1;
    const Traced input{b.Input(DType::kFp32, {16}), numbers};
    std::vector<ValueId> chains;
    Numbers expected;
    for (int i = 0; i < 64; ++i) {
      const Traced chain = RandomChain(b, input, random);
      chains.push_back(chain.id);
      expected.insert(expected.end(), chain.numbers.begin(), chain.numbers.end());
    }
    const Numbers got = RunGraph(b.Finish({b(Op::kConcat, chains)}), {numbers}, {.without = without})[0];
    for (size_t i = 0; i < got.size(); ++i) ASSERT_EQ(got[i], expected[i]) << "chain " << i / 16 << without;
  }
}

TEST(Order, AGuardAgainstTheLogarithmOfZeroStays) {
  zoo::Builder b;
  const ValueId p = b.Input(DType::kFp32, {1});
  const ValueId guarded = b(Op::kAdd, {b(Op::kSub, {Splat(b, p, 1), p}), Splat(b, p, 1e-8)});
  EXPECT_NEAR(RunGraph(b.Finish({b(Op::kLog, {guarded})}), {{1}})[0][0], std::log(1e-8), 1e-5);
}

TEST(Order, DekkersSplitIsNotContracted) {
  zoo::Builder b;
  const Traced x{b.Input(DType::kFp32, {64}), RandomNumbers(DType::kFp32, 64, 1)};
  const Traced scaled = Apply(b, Op::kMul, x, Constant(b, x, 4097));
  const Traced low = Apply(b, Op::kSub, x, Apply(b, Op::kSub, scaled, Apply(b, Op::kSub, scaled, x)));
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(b.Finish({low.id}), {x.numbers}, {.without = without})[0], low.numbers);
}

TEST(Order, AddingAndTakingBackRoundsInEachType) {
  for (const auto& [type, magic] :
       {std::pair(DType::kFp32, 0x1.8p23), {DType::kFp16, 0x1.8p10}, {DType::kBf16, 0x1.8p7}}) {
    zoo::Builder b;
    const ValueId x = b.Input(type, {4}), c = Splat(b, x, magic);
    EXPECT_EQ(RunGraph(b.Finish({b(Op::kSub, {b(Op::kAdd, {x, c}), c})}), {{0.25, 0.75, 2.5, -3.5}})[0],
              (Numbers{0, 1, 2, -4}))
        << Name(type);
  }
}

// Powers of two keep every step exact, so only an overflow or underflow on the way can change the result.
TEST(Order, Fp16ScalesBehindAProductNeitherOverflowNorUnderflow) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 12; ++trial) {
    const int sign = trial % 2 == 0 ? -1 : 1, exponent = sign * static_cast<int>(9 + random() % 6);
    const double scale = std::ldexp(1, exponent),
                 after = std::ldexp(1, sign * static_cast<int>(112 + random() % 6));
    zoo::Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, 2, 8}), y = b.Input(DType::kFp16, {1, 8, 2});
    const ValueId product =
        b(Op::kMatMul, {b(Op::kMul, {x, Splat(b, x, scale)}), b(Op::kMul, {y, Splat(b, y, scale)})}, {},
          DType::kFp32);
    const tosa::Graph graph = b.Finish({b(Op::kMul, {product, Splat(b, product, after)})});
    ASSERT_EQ(RunGraph(graph, {Numbers(16, 1 / scale), Numbers(16, 1 / scale)})[0], Numbers(4, 8 * after))
        << "scale 2^" << exponent;
  }
}

TEST(Order, ASumOfSumsKeepsWhatCancelsWithinARow) {
  for (const DType type : {DType::kFp32, DType::kFp16}) {
    zoo::Builder b;
    const ValueId x = b.Input(type, {64, 2});
    const ValueId total = b(Op::kReduceSum, {b(Op::kReduceSum, {x}, {.axis = 1})}, {.axis = 0});
    Numbers numbers;
    for (int i = 0; i < 32; ++i) numbers.insert(numbers.end(), {0x1p-12, 0x1p-12, 0x1p15, -0x1p15});
    EXPECT_EQ(RunGraph(b.Finish({total}), {numbers})[0], Numbers{0x1p-6}) << Name(type);
  }
}

TEST(Order, ProductsKeepTheirFusedMultiplyAdd) {
  for (const int64_t m : {1, 16}) {
    zoo::Builder b;
    const Plan plan = Compile(b.Finish({zoo::Linear(b, b.Input(DType::kFp32, {1, m, 64}), 32)}), {}).value();
    EXPECT_TRUE(plan.kernels[plan.run.dispatches.at(0).kernel].source.contains("return fma("));
  }
}

TEST(Order, NoComparisonWithANanIsTrue) {
  zoo::Builder b;
  const ValueId x = b.Input(DType::kFp32, {2});
  const tosa::Graph graph = b.Finish({b(Op::kEqual, {x, x}), b(Op::kGreaterEqual, {x, x}),
                                      b(Op::kLogicalNot, {b(Op::kGreater, {x, Splat(b, x, 0)})})});
  for (const std::string_view without : {"", "all"}) {
    EXPECT_EQ(RunGraph(graph, {{NAN, 1}}, {.without = without}),
              (std::vector<Numbers>{{0, 1}, {0, 1}, {1, 0}}));
  }
}

}  // namespace
}  // namespace tosavk::compiler
