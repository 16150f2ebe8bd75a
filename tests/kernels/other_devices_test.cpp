#include "tests/kernels/other_devices.h"

#include <gtest/gtest.h>

#include "tests/compiler/zoo.h"
#include "tosa/checks.h"

namespace tosavk::compiler {
namespace {

TEST(OtherDevices, EverySamplePlansAndValidatesWithinTheirCapabilities) {
  for (const zoo::Sample& sample : zoo::Samples())
    EXPECT_EQ(FaultsOnOtherDevices(sample.graph), std::vector<std::string>()) << sample.name;
}

TEST(OtherDevices, SoDoProductsAndAttentionThatTestForOverflow) {
  zoo::Builder b;
  const tosa::ValueId x = zoo::Linear(b, b.Cast(b.Input(DType::kFp32, {1, 70, 64}), DType::kFp16), 64);
  const tosa::ValueId scores = b(tosa::Op::kMatMul, {x, b.Transpose(x, {0, 2, 1})}, {}, DType::kFp32);
  const tosa::ValueId weights = b.Cast(zoo::Softmax(b, scores, 2), DType::kFp16);
  tosa::Graph graph = b.Finish({b(tosa::Op::kMatMul, {weights, x}, {}, DType::kFp16)});
  tosa::MarkOverflowAsError(graph);
  EXPECT_EQ(FaultsOnOtherDevices(graph), std::vector<std::string>());
}

}  // namespace
}  // namespace tosavk::compiler
