#include "tosa/outline.h"

#include <algorithm>

#include "tests/tosa/testing.h"

namespace tosavk::tosa {
namespace {

TEST(Outline, LeavesLargeConstantsUnreadAndLosesNone) {
  const Shape shape = {1 << 14};
  Builder b;
  const ValueId flag = b.Input(kBool, {}), weight = b.Random(kFp32, shape),
                nested = b.Random(kFp32, shape, 2, 3);
  const ValueId old = b.ReadVariable(b.AddVariable("state", kFp32, shape, {5}));
  const auto add = [&](const Values& x) { return Values{b(Op::kAdd, {x[0], nested})}; };
  const ValueId sum = b.If(flag, {b(Op::kAdd, {old, weight})}, add, add)[0];
  const std::vector file = Write(b.Finish({sum, b(Op::kIdentity, {b.Random(kInt48, shape, 1, 1e9)})}));
  const Graph whole = ReadBytes(file).value();

  const SharedBytes outline = ReadOutline(SpanSource(file), {}).value();
  Graph graph = Read(outline).value();
  EXPECT_EQ(std::ranges::count(graph.variables[0].initial.last(50'000), std::byte{0}), 50'000);
  const Weights large = CompleteOutline(graph, *outline, file).value();
  ASSERT_EQ(large.size(), 1);
  EXPECT_TRUE(std::ranges::equal(large[0], b[weight].data));
  EXPECT_EQ(Refusals(Write(graph)), "");

  ASSERT_TRUE(BindWeights(graph, large));
  EXPECT_TRUE(std::ranges::equal(graph.values, whole.values, std::ranges::equal, &Value::data, &Value::data));
  EXPECT_TRUE(std::ranges::equal(graph.variables[0].initial, whole.variables[0].initial));
}

TEST(Outline, OfAFileWithNoLargeConstantIsAllOfIt) {
  std::vector file = Write(Sampler());
  for (std::byte& byte : file) {
    byte = ~byte;
    EXPECT_TRUE(std::ranges::equal(*ReadOutline(SpanSource(file), {}).value(), file));
    byte = ~byte;
  }
}

}  // namespace
}  // namespace tosavk::tosa
