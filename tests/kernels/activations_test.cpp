// Activations whose results are rounded to a narrow type, which the compiler does more cheaply.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/compiler/zoo.h"
#include "tests/kernels/runner.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;

TEST(Activations, EachFp16InputGivesANeighbourOfTheExactResult) {
  Numbers inputs;
  for (uint64_t bits = 0; bits < 1 << 16; ++bits) {
    if (const double x = tosa::Decode(DType::kFp16, bits); std::isfinite(x)) inputs.push_back(x);
  }
  Builder b;
  const ValueId x = b.Cast(b.Input(DType::kFp16, {std::ssize(inputs)}), DType::kFp32);
  const auto gated = [&](ValueId gate) { return b.Cast(b(Op::kMul, {x, gate}), DType::kFp16); };
  const auto half_of_one_plus = [&](Op op) {
    return b(Op::kMul, {b(Op::kAdd, {b(op, {x}), Splat(b, x, 1)}), Splat(b, x, 0.5)});
  };
  const tosa::Graph graph = b.Finish(
      {gated(b(Op::kSigmoid, {x})), gated(half_of_one_plus(Op::kErf)), gated(half_of_one_plus(Op::kTanh))});
  const std::string source = Compile(graph, CapsWithout("")).value().kernels.at(0).source;
  ASSERT_EQ(source.contains("coarse_sigmoid("), CapsWithout("").keep_specials32);

  const std::vector<Numbers> results = RunGraph(graph, {inputs});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double v = inputs[i];
    const double exact[] = {v / (1 + std::exp(-v)), v * std::erfc(-v) / 2, v / (1 + std::exp(-2 * v))};
    for (size_t j = 0; j < results.size(); ++j) {
      // Rounding takes half a unit in the last place, and a subnormal may be flushed.
      const double bound =
          std::abs(exact[j]) < 0x1p-14 ? 0x1p-14 : 0.55 * std::ldexp(1, std::ilogb(exact[j]) - 10);
      ASSERT_NEAR(results[j][i], exact[j], bound) << "activation " << j << " of " << v;
    }
  }
}

}  // namespace
}  // namespace tosavk::compiler
