// TOSA's dot-product rule on long sums, where matrix units are weakest. The data sets and the limits
// are those of the specification's appendix; Arm's own cases stop at shorter sums.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "compiler/cost/model.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kSide = 32;  // 1,024 results, for the 1,000 that the rule asks for.

// [kSide, length], from set 1 (large exponents), 2 and 3 (small terms onto a large one) or 5 (wide range).
Numbers Operand(DType type, int set, int64_t length, uint32_t seed) {
  std::mt19937 random(seed);
  const auto draw = [&] { return std::uniform_real_distribution<double>(-1, 1)(random); };
  const double root = std::sqrt(static_cast<double>(length));
  Numbers numbers;
  for (int64_t i = 0; i < kSide * length; ++i) {
    const double u = draw(), v = draw();
    const bool first = i % length == 0;
    const double value = set == 1   ? 65504 / root * (std::copysign(0.75, u) + 0.25 * v)
                         : set == 2 ? (first ? 1 : u / root)
                         : set == 3 ? (first ? std::copysign(16, u) : std::exp(2 * u) * v)
                                    : 65504 / root * u;
    numbers.push_back(tosa::Decode(type, tosa::Encode(type, value)));
  }
  return numbers;
}

struct Case {
  int64_t length;
  uint32_t local_splits;
  bool packed = false;
  DType type = DType::kFp16;
};

Numbers Multiply(const Case& c, const Numbers& x, const Numbers& y) {
  tosa::Builder b;
  const tosa::Shape shape = {1, kSide, c.length};
  const tosa::ValueId left = b.Input(c.type, shape),
                      right = c.packed ? b.Constant(c.type, shape, y) : b.Input(c.type, shape);
  const tosa::Graph graph =
      b.Finish({b(tosa::Op::kMatMul, {left, b.Transpose(right, {0, 2, 1})}, {}, DType::kFp32)});
  const auto unsplit = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& best) {
    for (const KernelConfig& config : Candidates(workload, caps)) {
      const auto* t = std::get_if<Tiling>(&config);
      if (t && t->local_splits == c.local_splits && t->IsPacked() == c.packed && (c.packed || t->k >= 64))
        return config;
    }
    return best;
  };
  return RunGraph(graph, c.packed ? std::vector<Numbers>{x} : std::vector{x, y},
                  {.options = {.choose = unsplit}})[0];
}

TEST(DotProduct, LongNarrowSumsIntoFp32MeetTheRule) {
  // The longest sums that go unflushed in one part and in two, one that is flushed, and the longest in two
  // stages.
  for (const Case& c :
       {Case{1024, 1}, {4096, 2}, {8192, 1}, {4096, 1, true}, {4096, 1, true, DType::kBf16}}) {
    const int64_t length = c.length;
    for (const int set : {1, 2, 3, 5}) {
      const Numbers x = Operand(c.type, set, length, 1), y = Operand(c.type, set, length, 2),
                    got = Multiply(c, x, y);
      const auto k = static_cast<double>(length), count = static_cast<double>(got.size());
      double sum = 0, squares = 0, worst = 0;
      for (int64_t i = 0; i < kSide * kSide; ++i) {
        double exact = 0, bound = 0;
        for (int64_t j = 0; j < length; ++j) {
          const double term = x[i / kSide * length + j] * y[i % kSide * length + j];
          exact += term;
          bound += std::abs(term);
        }
        const double error = (got[i] - exact) / (bound * 0x1p-24);
        sum += error;
        squares += error * error;
        worst = std::max(worst, std::abs(error));
      }
      SCOPED_TRACE(testing::Message() << "set " << set << ", length " << length << ", " << Name(c.type)
                                      << (c.packed ? ", packed" : ""));
      EXPECT_LE(worst, 2 * k);
      EXPECT_LE(squares, 1.6 * k * count);
      if (set >= 3) {
        EXPECT_LE(std::abs(sum), std::sqrt(16 * k * count));
      }
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
