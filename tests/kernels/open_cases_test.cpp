// Where TOSA calls a result unpredictable and no check fails the run, it is the one in docs/operators.md.
#include <gtest/gtest.h>

#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using enum DType;
using tosa::Op;
using tosa::ValueId;

constexpr double kLeast = INT32_MIN, kMost = INT32_MAX;

void Expect(Op op, DType type, const Numbers& x, const Numbers& y, const Numbers& expected) {
  tosa::Builder b;
  const ValueId first = b.Input(type, {std::ssize(x)}), second = b.Input(type, {std::ssize(y)});
  const tosa::Graph graph = b.Finish({b(op, {first, second})});
  for (const std::string_view without : {"", "all"})
    EXPECT_EQ(RunGraph(graph, {x, y}, {.without = without})[0], expected);
}

TEST(OpenCases, IntegersWrap) {
  Expect(Op::kIntDiv, kInt32, {kLeast, kMost}, {-1, -1}, {kLeast, -kMost});
  Expect(Op::kAdd, kInt32, {kMost, kLeast}, {1, -1}, {kLeast, kMost});
}

TEST(OpenCases, AShiftIsByItsAmountModulo32) {
  Expect(Op::kLogicalLeftShift, kInt32, {3, 3, 3}, {32, 33, -1}, {3, 6, kLeast});
  Expect(Op::kLogicalRightShift, kInt8, {-1, -1, -1}, {8, 31, 33}, {0, 0, 127});
  Expect(Op::kArithmeticRightShift, kInt8, {-8, 8, -8}, {8, 31, 33}, {-1, 0, -4});
}

TEST(OpenCases, ATableMayBeSteeperThanInt16) {
  Numbers table(513, -32768);
  table[257] = 32767;
  Expect(Op::kTable, kInt16, {64}, table, {-32768 * 128 + 65535 * 64});
}

TEST(OpenCases, ARowThatIsScatteredToTwiceTakesEachElementFromOneUpdate) {
  for (const DType type : {kInt32, kInt8}) {
    constexpr int64_t kUpdates = 300;
    tosa::Builder b;
    const ValueId base = b.Input(type, {1, 3, 1}), rows = b.Input(kInt32, {1, kUpdates});
    const tosa::Graph graph = b.Finish({b(Op::kScatter, {base, rows, b.Input(type, {1, kUpdates, 1})})});
    Numbers updates(kUpdates);
    for (int64_t i = 0; i < kUpdates; ++i) updates[i] = 1 << i % 7;
    for (const std::string_view without : {"", "all"}) {
      const Numbers got =
          RunGraph(graph, {{-1, -2, -3}, Numbers(kUpdates, 1), updates}, {.without = without})[0];
      EXPECT_TRUE(got[0] == -1 && std::ranges::contains(updates, got[1]) && got[2] == -3) << got[1];
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
