#include "base/size.h"

#include <gtest/gtest.h>

#include <random>

#include "base/shape_env.h"

namespace tosavk {
namespace {

TEST(Size, EqualExpressionsAreTheSameWithNoGuard) {
  ShapeEnv env;
  const Size a = env.AddDimension("a", 5), b = env.AddDimension("b", 40);
  EXPECT_TRUE(Same((a + 2) * (b + 2) * 8 / (b + 2), a * 8 + 16));
  EXPECT_TRUE(Same(CeilDiv(CeilDiv(b, 2), 2), (b + 3) / 4));
  EXPECT_TRUE(Divides(b * 4, a * b * 12));
  EXPECT_FALSE(Divides(8, b));
  EXPECT_TRUE(AlwaysBelow(b, a * b));
  EXPECT_TRUE(b > a);
  EXPECT_TRUE(env.Describe().guards.empty());
}

TEST(Size, ARemainderIsBoundedByItsDivisor) {
  ShapeEnv env;
  const Size n = env.AddDimension("n", 300), padding = (7 - n % 7) % 7;
  EXPECT_EQ(std::pair((n % 7).Least(), (n % 7).Most()), std::pair(int64_t{0}, int64_t{6}));
  EXPECT_EQ(std::pair(padding.Least(), padding.Most()), std::pair(int64_t{0}, int64_t{6}));
  EXPECT_TRUE(Same(n + padding, RoundUp(n, 7)));
  EXPECT_TRUE(AlwaysAtMost(n / 4 * 2, n / 2));
  EXPECT_TRUE(env.Describe().guards.empty());
}

TEST(Size, AnEqualityRewritesOneSide) {
  ShapeEnv env;
  const Size total = env.AddDimension("mask", 45), past = env.AddDimension("past", 40),
             added = env.AddDimension("tokens", 5), side = env.AddDimension("side", 96);
  env.SetCause("a test");
  EXPECT_TRUE(total == past + added);
  EXPECT_TRUE(side % 32 == 0);
  EXPECT_TRUE(env.Unify());
  EXPECT_TRUE(Same(total - past, added));
  EXPECT_EQ(CeilDiv(side, 2).Alignment(), 16);
  EXPECT_EQ(env.Describe().dimensions[0].equals, "s2 + s1");
  EXPECT_EQ(env.Describe().dimensions[0].cause, "a test");
  EXPECT_TRUE(env.Bind(std::vector<int64_t>{52, 50, 2, 64}));
  EXPECT_FALSE(env.Bind(std::vector<int64_t>{53, 50, 2, 64}));
  EXPECT_FALSE(env.Bind(std::vector<int64_t>{52, 50, 2, 65}));
}

TEST(Size, ReadingOnePinsIt) {
  ShapeEnv env;
  const Size a = env.AddDimension("a", 20);
  EXPECT_EQ((a * 3).Pin(), 60);
  env.Unify();
  EXPECT_TRUE(a.IsFixed());
  EXPECT_FALSE(env.IsSymbolic());
  EXPECT_FALSE(env.Bind(std::vector<int64_t>{21}));
}

TEST(Size, AnOverflowSaturatesAndPins) {
  ShapeEnv env;
  const Size a = env.AddDimension("a", 1 << 30);
  EXPECT_EQ((a * a * a).Pin(), INT64_MAX);
  EXPECT_FALSE(env.Bind(std::vector<int64_t>{(1 << 30) + 1}));
}

// One random program, which branches on what it has computed. It runs on sizes and on plain integers.
template <typename Number>
std::vector<Number> RunProgram(uint32_t seed, std::vector<Number> numbers,
                               const std::function<void()>& after) {
  std::mt19937 random(seed);
  for (int step = 0; step < 12; ++step) {
    const Number a = numbers[random() % numbers.size()], b = numbers[random() % numbers.size()];
    const auto small = static_cast<int64_t>(random() % 4 + 1);
    switch (random() % 9) {
      case 0: numbers.push_back(a + b); break;
      case 1: numbers.push_back(a - b + small); break;
      case 2: numbers.push_back(a * (b < 100 && b > -100 ? b : Number(small))); break;
      case 3: numbers.push_back(b == 0 ? a : a / b); break;
      case 4: numbers.push_back((a - small) / (small + 1)); break;
      case 5: numbers.push_back(a % small == 0 ? a / small : b); break;
      case 6: numbers.push_back(a == b ? a * small : b); break;
      case 7: numbers.push_back(std::min(a, b)); break;
      default: numbers.push_back(a % (small + 1)); break;
    }
    after();
  }
  return numbers;
}

TEST(Size, EveryShapeThatTheGuardsAdmitGetsItsOwnValues) {
  int admitted = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    ShapeEnv env;
    const Sizes sizes =
        RunProgram<Size>(seed,
                         {env.AddDimension("a", 2 + seed % 7), env.AddDimension("b", 2 + seed / 7 % 7),
                          env.AddDimension("c", 9 + seed % 24)},
                         [&] { env.Unify(); });
    Sizes simplified;
    for (const Size& size : sizes) simplified.push_back(size * 2 - size);
    ASSERT_TRUE(env.Bind(Unguarded(std::span(sizes).first(3)))) << seed;
    for (int64_t i = 0; i < 7 * 7 * 24; i += 5) {
      const std::vector<int64_t> dimensions = {2 + i % 7, 2 + i / 7 % 7, 9 + i / 49};
      const std::optional<SizeValues> values = env.Bind(dimensions);
      if (!values) continue;
      ++admitted;
      const std::vector<int64_t> expected = RunProgram<int64_t>(seed, dimensions, [] {});
      ASSERT_EQ((*values)(sizes), expected) << seed;
      ASSERT_EQ((*values)(simplified), expected) << seed;
      for (size_t j = 0; j < sizes.size(); ++j) {
        ASSERT_TRUE(sizes[j].Least() <= expected[j] && expected[j] <= sizes[j].Most()) << seed;
        ASSERT_TRUE(expected[j] == 0 || expected[j] % sizes[j].Alignment() == 0) << seed;
      }
    }
  }
  EXPECT_GT(admitted, 10000);
}

}  // namespace
}  // namespace tosavk
