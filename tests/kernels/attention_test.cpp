#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compiler/cost/profile.h"
#include "tests/compiler/zoo.h"
#include "tests/kernels/runner.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

struct Case {
  int64_t tokens, heads, size;
  uint32_t shared_bytes;  // Decides how many keys are taken at a time.
};

Numbers Exact(const Case& c, const Numbers& q, const Numbers& k, const Numbers& v, const Numbers& mask) {
  const int64_t stride = c.heads * c.size;
  Numbers result(q.size());
  for (int64_t query = 0; query < std::ssize(q); query += c.size) {
    const int64_t head = query % stride;
    Numbers weights = mask;
    double total = 0;
    for (int64_t key = 0; key < c.tokens; ++key) {
      for (int64_t i = 0; i < c.size; ++i)
        weights[key] += std::pow(zoo::kAttentionScale, 2) * q[query + i] * k[key * stride + head + i];
      total += weights[key] = std::exp(weights[key]);
    }
    for (int64_t key = 0; key < c.tokens; ++key) {
      for (int64_t i = 0; i < c.size; ++i)
        result[query + i] += weights[key] / total * v[key * stride + head + i];
    }
  }
  return result;
}

TEST(Attention, OneKernelIsNoFurtherFromFp64ThanTheUnfusedGraph) {
  std::vector<Case> cases = {{37, 2, 12, 2400}, {16, 3, 8, 16384}};
  // A software driver would take minutes to compile these.
  if (!CapsWithout("").small_kernels)
    cases = {
        {16, 3, 8, 16384}, {37, 2, 12, 7000}, {77, 2, 40, 32768}, {203, 1, 64, 32768}, {256, 1, 128, 32768}};
  for (const Case& c : cases) {
    SCOPED_TRACE(c.tokens);
    zoo::Builder b;
    const tosa::Shape shape = {1, c.tokens, c.heads * c.size};
    const tosa::ValueId q = b.Input(DType::kFp16, shape), k = b.Input(DType::kFp16, shape),
                        v = b.Input(DType::kFp16, shape);
    const tosa::ValueId mask = b.Random(DType::kFp16, {1, 1, c.tokens});
    const tosa::Graph graph = b.Finish({zoo::Attention(b, q, k, v, mask, c.heads)});
    std::vector<Numbers> inputs(3, RandomNumbers(DType::kFp16, tosa::Count(shape)));
    std::ranges::reverse(inputs[1]);
    std::ranges::rotate(inputs[2], inputs[2].begin() + 5);
    const Numbers exact =
        Exact(c, inputs[0], inputs[1], inputs[2], tosa::Unpack(DType::kFp16, b[mask].data, c.tokens));

    // With so few heads, three kernels might be faster.
    CostProfile slow_dispatches = kHopperCosts;
    slow_dispatches.dispatch_latency *= 100;
    const auto lower = [&](DeviceCaps& caps) {
      caps.costs = &slow_dispatches;
      caps.max_shared_bytes = c.shared_bytes;
      caps.small_kernels = false;
    };
    DeviceCaps caps = CapsWithout("");
    lower(caps);
    const Plan plan = Compile(graph, caps).value();
    EXPECT_EQ(std::ranges::count(plan.kernels, "attention", &Kernel::family), caps.matrices.empty() ? 0 : 1);
    const double fused = RelativeError(
        RunGraph(graph, inputs, {.lower_limits = lower, .options = {.poison = true}})[0], exact);
    EXPECT_LE(fused,
              RelativeError(RunGraph(graph, inputs, {.without = "matrix", .options = {.fusion = false}})[0],
                            exact));
    EXPECT_LT(fused, 5e-3);
  }
}

}  // namespace
}  // namespace tosavk::compiler
