// The second rule of arithmetic: a tensor has one value, wherever it is computed or read.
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

// A [1, rows, length] tensor whose elements need rounding, computed in one of the ways that fusion knows.
ValueId Producer(zoo::Builder& b, int kind, DType type, int64_t rows, int64_t length) {
  const auto input = [&](DType of, int64_t m, int64_t n) { return b.Input(of, {1, m, n}); };
  if (kind == 0) {
    const ValueId left = input(type, rows, 24);
    return b(Op::kMatMul, {left, input(type, 24, length)}, {}, type);
  }
  // A map that widens is computed anew by each kernel that reads it.
  const ValueId x = kind == 1 ? input(type, rows, length) : b.Cast(input(DType::kInt8, rows, length), type);
  return b(Op::kMul, {x, b.Random(type, {1, 1, length})});
}

TEST(OneValue, EachMaximumEqualsAnElement) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 18; ++trial) {
    const DType type = trial % 4 == 3 ? DType::kFp32 : DType::kFp16;
    const int64_t rows = 2 + random() % 5, length = 33 + random() % 6;
    const int32_t axis = 1 + trial / 3 % 2;
    zoo::Builder b;
    const ValueId x = Producer(b, trial % 3, type, rows, length);
    ValueId largest = b(Op::kReduceMax, {x}, {.axis = axis});
    if (trial >= 12) largest = b(Op::kReduceMax, {largest}, {.axis = 3 - axis});
    const ValueId found = b(Op::kSelect, {b(Op::kEqual, {x, largest}), Splat(b, x, 1), Splat(b, x, 0)});
    // A product with the identity gives each element as it is, and invites the rows to be lengthened.
    Numbers identity(length * length);
    for (int64_t i = 0; i < length; ++i) identity[i * length + i] = 1;
    const tosa::Graph graph =
        b.Finish({b(Op::kMatMul, {found, b.Constant(type, {1, length, length}, identity)})});

    const Numbers got = RunGraph(graph, RandomInputs(graph))[0];
    Numbers counts(trial >= 12 ? 1 : axis == 1 ? length : rows);
    for (int64_t i = 0; i < rows * length; ++i)
      counts[(axis == 1 ? i % length : i / length) % counts.size()] += got[i];
    ASSERT_GE(std::ranges::min(counts), 1) << "trial " << trial;
  }
}

TEST(OneValue, AValueEqualsItsCopy) {
  for (int kind = 0; kind < 3; ++kind) {
    zoo::Builder b;
    const ValueId x = Producer(b, kind, DType::kFp16, 4, 40);
    const ValueId wide = b.Cast(x, DType::kFp32);  // In the kernel that computes x.
    // The copy passes through memory, since the rows are joined and cut again.
    const ValueId both = b(Op::kConcat, {x, x}, {.axis = 1}), copy = b.Slice(both, {0, 4, 0}, {1, 4, 40});
    const tosa::Graph graph = b.Finish({b(Op::kEqual, {x, copy}), both, wide, b(Op::kSub, {x, copy})});
    const std::vector<Numbers> got = RunGraph(graph, RandomInputs(graph));
    EXPECT_EQ(got[0], Numbers(160, 1)) << kind;
    EXPECT_EQ(got[2], Numbers(got[1].begin(), got[1].begin() + 160)) << kind;
    EXPECT_EQ(got[3], Numbers(160, 0)) << kind;
  }
}

TEST(OneValue, AWeightIsTheSameToAllItsReaders) {
  zoo::Builder b;
  const ValueId unit = b.Input(DType::kFp16, {1, 1, 16}), id = b.Input(DType::kInt32, {1, 1});
  const ValueId codes = b.Cast(b.Random(DType::kInt8, {1, 16, 40}, -127, 127), DType::kFp16);
  const ValueId weights = b(Op::kMul, {codes, b.Random(DType::kFp16, {1, 1, 40})});
  Numbers third(16);
  third[2] = 1;
  const std::vector<Numbers> got =
      RunGraph(b.Finish({b(Op::kMatMul, {unit, weights}, {}, DType::kFp32), b(Op::kGather, {weights, id})}),
               {third, {2}});
  EXPECT_EQ(got[0], got[1]);
}

TEST(OneValue, AllThatShareARowAgreeOnTheSignOfItsMaximum) {
  zoo::Builder b;
  const ValueId x = b.Input(DType::kFp32, {1, 64});
  Numbers zeros(64);
  std::fill(zeros.begin() + 4, zeros.begin() + 40, -0.0);
  const ValueId ones = b(Op::kAdd, {x, Splat(b, x, 1)});
  const ValueId signs = b(Op::kMul, {ones, b(Op::kReciprocal, {b(Op::kReduceMax, {x}, {.axis = 1})})});
  for (int shift = 0; shift < 2; ++shift) {
    const Numbers got = RunGraph(b.Finish({signs}), {zeros})[0];
    EXPECT_EQ(got, Numbers(64, got[0]));
    std::ranges::rotate(zeros, zeros.begin() + 34);
  }
}

// Each row has one term, so the sums are exact, and show what operand the product took.
TEST(OneValue, AProductTakesAScaledOperandAsItsOtherReadersSeeIt) {
  std::mt19937 random(8);
  for (const double scale : {0x1.3p-13, 0x1.7p-3, 0x1.3p+13}) {
    Numbers numbers(16);
    for (double& x : numbers)
      x = std::ldexp(1 + random() % 1024 / 1024.0, static_cast<int>(random() % 28) - 14);
    zoo::Builder b;
    const ValueId x = b.Input(DType::kFp16, {1, 16, 1}), scaled = b(Op::kMul, {x, Splat(b, x, scale)});
    const ValueId product = b(Op::kMatMul, {scaled, b.Input(DType::kFp16, {1, 1, 2})}, {}, DType::kFp32);
    const std::vector<Numbers> got = RunGraph(b.Finish({scaled, product}), {numbers, {1, 1}});
    for (size_t i = 0; i < numbers.size(); ++i) {
      // TOSA lets a product flush a subnormal operand.
      if (got[0][i] != 0 && got[0][i] < 0x1p-14) continue;
      EXPECT_EQ(got[1][2 * i], got[0][i]) << numbers[i] << " * " << scale;
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
