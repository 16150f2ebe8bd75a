// The norm of a vector is computed inside the product that reads it, where that is faster.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/compiler/planning.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

constexpr int64_t kTerms = 192, kRows = 96;

// x / sqrt(sum(x * x)), times a matrix that is an input too.
tosa::Graph NormedProduct(int64_t terms, int64_t rows, bool gives_norm = false) {
  tosa::Builder b;
  const ValueId x = b.Input(DType::kFp32, {1, 1, terms}), matrix = b.Input(DType::kFp32, {1, rows, terms});
  const ValueId squares = b(Op::kReduceSum, {b(Op::kMul, {x, x})}, {.axis = 2});
  const ValueId normed = b(Op::kMul, {x, b(Op::kRsqrt, {squares})});
  const ValueId product = b(Op::kMatMul, {normed, b.Transpose(matrix, {0, 2, 1})});
  return b.Finish(gives_norm ? std::vector{product, normed} : std::vector{product});
}

TEST(AbsorbedNorms, TakeNoDispatchUnlessAnotherReadsThem) {
  EXPECT_EQ(Compile(NormedProduct(kTerms, kRows), Hopper())->run.dispatches.size(), 1);
  EXPECT_EQ(Compile(NormedProduct(kTerms, kRows, /*gives_norm=*/true), Hopper())->run.dispatches.size(), 2);
}

TEST(AbsorbedNorms, GiveTheHostsResults) {
  const tosa::Graph graph = NormedProduct(kTerms, kRows);
  const std::vector<Numbers> inputs = RandomInputs(graph);
  double squares = 0;
  for (const double x : inputs[0]) squares += x * x;
  Numbers expected(kRows);
  for (int64_t i = 0; i < kRows * kTerms; ++i)
    expected[i / kTerms] += inputs[0][i % kTerms] / std::sqrt(squares) * inputs[1][i];
  // With so many units the model takes the device for mostly idle.
  const auto widen = [](DeviceCaps& caps) { caps.compute_units = Hopper().compute_units; };
  const auto is_one_kernel = [](Plan& plan) { EXPECT_EQ(plan.run.dispatches.size(), 1); };
  const Numbers result = RunGraph(graph, inputs, {.lower_limits = widen, .edit_plan = is_one_kernel})[0];
  EXPECT_LT(RelativeError(result, expected), 1e-6);
}

}  // namespace
}  // namespace tosavk::compiler
