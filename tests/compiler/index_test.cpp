#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/emit/code.h"
#include "compiler/ir/view.h"

namespace tosavk::compiler {
namespace {

int64_t Evaluate(const IndexPool& pool, const Index& index, int64_t x, int64_t y) {
  int64_t sum = index.constant;
  for (const auto& [id, factor] : index.terms) {
    const IndexPool::Atom& atom = pool[id];
    if (atom.kind == IndexPool::Atom::Kind::kVariable) {
      sum += factor.Pin() * (atom.name == "x" ? x : y);
    } else {
      const int64_t dividend = Evaluate(pool, atom.dividend, x, y);
      sum += factor.Pin() * (atom.kind == IndexPool::Atom::Kind::kQuotient ? dividend / atom.divisor.Pin()
                                                                           : dividend % atom.divisor.Pin());
    }
  }
  return sum;
}

TEST(Index, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1);
  const auto pick = [&] { return std::array<int64_t, 10>{1, 2, 3, 4, 6, 8, 12, 16, 35, 48}[random() % 10]; };
  for (int trial = 0; trial < 5000; ++trial) {
    IndexPool pool;
    const int64_t x_size = pick(), y_size = pick(), x = random() % x_size, y = random() % y_size;
    std::vector<std::pair<Index, int64_t>> known = {{pool.Variable("x", x_size), x},
                                                    {pool.Variable("y", y_size), y}};
    for (int step = 0; step < 8; ++step) {
      const auto [a, a_value] = known[random() % known.size()];
      const auto [b, b_value] = known[random() % known.size()];
      const int64_t n = pick();
      switch (random() % 4) {
        case 0: known.emplace_back(a * n + b, a_value * n + b_value); break;
        case 1: known.emplace_back(a + n, a_value + n); break;
        case 2: known.emplace_back(pool.Div(a, n), a_value / n); break;
        default: known.emplace_back(pool.Mod(a, n), a_value % n);
      }
      ASSERT_EQ(Evaluate(pool, known.back().first, x, y), known.back().second) << "trial " << trial;
      ASSERT_LE(known.back().second, pool.Max(known.back().first).Pin());
    }
  }
}

TEST(Index, ElementsOfAVectorStayNeighbours) {
  IndexPool pool;
  const Index first = pool.Variable("x", 1000) * 8;
  EXPECT_EQ(pool.Mod(first + 5, 24), pool.Mod(first, 24) + 5);
  EXPECT_EQ(pool.Div(first + 5, 24), pool.Div(first, 24));
  EXPECT_EQ(pool.Mod(first, 24).Alignment(), 8);
}

View RandomView(std::mt19937& random, int64_t count) {
  Sizes sizes;
  for (const int64_t factor : {2, 3, 2, 4, 5}) {
    if (count % factor == 0 && random() % 2 == 0) count /= sizes.emplace_back(factor).Pin();
  }
  sizes.push_back(count);
  std::ranges::shuffle(sizes, random);
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  View view = View::Transposed(sizes, order);
  if (View::Axis& axis = view.axes[0]; axis.size > 1 && random() % 3 == 0) {
    axis.size -= 1;
    view.offset = axis.stride;
  }
  if (random() % 4 == 0) view.axes.push_back({2, 0});
  return view.Canonical();
}

TEST(View, ComposingAndInvertingAgreeWithOffsets) {
  std::mt19937 random(2);
  int composed = 0, inverted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const View inner = RandomView(random, 240), outer = RandomView(random, inner.Count().Pin());
    if (const auto both = Compose(outer, inner)) {
      ++composed;
      for (int64_t i = 0; i < outer.Count(); ++i)
        ASSERT_EQ(both->Canonical().TypicalOffsetOf(i), inner.TypicalOffsetOf(outer.TypicalOffsetOf(i)));
    }
    if (const auto inverse = inner.Inverse(240)) {
      ++inverted;
      ASSERT_EQ(Compose(inverse->Canonical(), inner).value().Canonical(), View::Dense({240}));
    }
  }
  EXPECT_GT(composed, 500);
  EXPECT_GT(inverted, 500);
}

TEST(Bounds, AnAccessIsProvedOnlyBelowTheCountAndUnderItsGuard) {
  SizeArguments sizes(0, 0);
  Code code(sizes);
  const Index item = code.indices.Variable("item", 10) * 4;
  EXPECT_TRUE(code.Proves({item + 3}, 40));
  EXPECT_FALSE(code.Proves({item + 4}, 40));

  const Element inside = code.Within({item}, 8, 16), other = code.Within({item}, 4, 16);
  EXPECT_TRUE(code.Proves(inside, 16));
  EXPECT_TRUE(code.Proves({inside.index, code.Both(other.guard, inside.guard)}, 16));
  EXPECT_FALSE(code.Proves({inside.index}, 16));
  EXPECT_FALSE(code.Proves({inside.index, other.guard}, 16));
  EXPECT_FALSE(code.Proves({code.indices.Div(inside.index, 3)}, 16));
}

}  // namespace
}  // namespace tosavk::compiler
